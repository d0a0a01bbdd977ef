// SPDX-License-Identifier: GPL-2.0-only
/* engine/names: each source of names, against the simulated switches' true ones. */
#include "engine/state/state.h"
#include "selftests/unit/names_case.h"

static struct trace_config traced[4];
static typeof(sim->ops.trace_open) sim_trace_open;

/* Host 0's resolver, which answers only when it is told to. */
static struct dns {
	dns_heard_t *heard;
	void *context;
	struct addr question;
	size_t nr_questions;
} resolver;

static void begin(unsigned int loopbacks)
{
	struct sim_config config = case_config();

	config.fabric.addresses.loopbacks = loopbacks;
	case_begin_with("leaf-spine(3,1,3)", config);
}

static struct ring *ring_run(void)
{
	engines_start();
	ring_start(ring_add(ring_of(0, 0, 1, 2)), 1);
	run(3);
	return &rings[0];
}

static bool health_says(const char *text)
{
	return list_says(field(ask(0, "health", NULL), "causes"), text);
}

static void a_file_names_links_in_every_report(void **state)
{
	begin(ADDRESS_INBOUND);
	switch_file_give();
	ring_run();
	strike("dead:s1.0-s2.1");
	run_until(health_says("the link to s2.1:to-s1.0 from s1.0 is dead"), 5);
	assert_int_equal(
		count_rows(ask(0, "path-show", NULL), "bad_link", "s2.1:to-s1.0 from s1.0"), 2);
	assert_int_equal(count_rows(ask(0, "link-show", json_pack("{sb}", "fresh", true)),
				    "to_name", "s2.1"),
			 3);
	assert_non_null(
		strstr(json_string_value(ask(0, "metrics", NULL)),
		       "from_switch=\"s1.0\",switch=\"s2.1\",port=\"to-s1.0\",state=\"dead\"} 1"));
}

static void heard_with_interface(void *context, const struct trace_reply *reply,
				 const struct addr *from)
{
	const struct tuple tuple = { reply->probe.src, reply->probe.dst, reply->probe.src_port,
				     reply->probe.dst_port, .protocol = IPPROTO_UDP };
	const struct trace_config *config = context;
	struct trace_reply named = *reply;
	struct way way;

	assert_true(fabric_route(&sim->fabric,
				 fabric_host(fabric_endpoint(&sim->fabric, &tuple.src)), &tuple,
				 &way));
	for (uint32_t i = 0; i < way.n; i++) {
		struct link_key end = link_end_key(way.links[i]);

		if (addr_equal(&end.to, from))
			snprintf(named.interface, sizeof(named.interface), "to-%s",
				 link_end_name(&topo, way.links[i] ^ 1).text);
	}
	config->heard(config->context, &named, from);
}

static struct trace_socket *open_with_interface(struct io *io, const struct trace_config *config,
						struct error *why)
{
	struct trace_config *own = &traced[sim_io_host(io)->number], wrapped = *config;

	*own = *config;
	wrapped.heard = heard_with_interface;
	wrapped.context = own;
	return sim_trace_open(io, &wrapped, why);
}

static void switches_that_have_one_address_name_each_port_themselves(void **state)
{
	begin(ADDRESS_LOOPBACK);
	switch_file_give();
	sim_trace_open = sim->ops.trace_open;
	sim->ops.trace_open = open_with_interface;
	ring_run();
	strike("dead:s1.1-s2.2");
	run_until(health_says("the link to s1.1:to-s2.2 from s2.2 is dead"), 5);
	strike("heal:all");
	strike("dead:s1.1-s2.0");
	run_until(health_says("the link to s1.1:to-s2.0 from s2.0 is dead"), 5);
}

static struct dns *resolver_open(struct io *io, dns_heard_t *heard, void *context)
{
	if (sim_io_host(io)->number)
		return NULL;
	resolver = (struct dns){ heard, .context = context };
	return &resolver;
}

static bool resolver_ask(struct dns *dns, const struct addr *addr)
{
	assert_true(addr_is_none(&dns->question));
	dns->question = *addr;
	dns->nr_questions++;
	return true;
}

static void resolver_close(struct dns *dns)
{
}

static void resolver_answer_all(bool fails)
{
	for (uint32_t link = 0; !addr_is_none(&resolver.question);
	     link = (link + 1) % topo.nr_links) {
		struct link_key end = link_end_key(link);
		char *record;

		if (!addr_equal(&end.to, &resolver.question))
			continue;
		record = xasprintf("swp%u.%s", fabric_link_end(&topo, link ^ 1).number,
				   link_end_name(&topo, link).text);
		resolver.question = (struct addr){};
		resolver.heard(resolver.context, fails ? NULL : record);
		free(record);
	}
}

static void a_resolver_that_is_slow_or_fails_only_makes_names_late(void **state)
{
	begin(ADDRESS_INBOUND);
	sim->ops.dns_open = resolver_open;
	sim->ops.dns_ask = resolver_ask;
	sim->ops.dns_close = resolver_close;
	assert_line_rate(ring_run());
	assert_int_equal(resolver.nr_questions, 1);
	tune(0, "probe_max_rate", "50");
	resolver_answer_all(true);
	run(61);
	resolver_answer_all(false);
	/* Host 0 sees its leaf, three spines, and three ports of each other leaf. */
	assert_int_equal(resolver.nr_questions, 2 * 10);
	strike("dead:s1.0-s2.1");
	run_until(health_says("the link to s2.1:swp0 from s1.0 is dead"), 10);
}

/* The simulator has no bonds, so the health model is told of one directly. */
static void the_members_of_a_bond_have_metrics_of_their_own(void **state)
{
	static const struct path_ends ends[] = { { .far = 1 }, { .far = 2 } };
	struct link_key keys[2];
	struct health *health;
	struct addr peer;

	begin(ADDRESS_INBOUND);
	engines_start();
	health = sim_host(sim, 0)->engine->devices.at[0]->health;
	peer = fabric_addr(&sim->fabric, 1);
	keys[0] = keys[1] = link_end_key(0);
	health_peer_set(health, &peer, 2, 1, keys, ends);
	health_probe(health, &peer, 0, &(struct probe_result){ .fate = FATE_ARRIVED });
	health_peer_silent(health, &peer);
	health_update(health, 1);
	ask(0, "metrics", NULL);
	assert_non_null(strstr(json_string_value(answer), "to=\"10.0.1.2\",member=\"0\""));
	assert_non_null(strstr(json_string_value(answer), "to=\"10.0.1.2\",member=\"1\""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(a_file_names_links_in_every_report),
		names_test(switches_that_have_one_address_name_each_port_themselves),
		names_test(a_resolver_that_is_slow_or_fails_only_makes_names_late),
		names_test(the_members_of_a_bond_have_metrics_of_their_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
