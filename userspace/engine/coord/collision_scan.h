/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_COLLISION_SCAN_H
#define ROCEMP_ENGINE_COORD_COLLISION_SCAN_H

#include "engine/state/state.h"

struct senders {
	struct queue_pair **at;
	size_t n, cap;
};

/* Starts a scan of the traffic, unless one exists and the request is not "fresh". */
int handle_collision_scan(struct request *request);
void collision_scan_close(struct engine *engine);

/* What the device sends, to whom, and along which paths. @caller is NULL for this host. */
json_t *traffic_answer(struct device *device, const struct addr *caller, const json_t *request,
		       struct error *err);
/* The QPs that sent data in the last iteration, or else lately. The caller frees the list. */
struct senders device_senders(struct device *device);
/* Which of its peer's own paths the QP takes, or a LOCATION_. It may send probes to find out. */
int qp_locate(const struct queue_pair *qp);

#endif
