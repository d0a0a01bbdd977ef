// SPDX-License-Identifier: GPL-2.0-only
/* The learner, fed with the PSNs of one simulated NIC. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "model/collective.h"
#include "model/pattern.h"
#include "model/meter.h"

#define PAYLOAD 4096
#define MAX_RANKS 64
#define MANY_QPS 2048
#define SEC 1e6
#define MIB (1ULL << 20)

struct link {
	double rate; /* packets a microsecond */
	double window, step; /* the send PSN runs so far ahead of the wire, in such steps */
	uint64_t bytes; /* a rank's data */
	double gap; /* the compute phase */
};

static const struct link testbed = { 300 / SEC, 128, 16, 2 * MIB, 3 * SEC };
static const struct link hardware = { 12e6 / SEC, 0, 1, 4096 * MIB, 0.2 * SEC };

/* It has a QP to every other rank, whose number is that rank. */
struct sim {
	struct link link;
	uint32_t rank, nr_ranks;
	double now, due, slowdown;
	double sent[MAX_RANKS], received[MAX_RANKS], posted[MAX_RANKS];
	uint64_t asked[MAX_RANKS], seed;
	struct meter meter;
	struct meter_qp qps[MAX_RANKS];
	struct rhythm rhythm;
	struct collective found;
};

static struct qp_name name_of(uint32_t rank)
{
	return (struct qp_name){ { { 0xfd, [15] = rank } }, 100 + rank };
}

static void sim_read(struct sim *sim, uint32_t qpn, struct psns *psns)
{
	double acked = floor(sim->sent[qpn] / sim->link.step) * sim->link.step;
	double sent = fmin(acked + sim->link.window, sim->posted[qpn]);

	sim->asked[qpn]++;
	psns->send = (0xfffff0 + (uint64_t)sent) & 0xffffff;
	psns->receive = (0xffff00 + (uint64_t)sim->received[qpn]) & 0xffffff;
}

static void sim_poll(struct sim *sim, uint64_t now_us)
{
	for (uint32_t r = 0; r < sim->nr_ranks; r++) {
		struct psns psns;

		if (!meter_is_due(&sim->meter, &sim->qps[r], now_us))
			continue;
		sim_read(sim, r, &psns);
		meter_read(&sim->meter, &sim->qps[r], METER_READ, &psns, PAYLOAD, now_us);
	}
	meter_end_poll(&sim->meter, now_us, false);
}

/* For @time, moves these packets to and from each rank at an even pace. */
static void sim_run(struct sim *sim, double time, const double *out, const double *in)
{
	double end = sim->now + time;

	for (uint32_t r = 0; out && r < sim->nr_ranks; r++)
		sim->posted[r] += out[r];
	while (sim->now < end) {
		double until = fmin(end, sim->due), part = (until - sim->now) / time;

		for (uint32_t r = 0; out && r < sim->nr_ranks; r++) {
			sim->sent[r] += part * out[r];
			sim->received[r] += part * in[r];
		}
		sim->now = until;
		if (until < sim->due)
			break;
		sim_poll(sim, (uint64_t)sim->now);
		sim->due += (double)meter_delay(&sim->meter);
	}
}

static void sim_rest(struct sim *sim, double time)
{
	sim_run(sim, time, NULL, NULL);
}

static void sim_start(struct sim *sim, const struct link *link, uint32_t rank, uint32_t nr_ranks)
{
	*sim = (struct sim){ *link, rank, nr_ranks, SEC, SEC, .slowdown = 1, .seed = rank };
	meter_init(&sim->meter);
	for (uint32_t r = 0; r < nr_ranks; r++) {
		struct qp_name name = name_of(r);

		meter_add(&sim->qps[r], &name, SEC);
	}
	sim_rest(sim, link->gap);
}

static void sim_end(struct sim *sim)
{
	meter_free(&sim->meter);
	collective_free(&sim->found);
}

