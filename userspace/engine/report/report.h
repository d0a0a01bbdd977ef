/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_REPORT_REPORT_H
#define ROCEMP_ENGINE_REPORT_REPORT_H

#include "engine/state/state.h"

extern const struct feature report_feature;

#endif
