// SPDX-License-Identifier: GPL-2.0-only
/* The simulated hosts keep the promises of engine/io.h. No engine runs. */
#include <errno.h>
#include <resolv.h>

#include "selftests/unit/sim_case.h"

#define TIMEOUT_US USEC_PER_SEC

/* What the callbacks have been told. */
static struct {
	int n, error;
	uint64_t at_ns;
	json_t *last;
} told;

static struct io *io_of(uint32_t host)
{
	return &sim_host(sim, host)->io;
}

static const struct nic *nic_of(uint32_t host)
{
	return &sim_nic(sim, host)->nic;
}

static void tell(void *context)
{
	told.n++;
	told.at_ns = sim_now(sim);
}

static void tell_json(void *context, json_t *value)
{
	tell(context);
	json_decref(told.last);
	told.last = json_incref(value);
}

static int told_end(void **state)
{
	json_decref(told.last);
	memset(&told, 0, sizeof(told));
	return case_end(state);
}

static void timers_and_tasks_take_virtual_time(void **state)
{
	struct timer timer;

	case_begin("leaf-spine(2,1,1)");
	assert_int_not_equal(io_now(io_of(0)), io_now(io_of(1)));
	timer_init(&timer, io_of(0), tell, NULL);
	timer_arm(&timer, 5000);
	timer_hasten(&timer, 3000);
	run(1);
	assert_int_equal(told.n, 1);
	assert_int_equal(told.at_ns, 3000000);
	timer_arm(&timer, 0);
	timer_free(&timer);

	sim_host(sim, 0)->task_ns = NSEC_PER_SEC;
	for (int i = 0; i < 3; i++)
		sim->ops.task_start(io_of(0), tell, tell, NULL);
	run(2.5);
	assert_int_equal(told.n, 5);
	sim->ops.tasks_drain(io_of(0));
	assert_int_equal(told.n, 7);
}

static void knock_found(void *context, const struct addr *peer, uint32_t nr_hops)
{
	told.n = (int)nr_hops;
}

static void a_knock_finds_the_distance_or_gives_up(void **state)
{
	struct knock_config config = { .port = 33434, .found = knock_found };
	struct knock *knock;

	case_begin("leaf-spine(2,1,2)");
	config.nic = nic_of(0);
	config.peer = nic_of(1)->addr4;
	for (int cut_off = 0; cut_off < 2; cut_off++) {
		told.n = 0;
		knock = sim->ops.knock_open(io_of(0), &config);
		assert_int_equal(sim->ops.knock_state(knock), KNOCK_ASKING);
		run(7);
		assert_int_equal(sim->ops.knock_state(knock), KNOCK_ENDED);
		assert_int_equal(told.n, cut_off ? 0 : 3);
		sim->ops.knock_close(knock);
		strike("dead:h1");
	}
}

static void probe(struct probe_socket *sock, uint32_t seq, bool large)
{
	const struct datagram_header header = { nic_of(0)->addr4, nic_of(1)->addr4, ROCE_PORT_MIN,
						PROBE_PORT, .ttl = PROBE_TTL };

	assert_true(sim->ops.probe_send(sock, &header, seq, seq, 0,
					probe_length(AF_INET, nic_of(0)->mtu, large)));
}

static void a_reflector_answers_only_those_allowed_and_only_so_often(void **state)
{
	struct probe_heard heard[PROBE_BATCH];
	struct probe_stamp stamps[PROBE_BATCH];
	struct reflector_state counts;
	struct allowance allowed[2];
	struct probe_message reply;
	struct reflector *reflector;
	struct probe_socket *sock;

	case_begin("leaf-spine(2,1,2)");
	sock = sim->ops.probe_open(io_of(0), nic_of(0), &nic_of(0)->addr4, &err);
	reflector = sim->ops.reflector_open(io_of(1), nic_of(1), &err);
	probe(sock, 63, false);
	run(1);
	allowed[0] = allowance_make(&nic_of(0)->addr4, 128, PROBE_F_SENDING);
	allowed[1] = allowance_make(&nic_of(0)->addr4, 105, PROBE_F_REORDERS);
	assert_int_equal(sim->ops.reflector_allow(reflector, allowed, 2), 0);
	sim->ops.reflector_pace(reflector, NSEC_PER_SEC, 0);
	probe(sock, 64, true);
	probe(sock, 66, false);
	assert_int_equal(sim->ops.probe_replies(sock, heard), 0);
	run(1);
	assert_int_equal(sim->ops.probe_stamps(sock, stamps), 3);
	assert_int_equal(sim->ops.probe_replies(sock, heard), 1);
	assert_in_range(heard->heard_ns - stamps[2].left_ns, 8000, 8100);
	memcpy(&reply, heard->data, sizeof(reply));
	assert_int_equal(ntohl(reply.seq), 66);
	assert_int_equal(ntohl(reply.seen), 5);
	assert_int_equal(ntohl(reply.first), 64);
	assert_int_equal(reply.flags, PROBE_F_SENDING);

	for (uint32_t seq = 67; seq < 167; seq++)
		probe(sock, seq, false);
	run(1);
	sim->ops.reflector_state(reflector, &counts);
	assert_int_equal(counts.counters[REFLECT_NOT_ALLOWED], 1);
	assert_int_equal(counts.counters[REFLECT_NOTED], 1);
	assert_in_range(counts.counters[REFLECT_OVER_SENDER_RATE], 67, 68);
	sim->ops.probe_close(sock);
	sim->ops.reflector_close(reflector);
}

