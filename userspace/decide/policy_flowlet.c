// SPDX-License-Identifier: GPL-2.0-only
/* A flow draws a path, by score, in each gap in which that keeps its order. */
#include "decide/policy_parts.h"

static double weigh_alike(const struct policy_host *host, const struct policy_path *path)
{
	return 1;
}

/* Draws would undo a plan, so they begin only once it meets a queue that it did not expect. */
static bool plan_holds(const struct policy_host *host, const struct policy_peer *peer)
{
	if (!peer->plan_id || host->config.flowlet_random)
		return false;
	vec_for_each(path, &peer->paths)
		if (path->nr_planned && peer->planned_load <= 1 &&
		    policy_within(host, path->queued_ns, QUEUE_MEMORY_TICKS))
			return false;
	return true;
}

static void flowlet_offer(const struct policy_host *host, struct policy_peer *peer,
			  struct offer *offer)
{
	uint64_t least = UINT64_MAX, most = 0;

	if (plan_holds(host, peer))
		return;
	vec_for_each(path, &peer->paths) {
		least = MIN(least, policy_path_delay(path));
		most = MAX(most, policy_path_delay(path));
	}
	offer->draw = DRAW_IN_GAPS;
	offer->skew_ns = most - least;
	policy_share(host, peer, host->config.flowlet_random ? weigh_alike : policy_weigh_score,
		     offer);
}

static struct verdict flowlet_judge(struct policy_host *host, const struct policy_peer *peer,
				    struct policy_flow *flow)
{
	struct verdict verdict = {};

	if (!host->config.flowlet_random)
		verdict = policy_rescue(host, peer, flow);
	if (!verdict.reason && plan_holds(host, peer))
		verdict = policy_go_home(host, peer, flow);
	return verdict;
}

const struct policy policy_flowlet = {
	.name = "flowlet",
	.needs_draws = true,
	.offer = flowlet_offer,
	.judge = flowlet_judge,
};
