// SPDX-License-Identifier: GPL-2.0-only
/* engine/paths: what an engine learns from ICMP errors, against what the switches do. */
#include "selftests/unit/engine_case.h"

static bool is_tracing(uint32_t peer, bool fresh)
{
	json_t *args = peer_args(peer);

	json_object_set_new(args, "fresh", json_boolean(fresh));
	return field_holds(ask(0, "path-trace", args), "running");
}

static void trace(uint32_t peer)
{
	assert_true(is_tracing(peer, true));
	run_until(!is_tracing(peer, false), MAX_PLAN_SECONDS);
}

/* Whether the switches send @row's port over the hops that @row lists. */
static bool path_is_true(const json_t *row, uint32_t peer)
{
	struct tuple tuple = roce_tuple(0, peer, json_integer_value(field(row, "port")));
	const json_t *hops = field(row, "hops");
	struct way way;

	assert_true(fabric_route(&sim->fabric, fabric_host(0), &tuple, &way));
	assert_int_equal(json_array_size(hops), way.n - 1);
	for (uint32_t i = 0; i + 1 < way.n; i++) {
		struct addr listed, crossed = fabric_link_addr(&sim->fabric, way.links[i]);

		assert_true(addr_from_json(&listed, json_array_get(hops, i)));
		if (!addr_equal(&listed, &crossed))
			return false;
	}
	return true;
}

static size_t count_true_paths(uint32_t peer)
{
	json_t *rows = ask(0, "path-show", peer_args(peer)), *row;
	size_t n = 0, i;

	json_array_foreach(rows, i, row)
		n += path_is_true(row, peer);
	return n;
}

static void start_h0(const char *spec, struct sim_config config)
{
	case_begin_with(spec, config);
	assert_ok(sim_engine_start(sim_host(sim, 0), &err));
}

static void every_path_is_found_under_each_hash(void **state)
{
	for (enum hash_kind kind = 0; kind < NR_HASH_KINDS; kind++) {
		struct sim_config config = case_config();

		config.fabric.hash = kind;
		config.fabric.hash_offset = 5;
		if (kind)
			config.fabric.addresses =
				*ADDRESSES_HARDEST(kind % 2 ? ADDRESS_LOOPBACK : 0);
		start_h0("xgft(3;1,2,2;1,3,4)", config);
		trace(3);
		assert_int_equal(count_true_paths(3), 12);
	}
}

static void every_path_is_found_under_both_icmp_limits(void **state)
{
	struct sim_config config = case_config();

	config.fabric.icmp_per_host = true;
	config.fabric.icmp_policer = 600;
	start_h0("leaf-spine(2,1,8)", config);
	trace(1);
	assert_int_equal(count_true_paths(1), 8);
}

static void a_dead_spine_leaves_the_other_paths(void **state)
{
	start_h0("leaf-spine(2,1,8)", case_config());
	strike("dead:s1.0-s2.5");
	trace(1);
	assert_int_equal(count_true_paths(1), 7);
}

static void a_peer_that_is_cut_off_is_given_up(void **state)
{
	start_h0("leaf-spine(2,1,2)", case_config());
	strike("dead:h1");
	trace(1);
	assert_non_null(json_string_value(field(answer, "failure")));
}

static void a_new_hash_is_noticed_and_traced(void **state)
{
	struct ring *ring;

	case_begin("leaf-spine(2,1,8)");
	engines_start();
	ring = ring_add(ring_of(0, 0, 1));
	assert_int_equal(count_true_paths(1), 8);
	strike("rehash:s1.0");
	assert_true(count_true_paths(1) < 8);
	run(20);
	ring_await(ring);
	assert_int_equal(count_true_paths(1), 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		engine_test(every_path_is_found_under_each_hash),
		engine_test(every_path_is_found_under_both_icmp_limits),
		engine_test(a_dead_spine_leaves_the_other_paths),
		engine_test(a_peer_that_is_cut_off_is_given_up),
		engine_test(a_new_hash_is_noticed_and_traced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
