// SPDX-License-Identifier: GPL-2.0-only
/* engine/coord: engines that plan together, by calls to each other or through etcd. */
#include "selftests/unit/engine_case.h"

#define NR_PAIRS 4

static void begin(bool etcd)
{
	struct sim_config config = case_config();

	config.etcd = etcd;
	case_begin_with("leaf-spine(2,4,4)", config);
	engines_start();
}

/* The pairs share no host, so only etcd can keep them off each other's spines. */
static void pair_start(uint32_t n)
{
	ring_start(ring_add(ring_of(n, n, NR_PAIRS + n)), 1);
	run(1);
}

static void assert_pairs_are_apart(void)
{
	for (size_t n = 0; n < NR_PAIRS; n++) {
		assert_line_rate(&rings[n]);
		assert_true(field_holds(ring_show(&rings[n], 0), "coordinated"));
	}
}

static void a_host_with_no_engine_is_named_and_may_join_later(void **state)
{
	struct ring *ring;

	begin(false);
	strike("kill:h5");
	ring = ring_add(ring_of(0, 0, 4, 1, 5, 2, 6, 3, 7));
	assert_false(field_holds(ring_show(ring, 0), "guarantee"));
	assert_int_equal(json_array_size(field(answer, "without_agent")), 1);
	assert_int_equal(ring_nr_steered(ring_start(ring, 1)), 7);
	ring_stop(ring);
	strike("restart:h5");
	ring_add(ring);
	run_until(field_holds(ring_show(ring, 0), "guarantee"), 10);
	assert_line_rate(ring_start(ring, 1));
}

static void assert_all_are_guaranteed(const struct ring *ring, size_t first_rank)
{
	for (size_t rank = first_rank; rank < ring->job.ranks.n; rank++)
		run_until(field_holds(ring_show(ring, rank), "guarantee"), 60);
}

static void the_next_host_leads_a_job_once_the_first_has_died(void **state)
{
	struct ring *ring;

	begin(false);
	ring = ring_add(ring_of(0, 0, 4, 1, 5, 2, 6, 3, 7));
	assert_all_are_guaranteed(ring, 0);
	strike("kill:h0");
	strike("restart:h6");
	ring_await(ring);
	run_until(json_array_size(field(ring_show(ring, 7), "without_agent")) == 1, 10);
	assert_int_equal(ring_nr_steered(ring_start(ring, 1)), 8);
	ring_stop(ring);
	strike("restart:h0");
	assert_all_are_guaranteed(ring, 0);
	assert_line_rate(ring_start(ring, 1));
}

static void hosts_that_were_given_another_job_of_that_name_are_left_out(void **state)
{
	struct ring *ring;

	begin(false);
	ring = ring_add(ring_of(0, 0, 4, 1, 5));
	assert_all_are_guaranteed(ring, 0);
	ring_add(ring_of(0, 0, 4, 1, 6));
	strike("restart:h5");
	run(10);
	assert_false(field_holds(ask(5, "job-show", NULL), "guarantee"));
	assert_int_equal(json_array_size(field(answer, "without_agent")), 3);
	assert_all_are_guaranteed(ring, 0);
}

/* Gives the most that a host other than the leader has sent and received in calls. */
static uint64_t ring_call_bytes(const char *tree)
{
	struct ring *ring = ring_new(0);
	uint64_t most = 0;

	case_begin_with(tree, case_config());
	engines_start();
	for (uint32_t host = 0; host < topo.nr_endpoints; host++)
		*vec_push(&ring->job.ranks) = host * 5 % topo.nr_endpoints;
	assert_all_are_guaranteed(ring_add(ring), 0);
	assert_line_rate(ring_start(ring, 1));
	for (uint32_t host = 1; host < topo.nr_endpoints; host++)
		most = MAX(most, sim_nic(sim, host)->call_bytes);
	ring_stop(ring);
	return most;
}

static void a_followers_calls_do_not_grow_with_its_job(void **state)
{
	uint64_t few = ring_call_bytes("leaf-spine(2,4,4)");

	engines_end(state);
	assert_in_range(ring_call_bytes("leaf-spine(12,4,4)"), 1, 2 * few);
}

