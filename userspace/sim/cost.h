/* SPDX-License-Identifier: GPL-2.0-only */
/* What the engines spend: a row for one NIC of the dearest host but the planner's, and one for
 * that. */
#ifndef ROCEMP_SIM_COST_H
#define ROCEMP_SIM_COST_H

#include "sim/sim.h"

/* The ICMP replies and the bytes of calls so far. */
json_t *cost_count(struct sim *sim);
/* Adds the memory that the engines hold, and their longest task. That stops the engines. */
void cost_weigh(json_t *rows, struct sim *sim);
/* The bytes that the process has allocated. */
size_t cost_heap_size(void);

#endif
