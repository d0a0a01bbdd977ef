/* SPDX-License-Identifier: GPL-2.0-only */
/* What a launcher does: it runs "rocemp job" on each host of a job. */
#ifndef ROCEMP_SIM_JOB_H
#define ROCEMP_SIM_JOB_H

#include "sim/sim.h"

struct sim_job {
	char name[32];
	VEC(uint32_t) ranks; /* endpoints */
};

/* Takes @fields, such as {"pattern": "ring"}. These three pass over hosts that have no engine. */
int sim_job_add(struct sim *sim, const struct sim_job *job, json_t *fields, struct error *err);
int sim_job_del(struct sim *sim, const struct sim_job *job, struct error *err);
/* Runs until "job add" would have returned on every host. It fails at time @limit_ns. */
int sim_job_await(struct sim *sim, const struct sim_job *job, uint64_t limit_ns, struct error *err);
/* What "job show" says on the host of @rank, or NULL. */
json_t *sim_job_show(struct sim *sim, const struct sim_job *job, size_t rank, struct error *err);

#endif
