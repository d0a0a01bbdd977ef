// SPDX-License-Identifier: GPL-2.0-only
/* engine/health: the links that an engine blames, against those that were broken. */
#include "selftests/unit/engine_case.h"

/* Three leaves, so that h0 can tell an uplink from a downlink. */
static void begin(uint64_t mbit)
{
	struct sim_config config = case_config();

	config.fabric.mbit = mbit;
	case_begin_with("leaf-spine(3,1,4)", config);
	engines_start();
	ring_add(ring_of(0, 0, 1, 2));
	run(mbit < 1000 ? 30 : 3);
}

/* The state that h0 gives to its leaf's link to @spine. */
static bool uplink_is(uint32_t spine, const char *state)
{
	struct addr to, port = fabric_link_addr(&sim->fabric, 2 * topo_uplink(&topo, 1, 0, spine));
	json_t *rows = ask(0, "link-show", NULL), *row;
	size_t i;

	json_array_foreach(rows, i, row)
		if (addr_from_json(&to, json_object_get(row, "to")) && addr_equal(&to, &port))
			return field_is(row, "state", state);
	return false;
}

static size_t count_links(const char *state)
{
	return count_rows(ask(0, "link-show", NULL), "state", state);
}

static void a_sound_fabric_under_load_draws_no_blame(void **state)
{
	begin(FABRIC_MAX_MBIT);
	ring_start(&rings[0], 1);
	run(20);
	assert_int_equal(count_links("ok"), 12);
	assert_int_equal(count_rows(answer, "state", "unknown"), json_array_size(answer) - 12);
}

static void a_dead_link_is_named_then_held_then_trusted(void **state)
{
	begin(400000);
	strike("dead:s1.0-s2.2");
	run_until(uplink_is(2, "dead"), 3);
	run(2);
	assert_int_equal(count_links("dead"), 1);
	strike("heal:all");
	run_until(uplink_is(2, "held"), 3);
	run_until(uplink_is(2, "ok"), 10);
}

static void a_lossy_link_is_named(void **state)
{
	begin(400000);
	strike("lossy=0.05:s1.0-s2.1");
	run(30);
	assert_true(uplink_is(1, "lossy"));
	assert_int_equal(count_links("lossy"), 1);
}

static void a_slow_link_is_named_where_probes_can_time_it(void **state)
{
	begin(10);
	strike("slow=0.25:s1.0-s2.3");
	run_until(uplink_is(3, "slow"), 300);
	assert_true(uplink_is(0, "ok"));
}

static void a_dead_link_is_found_towards_a_peer_with_no_engine(void **state)
{
	begin(400000);
	strike("kill:h1");
	strike("kill:h2");
	run(10);
	assert_int_equal(count_links("dead"), 0);
	strike("dead:s1.0-s2.0");
	run_until(uplink_is(0, "dead"), 30);
}

/* Under Linux's limits the proof of the paths has hardly begun, and the dead spine draws it out. */
static void a_spine_that_dies_under_a_draft_is_avoided(void **state)
{
	for (int peer_has_engine = 0; peer_has_engine < 2; peer_has_engine++) {
		case_begin_with("leaf-spine(2,1,4)", (struct sim_config){ SIM_DEFAULTS });
		engines_start();
		ring_add(ring_of(0, 0, 1));
		if (!peer_has_engine)
			strike("kill:h1");
		strike("dead:s2.0");
		run(40);
		ring_start(rings, 8);
		for (size_t i = 0; i < 8; i++)
			assert_int_not_equal(qp_spine(rings->qps.at[i]), 0);
		ring_stop(rings);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		engine_test(a_sound_fabric_under_load_draws_no_blame),
		engine_test(a_dead_link_is_named_then_held_then_trusted),
		engine_test(a_lossy_link_is_named),
		engine_test(a_spine_that_dies_under_a_draft_is_avoided),
		engine_test(a_slow_link_is_named_where_probes_can_time_it),
		engine_test(a_dead_link_is_found_towards_a_peer_with_no_engine),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
