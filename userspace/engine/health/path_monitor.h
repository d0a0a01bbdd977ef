/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_HEALTH_PATH_MONITOR_H
#define ROCEMP_ENGINE_HEALTH_PATH_MONITOR_H

#include "engine/state/state.h"

extern const struct feature health_feature;

#endif
