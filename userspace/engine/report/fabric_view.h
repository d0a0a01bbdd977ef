/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_REPORT_FABRIC_VIEW_H
#define ROCEMP_ENGINE_REPORT_FABRIC_VIEW_H

#include "engine/state/state.h"
#include "model/learned.h"

/* The fabric as all of the agent's jobs and traces show it. It borrows them. */
struct fabric_view {
	VEC(struct addr) hosts; /* in order */
	VEC(struct pair_paths) traced; /* each job's pairs and layout, then each device's traces */
	struct learned learned;
	double *loads; /* planned, for each link, summed over the jobs */
};

int fabric_view_init(struct fabric_view *view, const struct engine *engine, struct error *err);
/* Also after a failure. */
void fabric_view_free(struct fabric_view *view);

#endif
