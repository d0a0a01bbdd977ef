/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_JOBS_JOBS_H
#define ROCEMP_ENGINE_JOBS_JOBS_H

#include "engine/state/job.h"

extern const struct feature jobs_feature;

/* job.c */
/*
 * Takes @spec. It replaces any job of that name, whose plan stays in force until this one's is
 * made.
 */
int job_add(struct engine *engine, struct job_spec *spec, struct error *err);
int job_delete(struct engine *engine, const char *name, struct error *err);

/* members.c */
/* Turns the job's spec into its members, its flows, and the pairs that must be traced. */
int job_expand(struct job *job, struct error *err);
void job_free(struct job *job);

/* demand.c */
/* Replaces the job's demand with one for its pairs as they are now. */
void job_make_demand(struct job *job);
void demand_free(struct demand *demand);

/* traffic.c */
int traffic_start(struct device *device, struct error *err);
void traffic_close(struct device *device, bool keep);
void traffic_tuned(struct device *device, enum tunable tunable);
void traffic_qp_seen(struct queue_pair *qp);

/* usage.c */
/* After each poll: counts each peer's busy QPs. */
void usage_count(struct device *device);
/* Now and then: notes in each job whether its traffic is as planned. */
void usage_check_jobs(struct device *device);

/* learned.c */
/* Makes @collective the device's learned job. An empty one withdraws it. */
void device_learn(struct device *device, const struct collective *collective);
/* Whether that job must go, now that the traffic neither repeats nor holds steady. */
bool device_has_outlived_job(const struct device *device, uint64_t learned_us, uint64_t odd_us);

#endif
