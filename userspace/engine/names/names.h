/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_NAMES_NAMES_H
#define ROCEMP_ENGINE_NAMES_NAMES_H

#include "engine/state/state.h"

extern const struct feature names_feature;

#endif
