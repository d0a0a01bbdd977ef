/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_JOBS_STORE_H
#define ROCEMP_ENGINE_JOBS_STORE_H

/* Jobs and pins are kept in the run directory, so that the next agent can take them over. */

#include "engine/jobs/job.h"

int store_load(struct agent *agent, struct error *err);
int store_save_job(const struct job *job, struct error *err);
/* Stores a new plan for a job that is stored already. A failure is logged: plans can be made again.
 */
void store_update_job(const struct job *job);
int store_delete_job(const struct job *job, struct error *err);
int store_save_pins(const struct agent *agent, struct error *err);

#endif
