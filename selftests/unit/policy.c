// SPDX-License-Identifier: GPL-2.0-only
/* One flow to one peer over four paths, whose ports are their numbers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "decide/policy.h"

#define MS UINT64_C(1000000)
#define TICK (100 * MS)
#define PATHS 4
#define QUEUE (500 * MS)
#define LONG 2000

static struct world {
	const struct policy *policy;
	struct policy_host host;
	struct policy_peer peer;
	struct policy_path paths[PATHS];
	struct policy_flow flow;
	struct policy_sample qp;
	struct offer offer;
	uint64_t rate; /* percent of line rate; with 0 it sends only ACKs */
	uint64_t ticks; /* that the last run() took */
} w;

static void start(const struct policy *policy, uint64_t seed)
{
	w = (struct world){
		.policy = policy,
		.host = { .config = { .queue_packets = POLICY_QUEUE_PACKETS,
				      .patience_percent = 100 },
			  .tick_ns = TICK,
			  .packet_ns = 3 * MS,
			  .seed = seed,
			  .now_ns = 1000 * TICK },
		.peer.paths = { w.paths, PATHS, PATHS },
		.rate = 50,
	};
	for (int i = 0; i < PATHS; i++)
		w.paths[i] = (struct policy_path){ i, .health = { HEALTH_OK, .weight = 1 } };
}

static void plan(int path)
{
	for (int i = 0; i < PATHS; i++)
		w.paths[i].nr_planned = i == path;
	w.peer.plan_id++;
}

/* Until the first move, which is made, or for @ticks. */
static struct verdict run(uint64_t ticks)
{
	struct verdict verdict = {};

	for (w.ticks = 0; w.ticks < ticks && !verdict.reason; w.ticks++) {
		policy_host_begin(&w.host, w.host.now_ns + TICK);
		for (int i = 0; i < PATHS; i++)
			w.paths[i].health.sampled_ns = w.host.now_ns;
		w.qp.bytes += w.rate;
		w.qp.acks_sent++;
		w.qp.waiting_ns += w.qp.waiting_ns ? TICK : 0;
		policy_peer_begin(&w.host, &w.peer);
		policy_flow_observe(&w.host, &w.peer, &w.flow, &w.qp);
		policy_host_settle(&w.host, (double)TICK / 100);
		policy_offer(w.policy, &w.host, &w.peer, &w.offer);
		verdict = policy_judge(w.policy, &w.host, &w.peer, &w.flow);
	}
	if (verdict.reason)
		w.qp.path = verdict.path;
	return verdict;
}

static uint32_t shares_of(int path)
{
	uint32_t n = 0;

	for (uint32_t i = 0; i < w.offer.nr_ports; i++)
		n += w.offer.ports[i] == path;
	return n;
}

static void data_and_acks_leave_a_dead_path_at_once(void **state)
{
	const struct policy *policies[] = { &policy_flowlet, &policy_adaptive, &policy_spray };

	for (int i = 0; i < 6; i++) {
		struct verdict verdict;

		start(policies[i / 2], i);
		w.rate = i % 2 ? 50 : 0;
		w.peer.reorders = w.qp.moving = true;
		w.paths[0].health.state = HEALTH_DEAD;
		w.paths[1].health.state = HEALTH_QUARANTINED;
		w.paths[2].health.state = HEALTH_LOSSY;
		verdict = run(1);
		assert_int_equal(verdict.reason, REASON_DEAD);
		assert_int_equal(verdict.path, 3);
		assert_true(verdict.at_once);
		assert_int_equal(shares_of(3), w.offer.nr_ports);
	}
}

static void a_path_that_still_delivers_is_left_in_order(void **state)
{
	for (enum health_state bad = HEALTH_LOSSY; bad <= HEALTH_QUARANTINED; bad++) {
		struct verdict verdict;

		start(&policy_adaptive, 1);
		w.paths[0].health.state = bad;
		verdict = run(1);
		assert_int_equal(verdict.reason,
				 bad == HEALTH_LOSSY ? REASON_LOSSY : REASON_UNSTABLE);
		assert_false(verdict.at_once);
	}
}

