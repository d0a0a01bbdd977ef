// SPDX-License-Identifier: GPL-2.0-only
#include "model/probe_pace.h"

#include <string.h>

#include "base/util.h"

#define SECOND_NS 1e9
/* Ethernet is no slower than 10 Mbit/s, so that is a safe guess until the first train is back. */
#define FIRST_BYTE_NS 800.0
#define MAX_SPEED_UP 4
/* Sending takes less, so a longer gap on leaving is the device's own pace. */
#define PACED_GAP_NS 100000
#define MAX_TRAIN 32
#define FELT_NS 3000000
/* Parts of the budget. Replies have the rest. */
#define SMALL_PART (3 / 8.0)
#define LARGE_PART (2 / 8.0)

static double pace_byte_ns(const struct probe_pace *pace)
{
	if (pace->mbit)
		return 8000.0 / pace->mbit;
	return pace->byte_ns > 0 ? pace->byte_ns : FIRST_BYTE_NS;
}

static int double_compare(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* Other hosts' packets widen the gap on arrival, so the gap on leaving is better if it is real. */
void pace_sample(struct probe_pace *pace, int64_t left_gap_ns, int64_t arrived_gap_ns)
{
	int64_t gap_ns = left_gap_ns >= PACED_GAP_NS ? left_gap_ns : arrived_gap_ns;
	double sorted[PACE_SAMPLES];
	uint32_t n;

	/* No pair of system calls can time a packet that takes a fast port under a microsecond. */
	if (pace->mbit) {
		pace->byte_ns = pace_byte_ns(pace);
		return;
	}
	if (gap_ns <= 0 || (double)gap_ns > SECOND_NS)
		return;
	pace->samples[pace->nr_samples++ % PACE_SAMPLES] =
		(double)gap_ns / (pace->large_size + pace->small_size);
	n = MIN(pace->nr_samples, PACE_SAMPLES);
	memcpy(sorted, pace->samples, sizeof(sorted));
	qsort(sorted, n, sizeof(*sorted), double_compare);
	pace->rising = sorted[n / 2] < pace_byte_ns(pace) / MAX_SPEED_UP;
	pace->byte_ns = MAX(sorted[n / 2], pace_byte_ns(pace) / MAX_SPEED_UP);
}

uint64_t pace_bits_per_second(const struct probe_pace *pace)
{
	return pace->byte_ns > 0 ? (uint64_t)(8 * SECOND_NS / pace->byte_ns) : 0;
}

uint64_t pace_packet_ns(const struct probe_pace *pace)
{
	return (uint64_t)(pace_byte_ns(pace) * pace->large_size) ?: 1;
}

/* How long @part of the budget takes to pay for @packets of @bytes in all. */
static uint64_t pace_cost_ns(const struct probe_pace *pace, double part, uint32_t packets,
			     uint32_t bytes)
{
	return (uint64_t)MAX(bytes * pace_byte_ns(pace) * 1e6 / (pace->share_ppm * part),
			     packets * SECOND_NS / pace->max_rate);
}

uint64_t pace_interval_ns(const struct probe_pace *pace)
{
	return pace_cost_ns(pace, SMALL_PART, 1, pace->small_size);
}

uint32_t pace_burst_length(const struct probe_pace *pace)
{
	return MAX(3 * pace->mtu / pace->large_size, 3);
}

/* A train outlasts a shaper's burst, and is as long as a second pays for. */
uint32_t pace_train_length(const struct probe_pace *pace)
{
	uint64_t paid = (uint64_t)SECOND_NS / pace_cost_ns(pace, LARGE_PART, 1, pace->large_size);

	return MIN(MAX(paid, pace_burst_length(pace)), MAX_TRAIN);
}

bool pace_train_is_felt(const struct probe_pace *pace)
{
	return pace_train_length(pace) * pace_packet_ns(pace) > FELT_NS;
}

uint64_t pace_train_ns(const struct probe_pace *pace, uint32_t length)
{
	/* Two small probes, and their replies. */
	return pace_cost_ns(pace, LARGE_PART, length,
			    length * pace->large_size + 4 * pace->small_size);
}
