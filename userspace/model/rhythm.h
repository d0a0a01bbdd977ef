/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_RHYTHM_H
#define ROCEMP_MODEL_RHYTHM_H

/* Finds a training loop in a NIC's activity. Times are in microseconds. */

#include "model/activity.h"

/* Two iterations are worth planning for, but may be chance. */
#define RHYTHM_SURE_ITERATIONS 3

enum rhythm_state {
	RHYTHM_IDLE,
	RHYTHM_IRREGULAR,
	RHYTHM_STEADY, /* the same traffic, with no pause */
	RHYTHM_REPEATING,
};

struct burst {
	size_t first, end; /* its spans */
	uint64_t start_us, end_us;
};

struct rhythm {
	enum rhythm_state state;
	size_t first, end; /* the spans of the last whole iteration, or else of recent traffic */
	uint64_t quiet_us; /* a silence this long ends a burst */
	struct burst bursts[ACTIVITY_MAX_SPANS];
	size_t nr_bursts;

	/* Zero unless it repeats. */
	unsigned int iterations; /* alike and in a row, as far back as is remembered */
	uint64_t start_us, busy_us; /* of the last whole one, up to the end of its last burst */

	/* Zero unless it also keeps time. */
	uint64_t period_us, jitter_us;
	uint64_t next_us; /* when a burst is due, which may be past */
};

/* As of the last poll. The spans' numbers hold until the next. */
void rhythm_find(struct rhythm *rhythm, const struct activity *activity);

/* Whether a burst is under way, as far as @rhythm can tell. */
static inline bool rhythm_in_burst(const struct rhythm *rhythm, const struct activity *activity)
{
	return activity->spans.n && activity_silence(activity) < rhythm->quiet_us;
}

#endif
