/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_JOB_LEADER_H
#define ROCEMP_ENGINE_COORD_JOB_LEADER_H

#include "engine/coord/planner.h"
#include "engine/state/job.h"

/* Our own NICs have news for the leader, which may turn out to be this host. */
void job_leader_seek(struct job *job);
/* A later host has news of @nics. Gives the reply, which tells that host not to lead. */
json_t *job_leader_hear(struct job *job, const json_t *nics);
void job_leader_advance(struct job *job);
void job_leader_close(struct job *job);
/* Gives NULL unless this host leads. */
const struct planner *job_leader_planner(const struct job *job);

#endif
