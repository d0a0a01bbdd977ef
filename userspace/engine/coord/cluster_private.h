/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_CLUSTER_PRIVATE_H
#define ROCEMP_ENGINE_COORD_CLUSTER_PRIVATE_H

#include "engine/coord/cluster.h"
#include "engine/coord/session.h"
#include "engine/state/device.h"
#include "decide/plan.h"

/* One address of a device, which may be absent. Its number is that of its seat. */
struct post {
	struct addr addr;
	struct claim_rhythm rhythm, told; /* on loop_now()'s clock */
	uint64_t told_at;
	bool busy;
	uint64_t waiting_since; /* of a plan, for the quiet phase; else 0 */
};

struct cluster {
	struct session *session;
	sd_event_source *timer;
	uint64_t turn_time; /* what its last turn took */
	uint64_t paused_at; /* for a job to be traced again; else 0 */
	VEC(struct post) posts;
};

/* What a claimed QP stands for. */
struct origin {
	struct job *job;
	struct slot *slot;
};

struct origins {
	struct origin *at;
	size_t n, cap;
};

/* Whether the job's flows are the cluster's business. */
static inline bool job_is_claimed(const struct job *job)
{
	return job->planned && !*job->failure.text && !job->open_ended && !job->members_only &&
	       job->kind != SCHEME_HANDS_OFF;
}

/*
 * cluster_claim.c: all but the rhythm; nothing if @device is NULL. Gives -1, and nothing to free,
 * if the QPs are not known.
 */
int cluster_draft(struct claim *claim, struct origins *origins, struct device *device,
		  const struct addr *nic);

#endif
