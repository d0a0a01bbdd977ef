// SPDX-License-Identifier: GPL-2.0-only
/*
 * A flow stays where it is until a queue holds it up, and then tries a path that has none.
 *
 * Both flows of a collision see the same queue, and only one should leave. So each bears it for a
 * random time: the newcomer least, and a flow on its planned path longest. The time doubles as
 * tries fail, so a fabric with no room comes to rest.
 */
#include "decide/policy_parts.h"

/* A NIC that sends this much of what it could is not held up, whatever queue its flows stand in. */
#define ENOUGH 0.8
/* All in ticks. */
#define NEWCOMER_TICKS 24
#define BEAR_NEWCOMER 1
#define BEAR_SETTLED 3
#define BEAR_SPREAD 10
#define BEAR_AT_HOME 16
#define CALM_TICKS 64
#define SAMPLE_TICKS 32
#define EXILE_TICKS 256
#define LATELY_TICKS 64
#define FREE_TRIES 6
#define MAX_DOUBLINGS 6

static void adaptive_offer(const struct policy_host *host, struct policy_peer *peer,
			   struct offer *offer)
{
	if (!peer->plan_id)
		policy_share(host, peer, policy_weigh_score, offer);
}

/* The queue on the flow's path, if a probe that left after @since_ns has met one. */
static uint64_t flow_queue_ns(const struct policy_host *host, const struct policy_peer *peer,
			      const struct policy_flow *flow, uint64_t since_ns)
{
	const struct path_health *health = &peer->paths.at[flow->seen.path].health;

	if (health->sampled_ns < since_ns || health->delay_ns <= policy_queue_ns(host) ||
	    !policy_within(host, health->sampled_ns + health->delay_ns, SAMPLE_TICKS))
		return 0;
	return health->delay_ns;
}

/* A queue on a host's own link lies on every path, and so moves nothing. */
static struct verdict leave_queue(struct policy_host *host, const struct policy_peer *peer,
				  const struct policy_flow *flow, uint64_t queue_ns)
{
	uint64_t limit_ns = (queue_ns - policy_queue_ns(host)) / 2;

	return verdict_of(REASON_QUEUE, policy_choose(host, peer, flow, limit_ns), false);
}

static uint64_t flow_draw_bearable(struct policy_host *host, const struct policy_flow *flow)
{
	uint32_t doublings = flow->tries - MIN(flow->tries, FREE_TRIES);
	uint64_t ns = BEAR_SETTLED * host->tick_ns +
		      rng_next(&host->seed) % (BEAR_SPREAD * host->tick_ns);

	if (flow->seen.path == flow->home)
		ns += BEAR_AT_HOME * host->tick_ns;
	else if (flow->tries && !doublings && policy_within(host, flow->arrived_ns, NEWCOMER_TICKS))
		ns = BEAR_NEWCOMER * host->tick_ns;
	return (ns << MIN(doublings, MAX_DOUBLINGS)) * host->config.patience_percent / 100;
}

static void flow_soothe(const struct policy_host *host, struct policy_flow *flow)
{
	flow->pain_ns -= MIN(flow->pain_ns, host->elapsed_ns);
	if (!flow->pain_ns)
		flow->bearable_ns = 0;
	flow->calm_ns += host->elapsed_ns;
	if (flow->calm_ns > CALM_TICKS * host->tick_ns)
		flow->tries = 0;
	if (flow->seen.path == flow->home && flow->calm_ns > EXILE_TICKS * host->tick_ns)
		flow->exiles = 0;
}

static struct verdict judge_busy(struct policy_host *host, const struct policy_peer *peer,
				 struct policy_flow *flow)
{
	uint64_t queue_ns = flow_queue_ns(host, peer, flow, flow->arrived_ns);
	struct verdict verdict;

	if (!queue_ns || host->usage >= ENOUGH * host->promised) {
		flow_soothe(host, flow);
		return (struct verdict){};
	}
	flow->calm_ns = 0;
	flow->pain_ns += host->elapsed_ns;
	if (!flow->bearable_ns)
		flow->bearable_ns = flow_draw_bearable(host, flow);
	if (flow->pain_ns < flow->bearable_ns)
		return (struct verdict){};
	verdict = leave_queue(host, peer, flow, queue_ns);
	flow->tries += !!verdict.reason;
	if (verdict.reason && flow->seen.path == flow->home)
		flow->exiled_until_ns = host->now_ns + (EXILE_TICKS * host->tick_ns
							<< MIN(flow->exiles++, MAX_DOUBLINGS));
	return verdict;
}

/* ACKs, and a flow in a pause, move at no cost and load no link. The queue is not theirs. */
static struct verdict judge_quiet(struct policy_host *host, const struct policy_peer *peer,
				  const struct policy_flow *flow)
{
	uint64_t queue_ns = flow_queue_ns(host, peer, flow,
					  MAX(flow->arrived_ns, flow->sent_ns + flow->seen.rtt_ns));

	if (!queue_ns || flow->seen.waiting_ns || flow->home != POLICY_NO_PATH ||
	    !policy_within(host, MAX(flow->sent_ns, flow->acked_ns), LATELY_TICKS))
		return (struct verdict){};
	return leave_queue(host, peer, flow, queue_ns);
}

static struct verdict adaptive_judge(struct policy_host *host, const struct policy_peer *peer,
				     struct policy_flow *flow)
{
	struct verdict verdict = policy_rescue(host, peer, flow);

	if (verdict.reason || flow->seen.sprayed || !policy_flow_may_move(host, flow))
		return verdict;
	verdict = policy_go_home(host, peer, flow);
	if (verdict.reason)
		return verdict;
	if (flow->seen.path != POLICY_NO_PATH)
		return policy_flow_is_busy(host, flow) ? judge_busy(host, peer, flow) :
							 judge_quiet(host, peer, flow);
	/* No probe tells of the port that the QP came with. */
	if (peer->plan_id || !flow->sent_ns)
		return verdict;
	return verdict_of(REASON_UNPROBED, policy_choose(host, peer, flow, UINT64_MAX), false);
}

const struct policy policy_adaptive = {
	.name = "adaptive",
	.offer = adaptive_offer,
	.judge = adaptive_judge,
};
