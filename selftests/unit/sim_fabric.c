// SPDX-License-Identifier: GPL-2.0-only
/* The simulator's switches, links, faults and fluid QPs, with no engine. */
#include "selftests/unit/sim_case.h"

static uint16_t port_to(uint32_t src, uint32_t dst, uint32_t spine)
{
	uint16_t port = ROCE_PORT_MIN;

	while (spine_of(src, dst, port) != spine)
		assert_int_not_equal(++port, 0);
	return port;
}

/* Its ACKs cross the same spine. */
static struct fluid_qp *qp_over(uint32_t src, uint32_t dst, uint32_t spine, double bytes)
{
	struct fluid_qp *qp = sim_qp_connect(sim, src, dst);

	qp->ends[QP_SENDER].port = port_to(src, dst, spine);
	qp->ends[QP_RECEIVER].port = port_to(dst, src, spine);
	fluid_send(&sim->fluid, qp, bytes);
	return qp;
}

static double share(const struct fluid_qp *qp)
{
	return fluid_share(&sim->fluid, qp) / LINE_RATE;
}

static uint32_t count_spines(uint32_t src, uint32_t dst)
{
	uint64_t seen = 0;

	for (uint32_t i = 0; i < 2048; i++)
		seen |= 1ULL << spine_of(src, dst, ROCE_PORT_MIN + i * 7);
	return __builtin_popcountll(seen);
}

static bool trace(uint32_t src, uint32_t dst, uint16_t port, uint8_t ttl, struct icmp_error *error)
{
	struct tuple tuple = roce_tuple(src, dst, port);

	return fabric_trace(&sim->fabric, src, &tuple, ttl, true, sim_now(sim), error);
}

/* Asks the leaf @n times in each of @seconds. */
static uint32_t count_replies(uint32_t src, uint32_t n, uint32_t seconds)
{
	struct icmp_error error;
	uint32_t replies = 0;

	for (uint32_t i = 0; i < n * seconds; i++, run(1.0 / n))
		replies += trace(src, topo.nr_endpoints - 1, ROCE_PORT_MIN, 1, &error);
	return replies;
}

struct mark {
	struct event event;
	uint64_t at_ns;
	int *nr_fired;
};

static void mark_fire(struct event *event)
{
	struct mark *mark = container_of(event, struct mark, event);

	assert_int_equal(sim_now(sim), mark->at_ns);
	++*mark->nr_fired;
}

static void events_fire_at_their_last_time_unless_cancelled(void **state)
{
	struct mark marks[300] = {};
	uint64_t rng = 1;
	int nr_fired = 0;

	case_begin("leaf-spine(2,1,1)");
	for (size_t i = 0; i < 2 * ARRAY_SIZE(marks); i++) {
		struct mark *mark = &marks[i % ARRAY_SIZE(marks)];

		mark->event.fire = mark_fire;
		mark->at_ns = rng_below(&rng, 1000);
		mark->nr_fired = &nr_fired;
		event_set(&sim->events, &mark->event, mark->at_ns);
	}
	for (size_t i = 0; i < ARRAY_SIZE(marks); i += 3)
		event_cancel(&sim->events, &marks[i].event);
	run(1);
	assert_int_equal(nr_fired, 200);
}

static void every_hash_spreads_ports_evenly(void **state)
{
	for (enum hash_kind kind = 0; kind < NR_HASH_KINDS; kind++) {
		struct sim_config config = case_config();
		uint32_t counts[5] = {};

		config.fabric.hash = kind;
		case_begin_with("leaf-spine(2,1,5)", config);
		for (uint32_t i = 0; i < ROCE_NR_PORTS; i++)
			counts[spine_of(0, 1, ROCE_PORT_MIN + i)]++;
		for (size_t spine = 0; spine < ARRAY_SIZE(counts); spine++)
			assert_in_range(counts[spine], 3050, 3500);
	}
}

static void a_crc_is_linear_and_linux_is_not(void **state)
{
	for (enum hash_kind kind = 0; kind < NR_HASH_KINDS; kind++) {
		struct sim_config config = case_config();
		uint32_t nr_linear = 0;
		uint64_t rng = 1;

		config.fabric.hash = kind;
		case_begin_with("leaf-spine(2,1,32)", config);
		for (int i = 0; i < 100; i++) {
			uint32_t sum = 0, ports = 0;

			for (int n = 0; n < 3; n++) {
				uint32_t port = ROCE_PORT_MIN + rng_below(&rng, ROCE_NR_PORTS);

				sum ^= spine_of(0, 1, port);
				ports ^= port;
			}
			nr_linear += sum == spine_of(0, 1, ports);
		}
		assert_true(kind == HASH_LINUX ? nr_linear < 15 : nr_linear == 100);
	}
}