static void sim_move(struct sim *sim, const double *out, const double *in)
{
	double nr_out = 0, nr_in = 0;

	for (uint32_t r = 0; r < sim->nr_ranks; r++) {
		nr_out += out[r];
		nr_in += in[r];
	}
	sim_run(sim, fmax(nr_out, nr_in) / sim->link.rate * sim->slowdown, out, in);
}

/* As libraries do, a receiver sends a credit for each 16 packets. */
static void sim_collective(struct sim *sim, const char *pattern)
{
	struct flows flows = {};
	struct error err;

	assert_int_equal(pattern_expand(&flows, pattern, sim->nr_ranks, sim->link.bytes, &err), 0);
	for (size_t f = 0, phase = 0; f < flows.n; phase++) {
		double out[MAX_RANKS] = {}, in[MAX_RANKS] = {};

		for (; f < flows.n && flows.at[f].phase == phase; f++) {
			const struct flow *flow = &flows.at[f];
			double packets = ceil((double)flow->bytes / PAYLOAD);

			out[flow->dst] += flow->src == sim->rank ? packets : 0;
			in[flow->dst] += flow->src == sim->rank ? floor(packets / 16) : 0;
			in[flow->src] += flow->dst == sim->rank ? packets : 0;
			out[flow->src] += flow->dst == sim->rank ? floor(packets / 16) : 0;
		}
		sim_move(sim, out, in);
	}
	vec_free(&flows);
}

static double sim_jitter(struct sim *sim, double time)
{
	return time * (0.8 + rng_below(&sim->seed, 400) / 1000.0);
}

/* Gives the mean period. */
static double sim_train(struct sim *sim, const char *pattern, int iterations)
{
	double began = sim->now;

	for (int i = 0; i < iterations; i++) {
		sim_collective(sim, pattern);
		sim_rest(sim, sim_jitter(sim, sim->link.gap));
	}
	return (sim->now - began) / iterations;
}

static const char *sim_kind(struct sim *sim)
{
	rhythm_find(&sim->rhythm, &sim->meter.activity);
	collective_free(&sim->found);
	collective_find(&sim->found, &sim->meter.activity, &sim->rhythm);
	return collective_name(sim->found.kind);
}

static void assert_near(double found, double expected, double tolerance)
{
	if (fabs(found - expected) > tolerance * expected)
		fail_msg("%g is not within %g of %g", found, tolerance, expected);
}

static void test_each_kind_on_every_rank(void **state)
{
	static const char *const kinds[][2] = {
		{ "ring", "ring" },
		{ "double-binary-tree", "tree" },
		{ "halving-doubling", "halving-doubling" },
		{ "all-to-all", "all-to-all" },
		{ "all-to-all-pairwise", "all-to-all" },
	};
	static struct sim sim;

	for (size_t i = 0; i < 2 * 16 * ARRAY_SIZE(kinds); i++) {
		const char *const *kind = kinds[i / 32];
		double period;

		sim_start(&sim, i % 2 ? &hardware : &testbed, i / 2 % 16, 16);
		/* Collisions, until a plan is made. */
		sim.slowdown = 3;
		sim_train(&sim, kind[0], 3);
		sim.slowdown = 1;
		period = sim_train(&sim, kind[0], 8);
		if (strcmp(sim_kind(&sim), kind[1]) != 0)
			fail_msg("case %zu: %s is %s: %s", i, kind[0], sim_kind(&sim),
				 sim.found.note);
		assert_near((double)sim.rhythm.period_us, period, 0.05);
		assert_near((double)sim.rhythm.next_us - sim.now + period, period, 0.3);
		sim_end(&sim);
	}
}

