/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_DRAIN_SCAN_H
#define ROCEMP_ENGINE_COORD_DRAIN_SCAN_H

#include "engine/state/state.h"

/* Each is asked again until its result is no longer "running". A request that is "fresh" begins. */
int handle_drain(struct request *request);
int handle_undrain(struct request *request);
void drain_scan_close(struct engine *engine);

/* The answers to those orders. @caller is NULL for this host. */
json_t *drain_answer(struct device *device, const struct addr *caller, const json_t *request,
		     struct error *err);
json_t *undrain_answer(struct device *device, const struct addr *caller, const json_t *request,
		       struct error *err);

#endif
