// SPDX-License-Identifier: GPL-2.0-only
/*
 * A flow stays where it is until a queue holds it up, and then tries a path that has none.
 *
 * Both flows of a collision see the same queue, and if both leave, nothing is gained. So the one
 * that has just come leaves at once, and the other bears the queue for longer than it takes to see
 * that: longest if its plan put it there. Equals draw lots. The wait doubles as tries fail, so a
 * fabric with no room comes to rest.
 *
 * An outage takes away the room that such tries need. While it lasts, flows of no declared job are
 * dealt over the paths that remain, if their peer has seen the outage too and offers to reorder.
 */
#include "decide/policy_parts.h"

/* A NIC that sends this much of what it could is not held up, whatever queue its flows stand in. */
#define ENOUGH 0.8
/* With less than this, a flow shares its link with more than one other. */
#define STARVED 0.4

/* How long a queue is borne, in ticks. Those that apply add up. */
#define BEAR_DRAWN 24
#define BEAR_SENIOR 32
#define BEAR_AT_HOME 64
#define BEAR_TIRED 8
#define BEAR_CROWDED 256

#define SENIOR_TICKS 20
#define CALM_TICKS 64
#define DETOUR_TICKS 256
#define SAMPLE_TICKS 32
#define PAUSE_TICKS 16
#define LATELY_TICKS 64
#define FREE_TRIES 8
#define MAX_DOUBLINGS 6

static bool outage_wants_spray(const struct policy_host *host, const struct policy_peer *peer)
{
	return host->config.outage_spray && peer->in_outage && (!peer->plan_id || peer->learned);
}

static bool peer_is_dealt(const struct policy_host *host, const struct policy_peer *peer)
{
	return peer->reorders && outage_wants_spray(host, peer);
}

/*
 * New QPs take all sound paths alike. A score tells of the queues of the last transfer, and hosts
 * that went by it would all crowd onto the paths that were empty then.
 */
static void adaptive_offer(const struct policy_host *host, struct policy_peer *peer,
			   struct offer *offer)
{
	if (peer_is_dealt(host, peer))
		policy_deal(host, peer, offer);
	else if (!peer->plan_id)
		policy_share(host, peer, policy_weigh_sound, offer);
}

/* Whether a probe that left after @since_ns, and not long ago, has met a queue. */
static bool path_is_queued(const struct policy_host *host, const struct policy_path *path,
			   uint64_t since_ns)
{
	return path->sampled_ns >= since_ns && path->delay_ns > policy_queue_ns(host) &&
	       policy_within(host, path->sampled_ns + path->delay_ns, SAMPLE_TICKS);
}

/*
 * After a collision, the flow that stays keeps its window in the queue, and yet has the whole link.
 * So a steady queue counts only if the NIC has time to spare.
 */
static bool flow_is_held_up(const struct policy_host *host, const struct policy_path *path,
			    const struct policy_flow *flow)
{
	if (!path_is_queued(host, path, flow->arrived_ns))
		return false;
	return path->trend ? path->trend > 0 : host->usage < ENOUGH * host->promised;
}

/* A queue on a host's own link lies on every path, and so moves nothing. */
static struct verdict leave_queue(struct policy_host *host, const struct policy_peer *peer,
				  const struct policy_path *path, const struct policy_flow *flow)
{
	uint64_t limit_ns = (path->delay_ns - policy_queue_ns(host)) / 2;

	return verdict_of(REASON_QUEUE, policy_choose(host, peer, flow, limit_ns), false);
}

/* With paths lost, and queues on half of the rest, a move would only pass the collision on. */
static bool peer_is_crowded(const struct policy_host *host, const struct policy_peer *peer)
{
	size_t usable = 0, queued = 0;

	vec_for_each(path, &peer->paths) {
		usable += !path->shunned;
		queued +=
			!path->shunned && policy_within(host, path->queued_ns, QUEUE_MEMORY_TICKS);
	}
	return usable < peer->paths.n && 2 * queued >= usable;
}