static void only_an_offset_separates_the_tiers_of_a_crc(void **state)
{
	struct sim_config config = case_config();

	config.fabric.hash = HASH_CRC32;
	case_begin_with("k-ary(4,3)", config);
	assert_int_equal(count_spines(0, 63), 4);
	config.fabric.hash_offset = 5;
	case_begin_with("k-ary(4,3)", config);
	assert_int_equal(count_spines(0, 63), 16);

	config = case_config();
	case_begin_with("k-ary(4,3)", config);
	assert_int_equal(count_spines(0, 63), 16);
	config.fabric.same_seeds = true;
	case_begin_with("k-ary(4,3)", config);
	assert_int_equal(count_spines(0, 63), 4);
}

static void routes_avoid_what_is_shut_or_missing_but_not_what_is_dead(void **state)
{
	case_begin("leaf-spine(3,1,4)+missing(s1.1-s2.0)");
	assert_int_equal(count_spines(0, 1), 3);
	assert_int_equal(count_spines(0, 2), 4);
	strike("dead:s2.1");
	assert_int_equal(count_spines(0, 2), 4);
	strike("shut:s1.2-s2.3");
	assert_int_equal(count_spines(0, 2), 3);
	strike("heal:all");
	assert_int_equal(count_spines(0, 2), 4);
	assert_int_equal(count_spines(0, 1), 3);
}

static void a_trace_names_each_hop_by_its_port_or_its_loopback(void **state)
{
	for (int loopback = 0; loopback < 2; loopback++) {
		struct sim_config config = case_config();
		struct icmp_error first, second;

		if (loopback)
			config.fabric.addresses = *ADDRESSES_HARDEST(ADDRESS_LOOPBACK);
		case_begin_with("leaf-spine(3,1,2)", config);
		assert_true(trace(0, 2, port_to(0, 2, 1), 2, &first));
		assert_true(trace(1, 2, port_to(1, 2, 1), 2, &second));
		assert_false(first.arrived);
		assert_int_equal(addr_equal(&first.from, &second.from), loopback);
		assert_true(trace(0, 2, port_to(0, 2, 0), 2, &second));
		assert_false(addr_equal(&first.from, &second.from));

		assert_true(trace(0, 2, ROCE_PORT_MIN, 64, &first));
		assert_true(first.arrived);
		assert_int_equal(first.ttl, 61);
		assert_int_equal(fabric_endpoint(&sim->fabric, &first.from), 2);

		strike("mute:s2.1");
		assert_false(trace(0, 2, port_to(0, 2, 1), 2, &first));
		assert_true(trace(0, 2, port_to(0, 2, 1), 3, &first));
	}
}

static void linux_limits_each_host_and_a_policer_limits_all(void **state)
{
	struct sim_config config = case_config();

	case_begin("leaf-spine(2,2,1)");
	assert_int_equal(count_replies(0, 1000, 2), 2000);

	config.fabric.icmp_per_host = true;
	case_begin_with("leaf-spine(2,2,1)", config);
	assert_int_equal(count_replies(0, 100, 10), 6 + 9);
	assert_int_equal(count_replies(1, 100, 1), 6);

	config = case_config();
	config.fabric.icmp_policer = 600;
	case_begin_with("leaf-spine(2,2,1)", config);
	assert_in_range(count_replies(0, 2000, 2), 1798, 1800);
	assert_in_range(count_replies(1, 2000, 1), 599, 601);
}

static void qps_share_links_max_min_fairly(void **state)
{
	struct fluid_qp *a, *b, *c, *d;

	case_begin("leaf-spine(2,4,2)");
	a = qp_over(0, 4, 0, INFINITY);
	assert_near(fluid_share(&sim->fluid, a), 0.986, 0.0005);
	b = qp_over(1, 5, 0, INFINITY);
	c = qp_over(2, 6, 0, INFINITY);
	d = qp_over(2, 7, 1, INFINITY);
	assert_near(share(a), 1 / 3.0, 1e-6);
	assert_near(share(c), 1 / 3.0, 1e-6);
	assert_near(share(d), 2 / 3.0, 1e-6);
	sim_qp_close(sim, b);
	assert_near(share(d), 0.5, 1e-6);
	strike("slow=0.25:s1.1-s2.0");
	assert_near(share(a), 0.125, 1e-6);
	assert_near(share(d), 0.875, 1e-6);
}

static void a_qp_that_finishes_leaves_its_share_to_the_others(void **state)
{
	struct sim_config config = case_config();
	const double second = LINE_RATE * 100e9;
	struct fluid_qp *small, *large;

	config.fabric.mbit = FABRIC_MAX_MBIT;
	case_begin_with("leaf-spine(2,2,1)", config);
	small = qp_over(0, 2, 0, second);
	large = qp_over(1, 3, 0, 2 * second);
	run(2.5);
	assert_near(fluid_sent(&sim->fluid, small) / second, 1, 1e-6);
	assert_near(fluid_sent(&sim->fluid, large) / second, 1.5, 1e-6);
	run(0.6);
	assert_int_equal(sim->fluid.sending.n, 0);
	assert_near(sim->fabric.links[large->way.links[1]].bytes / second, 3, 1e-6);
}

