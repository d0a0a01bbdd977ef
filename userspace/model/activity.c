// SPDX-License-Identifier: GPL-2.0-only
#include "model/activity.h"

/*
 * So few packets in a poll are heartbeats, credits or the like, and neither start nor join spans.
 */
#define NOTICE_PACKETS 3
/*
 * Traffic that never pauses is cut up too, or none of it could be told from the rest, or forgotten.
 */
#define SPAN_MAX_US 1000000
/*
 * With many busy QPs the memory is shorter, but still long enough to show that traffic is steady.
 */
#define MAX_TALLIES 8192
#define MIN_MEMORY_US 12000000

static void tallies_add(struct tallies *tallies, const struct tally *tally)
{
	uint32_t i = intern_add(&tallies->names, &tally->qp);
	struct tally *sum = i < tallies->list.n ? &tallies->list.at[i] : vec_push(&tallies->list);

	sum->qp = tally->qp;
	sum->sent += tally->sent;
	sum->received += tally->received;
	sum->bytes += tally->bytes;
	if (tally->first_us) {
		sum->first_us = MIN(sum->first_us ?: UINT64_MAX, tally->first_us);
		sum->last_us = MAX(sum->last_us, tally->last_us);
	}
}

void tallies_free(struct tallies *tallies)
{
	intern_free(&tallies->names);
	vec_free(&tallies->list);
}

static void span_add(struct span *span, const struct tally *tally)
{
	uint64_t hash = hash_bytes(&tally->qp, sizeof(tally->qp), 0);

	span->sketch.packets[hash % ACTIVITY_SKETCH] += tally->sent;
	span->sketch.packets[mix64(hash) % ACTIVITY_SKETCH] += tally->received;
	tallies_add(&span->tallies, tally);
}

static void activity_remove(struct activity *activity, size_t i)
{
	struct span *span = &activity->spans.at[i];

	tallies_free(&span->tallies);
	memmove(span, span + 1, (--activity->spans.n - i) * sizeof(*span));
}

/* The newer half is spared, or the long gaps of an old job would crowd out those of a new one. */
static void activity_coarsen(struct activity *activity)
{
	struct span *spans = activity->spans.at;
	size_t best = 1;

	for (size_t i = 2; i < activity->spans.n / 2; i++)
		if (activity_gap(activity, i) < activity_gap(activity, best))
			best = i;
	vec_for_each(tally, &spans[best].tallies.list)
		span_add(&spans[best - 1], tally);
	spans[best - 1].end_us = spans[best].end_us;
	activity_remove(activity, best);
}

static void activity_trim(struct activity *activity, uint64_t now_us)
{
	size_t nr_tallies = 0;

	vec_for_each(span, &activity->spans)
		nr_tallies += span->tallies.list.n;
	/* The next span will be about as large as the last. */
	if (activity->spans.n)
		nr_tallies += activity->spans.at[activity->spans.n - 1].tallies.list.n;
	while (nr_tallies > MAX_TALLIES && activity->spans.n > 1 &&
	       activity->spans.at->end_us + MIN_MEMORY_US < now_us) {
		nr_tallies -= activity->spans.at->tallies.list.n;
		activity_remove(activity, 0);
	}
}

static struct span *activity_begin(struct activity *activity, uint64_t start_us)
{
	struct span *span;

	while (activity->spans.n && activity->spans.at->start_us + ACTIVITY_MEMORY_US < start_us)
		activity_remove(activity, 0);
	activity_trim(activity, start_us);
	if (activity->spans.n == ACTIVITY_MAX_SPANS)
		activity_coarsen(activity);
	span = vec_push(&activity->spans);
	*span = (struct span){ .start_us = start_us, .tallies = TALLIES_INIT };
	return span;
}

/* No new span pushes out the old ones of a NIC that has fallen silent. */
static void activity_expire(struct activity *activity)
{
	if (activity->spans.n && activity_silence(activity) > ACTIVITY_MEMORY_US)
		activity_free(activity);
}

void activity_record(struct activity *activity, uint64_t now_us, const struct tally *moved,
		     size_t n, bool in_flight)
{
	uint64_t before_us = activity->polled_us, packets = 0;
	bool open = activity->spans.n && !activity_silence(activity);
	struct span *span;

	activity_expire(activity);
	activity->polled_us = now_us;
	for (size_t i = 0; i < n; i++)
		packets += moved[i].sent + moved[i].received;
	if (packets <= NOTICE_PACKETS && !(open && in_flight))
		return;
	span = open ? &activity->spans.at[activity->spans.n - 1] : NULL;
	if (!open || before_us - span->start_us >= SPAN_MAX_US)
		span = activity_begin(activity, before_us ?: now_us);
	span->end_us = now_us;
	for (size_t i = 0; i < n; i++) {
		struct tally tally = moved[i];

		if (tally.sent > NOTICE_PACKETS && tally.sent * ACTIVITY_BACKFLOW > tally.received)
			tally.first_us = tally.last_us = now_us;
		span_add(span, &tally);
	}
}

void activity_free(struct activity *activity)
{
	vec_for_each(span, &activity->spans)
		tallies_free(&span->tallies);
	vec_free(&activity->spans);
}

struct sketch activity_sketch(const struct activity *activity, size_t first, size_t end)
{
	struct sketch sum = {};

	for (size_t i = first; i < end; i++)
		for (int b = 0; b < ACTIVITY_SKETCH; b++)
			sum.packets[b] += activity->spans.at[i].sketch.packets[b];
	return sum;
}

struct tallies activity_tallies(const struct activity *activity, size_t first, size_t end)
{
	struct tallies sum = TALLIES_INIT;

	for (size_t i = first; i < end; i++)
		vec_for_each(tally, &activity->spans.at[i].tallies.list)
			tallies_add(&sum, tally);
	return sum;
}
