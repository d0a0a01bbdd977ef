/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_REPAIR_H
#define ROCEMP_DECIDE_REPAIR_H

#include "decide/layout.h"

/*
 * Both start with every QP added. @patience is the work after which a search that has stopped
 * gaining gives up.
 */

/* Brings each cut towards its floor and, failing that, the peak towards @bound. Never raises it. */
void repair_peak(struct layout *layout, double bound, uint64_t patience);
/* Returns QPs to their homes, as far as that makes no cut's busiest link busier. */
void repair_homes(struct layout *layout, uint64_t patience);

#endif
