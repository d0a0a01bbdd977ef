// SPDX-License-Identifier: GPL-2.0-only
/*
 * Compute times vary, and a congested burst has silences of its own, so no one length of silence
 * marks an iteration. But every iteration moves the same bytes on the same QPs. So each length
 * that stands out among the silences is tried, the longest first, until the bursts repeat.
 */
#include "model/rhythm.h"

#include <math.h>

/* The ratio between two silences, next in length, for them to be of different sorts. */
#define GAP_CONTRAST 1.25
/* The share of their packets that two bursts must have in common. */
#define ALIKE 0.75
/* A last burst with less of the packets of the one before is no fair sample. */
#define WHOLE 0.9
/*
 * A sender's PSN moves in steps as ACKs come, of up to 66 packets on rxe. Those are no iterations.
 */
#define MIN_ITERATION_PACKETS 96
#define MAX_BURSTS_PER_ITERATION 8
/* So many alike in a row are a loop, whatever came before. Fewer must be half of all the bursts. */
#define PROOF_ITERATIONS 5

#define PERIOD_SAMPLES 16
#define PERIOD_VOTERS 5
#define PERIOD_TOLERANCE 0.25

#define STEADY_US 10000000
#define STEADY_GAP_US 1000000
#define IDLE_US 30000000
#define IDLE_PERIODS 4

/* The activity, cut at every silence longer than some length. */
struct cut {
	const struct activity *activity;
	struct rhythm *rhythm;
	struct sketch sketches[ACTIVITY_MAX_SPANS];
};

static uint64_t sketch_total(const struct sketch *sketch)
{
	uint64_t total = 0;

	for (int b = 0; b < ACTIVITY_SKETCH; b++)
		total += sketch->packets[b];
	return total;
}

static double sketch_common(const struct sketch *x, const struct sketch *y)
{
	uint64_t common = 0;

	for (int b = 0; b < ACTIVITY_SKETCH; b++)
		common += MIN(x->packets[b], y->packets[b]);
	return (double)common;
}

static bool sketch_within(const struct sketch *part, const struct sketch *whole)
{
	return sketch_common(part, whole) >= ALIKE * (double)sketch_total(part);
}

static bool sketches_alike(const struct sketch *x, const struct sketch *y)
{
	return sketch_within(x, y) && sketch_within(y, x);
}

static void cut_at(struct cut *cut, uint64_t longest_inner_us)
{
	const struct activity *activity = cut->activity;
	struct rhythm *rhythm = cut->rhythm;

	*rhythm = (struct rhythm){ .quiet_us = longest_inner_us + 1 };
	for (size_t first = 0, end = 1; end <= activity->spans.n; end++) {
		if (end < activity->spans.n && activity_gap(activity, end) <= longest_inner_us)
			continue;
		cut->sketches[rhythm->nr_bursts] = activity_sketch(activity, first, end);
		rhythm->bursts[rhythm->nr_bursts++] =
			(struct burst){ first, end, activity->spans.at[first].start_us,
					activity->spans.at[end - 1].end_us };
		first = end;
	}
}

