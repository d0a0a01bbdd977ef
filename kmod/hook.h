/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_HOOK_H
#define ROCEMP_HOOK_H

#include <linux/kprobes.h>

/* Tasks that may be inside one probed function at once. Drivers sleep there, on firmware. */
#define ROCEMP_HOOK_MAX_ACTIVE 1024

static inline unsigned long rocemp_hook_probe_misses(const struct kretprobe *probe)
{
	return READ_ONCE(probe->nmissed) + READ_ONCE(probe->kp.nmissed);
}

/* A handler that runs on entry asks this first, and leaves the call alone if it is true. */
bool rocemp_hook_must_miss(void);
/* Calls that the probes could not follow, on any device. */
unsigned long rocemp_hook_misses(void);

int rocemp_hook_init(void);
void rocemp_hook_exit(void);

#endif
