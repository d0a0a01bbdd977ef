/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_CLUSTER_H
#define ROCEMP_ENGINE_COORD_CLUSTER_H

/* Tells the cluster of the agent's jobs, and puts its plan in force. With no etcd, does nothing. */

#include "engine/jobs/job.h"

/* Needs the devices found, but not started. */
int cluster_open(struct agent *agent, struct error *err);
void cluster_close(struct agent *agent);
/* Has it look at the jobs and the QPs now, and not at its next turn. */
void cluster_wake(struct agent *agent);

/* Changes the job's own new plan, so that it does not undo what the cluster has decided. */
void cluster_keep_ports(struct job *job, struct slots *slots);
/* Whether the job has yet to get the cluster's plan, and can expect it soon. */
bool cluster_is_awaited(const struct job *job);
/* Why the job is not part of the cluster's plan, or NULL if it is or need not be. */
const char *cluster_why_apart(const struct job *job);
/* Why no plan can be expected of etcd just now, or NULL. */
const char *cluster_trouble(const struct agent *agent);
json_t *cluster_report(const struct agent *agent, struct error *err);

#endif