static uint64_t flow_draw_queue_limit(struct policy_host *host, const struct policy_flow *flow)
{
	uint32_t doublings = MIN(flow->tries - MIN(flow->tries, FREE_TRIES), MAX_DOUBLINGS);
	uint64_t ticks = 1 + ((UINT64_C(1) << doublings) - 1) * BEAR_TIRED;

	if (!flow->tries)
		ticks += rng_below(&host->seed, BEAR_DRAWN);
	if (flow->calm_ns > SENIOR_TICKS * host->tick_ns)
		ticks += BEAR_SENIOR;
	if (flow->seen.path == flow->home)
		ticks += BEAR_AT_HOME;
	return ticks * host->tick_ns;
}

static bool flow_has_had_enough(const struct policy_host *host, const struct policy_peer *peer,
				const struct policy_flow *flow)
{
	uint64_t ns = flow->queue_limit_ns;

	if ((flow->seen.path == flow->home || host->usage > STARVED * host->promised) &&
	    peer_is_crowded(host, peer))
		ns += BEAR_CROWDED * host->tick_ns;
	return flow->queued_ns >= ns / 100 * host->config.patience_percent;
}

static void flow_soothe(const struct policy_host *host, struct policy_flow *flow)
{
	flow->queued_ns -= MIN(flow->queued_ns, host->elapsed_ns);
	if (!flow->queued_ns)
		flow->queue_limit_ns = 0;
	flow->calm_ns += host->elapsed_ns;
	if (flow->calm_ns > CALM_TICKS * host->tick_ns)
		flow->tries = 0;
	if (flow->seen.path == flow->home && flow->calm_ns > DETOUR_TICKS * host->tick_ns)
		flow->nr_detours = 0;
}

static void flow_note_leaving(const struct policy_host *host, struct policy_flow *flow)
{
	if (flow->seen.path != flow->home)
		return;
	flow->off_plan_until_ns = host->now_ns + (DETOUR_TICKS * host->tick_ns << flow->nr_detours);
	flow->nr_detours += flow->nr_detours < MAX_DOUBLINGS;
}

static struct verdict judge_busy(struct policy_host *host, const struct policy_peer *peer,
				 struct policy_flow *flow)
{
	const struct policy_path *path = &peer->paths.at[flow->seen.path];
	struct verdict verdict = {};

	if (!flow_is_held_up(host, path, flow)) {
		flow_soothe(host, flow);
		return verdict;
	}
	if (!flow->queue_limit_ns)
		flow->queue_limit_ns = flow_draw_queue_limit(host, flow);
	flow->queued_ns += host->elapsed_ns;
	flow->calm_ns = 0;
	if (flow_has_had_enough(host, peer, flow))
		verdict = leave_queue(host, peer, path, flow);
	if (!verdict.reason)
		return verdict;
	flow->tries++;
	flow_note_leaving(host, flow);
	return verdict;
}

/* ACKs, and a flow in a long pause, move at no cost. The queue is not of their making. */
static struct verdict judge_quiet(struct policy_host *host, const struct policy_peer *peer,
				  struct policy_flow *flow)
{
	const struct policy_path *path = &peer->paths.at[flow->seen.path];
	uint64_t since_ns = MAX(flow->arrived_ns, flow->sent_ns + PAUSE_TICKS * host->tick_ns);
	struct verdict verdict;

	if (!path_is_queued(host, path, since_ns) || flow->seen.waiting_ns ||
	    (flow->home != POLICY_NO_PATH && flow->seen.bytes) ||
	    !policy_within(host, MAX(flow->sent_ns, flow->acked_ns), LATELY_TICKS))
		return (struct verdict){};
	verdict = leave_queue(host, peer, path, flow);
	if (verdict.reason)
		flow_note_leaving(host, flow);
	return verdict;
}

static struct verdict adaptive_judge(struct policy_host *host, const struct policy_peer *peer,
				     struct policy_flow *flow)
{
	struct verdict verdict;

	if (flow->seen.sprayed && peer_is_dealt(host, peer))
		return policy_judge_dealt(host, peer, flow);
	verdict = policy_rescue(host, peer, flow);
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
	.reorders = outage_wants_spray,
	.offer = adaptive_offer,
	.judge = adaptive_judge,
};
