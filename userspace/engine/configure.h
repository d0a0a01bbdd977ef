/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_CONFIGURE_H
#define ROCEMP_ENGINE_CONFIGURE_H

#include "engine/state/state.h"

/* The commands "get", "set" and "reload". */
extern const struct feature configure_feature;

/* Puts the tunables of @file in force, and lists the changes in @rows, which may be NULL. */
int configure_engine(struct engine *engine, json_t *file, json_t *rows, struct error *err);
/* Gives a device that has come back the tunables of the configuration file. */
int configure_device(struct device *device, struct error *err);
/* The number of devices has changed. Those that have a default share of something get the new one.
 */
void configure_shares(struct engine *engine, size_t old_nr_devs);

#endif
