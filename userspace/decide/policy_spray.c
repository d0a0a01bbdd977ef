// SPDX-License-Identifier: GPL-2.0-only
/* Each QP deals its packets over all paths. Towards a peer that cannot reorder, it is adaptive. */
#include "decide/policy_parts.h"

static bool spray_reorders(const struct policy_host *host, const struct policy_peer *peer)
{
	return true;
}

static void spray_offer(const struct policy_host *host, struct policy_peer *peer,
			struct offer *offer)
{
	if (peer->reorders)
		policy_deal(host, peer, offer);
	else
		policy_adaptive.offer(host, peer, offer);
}

static struct verdict spray_judge(struct policy_host *host, const struct policy_peer *peer,
				  struct policy_flow *flow)
{
	if (peer->reorders && flow->seen.bytes)
		return policy_judge_dealt(host, peer, flow);
	return policy_adaptive.judge(host, peer, flow);
}

const struct policy policy_spray = {
	.name = "spray",
	.needs_draws = true,
	.reorders = spray_reorders,
	.offer = spray_offer,
	.judge = spray_judge,
};