static void a_path_too_lossy_to_drain_is_left_at_once(void **state)
{
	for (int i = 0; i < 4; i++) {
		bool holds = i & 1, resends = i & 2;
		struct verdict verdict;

		start(&policy_adaptive, 1);
		w.host.holds = holds;
		w.paths[0].health.state = HEALTH_LOSSY;
		assert_false(run(1).at_once);
		w.qp.path = 0;
		w.qp.retransmissions += resends;
		policy_flow_refused(&w.host, &w.flow);
		verdict = run(LONG);
		assert_int_equal(verdict.reason, REASON_LOSSY);
		assert_int_equal(verdict.at_once, holds && resends);
	}
}

static void trouble_on_every_path_moves_nothing(void **state)
{
	for (enum health_state all = HEALTH_SLOW; all <= HEALTH_DEAD; all++) {
		start(&policy_adaptive, 1);
		for (int i = 0; i < PATHS; i++)
			w.paths[i].health = (struct path_health){ all, .delay_ns = QUEUE + i * MS };
		assert_false(run(LONG).reason);
	}
}

static void static_pins_and_random_flowlets_ignore_health(void **state)
{
	for (int i = 0; i < 3; i++) {
		start(!i ? &policy_static : i == 1 ? &policy_spray : &policy_flowlet, 1);
		plan(0);
		w.peer.reorders = true;
		w.peer.pinned = i == 1;
		w.host.config.flowlet_random = 1;
		w.paths[0].health = (struct path_health){ HEALTH_DEAD, .weight = 0 };
		assert_false(run(LONG).reason);
		assert_int_equal(shares_of(0), i == 2 ? POLICY_MAX_SHARES / PATHS : 0);
	}
}

static void without_probes_a_vain_retransmission_moves_it(void **state)
{
	start(&policy_adaptive, 1);
	for (int i = 0; i < PATHS; i++)
		w.paths[i].health.state = HEALTH_UNKNOWN;
	w.qp.waiting_ns = 1;
	assert_false(run(LONG).reason);
	w.qp.retransmissions++;
	assert_int_equal(run(LONG).reason, REASON_STALLED);
	assert_in_range(w.ticks, 10, 20);
	assert_false(run(LONG).reason);
}

static void a_queue_counts_only_if_it_holds_the_flow_up(void **state)
{
	start(&policy_adaptive, 1);
	w.rate = 100;
	run(100);
	w.paths[0].health.delay_ns = QUEUE;
	assert_false(run(LONG).reason);
	w.rate = 50;
	assert_int_equal(run(LONG).reason, REASON_QUEUE);
}

static void a_plan_that_expects_sharing_stays_put(void **state)
{
	start(&policy_adaptive, 1);
	plan(0);
	w.peer.planned_load = 2;
	w.paths[0].health.delay_ns = QUEUE;
	assert_false(run(LONG).reason);
	assert_int_equal(w.offer.nr_ports, 0);
}

static void hosts_that_see_the_same_differ_in_when_and_where(void **state)
{
	uint64_t first = UINT64_MAX, last = 0;
	int taken[PATHS] = {};

	for (uint64_t seed = 0; seed < 90; seed++) {
		start(&policy_adaptive, seed);
		w.paths[0].health.delay_ns = QUEUE;
		taken[run(LONG).path]++;
		first = MIN(first, w.ticks);
		last = MAX(last, w.ticks);
	}
	assert_true(last > first + 16);
	for (int i = 1; i < PATHS; i++)
		assert_in_range(taken[i], 15, 45);
}

static void check_goes_back(enum move_reason reason)
{
	w.paths[0].health.state = HEALTH_DEAD;
	assert_int_equal(run(1).reason, REASON_DEAD);
	w.paths[0].health.state = HEALTH_QUARANTINED;
	assert_false(run(LONG).reason);
	w.paths[0].health.state = HEALTH_OK;
	assert_int_equal(run(1).reason, reason);
	assert_int_equal(w.qp.path, 0);
	assert_false(run(LONG).reason);
}