static void any_host_shows_the_links_of_the_whole_job_when_asked(void **state)
{
	json_t *row;
	size_t i;

	case_begin_with("leaf-spine(4,1,1)", case_config());
	engines_start();
	assert_all_are_guaranteed(ring_add(ring_of(0, 0, 1, 2, 3)), 0);
	assert_int_equal(json_array_size(ask(2, "link-show", NULL)), 3);
	assert_true(
		field_holds(ask(2, "link-show", json_pack("{sb sb}", "fresh", true, "whole", true)),
			    "running"));
	run(1);
	assert_int_equal(json_array_size(ask(2, "link-show", json_pack("{sb}", "whole", true))), 8);
	json_array_foreach(answer, i, row)
		assert_near(json_number_value(field(row, "load")), 1, 0);
}

static void etcd_keeps_jobs_apart(void **state)
{
	begin(true);
	for (uint32_t n = 0; n < NR_PAIRS; n++)
		pair_start(n);
	assert_pairs_are_apart();
}

static void a_leader_that_restarts_leads_again(void **state)
{
	int leader;

	begin(true);
	pair_start(0);
	leader = find_leader();
	strike("restart:h%d", leader);
	run(3);
	assert_int_equal(find_leader(), leader);
	for (uint32_t n = 1; n < NR_PAIRS; n++)
		pair_start(n);
	assert_pairs_are_apart();
}

static void plans_hold_while_etcd_is_down_and_go_on_after(void **state)
{
	begin(true);
	for (uint32_t n = 0; n + 1 < NR_PAIRS; n++)
		pair_start(n);
	sim_etcd_set_down(sim->etcd, true);
	run(20);
	assert_false(field_holds(ask(0, "cluster-show", NULL), "connected"));
	for (size_t n = 0; n + 1 < NR_PAIRS; n++)
		ring_start(&rings[n], 1);
	for (size_t n = 0; n + 1 < NR_PAIRS; n++)
		assert_line_rate(&rings[n]);
	sim_etcd_set_down(sim->etcd, false);
	run(CLUSTER_DEFAULT_TTL);
	pair_start(NR_PAIRS - 1);
	assert_pairs_are_apart();
}

static void a_plan_that_outlasts_a_lease_holds_up_neither_leases_nor_failover(void **state)
{
	const double task_seconds = 4 * CLUSTER_DEFAULT_TTL;
	struct sim_host *leader;
	struct ring *ring;
	uint32_t pair;

	begin(true);
	run(1);
	leader = sim_host(sim, find_leader());
	pair = leader->number % NR_PAIRS;
	pair_start(pair);
	ring = &rings[pair];
	run(3);

	leader->task_ns = SIM_SECONDS(task_seconds);
	ring_declare(ring_of(NR_PAIRS, (pair + 1) % NR_PAIRS, NR_PAIRS + (pair + 1) % NR_PAIRS));
	run_until(leader->tasks.n, 10);
	strike("dead:s2.%u", qp_spine(ring->qps.at[leader->number / NR_PAIRS]));
	assert_near(ring_share(ring), 0, 0);
	run(3);
	assert_line_rate(ring_start(ring, 1));
	run(2 * CLUSTER_DEFAULT_TTL);
	assert_true(leader->task_end.place);
	assert_int_equal(sim_etcd_nr_expired(sim->etcd), 0);
	assert_int_equal(find_leader(), leader->number);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		engine_test(a_host_with_no_engine_is_named_and_may_join_later),
		engine_test(the_next_host_leads_a_job_once_the_first_has_died),
		engine_test(hosts_that_were_given_another_job_of_that_name_are_left_out),
		engine_test(a_followers_calls_do_not_grow_with_its_job),
		engine_test(any_host_shows_the_links_of_the_whole_job_when_asked),
		engine_test(etcd_keeps_jobs_apart),
		engine_test(a_leader_that_restarts_leads_again),
		engine_test(plans_hold_while_etcd_is_down_and_go_on_after),
		engine_test(a_plan_that_outlasts_a_lease_holds_up_neither_leases_nor_failover),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
