/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_STATE_RAIL_H
#define ROCEMP_ENGINE_STATE_RAIL_H

#include "engine/jobs/job.h"
#include "base/intern.h"
#include "model/health.h"

/* Worse is greater. */
enum rail_state {
	RAIL_UNKNOWN, /* its host's agent has not told */
	RAIL_OK,
	RAIL_DEGRADED, /* a link between switches is bad, or a member of its bond */
	RAIL_LOSSY,
	RAIL_CUT_OFF,
	RAIL_NO_RDMA,
	RAIL_DOWN,
	RAIL_ABSENT,
	RAIL_SILENT, /* nothing answers at its address */
	NR_RAIL_STATES
};

struct rail_view {
	enum rail_state state;
	uint32_t nr_peers, nr_reached;
	struct addr worst; /* a peer that is not reached well, or none */
	uint32_t nr_bad_links; /* between switches */
	struct link_health worst_link;
};

extern const char *const rail_state_names[NR_RAIL_STATES];

/* rail.c */
/*
 * How the device fares towards its peers in @job or, if that is NULL, in all jobs. A peer that has
 * stopped answering probes is cut off, or has lost its agent. With @silent, such peers are added to
 * that and not judged.
 */
struct rail_view rail_view(const struct device *device, const struct job *job,
			   struct intern *silent);
/* What the agent tells another that asks about its rails. */
json_t *rails_pack(const struct agent *agent, const struct job *job);

/* rail_poll.c */
/* Asks each of the job's other hosts about its rails. */
void rail_poll_start(struct job *job);
bool rail_poll_is_running(const struct job *job);
/* What the last poll, and this host's own probes, say of a member. */
enum rail_state rail_poll_state(const struct member *member);
void rail_poll_free(struct job *job);

#endif
