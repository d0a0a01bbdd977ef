// SPDX-License-Identifier: GPL-2.0-only
#include "formats/trace_packet.h"

#include "plan_case.h"

struct icmp_case {
	const char *src, *dst;
	uint8_t type, code;
	int verdict; /* -1 if it is no reply */
};

/* What a raw socket reads: over IPv4 the outer header too, and a quote that ends after UDP's. */
static size_t icmp_quote(uint8_t *buf, const struct icmp_case *c, const struct trace_packet *probe)
{
	size_t outer = addr_family(&probe->dst) == AF_INET ? 20 : 0, len;

	buf[0] = 0x45;
	buf[outer] = c->type;
	buf[outer + 1] = c->code;
	len = trace_packet_build(buf + outer + 8, probe);
	return outer + 8 + (outer ? 28 : len);
}

static void check_reply(const struct icmp_case *c)
{
	struct trace_packet probe = { .src_port = 50001, .dst_port = 4791, .id = 0x1234, .ttl = 7 };
	uint8_t buf[28 + TRACE_PACKET_MAX] = {};
	struct trace_reply reply;
	size_t len;
	int family;

	assert_true(addr_parse(&probe.src, c->src) && addr_parse(&probe.dst, c->dst));
	family = addr_family(&probe.dst);
	len = icmp_quote(buf, c, &probe);
	for (size_t cut = 0; cut < len; cut++) {
		uint8_t *part = memcpy(xcalloc(cut, 1), buf, cut);

		assert_false(trace_packet_parse(&reply, family, part, cut));
		free(part);
	}
	assert_int_equal(trace_packet_parse(&reply, family, buf, len), c->verdict >= 0);
	if (c->verdict < 0)
		return;
	assert_int_equal(reply.verdict, c->verdict);
	assert_memory_equal(&reply.probe, &probe, offsetof(struct trace_packet, ttl) + 1);
}

static void a_quoted_probe_reads_back_and_a_cut_one_does_not(void **state)
{
	static const struct icmp_case cases[] = {
		{ "10.0.0.2", "10.0.1.2", 11, 0, TRACE_EXPIRED },
		{ "10.0.0.2", "10.0.1.2", 3, 3, TRACE_ARRIVED },
		{ "10.0.0.2", "10.0.1.2", 3, 1, TRACE_REFUSED },
		{ "10.0.0.2", "10.0.1.2", 11, 1, -1 },
		{ "10.0.0.2", "10.0.1.2", 0, 0, -1 },
		{ "fd00::2", "fd00::1:2", 3, 0, TRACE_EXPIRED },
		{ "fd00::2", "fd00::1:2", 1, 4, TRACE_ARRIVED },
		{ "fd00::2", "fd00::1:2", 1, 0, TRACE_REFUSED },
		{ "fd00::2", "fd00::1:2", 129, 0, -1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_reply(&cases[i]);
}

/* @quote is in bytes. The objects are a label stack, an outgoing interface and the incoming one. */
static void check_interface(const struct icmp_case *c, size_t quote, bool told)
{
	static const char extensions[] = "\x20\x00\x00\x00"
					 "\x00\x08\x01\x01labl"
					 "\x00\x08\x02\x82\x04out"
					 "\x00\x1c\x02\x0f"
					 "indx\x00\x01\x00\x00"
					 "addr\x08swp12\x00\x00"
					 "_mtu";
	struct trace_packet probe = { .id = 1 };
	uint8_t buf[TRACE_ERROR_MAX] = {};
	struct trace_reply reply;
	size_t outer, start, len;
	int family;

	assert_true(addr_parse(&probe.src, c->src) && addr_parse(&probe.dst, c->dst));
	family = addr_family(&probe.dst);
	outer = family == AF_INET ? 20 : 0;
	icmp_quote(buf, c, &probe);
	buf[outer + (outer ? 5 : 4)] = told ? quote / (outer ? 4 : 8) : 0;
	start = outer + 8 + quote;
	len = start + sizeof(extensions) - 1;
	memcpy(buf + start, extensions, len - start);
	for (size_t cut = start; cut <= len; cut++) {
		uint8_t *part = memcpy(xcalloc(cut, 1), buf, cut);

		assert_true(trace_packet_parse(&reply, family, part, cut));
		assert_string_equal(reply.interface, cut == len ? "swp12" : "");
		free(part);
	}
	for (uint32_t sum = 1, nr_sound = 0; sum <= UINT16_MAX; sum++) {
		memcpy(buf + start + 2, &(uint16_t){ sum }, 2);
		assert_true(trace_packet_parse(&reply, family, buf, len));
		nr_sound += !!*reply.interface;
		assert_true(sum < UINT16_MAX || nr_sound == 1);
	}
}

static void a_switch_may_name_the_interface_by_which_a_probe_came(void **state)
{
	static const struct icmp_case v4 = { "10.0.0.2", "10.0.1.2", 11, 0, TRACE_EXPIRED };
	static const struct icmp_case v6 = { "fd00::2", "fd00::1:2", 3, 0, TRACE_EXPIRED };

	check_interface(&v4, 128, false);
	check_interface(&v4, 136, true);
	check_interface(&v6, 136, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_quoted_probe_reads_back_and_a_cut_one_does_not),
		cmocka_unit_test(a_switch_may_name_the_interface_by_which_a_probe_came),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