static bool knows_h0(void *context, const struct addr *caller)
{
	return addr_equal(caller, &nic_of(0)->addr4);
}

static json_t *echo(void *context, const struct addr *caller, json_t *request, struct error *why)
{
	return json_incref(request);
}

static void call_ended(void *context, json_t *result, int error)
{
	tell_json(context, result);
	told.error = error;
}

static int call(uint32_t from, uint32_t to, size_t max_reply)
{
	const struct call_config config = { nic_of(from), nic_of(to)->addr4, max_reply, TIMEOUT_US,
					    .ended = call_ended };
	int error;

	told.n = 0;
	assert_non_null(
		sim->ops.call_open(io_of(from), &config, json_pack("{s[ii]}", "a", 1, 22), &error));
	assert_int_equal(told.n, 0);
	run(2);
	assert_int_equal(told.n, 1);
	return told.error;
}

static void a_call_ends_once_and_says_why(void **state)
{
	struct listen_config config = { .max_request = 100, .knows = knows_h0, .answer = echo };
	struct listener *listener;

	case_begin("leaf-spine(3,1,1)");
	assert_int_equal(call(0, 1, 100), ECONNREFUSED);
	config.nic = nic_of(1);
	listener = sim->ops.listen_open(io_of(1), &config, &err);
	assert_int_equal(call(0, 1, strlen("{\"a\":[1,22]}")), 0);
	assert_non_null(json_object_get(told.last, "a"));
	assert_int_equal(call(0, 1, strlen("{\"a\":[1,22]}") - 1), EBADMSG);
	assert_int_equal(call(2, 1, 100), ECONNRESET);
	strike("dead:s2.0");
	assert_int_equal(call(0, 1, 100), ETIMEDOUT);
	sim->ops.listen_close(listener);
}

static void rules_deal_the_least_used_port_until_their_lease_ends(void **state)
{
	static const uint16_t dealt[] = { 50001, 50002, 50001, 50001, 50002 };
	struct rule rule = { .nr_ports = 3, .ports = { 50001, 50002, 50001 } };
	struct fluid_qp *qps[ARRAY_SIZE(dealt)];
	const struct actuator_ops *ops;
	struct actuator *act;

	case_begin("leaf-spine(2,1,1)");
	rule.peer = nic_of(1)->addr4;
	ops = sim->ops.actuator_choose(io_of(0), nic_of(0), "auto", &err);
	act = sim->ops.actuator_open(io_of(0), ops, &(struct actuator_config){ .nic = nic_of(0) },
				     &err);
	assert_ok(ops->apply(act, &rule, 1, &err));
	assert_int_equal(sim_qp_connect(sim, 1, 0)->ends[QP_RECEIVER].port, 50001);
	for (size_t i = 0; i < ARRAY_SIZE(dealt); i++) {
		qps[i] = sim_qp_connect(sim, 0, 1);
		assert_int_equal(qps[i]->ends[QP_SENDER].port, dealt[i]);
		assert_false(qps[i]->ends[QP_RECEIVER].steered);
	}
	sim_qp_close(sim, qps[1]);
	run(100);
	ops->close(act, true);
	run(44);
	assert_int_equal(sim_qp_connect(sim, 0, 1)->ends[QP_SENDER].port, 50002);
	run(2);
	assert_false(sim_qp_connect(sim, 0, 1)->ends[QP_SENDER].steered);
	assert_int_equal(qps[0]->ends[QP_SENDER].port, 50001);
}

static void poll_done(void *context)
{
}

