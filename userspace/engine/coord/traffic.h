/* SPDX-License-Identifier: GPL-2.0-only */
/* What one NIC is sending, and along which paths. Documentation/rollout.md gives the format. */
#ifndef ROCEMP_ENGINE_COORD_TRAFFIC_H
#define ROCEMP_ENGINE_COORD_TRAFFIC_H

#include "engine/state/device.h"

/* Starts the tracing that it lacks, and says "ready" once there is none to wait for. */
json_t *traffic_pack(struct device *device, bool for_other, struct error *err);

#endif
