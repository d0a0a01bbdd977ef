/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_AGENT_PROPOSE_H
#define ROCEMP_AGENT_PROPOSE_H

#include "agent/device.h"

/* As propose() in struct actuator_config: the ports of the peer's soundest paths. */
bool propose_rule(struct device *device, struct rule *rule);

#endif
