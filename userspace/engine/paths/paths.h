/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_PATHS_PATHS_H
#define ROCEMP_ENGINE_PATHS_PATHS_H

#include "engine/state/state.h"

extern const struct feature paths_feature;
extern const struct path_source traced_paths;

/* With @echo, each path gets a port for end-to-end probes too. */
int paths_open_device(struct device *device, bool echo, struct error *err);

#endif
