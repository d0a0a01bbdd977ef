/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_ACTIVITY_H
#define ROCEMP_MODEL_ACTIVITY_H

/* What a NIC's QPs have moved, and when. Times are in microseconds, from any origin but 0. */

#include "base/addr.h"
#include "base/intern.h"
#include "base/util.h"

#define ACTIVITY_MAX_SPANS 128
#define ACTIVITY_MEMORY_US UINT64_C(900000000)
#define ACTIVITY_SKETCH 64
/* Credits flow against the data. A QP sends data unless it receives so many times as much. */
#define ACTIVITY_BACKFLOW 3

struct qp_name {
	struct addr peer;
	uint32_t peer_qpn;
};

struct tally {
	struct qp_name qp;
	uint64_t sent, received; /* packets */
	uint64_t bytes; /* sent */
	/* The first and last polls at which it had sent data; 0 if there is none. */
	uint64_t first_us, last_us;
};

/* One for each QP. Start from TALLIES_INIT. */
struct tallies {
	struct intern names;
	VEC(struct tally) list;
};

#define TALLIES_INIT ((struct tallies){ .names = INTERN_INIT(struct qp_name) })

void tallies_free(struct tallies *tallies);

/* Packets by a hash of their QP and direction, so that a comparison costs the same for any NIC. */
struct sketch {
	uint64_t packets[ACTIVITY_SKETCH];
};

/* A stretch of traffic. Recent ones hold no silence; old ones are joined across the shortest. */
struct span {
	uint64_t start_us, end_us;
	struct sketch sketch;
	struct tallies tallies;
};

/* Empty when zeroed. */
struct activity {
	VEC(struct span) spans;
	uint64_t polled_us;
};

/*
 * Records one poll: what each of @n QPs has moved since it was last asked. @in_flight says that
 * data is known to be on its way, so that no progress is no silence.
 */
void activity_record(struct activity *activity, uint64_t now_us, const struct tally *moved,
		     size_t n, bool in_flight);
void activity_free(struct activity *activity);

/* The silence before a span other than the first. */
static inline uint64_t activity_gap(const struct activity *activity, size_t span)
{
	return activity->spans.at[span].start_us - activity->spans.at[span - 1].end_us;
}

/* The silence since the last span, which must exist. */
static inline uint64_t activity_silence(const struct activity *activity)
{
	return activity->polled_us - activity->spans.at[activity->spans.n - 1].end_us;
}

/* These sum the spans from @first up to @end. Free the tallies. */
struct sketch activity_sketch(const struct activity *activity, size_t first, size_t end);
struct tallies activity_tallies(const struct activity *activity, size_t first, size_t end);

#endif
