/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_STEER_PROPOSE_H
#define ROCEMP_ENGINE_STEER_PROPOSE_H

#include "engine/state/device.h"

/* As propose() in struct actuator_config: the ports of the peer's soundest paths. */
bool propose_rule(struct device *device, struct rule *rule);

#endif
