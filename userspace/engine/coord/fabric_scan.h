/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_FABRIC_SCAN_H
#define ROCEMP_ENGINE_COORD_FABRIC_SCAN_H

#include "engine/state/scan.h"

/* Asks all agents within reach, and the @hosts that are named, what their probes have found. */
struct fabric_scan *fabric_scan_open(struct engine *engine, const json_t *hosts, struct error *err);
/* Call it until the scan is mapped. It fails if that will never be. */
int fabric_scan_advance(struct fabric_scan *found, struct error *err);
/* @found may be NULL. */
void fabric_scan_close(struct fabric_scan *found);

/* Keeps engine->fabric_scan going, and starts it anew for a request that is "fresh". */
int handle_fabric_scan(struct request *request);
/* The answer to such a scan. @caller is NULL for this host. */
json_t *findings_answer(struct device *device, const struct addr *caller, const json_t *request,
			struct error *err);

#endif
