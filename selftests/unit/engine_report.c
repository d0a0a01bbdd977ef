// SPDX-License-Identifier: GPL-2.0-only
/* engine/report: what the commands say, against what the switches and the module do. */
#include "selftests/unit/engine_case.h"

static struct ring *begin(void)
{
	case_begin("leaf-spine(2,4,4)");
	engines_start();
	return ring_of(0, 0, 4, 1, 5, 2, 6, 3, 7);
}

static void status_claims_steering_only_once_a_qp_is_steered(void **state)
{
	struct ring *ring = ring_add(begin());

	assert_false(field_holds(ask(0, "status", NULL), "steering"));
	ring_start(ring, 2);
	run(1);
	assert_true(field_holds(ask(0, "status", NULL), "steering"));
	assert_int_equal(json_integer_value(field(answer, "qps")), sim_nic(sim, 0)->qps.n);
}

static void flow_show_gives_each_qp_its_true_port(void **state)
{
	struct ring *ring = ring_start(ring_add(begin()), 1);
	const struct fluid_end *end = &ring->qps.at[0]->ends[QP_SENDER];
	size_t nr_found = 0, i;
	json_t *rows, *row;

	run(1);
	rows = ask(0, "flow-show", NULL);
	json_array_foreach(rows, i, row) {
		if (json_integer_value(json_object_get(row, "qpn")) != end->qpn)
			continue;
		nr_found++;
		assert_int_equal(json_integer_value(field(row, "port")), end->port);
		assert_true(field_is(row, "job", ring->job.name));
	}
	assert_int_equal(nr_found, 1);
}

static void health_is_degraded_while_a_spine_is_dead(void **state)
{
	struct ring *ring = ring_start(ring_add(begin()), 1);

	run(3);
	assert_int_equal(json_integer_value(field(ask(0, "health", NULL), "code")), 0);
	strike("dead:s2.%u", qp_spine(ring->qps.at[0]));
	run(3);
	assert_int_not_equal(json_integer_value(field(ask(0, "health", NULL), "code")), 0);
	assert_true(json_array_size(field(answer, "causes")));
}

static void no_guarantee_is_given_for_qps_that_connected_before_their_job(void **state)
{
	struct ring *ring = ring_add(ring_start(begin(), 1));

	run(1);
	assert_true(ring_share(ring) < 0.6);
	assert_false(field_holds(ring_show(ring, 0), "guarantee"));
}

static void asking_changes_no_rule(void **state)
{
	static const char *const commands[] = { "status",    "health",	  "job-show",
						"flow-show", "link-show", "phase-show",
						"rail-show", "topo-show", "metrics" };
	uint64_t nr_changes;

	ring_start(ring_add(begin()), 1);
	run(3);
	nr_changes = sim_nic(sim, 0)->module.nr_changes;
	assert_true(nr_changes);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		ask(0, commands[i], NULL);
		run(0.1);
	}
	assert_int_equal(sim_nic(sim, 0)->module.nr_changes, nr_changes);
	ask_in_vain(0, "job-show", json_pack("{ss}", "name", "nobody"), "nobody");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		engine_test(status_claims_steering_only_once_a_qp_is_steered),
		engine_test(flow_show_gives_each_qp_its_true_port),
		engine_test(health_is_degraded_while_a_spine_is_dead),
		engine_test(no_guarantee_is_given_for_qps_that_connected_before_their_job),
		engine_test(asking_changes_no_rule),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