static void a_flow_goes_back_after_an_outage(void **state)
{
	start(&policy_adaptive, 1);
	check_goes_back(REASON_HEALED);
	start(&policy_adaptive, 1);
	plan(0);
	check_goes_back(REASON_PLAN);
}

/* A rival that has the planned link to itself shows no queue, until the flow comes back. */
static void each_return_to_a_taken_path_comes_later(void **state)
{
	uint64_t away = 100;

	start(&policy_adaptive, 1);
	plan(0);
	for (int i = 0; i < 3; i++) {
		w.paths[0].health.delay_ns = QUEUE;
		assert_int_equal(run(LONG).reason, REASON_QUEUE);
		assert_true(w.ticks > 60);
		w.paths[0].health.delay_ns = 0;
		assert_int_equal(run(LONG).reason, REASON_PLAN);
		assert_true(w.ticks > away * 3 / 2);
		away = w.ticks;
	}
}

static void a_refused_move_is_not_asked_for_again_soon(void **state)
{
	for (int dead = 0; dead < 2; dead++) {
		start(&policy_adaptive, 1);
		w.paths[0].health.state = dead ? HEALTH_DEAD : HEALTH_LOSSY;
		assert_true(run(1).reason);
		w.qp.path = 0;
		policy_flow_refused(&w.host, &w.flow);
		assert_true(run(LONG).reason);
		assert_in_range(w.ticks, dead ? 10 : 50, dead ? 20 : 100);
	}
}

static void flowlets_draw_by_score_unless_a_plan_holds(void **state)
{
	start(&policy_flowlet, 1);
	w.paths[1].health = (struct path_health){ HEALTH_SLOW, .delay_ns = QUEUE, .weight = 0.2 };
	run(1);
	assert_int_equal(w.offer.draw, DRAW_IN_GAPS);
	assert_int_equal(w.offer.skew_ns, QUEUE);
	assert_int_equal(shares_of(0), 20);
	assert_int_equal(shares_of(1), 4);
	plan(0);
	run(1);
	assert_int_equal(w.offer.nr_ports, 0);
	plan(1);
	run(1);
	assert_int_equal(shares_of(0), 20);
}

static void only_a_peer_that_reorders_is_sprayed(void **state)
{
	start(&policy_spray, 1);
	w.peer.paths.n = 3;
	run(1);
	assert_int_equal(w.offer.draw, DRAW_ONCE);
	w.peer.reorders = true;
	run(1);
	assert_int_equal(w.offer.draw, DRAW_EACH_PACKET);
	for (int i = 0; i < 3; i++)
		assert_int_equal(shares_of(i), 21);
}

static void an_outage_is_sprayed_around_for_as_long_as_it_lasts(void **state)
{
	start(&policy_adaptive, 1);
	w.host.config.outage_spray = w.peer.reorders = true;
	for (enum health_state last = HEALTH_OK; last <= HEALTH_DEAD; last++) {
		bool outage = last == HEALTH_QUARANTINED || last == HEALTH_DEAD;

		w.paths[PATHS - 1].health.state = last;
		run(1);
		assert_int_equal(w.offer.draw, outage ? DRAW_EACH_PACKET : DRAW_ONCE);
		assert_int_equal(policy_adaptive.reorders(&w.host, &w.peer), outage);
	}
	assert_int_equal(shares_of(0), 21);
	assert_int_equal(shares_of(PATHS - 1), 0);
}

static void an_outage_is_not_always_sprayed_around(void **state)
{
	for (int i = 0; i < 4; i++) {
		start(&policy_adaptive, 1);
		w.host.config.outage_spray = i != 0;
		w.peer.reorders = i != 1;
		w.peer.paths.n = i == 2 ? 2 : PATHS;
		if (i == 3)
			plan(0);
		w.paths[1].health.state = HEALTH_DEAD;
		run(1);
		assert_int_equal(w.offer.draw, DRAW_ONCE);
	}
}

