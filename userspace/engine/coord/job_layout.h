/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_JOB_LAYOUT_H
#define ROCEMP_ENGINE_COORD_JOB_LAYOUT_H

#include "engine/state/job.h"

/* With "fresh", it asks each job's leader for the job's layout. */
int handle_job_layout(struct request *request);
json_t *job_layout_answer(const struct job *job, struct error *err);
void job_layout_close(struct job *job);

#endif