static void a_qp_needs_both_ways_and_suffers_from_loss(void **state)
{
	struct fluid_qp *qp;

	case_begin("leaf-spine(2,1,2)");
	qp = qp_over(0, 1, 0, INFINITY);
	qp->ends[QP_RECEIVER].port = port_to(1, 0, 1);
	strike("dead:s2.1");
	assert_near(share(qp), 0, 0);
	strike("heal:s2.1");
	assert_near(share(qp), 1, 1e-6);
	run(1);
	/* About 100 packets are in flight. */
	strike("lossy=0.01:busiest");
	assert_near(share(qp), 0.5, 0.02);
}

static void packets_feel_a_queue_only_where_a_qp_is_held_back(void **state)
{
	struct fluid_qp *qp;
	uint64_t idle_ns;

	case_begin("leaf-spine(2,2,1)");
	qp = qp_over(0, 2, 0, INFINITY);
	run(1);
	idle_ns = fabric_carry(&sim->fabric, &qp->way, 64, sim_now(sim)) - sim_now(sim);
	assert_in_range(idle_ns, 4000, 4100);
	qp_over(1, 3, 0, INFINITY);
	run(1);
	assert_near((double)(fabric_carry(&sim->fabric, &qp->way, 64, sim_now(sim)) - sim_now(sim)),
		    (double)idle_ns + (1 << 20) / 50.0, 2);
}

static void a_slow_link_spaces_out_a_train_and_a_lossy_one_thins_it(void **state)
{
	struct sim_config config = case_config();
	struct tuple tuple;
	uint32_t nr_lost = 0;
	uint64_t first_ns;
	struct way way;

	config.fabric.mbit = 10;
	case_begin_with("leaf-spine(2,1,1)", config);
	strike("slow=0.5:s1.0-s2.0");
	tuple = roce_tuple(0, 1, ROCE_PORT_MIN);
	assert_true(fabric_route(&sim->fabric, fabric_host(0), &tuple, &way));
	first_ns = fabric_carry(&sim->fabric, &way, 986, 0);
	assert_near((double)(fabric_carry(&sim->fabric, &way, 986, 0) - first_ns), 1600000, 1);
	strike("lossy=0.1:s1.1-s2.0");
	for (int i = 0; i < 10000; i++)
		nr_lost += !fabric_carry(&sim->fabric, &way, 64, 0);
	assert_in_range(nr_lost, 900, 1100);
}

static void a_new_seed_moves_most_ports(void **state)
{
	uint32_t before[400], nr_moved = 0;

	case_begin("leaf-spine(2,1,4)");
	for (size_t i = 0; i < ARRAY_SIZE(before); i++)
		before[i] = spine_of(0, 1, ROCE_PORT_MIN + i);
	strike("rehash:s1.0");
	for (size_t i = 0; i < ARRAY_SIZE(before); i++)
		nr_moved += before[i] != spine_of(0, 1, ROCE_PORT_MIN + i);
	assert_in_range(nr_moved, 260, 340);
}

static void a_bad_fault_is_refused_with_its_place(void **state)
{
	static const char *const cases[][2] = {
		{ "", "column 1: expected dead" },
		{ "dead", "column 5: expected ':'" },
		{ "slow:s2.0", "expected '=' and a share" },
		{ "lossy=nan:s2.0", "expected '=' and a share" },
		{ "dead:s2.4", "from s2.0 to s2.3" },
		{ "dead:s3.0", "a level from 1 to 2" },
		{ "dead:h4", "from h0 to h3" },
		{ "dead:s1.0-s1.1", "there is no cable" },
		{ "dead:s2.0@-1", "seconds from 0" },
		{ "dead:s2.0@1x", "column 12" },
		{ "mute:h0", "strikes switches" },
		{ "kill:s1.0", "strikes hosts" },
		{ "dead:busiest@boot", "nothing runs at boot" },
	};
	struct fault fault;

	case_begin("leaf-spine(2,2,4)");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(fault_parse(&fault, cases[i][0], &topo, &err), -1);
		if (!strstr(err.text, cases[i][1]))
			fail_msg("%s", err.text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sim_test(events_fire_at_their_last_time_unless_cancelled),
		sim_test(every_hash_spreads_ports_evenly),
		sim_test(a_crc_is_linear_and_linux_is_not),
		sim_test(only_an_offset_separates_the_tiers_of_a_crc),
		sim_test(routes_avoid_what_is_shut_or_missing_but_not_what_is_dead),
		sim_test(a_trace_names_each_hop_by_its_port_or_its_loopback),
		sim_test(linux_limits_each_host_and_a_policer_limits_all),
		sim_test(qps_share_links_max_min_fairly),
		sim_test(a_qp_that_finishes_leaves_its_share_to_the_others),
		sim_test(a_qp_needs_both_ways_and_suffers_from_loss),
		sim_test(packets_feel_a_queue_only_where_a_qp_is_held_back),
		sim_test(a_slow_link_spaces_out_a_train_and_a_lossy_one_thins_it),
		sim_test(a_new_seed_moves_most_ports),
		sim_test(a_bad_fault_is_refused_with_its_place),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
