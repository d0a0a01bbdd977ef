/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_COORD_H
#define ROCEMP_ENGINE_COORD_COORD_H

#include "engine/state/state.h"

extern const struct feature coord_feature;

#endif
