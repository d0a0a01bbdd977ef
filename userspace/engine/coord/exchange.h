/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_EXCHANGE_H
#define ROCEMP_ENGINE_COORD_EXCHANGE_H

#include "engine/state/state.h"

/*
 * Answers other agents, on each of the device's addresses. Documentation/internals/protocols.md has
 * the format.
 */
int exchange_open(struct device *device, struct error *err);
void exchange_close(struct device *device);

#endif
