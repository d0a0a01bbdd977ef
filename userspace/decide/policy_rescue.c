// SPDX-License-Identifier: GPL-2.0-only
/* Leaving a broken path, and coming back. */
#include "decide/policy_parts.h"

/* An ACK is overdue after so many ticks and two round trips. */
#define OVERDUE_TICKS 12

static uint64_t flow_overdue_ns(const struct policy_host *host, const struct policy_flow *flow)
{
	return OVERDUE_TICKS * host->tick_ns + 2 * flow->seen.rtt_ns;
}

/* This needs no probes, so it serves a peer without an agent, and a fault that probes slip past. */
static bool flow_resent_in_vain(const struct policy_host *host, const struct policy_flow *flow)
{
	uint64_t since_ns = host->now_ns - flow->resent_ns;

	return flow->resent_ns > flow->arrived_ns && flow->seen.waiting_ns > since_ns &&
	       since_ns > flow_overdue_ns(host, flow);
}

/* One loss in its last window calls a hold off, so with heavy loss it could try for ever. */
static bool flow_cannot_drain(const struct policy_host *host, const struct policy_flow *flow)
{
	return host->holds && flow->refused && flow->resent_ns > flow->arrived_ns;
}

static struct verdict flee(struct policy_host *host, const struct policy_peer *peer,
			   const struct policy_flow *flow, enum move_reason reason, bool at_once)
{
	int path = flow->home;

	if (path == POLICY_NO_PATH || path == flow->seen.path || peer->paths.at[path].shunned)
		path = policy_choose(host, peer, flow, policy_queue_ns(host));
	if (path == POLICY_NO_PATH)
		path = policy_choose(host, peer, flow, UINT64_MAX);
	return verdict_of(reason, path, at_once);
}

static struct verdict rescue_unprobed(struct policy_host *host, const struct policy_peer *peer,
				      const struct policy_flow *flow)
{
	if (peer->has_dead && flow->seen.waiting_ns > flow_overdue_ns(host, flow) &&
	    flow->sent_ns >= flow->arrived_ns)
		return flee(host, peer, flow, REASON_STALLED, true);
	if (flow->seen.bytes || !policy_flow_may_move(host, flow))
		return (struct verdict){};
	/* ACKs keep no order, so they may as well leave a path that nothing vouches for. */
	if (flow->repeated_ns > flow->arrived_ns + flow_overdue_ns(host, flow))
		return flee(host, peer, flow, REASON_STALLED, false);
	if (peer->has_trouble && flow->seen.path == POLICY_NO_PATH)
		return flee(host, peer, flow, REASON_UNPROBED, false);
	return (struct verdict){};
}

struct verdict policy_rescue(struct policy_host *host, const struct policy_peer *peer,
			     const struct policy_flow *flow)
{
	static const struct policy_path unknown = { .health.state = HEALTH_UNKNOWN };
	const struct policy_path *path =
		flow->seen.path == POLICY_NO_PATH ? &unknown : &peer->paths.at[flow->seen.path];
	enum health_state state = path->health.state;

	if (state == HEALTH_DEAD && path->shunned)
		return flee(host, peer, flow, REASON_DEAD, true);
	if (flow_resent_in_vain(host, flow))
		return flee(host, peer, flow, REASON_STALLED, true);
	if (state == HEALTH_UNKNOWN || path->health.traced_only)
		return rescue_unprobed(host, peer, flow);
	if (!path->shunned || !policy_flow_may_move(host, flow))
		return (struct verdict){};
	if (state == HEALTH_LOSSY)
		return flee(host, peer, flow, REASON_LOSSY, flow_cannot_drain(host, flow));
	return flee(host, peer, flow, state == HEALTH_DRAINED ? REASON_DRAINED : REASON_UNSTABLE,
		    false);
}

/* Nobody has taken its place during the outage, so it is as well off there as it was. */
static struct verdict go_back(const struct policy_peer *peer, const struct policy_flow *flow)
{
	for (int i = 0; i < (int)peer->paths.n; i++) {
		const struct policy_path *path = &peer->paths.at[i];

		if (path->port == flow->former_port && i != flow->seen.path &&
		    path->health.state == HEALTH_OK)
			return verdict_of(REASON_HEALED, i, false);
	}
	return (struct verdict){};
}

struct verdict policy_go_home(const struct policy_host *host, const struct policy_peer *peer,
			      const struct policy_flow *flow)
{
	const struct policy_path *home;

	if (flow->displaced && !peer->plan_id && policy_flow_may_move(host, flow))
		return go_back(peer, flow);
	if (flow->home == POLICY_NO_PATH || flow->home == flow->seen.path ||
	    !policy_flow_may_move(host, flow))
		return (struct verdict){};
	home = &peer->paths.at[flow->home];
	if (home->shunned && !peer->pinned)
		return (struct verdict){};
	if (flow->off_plan_until_ns && (host->now_ns < flow->off_plan_until_ns ||
					policy_within(host, home->queued_ns, QUEUE_MEMORY_TICKS)))
		return (struct verdict){};
	return verdict_of(REASON_PLAN, flow->home, false);
}