static void test_flows_come_after_two_iterations(void **state)
{
	static struct sim sim;

	sim_start(&sim, &testbed, 5, 16);
	sim_train(&sim, "ring", 1);
	assert_string_equal(sim_kind(&sim), "unknown");
	assert_int_equal(sim.rhythm.state, RHYTHM_IRREGULAR);
	sim_train(&sim, "ring", 1);
	assert_string_equal(sim_kind(&sim), "unknown");
	assert_int_equal(sim.rhythm.state, RHYTHM_REPEATING);
	assert_int_equal(sim.found.flows.n, 1);
	vec_for_each(flow, &sim.found.flows) {
		assert_int_equal(flow->peer.bytes[15], 6);
		assert_int_equal(flow->bytes, testbed.bytes);
	}
	sim_rest(&sim, 40 * SEC);
	sim_kind(&sim);
	assert_int_equal(sim.rhythm.state, RHYTHM_IDLE);
	assert_int_equal(sim.rhythm.next_us, 0);
	sim_end(&sim);
}

static void test_hosts_number_steps_alike(void **state)
{
	static struct sim sim;

	for (uint32_t rank = 0; rank < 8; rank++) {
		sim_start(&sim, &hardware, rank, 8);
		sim_train(&sim, "halving-doubling", 8);
		sim_kind(&sim);
		assert_int_equal(sim.found.flows.n, 3);
		vec_for_each(flow, &sim.found.flows)
			assert_int_equal(flow->peer.bytes[15], rank ^ 1U << flow->step);
		sim_train(&sim, "all-to-all-pairwise", 10);
		sim_kind(&sim);
		assert_int_equal(sim.found.flows.n, 7);
		vec_for_each(flow, &sim.found.flows)
			assert_int_equal(flow->peer.bytes[15], (rank + 1 + flow->step) % 8);
		sim_train(&sim, "all-to-all", 2);
		assert_string_equal(sim_kind(&sim), "all-to-all");
		vec_for_each(flow, &sim.found.flows)
			assert_int_equal(flow->step, 0);
		sim_end(&sim);
	}
}

/* In rounds with a steady beat, or back to back. */
static void test_random_traffic_is_unknown(void **state)
{
	static struct sim sim;

	for (uint32_t seed = 0; seed < 16; seed++) {
		sim_start(&sim, seed % 2 ? &hardware : &testbed, seed, 16);
		for (int round = 0; round < 40; round++) {
			double out[MAX_RANKS] = {}, in[MAX_RANKS] = {};
			double packets = (double)sim.link.bytes / PAYLOAD;

			out[rng_below(&sim.seed, 16)] = in[rng_below(&sim.seed, 16)] = packets;
			sim_move(&sim, out, in);
			sim_rest(&sim, seed < 8 ? sim_jitter(&sim, sim.link.gap) : 0);
			assert_string_equal(sim_kind(&sim), "unknown");
		}
		sim_end(&sim);
	}
}

static void test_one_way_is_no_collective(void **state)
{
	const double out[MAX_RANKS] = { [1] = 512 }, in[MAX_RANKS] = {};
	static struct sim sim;

	sim_start(&sim, &testbed, 0, 4);
	for (int i = 0; i < 5; i++) {
		sim_move(&sim, out, in);
		sim_rest(&sim, 3 * SEC);
	}
	assert_string_equal(sim_kind(&sim), "unknown");
	assert_int_equal(sim.rhythm.iterations, 5);
	assert_int_equal(sim.found.flows.n, 1);
	sim_end(&sim);
}

static void test_an_iteration_that_is_cut_short_is_no_sample(void **state)
{
	double out[MAX_RANKS] = { [1] = 512 }, in[MAX_RANKS] = { [3] = 512 };
	static struct sim sim;

	sim_start(&sim, &testbed, 0, 4);
	for (int i = 0; i < 6; i++) {
		in[3] = i < 5 ? 512 : 320;
		sim_move(&sim, out, in);
		sim_rest(&sim, 3 * SEC);
	}
	assert_string_equal(sim_kind(&sim), "ring");
	sim_end(&sim);
}

