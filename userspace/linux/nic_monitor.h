/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_NIC_MONITOR_H
#define ROCEMP_LINUX_NIC_MONITOR_H

#include "linux/agent.h"

/* Keeps the agent's devices true to the kernel's: their carrier, addresses, GIDs and existence. */
struct follow *follow_open(struct agent *agent, struct error *err);
void follow_close(struct follow *follow);

/* Why the @n-th --dev is not being served just now, or NULL if it is. */
const char *follow_absence(const struct follow *follow, size_t n);

#endif
