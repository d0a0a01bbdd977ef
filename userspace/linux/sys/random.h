/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_SYS_RANDOM_H
#define ROCEMP_LINUX_SYS_RANDOM_H

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* From the kernel, so fit for secrets. glibc has arc4random() only from 2.36. */
static inline uint64_t random_u64(void)
{
	uint64_t value;

	if (getentropy(&value, sizeof(value)))
		abort();
	return value;
}

#endif