/* The PSN wraps 13 times. */
static void test_stream_is_steady_and_survives_wraps(void **state)
{
	static struct sim sim;
	struct tallies all;
	uint64_t sent = 0;

	sim_start(&sim, &hardware, 0, 4);
	while (sim.now < 21 * SEC)
		sim_collective(&sim, "ring");
	assert_string_equal(sim_kind(&sim), "ring");
	assert_int_equal(sim.rhythm.state, RHYTHM_STEADY);
	assert_int_equal(sim.rhythm.period_us, 0);
	all = activity_tallies(&sim.meter.activity, 0, sim.meter.activity.spans.n);
	vec_for_each(tally, &all.list)
		sent += tally->sent;
	assert_near((double)sent, sim.sent[1] + sim.sent[3], 0.001);
	tallies_free(&all);
	sim_end(&sim);
}

static void test_going_back_is_no_progress(void **state)
{
	static struct sim sim;

	sim_start(&sim, &hardware, 0, 4);
	sim_train(&sim, "ring", 10);
	sim.posted[1] -= 1000;
	sim_rest(&sim, 0.1 * SEC);
	sim.posted[1] += 1000;
	sim_rest(&sim, 0.1 * SEC);
	assert_string_equal(sim_kind(&sim), "ring");
	assert_true(activity_silence(&sim.meter.activity) > 0.2 * SEC);
	sim_end(&sim);
}

/* Gradients in buckets; then two collectives an iteration, with equal gaps. */
static void test_iteration_of_several_bursts(void **state)
{
	static struct sim sim;
	double began;

	sim_start(&sim, &hardware, 0, 8);
	began = sim.now;
	for (int i = 0; i < 20; i++) {
		sim.link.gap = 0.03 * SEC;
		sim_train(&sim, "ring", 12);
		sim_rest(&sim, sim_jitter(&sim, 0.5 * SEC));
	}
	assert_string_equal(sim_kind(&sim), "ring");
	assert_near((double)sim.rhythm.period_us, (sim.now - began) / 20, 0.05);
	sim_end(&sim);

	sim_start(&sim, &hardware, 0, 8);
	began = sim.now;
	for (int i = 0; i < 10; i++) {
		sim_train(&sim, "ring", 1);
		sim_train(&sim, "shift(3)", 1);
	}
	assert_string_equal(sim_kind(&sim), "ring");
	assert_near((double)sim.rhythm.period_us, (sim.now - began) / 10, 0.05);
	assert_int_equal(sim.found.flows.n, 2);
	sim_end(&sim);
}

static void test_checkpoint_and_new_job(void **state)
{
	static struct sim sim;
	double period;

	sim_start(&sim, &hardware, 0, 8);
	period = sim_train(&sim, "ring", 200);
	sim_rest(&sim, 20 * SEC);
	sim_train(&sim, "ring", 2);
	assert_string_equal(sim_kind(&sim), "ring");
	assert_near((double)sim.rhythm.period_us, period, 0.05);
	sim.link.gap /= 4;
	period = sim_train(&sim, "halving-doubling", 8);
	assert_string_equal(sim_kind(&sim), "halving-doubling");
	assert_near((double)sim.rhythm.period_us, period, 0.05);
	assert_in_range(sim.meter.activity.spans.n, 1, ACTIVITY_MAX_SPANS);
	sim_end(&sim);
}

static void test_idle_qps_are_seldom_asked(void **state)
{
	static struct sim sim;
	double seconds;

	sim_start(&sim, &hardware, 0, 64);
	seconds = sim_train(&sim, "ring", 100) * 100 / SEC;
	assert_near((double)sim.asked[30], seconds, 0.1);
	assert_near((double)sim.asked[1], seconds * SEC / METER_MIN_INTERVAL_US, 0.1);
	sim_rest(&sim, METER_BUSY_US);
	assert_int_equal(meter_delay(&sim.meter), METER_IDLE_INTERVAL_US);
	sim_end(&sim);
}

static void test_many_busy_qps_take_bounded_memory(void **state)
{
	struct tally *moved = xcalloc(MANY_QPS, sizeof(*moved));
	struct activity activity = {};
	struct rhythm rhythm;

	for (uint32_t i = 0; i < MANY_QPS; i++)
		moved[i] = (struct tally){ name_of(i), .sent = 10, .bytes = 10ULL * PAYLOAD };
	for (uint64_t second = 1; second <= 40; second++)
		activity_record(&activity, second * 1000000, moved, MANY_QPS, false);
	assert_in_range(activity.spans.n, 1, 14);
	rhythm_find(&rhythm, &activity);
	assert_int_equal(rhythm.state, RHYTHM_STEADY);
	activity_free(&activity);
	free(moved);
}

