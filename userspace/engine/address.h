/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_ADDRESS_H
#define ROCEMP_ENGINE_ADDRESS_H

#include "engine/state/state.h"

/* Has a device change to the address that a new job names. */
extern const struct feature address_feature;

/* Sets the addresses that @nic is to be served at. @device serves it now, or is NULL. */
void address_choose(struct nic *nic, const struct engine *engine, const struct device *device);

#endif
