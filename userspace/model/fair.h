/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_FAIR_H
#define ROCEMP_MODEL_FAIR_H

#include "model/load.h"

/* Times are in bytes: a link at line rate carries one in a unit of time. Phases run in turn. */

/*
 * When the last flow ends, if the flows of a phase start together and share links max-min fairly.
 */
double fair_time(const struct traffic *traffic, const struct route *routes);
/* The time that the hosts' own links need, which no fabric beats. */
double fair_ideal_time(const struct traffic *traffic);

#endif
