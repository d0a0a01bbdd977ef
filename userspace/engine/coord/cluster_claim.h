/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_CLUSTER_CLAIM_H
#define ROCEMP_ENGINE_COORD_CLUSTER_CLAIM_H

#include "engine/state/job.h"

/* What a claimed QP stands for. */
struct origin {
	struct job *job;
	struct job_placement *placement;
};

struct origins {
	struct origin *at;
	size_t n, cap;
};

/*
 * Gathers all of a NIC's claim but the rhythm; nothing if @device is NULL. Gives -1, and nothing to
 * free, if the QPs are not known.
 */
int cluster_draft(struct claim *claim, struct origins *origins, struct device *device,
		  const struct addr *nic);

#endif
