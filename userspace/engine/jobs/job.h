/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_JOBS_JOB_H
#define ROCEMP_ENGINE_JOBS_JOB_H

#include <jansson.h>

#include "linux/agent.h"
#include "decide/resolve.h"
#include "model/claim.h"
#include "model/flow.h"
#include "model/path.h"
#include "model/pattern.h"

#define JOBS_MAX 256
#define JOB_MAX_NAME CLAIM_MAX_NAME
#define JOB_MAX_HOSTS 65536
#define JOB_MAX_FLOWS (1U << 20)
#define JOB_PATTERN_BYTES (1U << 30)
#define JOB_MAX_PATHS (1U << 23)
#define JOB_MAX_QPS 65536
#define JOB_NO_SLOT UINT32_MAX
/* A learned job is named for its device. No declared job's name has a colon. */
#define JOB_LEARNED_PREFIX "learned:"
#define JOB_LEARNED_PHASES 64

/* Two hosts of a job, of which the first traces the second. */
struct pair {
	uint32_t src, dst;
	bool private; /* the job's other hosts do not ask for it */
	bool settled; /* what follows is up to date */
	bool failed;
	struct paths paths;
};

struct member {
	struct job *job;
	struct addr addr;
	struct device *device; /* set if it is ours */
	uint32_t rank, rail; /* the first rank of its host, and its place there */
	struct pair *pairs; /* from it, in order of destination */
	uint32_t nr_pairs;
	char *doubt; /* of ours: how its latest traffic differed from the plan, or NULL */
	/* Of a remote one: */
	uint32_t nr_unsettled;
	struct stream *fetch;
	const char *absence; /* why its agent gave nothing, if so */
	bool asked, must_tell;
	bool knows_traced; /* we have called it since our own traces ended */
	unsigned int failures, way; /* see member_way() */
	unsigned int state; /* enum rail_state, as last polled */
	uint64_t due, first_asked, heard_at, progress_at;
};

/* The plan for one strand of ours. Those of one pair follow each other. */
struct slot {
	struct device *device;
	struct addr peer;
	struct placement place;
	bool meets_again; /* the peer's own link has no less to carry than ours */
	bool joint; /* the cluster's plan chose the port, and gave the loads */
	bool unplaced; /* the cluster's plan leaves it out */
	double job_load;
};

struct slots {
	struct slot *at;
	size_t n, cap;
};

/* What a strand between two members carries in one phase. */
struct planned_flow {
	uint32_t src, dst, phase;
	uint32_t path; /* among the pair's */
	uint32_t slot; /* JOB_NO_SLOT if it is another host's */
	uint64_t bytes;
};

/* What the plan in force achieves, and what it had to leave out. */
struct outcome {
	double max_link_load, lower_bound;
	uint32_t nr_unplanned, nr_crossing; /* flows; those that leave their leaf */
	uint64_t nr_paths, nr_unreached; /* over all pairs; paths of the tree that no port takes */
	bool ambiguous, narrow;
	bool routed; /* a trace has shown a router */
};

/* Where a job stands with the cluster. */
struct job_joint {
	bool placed; /* a plan that took it into account is in force */
	bool unapplied; /* its slots have changed */
	uint32_t nr_moves, nr_logged;
	uint64_t deadline; /* of the wait for that plan */
};

struct job {
	struct agent *agent;
	json_t *spec;
	const char *name, *scheme, *pattern; /* within the spec */
	uint64_t seed;
	uint32_t qps; /* busy ones a peer, if the operator has said */
	uint64_t added_us, planned_us;
	int64_t added_at; /* in microseconds since 1970, which orders the stored jobs */
	int kind; /* enum scheme_kind */
	bool open_ended; /* it names no traffic, so ours may go to any host */
	bool members_only; /* it names no traffic, and its scheme guesses none */
	bool learned; /* from one device's traffic, so no other host knows of it */
	VEC(struct member) members; /* in order of address, so alike on every host */
	VEC(struct member *) locals; /* those that are ours */
	struct rails rails; /* each rank's members */
	struct strays strays; /* flows between ranks that share no rail */
	struct flows flows; /* between members */
	VEC(struct pair) pairs;
	size_t nr_paths;

	sd_event_source *timer;
	struct rail_poll *poll;
	uint32_t nr_fetches;
	bool started, dirty;

	bool planned;
	struct error failure; /* empty unless the last attempt to plan failed */
	struct slots slots;
	VEC(struct planned_flow) planned_flows;
	struct outcome outcome;
	struct job_joint joint;
};

/* How the agent expands a job's pattern. The command line checks and prints the same flows. */
static inline struct pattern_request job_pattern_request(const char *spec, uint32_t nr_ranks,
							 const struct rails *rails)
{
	return (struct pattern_request){
		.spec = spec,
		.nr_ranks = nr_ranks,
		.bytes = JOB_PATTERN_BYTES,
		.rails = rails,
		.skip_local = true,
		.max_flows = JOB_MAX_FLOWS,
	};
}

/* job_spec.c: keeps a reference to @spec. */
int job_parse(struct job *job, json_t *spec, struct error *err);
struct member *job_member(const struct job *job, const struct addr *addr);
/* The device's address in the job, or NULL. */
struct member *job_local(const struct job *job, const struct device *device);
struct pair *job_pair(const struct job *job, uint32_t src, uint32_t dst);

/* job_rails.c */
/* A host of the spec is an address, or a list that has an address or null for each rail. */
const json_t *host_nic_json(const json_t *host, uint32_t rail);
int job_parse_rails(struct job *job, const json_t *hosts, struct error *err);
/* Its host's NIC on that rail, or NULL. */
struct member *member_on_rail(const struct member *member, uint32_t rail);
/* The @n-th way to reach a member's agent: a device of ours, and an address of its host. */
struct device *member_way(const struct member *member, unsigned int n, const struct addr **to);
/* Counts the hosts that have no NIC on the rail, and gives a member of the first. */
const struct member *job_lacks_rail(const struct job *job, uint32_t rail, size_t *n);

/* job.c */
/* Replaces any job of that name, whose plan stays in force until this one's is made. */
struct job *job_add(struct agent *agent, json_t *spec, struct error *err);
/* Likewise for a job that is stored already. Takes @slots. */
struct job *job_restore(struct agent *agent, json_t *spec, struct slots *slots, struct error *err);
int job_delete(struct agent *agent, const char *name, struct error *err);
struct job *job_find(const struct agent *agent, const char *name, struct error *err);
void job_free(struct job *job);
/* Has it look at its traces again. */
void job_wake(struct job *job);

/* Puts the slots of all jobs in force. */
int agent_apply(struct agent *agent, struct error *err);

/* job_fetch.c */
/* Gives true once every remote member has answered or been given up. */
bool job_fetch(struct job *job, bool traced);
/* Fetches all anew, and tells the others to fetch ours. */
void job_refetch(struct job *job);
/* The agent at @host has called. */
void job_hear_from(struct job *job, const struct addr *host, bool changed);
/* Whether other hosts would see no difference. */
bool pair_is_as_told(const struct pair *pair, const struct paths *paths, bool failed);
/* Takes @paths. */
void job_settle(struct job *job, struct pair *pair, struct paths *paths, bool failed);

/* job_plan.c: sets planned_flows and outcome, and gives the slots. */
int job_plan(struct job *job, struct slots *slots, struct error *err);

/* Gives 0 if the two are of one pair. */
int slot_compare(const struct slot *a, const struct slot *b);

/* job_report.c */
/* Whether it has a plan of the kind that can have a guarantee. */
bool job_seeks_guarantee(const struct job *job);
json_t *job_report(const struct job *job);

#endif
