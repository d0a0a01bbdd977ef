/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_BOUND_H
#define ROCEMP_MODEL_BOUND_H

#include "model/load.h"

/*
 * Gives a load that some link between switches reaches in @phase, whatever the routes. If @floors
 * is set, it gets the like for each cut that the phase crosses, from topo_first_choice() up.
 */
double bound_phase(const struct traffic *traffic, uint32_t phase, double *floors);

#endif
