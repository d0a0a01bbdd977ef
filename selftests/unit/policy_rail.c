// SPDX-License-Identifier: GPL-2.0-only
/* One NIC with two QPs. Each peer has a path of the NIC's own, and then one through another. */
#include "decide/policy_rail.h"

#include "plan_case.h"

#define TICK_NS 1000000ULL
#define OWN 0
#define LENT 1

struct world {
	struct policy_host host;
	struct policy_rails rails;
	struct policy_peer peers[2];
	struct rail_peer views[2];
	struct policy_flow flows[2];
	struct policy_sample samples[2];
	unsigned int peer_of[2], nr_flows, nr_moves;
	enum health_state states[2]; /* of each peer's paths */
	bool unprobed;
};

static const struct path_ends ends[] = { [OWN] = { 0 }, [LENT] = { .near = 1 } };

static struct world world_new(void)
{
	return (struct world){
		.host = { .config = { POLICY_QUEUE_PACKETS, 100 },
			  .tick_ns = TICK_NS,
			  .packet_ns = TICK_NS / 8 },
		.views = { { ends }, { ends } },
		.peer_of = { 0, 1 },
		.nr_flows = 2,
		.states = { HEALTH_OK, HEALTH_OK },
	};
}

static void world_observe(struct world *w)
{
	policy_host_begin(&w->host, w->host.now_ns + TICK_NS);
	memset(w->rails.nr_flows, 0, sizeof(w->rails.nr_flows));
	for (int peer = 0; peer < 2; peer++) {
		while (w->peers[peer].paths.n < 2)
			vec_push(&w->peers[peer].paths)->port = 0xc000;
		for (int path = OWN; path <= LENT; path++)
			w->peers[peer].paths.at[path].health = (struct path_health){
				w->states[path], .weight = 1,
				.sampled_ns = path == LENT && w->unprobed ? 0 : w->host.now_ns
			};
		rail_peer_begin(&w->host, &w->rails, &w->peers[peer], &w->views[peer]);
	}
	for (unsigned int f = 0; f < w->nr_flows; f++) {
		w->samples[f].bytes += 1000;
		policy_flow_observe(&w->host, &w->peers[w->peer_of[f]], &w->flows[f],
				    &w->samples[f]);
		rail_flow_observe(&w->host, &w->rails, &w->views[w->peer_of[f]], &w->flows[f]);
	}
	w->host.usage = rails_in_use(&w->rails);
}

/* Gives the number of flows that then leave through the other NIC. */
static int world_run(struct world *w)
{
	for (int tick = 0; tick < 100; tick++) {
		world_observe(w);
		for (unsigned int f = 0; f < w->nr_flows; f++) {
			struct verdict verdict = rail_judge(&policy_adaptive, &w->host, &w->rails,
							    &w->peers[w->peer_of[f]],
							    &w->views[w->peer_of[f]], &w->flows[f]);

			w->nr_moves += !!verdict.reason;
			if (verdict.reason)
				w->samples[f].path = verdict.path;
		}
	}
	vec_free(&w->peers[0].paths);
	vec_free(&w->peers[1].paths);
	return w->samples[0].path + w->samples[1].path;
}

static void one_flow_borrows_until_the_lender_is_busy(void **state)
{
	struct world w = world_new();

	assert_int_equal(world_run(&w), 1);
	assert_int_equal(w.nr_moves, 1);
	w.rails.nr_others[LENT] = 1;
	assert_int_equal(world_run(&w), 0);
	assert_int_equal(w.nr_moves, 2);
}

static void flows_that_would_meet_again_stay(void **state)
{
	struct world w = world_new();

	w.peer_of[1] = 0;
	assert_int_equal(world_run(&w), 0);
	w = world_new();
	w.views[0].keeps_rail = w.views[1].keeps_rail = true;
	assert_int_equal(world_run(&w), 0);
}

static void no_flow_takes_a_rail_that_is_not_proven(void **state)
{
	for (enum health_state own = HEALTH_OK; own <= HEALTH_DEAD; own++) {
		struct world w = world_new();

		w.states[OWN] = own;
		w.unprobed = true;
		assert_int_equal(world_run(&w), 0);
		w.unprobed = false;
		w.states[LENT] = HEALTH_DEAD;
		assert_int_equal(world_run(&w), 0);
	}
}

static void a_lossy_uplink_is_left_until_it_heals(void **state)
{
	struct world w = world_new();

	w.nr_flows = 1;
	assert_int_equal(world_run(&w), 0);
	w.states[OWN] = HEALTH_LOSSY;
	assert_int_equal(world_run(&w), 1);
	w.states[OWN] = HEALTH_OK;
	assert_int_equal(world_run(&w), 0);
}

static void a_flow_flees_a_lender_that_dies(void **state)
{
	struct world w = world_new();

	assert_int_equal(world_run(&w), 1);
	w.states[LENT] = HEALTH_DEAD;
	assert_int_equal(world_run(&w), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_flow_borrows_until_the_lender_is_busy),
		cmocka_unit_test(flows_that_would_meet_again_stay),
		cmocka_unit_test(no_flow_takes_a_rail_that_is_not_proven),
		cmocka_unit_test(a_lossy_uplink_is_left_until_it_heals),
		cmocka_unit_test(a_flow_flees_a_lender_that_dies),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
