/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_COLLISION_SCAN_H
#define ROCEMP_ENGINE_COORD_COLLISION_SCAN_H

#include "engine/state/state.h"

/* Starts a scan for "collision", unless the client is asking again. A newer scan ends the last. */
int handle_scan(struct request *request);
void scan_close(struct engine *engine);
/* What the NIC sends, and along which paths. It starts any tracing that it lacks, with @need. */
json_t *traffic_pack(struct device *device, enum trace_need need, struct error *err);

#endif
