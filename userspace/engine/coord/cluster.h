/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_CLUSTER_H
#define ROCEMP_ENGINE_COORD_CLUSTER_H

#include "engine/state/job.h"

/* Tells the cluster, or each device's group, of the agent's jobs, and puts its plan in force. */
int cluster_open(struct engine *engine, struct error *err);
void cluster_close(struct engine *engine);
/* Has it look at the jobs and the QPs now, and not at its next turn. */
void cluster_wake(struct engine *engine);
/* A plan that waits for the end of the device's burst may now take effect. */
void cluster_metered(struct device *device);
void cluster_refresh(struct engine *engine);
int handle_cluster_show(struct request *request);

#endif
