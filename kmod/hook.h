/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_HOOK_H
#define ROCEMP_HOOK_H

/* Calls that the probes could not follow, on any device. */
unsigned long rocemp_hook_misses(void);

int rocemp_hook_init(void);
void rocemp_hook_exit(void);

#endif
