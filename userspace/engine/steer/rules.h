/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_STEER_RULES_H
#define ROCEMP_ENGINE_STEER_RULES_H

#include "engine/state/state.h"

/* Asks the resolver about each peer, and puts its answers in force, or changes nothing. */
int rules_apply(struct device *device, struct error *err);
/* Likewise, and logs a failure. It is the handler of the device's timer. */
void rules_due(void *context);
/* As propose() in struct actuator_config. */
bool rules_propose(void *context, struct rule *rule);

#endif
