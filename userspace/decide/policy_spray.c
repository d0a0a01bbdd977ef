// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each QP deals its packets over all paths, and the peer restores their order. Towards a peer that
 * cannot, this is the adaptive policy.
 *
 * News of a queue is several ticks old, and all hosts act on it together, so shares in proportion
 * to a path's score would swing. A share instead gives way by just enough to drain the path's queue
 * in DRAIN_TICKS, and learns slowly how much less the path can take for good.
 */
#include <math.h>

#include "decide/policy_parts.h"

#define DRAIN_TICKS 16
#define LEARN_TICKS 32
#define FORGET_TICKS 1024
#define MAX_EXCESS 3.0

/* How far the path's queue is above the mean, in units of the time given to drain it. */
static double path_backlog(const struct policy_host *host, const struct policy_path *path)
{
	return (double)policy_path_delay(path) / (double)(DRAIN_TICKS * host->tick_ns);
}

static double spray_weigh(const struct policy_host *host, const struct policy_path *path)
{
	return path->shunned ? 0 :
			       exp(-MIN(path->excess + path_backlog(host, path), 2 * MAX_EXCESS));
}

static void spray_learn(const struct policy_host *host, struct policy_peer *peer)
{
	double ticks = MIN((double)host->elapsed_ns / (double)host->tick_ns, LEARN_TICKS);
	double least = MAX_EXCESS;

	vec_for_each(path, &peer->paths) {
		path->excess += ticks * (path_backlog(host, path) / LEARN_TICKS -
					 path->excess / FORGET_TICKS);
		if (!path->shunned)
			least = MIN(least, path->excess);
	}
	vec_for_each(path, &peer->paths)
		path->excess = path->shunned ? 0 : MIN(path->excess - least, MAX_EXCESS);
}

static void spray_offer(const struct policy_host *host, struct policy_peer *peer,
			struct offer *offer)
{
	if (!peer->reorders) {
		policy_adaptive.offer(host, peer, offer);
		return;
	}
	spray_learn(host, peer);
	offer->draw = DRAW_EACH_PACKET;
	policy_share(host, peer, spray_weigh, offer);
}

static struct verdict spray_judge(struct policy_host *host, const struct policy_peer *peer,
				  struct policy_flow *flow)
{
	struct verdict verdict;

	if (!peer->reorders || !flow->seen.bytes)
		return policy_adaptive.judge(host, peer, flow);
	/* Its own port still carries ACKs and retransmissions, so that must be a probed one. */
	verdict = policy_rescue(host, peer, flow);
	if (verdict.reason || flow->seen.path != POLICY_NO_PATH || !flow->seen.sprayed ||
	    !policy_flow_may_move(host, flow))
		return verdict;
	return verdict_of(REASON_UNPROBED, policy_choose(host, peer, flow, UINT64_MAX), false);
}

const struct policy policy_spray = {
	.name = "spray",
	.needs_draws = true,
	.reorders = true,
	.offer = spray_offer,
	.judge = spray_judge,
};