/* At 400 Gbit/s, packets of 1 KiB take a PSN nearly round between two reads of an idle QP. */
static void test_a_psn_that_may_have_wrapped_has_not_gone_back(void **state)
{
	struct meter meter;
	struct meter_qp qp;

	meter_init(&meter);
	meter.packet_ns = 22;
	meter_add(&qp, &(struct qp_name){}, SEC);
	for (uint32_t i = 1; i <= 2; i++) {
		assert_true(meter_is_due(&meter, &qp, 2 * i * SEC));
		meter_read(&meter, &qp, METER_READ, &(struct psns){ .send = 1000 - i }, 1024,
			   2 * i * SEC);
	}
	assert_true(meter_is_busy(&qp, 4 * SEC));
	meter_free(&meter);
}

/* Three steps of a rank of two pipeline stages, which send at different points of the iteration. */
static void stage_train(struct sim *sim, bool sends_first)
{
	double packets = (double)hardware.bytes / PAYLOAD, none[MAX_RANKS] = {};
	double stage[MAX_RANKS] = { [4] = packets / 2 };
	double experts[MAX_RANKS] = { [1] = packets / 3, packets / 3, packets / 3 };
	double next[MAX_RANKS] = { [5] = packets }, previous[MAX_RANKS] = { [6] = packets };

	sim_start(sim, &hardware, 0, 7);
	for (int i = 0; i < 4; i++) {
		sim_move(sim, sends_first ? stage : none, sends_first ? none : stage);
		sim_rest(sim, sim->link.gap / 4);
		sim_move(sim, experts, experts);
		sim_rest(sim, sim->link.gap / 4);
		sim_move(sim, sends_first ? none : stage, sends_first ? stage : none);
		sim_rest(sim, sim->link.gap / 4);
		sim_move(sim, next, previous);
		sim_rest(sim, sim_jitter(sim, sim->link.gap));
	}
	sim_kind(sim);
}

static void test_a_mixture_has_the_same_steps_on_each_stage(void **state)
{
	static struct sim early, late;
	struct intern steps = INTERN_INIT(uint32_t);

	stage_train(&early, true);
	stage_train(&late, false);
	assert_int_equal(early.found.flows.n, 5);
	assert_int_equal(late.found.flows.n, 5);
	for (size_t i = 0; i < early.found.flows.n; i++) {
		assert_true(
			addr_equal(&early.found.flows.at[i].peer, &late.found.flows.at[i].peer));
		assert_int_equal(early.found.flows.at[i].step, late.found.flows.at[i].step);
		intern_add(&steps, &early.found.flows.at[i].step);
	}
	assert_int_equal(steps.n, 3);
	intern_free(&steps);
	sim_end(&early);
	sim_end(&late);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_kind_on_every_rank),
		cmocka_unit_test(test_flows_come_after_two_iterations),
		cmocka_unit_test(test_hosts_number_steps_alike),
		cmocka_unit_test(test_a_mixture_has_the_same_steps_on_each_stage),
		cmocka_unit_test(test_random_traffic_is_unknown),
		cmocka_unit_test(test_one_way_is_no_collective),
		cmocka_unit_test(test_an_iteration_that_is_cut_short_is_no_sample),
		cmocka_unit_test(test_stream_is_steady_and_survives_wraps),
		cmocka_unit_test(test_going_back_is_no_progress),
		cmocka_unit_test(test_a_psn_that_may_have_wrapped_has_not_gone_back),
		cmocka_unit_test(test_iteration_of_several_bursts),
		cmocka_unit_test(test_checkpoint_and_new_job),
		cmocka_unit_test(test_idle_qps_are_seldom_asked),
		cmocka_unit_test(test_many_busy_qps_take_bounded_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
