/* SPDX-License-Identifier: GPL-2.0-only */
/* One run of some traffic and some faults, under plain ECMP or under rocemp. */
#ifndef ROCEMP_SIM_TRIAL_H
#define ROCEMP_SIM_TRIAL_H

#include "model/flow.h"
#include "sim/fault.h"

struct trial {
	struct sim_config sim;
	struct flows flows; /* between different endpoints; equally many for each job, in turn */
	uint64_t nr_jobs;
	uint64_t nr_declared; /* the first jobs, of which the agents are told */
	bool members_only; /* they are not told of the flows */
	uint64_t job_qps; /* the busy QPs a peer that they are told of, or 0 */
	const char *scheme;
	const char *page; /* to which the next run under rocemp writes "fabric show", or NULL */
	json_t *tunables; /* to set on each agent */
	uint64_t nr_qps; /* over which each flow is divided evenly */
	uint64_t nr_idle; /* that connect after each of those */
	bool cost; /* the next run under rocemp counts that, and ends its agents to weigh them */
	bool overlap; /* the phases run at once */
	uint64_t nr_starts, wait_s, period_s;
	uint64_t compute_ms; /* the pause after each round */
	uint64_t nr_warm_up; /* rounds of each start that do not count */
	VEC(struct fault) faults;
};

/* Zero it first. Each run adds to it. */
struct trial_result {
	VEC(double) rounds; /* the least share of the n-th round of any start */
	uint64_t nr_moves, nr_reordering;
	VEC(double) shares; /* of each start's worst round */
	uint64_t nr_qps, nr_steered; /* of the busy ones */
	uint64_t plan_ns; /* the longest wait for "job add" */
	json_t *costs; /* or NULL */
	json_t *notes; /* what "job add" said, as the keys of an object */
};

/* The run with @steer must come first, because it finds the places of faults that are "busiest". */
int trial_run(struct trial *trial, bool steer, struct trial_result *result, struct error *err);

#endif