static int compare_rising(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/*
 * The newest intervals say which count: a new plan shortens the period, and a checkpoint is none.
 */
static void rhythm_time(struct rhythm *rhythm, size_t first, size_t lag)
{
	uint64_t intervals[PERIOD_SAMPLES], voters[PERIOD_VOTERS], median;
	const struct burst *bursts = rhythm->bursts;
	double sum = 0, squares = 0, kept = 0, mean;
	size_t n = 0, nr_voters;

	for (size_t i = rhythm->nr_bursts - 1; i >= first + lag && n < PERIOD_SAMPLES; i -= lag)
		intervals[n++] = bursts[i].start_us - bursts[i - lag].start_us;
	/* The first burst was found by a slow poll, so its start is vague. */
	n -= n > 2 && n < PERIOD_SAMPLES;
	nr_voters = MIN(n, PERIOD_VOTERS);
	memcpy(voters, intervals, nr_voters * sizeof(*voters));
	qsort(voters, nr_voters, sizeof(*voters), compare_rising);
	median = voters[(nr_voters - 1) / 2];
	for (size_t i = 0; i < n; i++) {
		double off = (double)intervals[i] - (double)median;

		if (fabs(off) > PERIOD_TOLERANCE * (double)median)
			continue;
		sum += off;
		squares += off * off;
		kept++;
	}
	if (2 * kept < (double)MIN(n, 2 * PERIOD_VOTERS))
		return;
	mean = sum / kept;
	rhythm->period_us = (uint64_t)((double)median + mean);
	rhythm->jitter_us = (uint64_t)sqrt(fmax(squares / kept - mean * mean, 0));
	rhythm->next_us = bursts[rhythm->nr_bursts - lag].start_us + rhythm->period_us;
}

/* An iteration starts after its longest silence. Chooses among those that end before burst @end. */
static void rhythm_frame(struct rhythm *rhythm, size_t end, size_t lag)
{
	const struct burst *first = &rhythm->bursts[end - lag], *last;

	for (const struct burst *b = first - 1; b > &rhythm->bursts[end - 2 * lag]; b--)
		if (b->start_us - b[-1].end_us > first->start_us - first[-1].end_us)
			first = b;
	last = first + lag - 1;
	rhythm->first = first->first;
	rhythm->end = last->end;
	rhythm->start_us = first->start_us;
	rhythm->busy_us = last->end_us - first->start_us;
}

/* A job may destroy its QPs before the poll that would have seen their last packets. */
static bool cut_ends_short(const struct cut *cut, size_t lag)
{
	size_t n = cut->rhythm->nr_bursts;

	return n > lag * RHYTHM_SURE_ITERATIONS &&
	       (double)sketch_total(&cut->sketches[n - 1]) <
		       WHOLE * (double)sketch_total(&cut->sketches[n - 1 - lag]);
}

/* Whether each of the last bursts is like the one @lag before it, for @iterations at least. */
static bool cut_repeats(const struct cut *cut, size_t lag, unsigned int iterations)
{
	const struct sketch *sketches = cut->sketches;
	struct rhythm *rhythm = cut->rhythm;
	size_t end = rhythm->nr_bursts, first;
	uint64_t packets = 0;

	if (end < lag * iterations || !sketch_within(&sketches[end - 1], &sketches[end - 1 - lag]))
		return false;
	/* The last may be under way. */
	if (activity_silence(cut->activity) < rhythm->quiet_us || cut_ends_short(cut, lag) ||
	    !sketches_alike(&sketches[end - 1], &sketches[end - 1 - lag]))
		end--;
	first = end - lag;
	while (first && sketches_alike(&sketches[first - 1], &sketches[first - 1 + lag]))
		first--;
	for (size_t i = end - lag; i < end; i++)
		packets += sketch_total(&sketches[i]);
	if (end - first < lag * iterations || packets < MIN_ITERATION_PACKETS ||
	    (end - first < lag * PROOF_ITERATIONS && end - first < first))
		return false;
	rhythm->state = RHYTHM_REPEATING;
	rhythm->iterations = (end - first) / lag;
	rhythm_frame(rhythm, end, lag);
	rhythm_time(rhythm, first, lag);
	return true;
}

/* @gaps rise from a 0. */
static bool cut_search(struct cut *cut, const uint64_t *gaps, unsigned int iterations)
{
	for (size_t i = cut->activity->spans.n - 1; i; i--) {
		if ((double)gaps[i] <= GAP_CONTRAST * (double)gaps[i - 1])
			continue;
		cut_at(cut, gaps[i - 1]);
		for (size_t lag = 1; lag <= MAX_BURSTS_PER_ITERATION; lag++)
			if (cut_repeats(cut, lag, iterations))
				return true;
	}
	return false;
}

static size_t first_span_after(const struct activity *activity, uint64_t time_us)
{
	size_t i = activity->spans.n;

	while (i && activity->spans.at[i - 1].end_us > time_us)
		i--;
	return i;
}

/* Spans are too coarse to halve the time exactly, so the halves need only be of one shape. */
static bool activity_is_steady(const struct activity *activity, const struct burst *last)
{
	size_t first, middle;
	struct sketch early, late;

	if (last->end_us - last->start_us < STEADY_US || activity_silence(activity) > STEADY_GAP_US)
		return false;
	first = first_span_after(activity, last->end_us - STEADY_US);
	middle = first_span_after(activity, last->end_us - STEADY_US / 2);
	early = activity_sketch(activity, first, middle);
	late = activity_sketch(activity, middle, last->end);
	return sketch_within(&early, &late) && 2 * sketch_total(&early) > sketch_total(&late);
}

static void cut_without_loop(struct cut *cut)
{
	const struct activity *activity = cut->activity;
	struct rhythm *rhythm = cut->rhythm;
	const struct burst *last;

	cut_at(cut, STEADY_GAP_US);
	last = &rhythm->bursts[rhythm->nr_bursts - 1];
	rhythm->state = activity_is_steady(activity, last) ? RHYTHM_STEADY : RHYTHM_IRREGULAR;
	rhythm->first = first_span_after(activity, MAX(last->end_us, STEADY_US) - STEADY_US);
	rhythm->end = activity->spans.n;
}

void rhythm_find(struct rhythm *rhythm, const struct activity *activity)
{
	uint64_t gaps[ACTIVITY_MAX_SPANS] = {};
	struct cut cut;

	*rhythm = (struct rhythm){};
	if (!activity->spans.n)
		return;
	cut.activity = activity;
	cut.rhythm = rhythm;
	for (size_t i = 1; i < activity->spans.n; i++)
		gaps[i] = activity_gap(activity, i);
	qsort(gaps, activity->spans.n, sizeof(*gaps), compare_rising);
	if (!cut_search(&cut, gaps, RHYTHM_SURE_ITERATIONS) && !cut_search(&cut, gaps, 2))
		cut_without_loop(&cut);
	if (activity_silence(activity) > MAX(IDLE_US, IDLE_PERIODS * rhythm->period_us)) {
		rhythm->state = RHYTHM_IDLE;
		rhythm->next_us = 0;
	}
}
