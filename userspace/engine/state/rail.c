// SPDX-License-Identifier: GPL-2.0-only
/* Judges this host's rails. */
#include "engine/state/job.h"

/* A rail with more silent peers than a reply has room for counts as cut off. */
#define MAX_SILENT_TOLD 1024

const char *const rail_state_names[NR_RAIL_STATES] = {
	[RAIL_UNKNOWN] = "unknown", [RAIL_OK] = "ok",		[RAIL_DEGRADED] = "degraded",
	[RAIL_LOSSY] = "lossy",	    [RAIL_CUT_OFF] = "cut-off", [RAIL_NO_RDMA] = "no-rdma",
	[RAIL_DOWN] = "down",	    [RAIL_ABSENT] = "absent",	[RAIL_SILENT] = "silent",
};

struct judge {
	const struct device *device;
	struct intern silent, seen; /* peers */
	struct intern *unjudged; /* takes the silent peers, or is NULL */
	struct rail_view view;
};

static void judge_bad_link(struct rail_view *view, const struct link_health *link)
{
	view->state = RAIL_DEGRADED;
	view->nr_bad_links++;
	if (link->state > view->worst_link.state)
		view->worst_link = *link;
}

static void judge_links(struct judge *judge)
{
	const struct bond *bond = &judge->device->nic.bond;
	struct link_health link;

	if (bond->choice != BOND_BY_MODE &&
	    __builtin_popcount(bond_members_up(bond)) < (int)bond->nr_members)
		judge->view.state = RAIL_DEGRADED;
	for (uint32_t next = 0; health_link_next(judge->device->health, &next, &link);) {
		if (link.state == HEALTH_SILENT)
			intern_add(&judge->silent, &link.key.to);
		else if (link.role == LINK_LOCAL && bond->nr_members && link.state >= HEALTH_LOSSY)
			judge->view.state = RAIL_DEGRADED;
		else if (link.role == LINK_FABRIC && link.state >= HEALTH_LOSSY)
			judge_bad_link(&judge->view, &link);
	}
}

/* By its best path. */
static enum rail_state judge_peer(const struct judge *judge, const struct addr *peer)
{
	const struct trace *trace = device_trace(judge->device, peer);
	enum health_state best = HEALTH_DEAD;

	if (trace && trace->failure)
		return RAIL_CUT_OFF;
	if (!trace || !trace->paths.n)
		return RAIL_UNKNOWN;
	if (intern_find(&judge->silent, peer) != INTERN_NONE) {
		if (!judge->unjudged || judge->unjudged->n == MAX_SILENT_TOLD)
			return RAIL_CUT_OFF;
		intern_add(judge->unjudged, peer);
		return RAIL_UNKNOWN;
	}
	for (uint32_t i = 0; i < trace->paths.n; i++)
		best = MIN(best, health_path(judge->device->health, peer, i).state);
	if (best < HEALTH_LOSSY)
		return RAIL_OK;
	return best == HEALTH_DEAD ? RAIL_CUT_OFF : RAIL_LOSSY;
}

static void judge_member(struct judge *judge, const struct member *member)
{
	for (uint32_t i = 0; i < member->nr_pairs; i++) {
		const struct addr *peer = &member->job->members.at[member->pairs[i].dst].addr;
		struct rail_view *view = &judge->view;
		enum rail_state state;

		if (intern_add(&judge->seen, peer) < view->nr_peers)
			continue;
		state = judge_peer(judge, peer);
		view->nr_peers++;
		view->nr_reached += state == RAIL_OK || state == RAIL_LOSSY;
		if (state > view->state) {
			view->state = state;
			view->worst = *peer;
		}
	}
}

struct rail_view rail_view(const struct device *device, const struct job *job,
			   struct intern *silent)
{
	struct judge judge = { device, INTERN_INIT(struct addr), INTERN_INIT(struct addr), silent,
			       .view.state = RAIL_OK };

	judge_links(&judge);
	vec_for_each(each, &device->engine->jobs)
		vec_for_each(member, &(*each)->locals)
			if ((!job || job == *each) && (*member)->device == device)
				judge_member(&judge, *member);
	if (!device->nic.up)
		judge.view = (struct rail_view){ RAIL_DOWN, .nr_peers = judge.view.nr_peers };
	else if (!device->nic.rdma_port)
		judge.view.state = RAIL_NO_RDMA;
	intern_free(&judge.silent);
	intern_free(&judge.seen);
	return judge.view;
}
