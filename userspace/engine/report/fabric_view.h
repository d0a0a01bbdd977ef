/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_REPORT_FABRIC_VIEW_H
#define ROCEMP_ENGINE_REPORT_FABRIC_VIEW_H

#include "linux/agent.h"
#include "model/learned.h"

/* The fabric as all of the agent's jobs and traces show it. It borrows them. */
struct survey {
	VEC(struct addr) hosts; /* in order */
	VEC(struct sighting) sightings; /* each job's pairs in turn, then each device's traces */
	struct learned learned;
	double *loads; /* planned, for each link, summed over the jobs */
};

int survey_init(struct survey *survey, const struct agent *agent, struct error *err);
/* Also after a failure. */
void survey_free(struct survey *survey);

#endif
