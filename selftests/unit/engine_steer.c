// SPDX-License-Identifier: GPL-2.0-only
/* engine/steer: the ports that new QPs get, and the spines to which those lead. */
#include "selftests/unit/engine_case.h"

static struct ring *begin(void)
{
	case_begin("leaf-spine(2,1,4)");
	engines_start();
	return ring_add(ring_of(0, 0, 1));
}

/* A bit for each spine that @ring's QPs from h0 cross. */
static unsigned int spines_used(const struct ring *ring)
{
	unsigned int used = 0;

	vec_for_each(qp, &ring->qps)
		if (!(*qp)->ends[QP_SENDER].endpoint)
			used |= 1U << qp_spine(*qp);
	return used;
}

static void a_lone_pair_is_dealt_over_all_spines(void **state)
{
	assert_int_equal(spines_used(ring_start(begin(), 4)), 0xf);
}

static void new_qps_avoid_a_dead_spine_until_it_is_trusted_again(void **state)
{
	struct ring *ring = ring_start(begin(), 4);

	run(3);
	strike("dead:s2.1");
	run(3);
	assert_int_equal(spines_used(ring_start(ring, 12)), 0xd);
	assert_line_rate(ring);
	strike("heal:s2.1");
	run(2);
	assert_int_equal(spines_used(ring_start(ring, 12)), 0xd);
	run(10);
	assert_int_equal(spines_used(ring_start(ring, 12)), 0xf);
}

static void a_pin_comes_before_the_plan_and_outlives_the_engine(void **state)
{
	struct ring *ring = begin();
	json_t *args = peer_args(1);

	json_object_set_new(args, "port", json_integer(50000));
	ask(0, "path-pin", args);
	for (int restarted = 0; restarted < 2; restarted++) {
		run(5);
		assert_int_equal(spines_used(ring_start(ring, 4)), 1U << spine_of(0, 1, 50000));
		assert_int_equal(ring->qps.at[0]->ends[QP_SENDER].port, 50000);
		strike("restart:h0");
	}
	ask(0, "path-pin", peer_args(1));
	run(5);
	assert_int_equal(spines_used(ring_start(ring, 4)), 0xf);
}

static void a_nic_that_is_switched_off_gets_ecmp(void **state)
{
	struct ring *ring = begin();

	tune(0, "enabled", "0");
	assert_int_equal(ring_nr_steered(ring_start(ring, 4)), 4);
	tune(0, "enabled", "1");
	assert_int_equal(ring_nr_steered(ring_start(ring, 4)), 8);
}

static void an_observer_steers_nothing(void **state)
{
	struct ring *ring;

	case_begin("leaf-spine(2,1,4)");
	sim_host(sim, 0)->config.observe = sim_host(sim, 1)->config.observe = true;
	engines_start();
	ring = ring_start(ring_of(0, 0, 1), 4);
	run(20);
	assert_int_equal(ring_nr_steered(ring_start(ring, 4)), 0);
	assert_int_equal(json_array_size(ask(0, "path-show", peer_args(1))), 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		engine_test(a_lone_pair_is_dealt_over_all_spines),
		engine_test(new_qps_avoid_a_dead_spine_until_it_is_trusted_again),
		engine_test(a_pin_comes_before_the_plan_and_outlives_the_engine),
		engine_test(a_nic_that_is_switched_off_gets_ecmp),
		engine_test(an_observer_steers_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
