/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_LEVELS_H
#define ROCEMP_DECIDE_LEVELS_H

#include "decide/layout.h"

/* Gives every QP of a started layout an open route, and adds it. @patience is as for a repair. */
void levels_colour(struct layout *layout, uint64_t patience);

#endif