static void psns_count_the_packets_sent(void **state)
{
	struct psn_reader *reader;
	struct psn_query query = {};
	struct psn_poll poll = { { &query, 1, 1 }, .done = poll_done };
	struct fluid_qp *qp;

	case_begin("leaf-spine(2,1,1)");
	reader = sim->ops.psn_open(io_of(0), nic_of(0), &err);
	qp = sim_qp_connect(sim, 0, 1);
	query.qpn = qp->ends[QP_SENDER].qpn;
	query.name.peer_qpn = qp->ends[QP_RECEIVER].qpn;
	fluid_send(&sim->fluid, qp, INFINITY);
	run(2);
	sim->ops.psn_read(reader, &poll);
	run(1);
	assert_int_equal(query.answer, METER_READ);
	assert_int_equal(query.psns.send, 100000000000 / 4154 % (1 << 24));
	sim_qp_close(sim, qp);
	sim->ops.psn_read(reader, &poll);
	run(1);
	assert_int_equal(query.answer, METER_GONE);
	sim->ops.psn_close(reader);
}

static json_t *base64(const char *text)
{
	char out[64];

	b64_ntop((const unsigned char *)text, strlen(text), out, sizeof(out));
	return json_string(out);
}

static void etcd_failed(void *context, const char *why)
{
	told.error++;
}

static json_t *ask(struct etcd *etcd, const char *path, json_t *request)
{
	sim->ops.etcd_call(etcd, path, request, tell_json, NULL);
	run(0.1);
	return told.last;
}

/* Puts @key under lease 1, if it does not exist. */
static bool create(struct etcd *etcd, const char *key)
{
	json_t *compare = json_pack("{so ss}", "key", base64(key), "target", "MOD");
	json_t *put = json_pack("{s{so so ss}}", "request_put", "key", base64(key), "value",
				base64("v"), "lease", "1");
	json_t *txn = json_pack("{s[o] s[o]}", "compare", compare, "success", put);

	return json_object_get(ask(etcd, "kv/txn", txn), "succeeded");
}

static size_t count_keys(struct etcd *etcd, const char *revision)
{
	json_t *range = json_pack("{so so ss}", "key", base64("/a/"), "range_end", base64("/a0"),
				  "revision", revision);

	return json_array_size(json_object_get(ask(etcd, "kv/range", range), "kvs"));
}

static void note_events(void *context, json_t *reply)
{
	json_array_extend(context, json_object_get(reply, "events"));
}

static void etcd_keeps_keys_while_their_lease_is_renewed(void **state)
{
	json_t *events = json_array();
	struct etcd *etcd;

	case_begin("leaf-spine(2,1,1)");
	etcd = sim->ops.etcd_open(io_of(0), &(struct etcd_config){}, TIMEOUT_US, etcd_failed, NULL,
				  &err);
	ask(etcd, "lease/grant", json_pack("{ss}", "TTL", "5"));
	assert_true(create(etcd, "/a/1"));
	assert_false(create(etcd, "/a/1"));
	assert_true(create(etcd, "/a/2"));
	assert_true(create(etcd, "/b"));
	assert_int_equal(count_keys(etcd, "0"), 2);
	assert_int_equal(count_keys(etcd, "2"), 1);

	sim->ops.etcd_stream(etcd, "watch",
			     json_pack("{s{so so ss}}", "create_request", "key", base64("/a/"),
				       "range_end", base64("/a0"), "start_revision", "3"),
			     note_events, events);
	run(3);
	assert_non_null(
		json_object_get(ask(etcd, "lease/keepalive", json_pack("{ss}", "ID", "1")), "TTL"));
	run(4);
	assert_int_equal(json_array_size(events), 1);
	run(2);
	assert_int_equal(json_array_size(events), 3);
	assert_non_null(json_object_get(json_array_get(events, 2), "type"));
	assert_int_equal(count_keys(etcd, "0"), 0);

	assert_int_equal(told.error, 0);
	create(etcd, "/a/1");
	assert_int_equal(told.error, 1);
	sim->ops.etcd_close(etcd);
	json_decref(events);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(timers_and_tasks_take_virtual_time, told_end),
		cmocka_unit_test_teardown(a_knock_finds_the_distance_or_gives_up, told_end),
		sim_test(a_reflector_answers_only_those_allowed_and_only_so_often),
		cmocka_unit_test_teardown(a_call_ends_once_and_says_why, told_end),
		sim_test(rules_deal_the_least_used_port_until_their_lease_ends),
		sim_test(psns_count_the_packets_sent),
		cmocka_unit_test_teardown(etcd_keeps_keys_while_their_lease_is_renewed, told_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
