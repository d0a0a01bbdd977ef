/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_STEER_STEER_H
#define ROCEMP_ENGINE_STEER_STEER_H

#include "engine/state/state.h"

extern const struct feature steer_feature;

#endif
