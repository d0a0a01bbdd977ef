/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_JOB_FOLLOWER_H
#define ROCEMP_ENGINE_COORD_JOB_FOLLOWER_H

#include "engine/state/job.h"

/* Takes the plans that have come. Gives true if the leader must be told that we have news. */
bool job_follower_advance(struct job *job);
/* An earlier host has the job, and has heard of our news. It may not be the leader itself. */
void job_follower_yielded(struct job *job, bool to_leader);
/* @leader asks about one of our NICs, and may bring its plan. Gives the NIC's report. */
json_t *job_follower_answer(const struct member *local, const struct member *leader,
			    json_t *request);
void job_follower_close(struct job *job);

#endif