static void a_flow_is_at_home_anywhere_in_its_set(void **state)
{
	start(&policy_adaptive, 1);
	plan(0);
	w.paths[1].nr_planned = 3;
	assert_false(run(LONG).reason);
	w.paths[0].health.delay_ns = w.paths[2].health.delay_ns = QUEUE;
	w.paths[3].health.delay_ns = QUEUE;
	assert_int_equal(run(LONG).reason, REASON_QUEUE);
	assert_int_equal(w.qp.path, 1);
	w.paths[0].health.delay_ns = 0;
	assert_false(run(LONG).reason);
}

static void acks_go_back_to_their_set(void **state)
{
	start(&policy_adaptive, 1);
	w.rate = 0;
	plan(0);
	check_goes_back(REASON_PLAN);
	w.paths[0].health.delay_ns = QUEUE;
	assert_int_equal(run(LONG).reason, REASON_QUEUE);
	w.paths[0].health.delay_ns = 0;
	assert_int_equal(run(LONG).reason, REASON_PLAN);
	assert_true(w.ticks > 100);
}

static void a_qp_that_has_long_been_silent_takes_no_room(void **state)
{
	start(&policy_adaptive, 1);
	plan(0);
	run(2);
	assert_int_equal(w.paths[0].nr_homed, 1);
	w.rate = 0;
	run(LONG);
	assert_int_equal(w.paths[0].nr_homed, 0);
}

static void new_qps_ignore_the_queues_of_an_earlier_transfer(void **state)
{
	start(&policy_adaptive, 1);
	w.paths[1].health =
		(struct path_health){ HEALTH_SLOW, .mean_delay_ns = QUEUE, .weight = 0.2 };
	run(1);
	assert_int_equal(w.offer.draw, DRAW_ONCE);
	for (int i = 0; i < PATHS; i++)
		assert_int_equal(shares_of(i), POLICY_MAX_SHARES / PATHS);
}

static void the_time_to_drain_follows_speed_and_delay(void **state)
{
	start(&policy_adaptive, 1);
	assert_int_equal(policy_host_wait_ns(&w.host, 2), 2 * 128 * w.host.packet_ns);
	assert_int_equal(policy_host_wait_ns(&w.host, 100), 1000 * MS);
	w.host.packet_ns = 86;
	assert_int_equal(policy_host_wait_ns(&w.host, 100), 10 * MS);
	w.paths[1].health.delay_ns = 3 * MS;
	w.paths[2].health = (struct path_health){ HEALTH_DEAD, .delay_ns = QUEUE };
	assert_int_equal(policy_fabric_wait_ns(&w.peer), 6 * MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(data_and_acks_leave_a_dead_path_at_once),
		cmocka_unit_test(a_path_that_still_delivers_is_left_in_order),
		cmocka_unit_test(a_path_too_lossy_to_drain_is_left_at_once),
		cmocka_unit_test(trouble_on_every_path_moves_nothing),
		cmocka_unit_test(static_pins_and_random_flowlets_ignore_health),
		cmocka_unit_test(without_probes_a_vain_retransmission_moves_it),
		cmocka_unit_test(a_queue_counts_only_if_it_holds_the_flow_up),
		cmocka_unit_test(a_plan_that_expects_sharing_stays_put),
		cmocka_unit_test(hosts_that_see_the_same_differ_in_when_and_where),
		cmocka_unit_test(a_flow_goes_back_after_an_outage),
		cmocka_unit_test(each_return_to_a_taken_path_comes_later),
		cmocka_unit_test(a_refused_move_is_not_asked_for_again_soon),
		cmocka_unit_test(flowlets_draw_by_score_unless_a_plan_holds),
		cmocka_unit_test(only_a_peer_that_reorders_is_sprayed),
		cmocka_unit_test(an_outage_is_sprayed_around_for_as_long_as_it_lasts),
		cmocka_unit_test(an_outage_is_not_always_sprayed_around),
		cmocka_unit_test(a_flow_is_at_home_anywhere_in_its_set),
		cmocka_unit_test(acks_go_back_to_their_set),
		cmocka_unit_test(a_qp_that_has_long_been_silent_takes_no_room),
		cmocka_unit_test(new_qps_ignore_the_queues_of_an_earlier_transfer),
		cmocka_unit_test(the_time_to_drain_follows_speed_and_delay),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
