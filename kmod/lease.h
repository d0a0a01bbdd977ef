/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LEASE_H
#define ROCEMP_LEASE_H

#include <linux/atomic.h>
#include <linux/jiffies.h>

/*
 * A deadline that user space keeps moving. Readers compare it with the clock, so it needs no timer.
 */
struct rocemp_lease {
	atomic64_t end; /* in jiffies; 0 has always passed */
};

static inline void rocemp_lease_set(struct rocemp_lease *lease, u32 ms)
{
	atomic64_set(&lease->end, ms ? get_jiffies_64() + msecs_to_jiffies(ms) : 0);
}

static inline bool rocemp_lease_runs(const struct rocemp_lease *lease)
{
	return time_before64(get_jiffies_64(), (u64)atomic64_read(&lease->end));
}

static inline u32 rocemp_lease_left_ms(const struct rocemp_lease *lease)
{
	s64 left = atomic64_read(&lease->end) - get_jiffies_64();

	return left > 0 ? jiffies_to_msecs(left) : 0;
}

#endif
