// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QP deals its packets over all good paths, and the peer restores their order.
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

static double deal_weigh(const struct policy_host *host, const struct policy_path *path)
{
	return path->shunned ? 0 :
			       exp(-MIN(path->excess + path_backlog(host, path), 2 * MAX_EXCESS));
}

static void deal_learn(const struct policy_host *host, struct policy_peer *peer)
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

void policy_deal(const struct policy_host *host, struct policy_peer *peer, struct offer *offer)
{
	deal_learn(host, peer);
	offer->draw = DRAW_EACH_PACKET;
	policy_share(host, peer, deal_weigh, offer);
}

/* Its own port still carries ACKs and retransmissions, so that must be a probed one. */
struct verdict policy_judge_dealt(struct policy_host *host, const struct policy_peer *peer,
				  const struct policy_flow *flow)
{
	struct verdict verdict = policy_rescue(host, peer, flow);

	if (verdict.reason || flow->seen.path != POLICY_NO_PATH || !flow->seen.sprayed ||
	    !policy_flow_may_move(host, flow))
		return verdict;
	return verdict_of(REASON_UNPROBED, policy_choose(host, peer, flow, UINT64_MAX), false);
}
