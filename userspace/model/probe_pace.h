/* SPDX-License-Identifier: GPL-2.0-only */
/* Measures the link's rate, and derives from it how often to probe. No I/O and no clock. */
#ifndef ROCEMP_MODEL_PROBE_PACE_H
#define ROCEMP_MODEL_PROBE_PACE_H

#include <stdbool.h>
#include <stdint.h>

#define PACE_SAMPLES 5

enum probe_counter {
	PROBES_SENT,
	PROBES_SENT_LARGE,
	PROBE_BYTES, /* on the wire, with Ethernet's framing */
	PROBES_FAILED,
	PROBES_LOST,
	PROBES_LATE,
	PROBES_UNSTAMPED,
	REPLIES_GOOD,
	REPLIES_STALE,
	REPLIES_DUPLICATE,
	REPLIES_MALFORMED,
	NR_PROBE_COUNTERS
};

/* Sizes are bytes on the wire. */
struct probe_pace {
	/* The caller sets these. */
	uint32_t small_size, large_size, mtu;
	uint32_t share_ppm; /* of the link, for probes and replies together */
	uint32_t max_rate; /* small probes a second */
	uint32_t mbit; /* the rate, if the port tells it */

	double samples[PACE_SAMPLES];
	uint32_t nr_samples; /* ever */
	bool rising; /* the rate may be higher than was believed so far */
	double byte_ns; /* 0 until measured */
};

/* The gaps between two small probes that had a large one between them, at the end of a train. */
void pace_sample(struct probe_pace *pace, int64_t left_gap_ns, int64_t arrived_gap_ns);

uint64_t pace_bits_per_second(const struct probe_pace *pace);
uint64_t pace_packet_ns(const struct probe_pace *pace);
/* Between small probes. Replies are budgeted as many. */
uint64_t pace_interval_ns(const struct probe_pace *pace);
/* How many large probes outlast the burst that a shaper lets through at any speed. */
uint32_t pace_burst_length(const struct probe_pace *pace);
/* How many large probes make a train, and how long to wait after so many. */
uint32_t pace_train_length(const struct probe_pace *pace);
uint64_t pace_train_ns(const struct probe_pace *pace, uint32_t length);
/* Whether the rate, as far as it is known, is so low that traffic would feel a whole train. */
bool pace_train_is_felt(const struct probe_pace *pace);

static inline bool pace_is_known(const struct probe_pace *pace)
{
	return pace->mbit || (pace->nr_samples && !pace->rising);
}

#endif
