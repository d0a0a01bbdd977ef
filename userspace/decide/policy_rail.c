// SPDX-License-Identifier: GPL-2.0-only
#include "decide/policy_rail.h"

#include "decide/policy_parts.h"

/* The share of line rate at which a rail counts as full. */
#define FULL 0.8
/* All in ticks. A flow that fills its host's queue hands it packets in bursts, far apart. */
#define ACTIVE_TICKS 12
#define PATIENCE_TICKS 8
#define QUEUE_PATIENCE_TICKS 64
#define HURT_TICKS 64
#define IDLE_TICKS 256

static struct path_ends view_ends(const struct rail_peer *view, int path)
{
	return view->ends && path != POLICY_NO_PATH ? view->ends[path] : (struct path_ends){};
}

static bool path_is_alt(const struct policy_rails *rails, const struct rail_peer *view, int path)
{
	return !rails->bonded && view_ends(view, path).near;
}

static bool flow_is_active(const struct policy_host *host, const struct policy_flow *flow)
{
	return policy_within(host, flow->sent_ns, ACTIVE_TICKS) ||
	       (flow->sent_ns && flow->seen.waiting_ns);
}

void rail_peer_begin(const struct policy_host *host, const struct policy_rails *rails,
		     struct policy_peer *peer, struct rail_peer *view)
{
	*view = (struct rail_peer){ view->ends, view->keeps_rail, .stranded = true };
	/* No packet is sent through another NIC before a probe has arrived that way. */
	for (int i = 0; i < (int)peer->paths.n; i++) {
		struct path_health *health = &peer->paths.at[i].health;

		if (path_is_alt(rails, view, i) && health->state != HEALTH_DEAD &&
		    (!health->sampled_ns || health->state == HEALTH_UNKNOWN))
			health->state = HEALTH_SILENT;
	}
	policy_peer_begin(host, peer);
	/* A spray would keep its flows from changing rails. */
	peer->in_outage &= !view->ends;
	for (int i = 0; i < (int)peer->paths.n; i++)
		view->stranded &= path_is_alt(rails, view, i) || peer->paths.at[i].shunned;
	for (int i = 0; !view->stranded && i < (int)peer->paths.n; i++)
		peer->paths.at[i].shunned |= path_is_alt(rails, view, i);
}

void rail_flow_observe(const struct policy_host *host, struct policy_rails *rails,
		       struct rail_peer *view, const struct policy_flow *flow)
{
	struct path_ends ends = view_ends(view, flow->seen.path);

	view->in_use |= 1 << ends.near;
	view->hurts |= policy_within(host, flow->resent_ns, HURT_TICKS);
	if (flow->seen.moving)
		rails->changed_ns = host->now_ns;
	if (!flow_is_active(host, flow))
		return;
	rails->nr_flows[ends.near]++;
	view->nr_flows[ends.near]++;
	view->nr_to_far[ends.far]++;
}

uint32_t rails_in_use(const struct policy_rails *rails)
{
	uint32_t n = 0;

	for (unsigned int rail = 0; rail < POLICY_MAX_RAILS; rail++)
		n += rails->nr_flows[rail] > 0;
	return n;
}

static uint32_t rail_load(const struct policy_rails *rails, unsigned int rail)
{
	return rails->nr_flows[rail] + rails->nr_others[rail];
}

/* Where every path is dead no probe returns to say so, and the state is unknown. */
bool rail_peer_suffers(const struct policy_rails *rails, const struct policy_peer *peer,
		       const struct rail_peer *view)
{
	for (int i = 0; i < (int)peer->paths.n; i++) {
		const struct path_health *health = &peer->paths.at[i].health;
		bool unproven = health->state == HEALTH_UNKNOWN || health->traced_only;

		if (!path_is_alt(rails, view, i) && health->state < HEALTH_LOSSY &&
		    (!unproven || !view->hurts))
			return false;
	}
	return peer->paths.n && view->in_use;
}

/* Flows to one NIC meet again at its link. */
bool rail_is_crowded(const struct policy_host *host, const struct policy_rails *rails,
		     const struct rail_peer *view, unsigned int rail, uint32_t nr_flows)
{
	if (view->keeps_rail || !view->nr_flows[rail] || rail_load(rails, rail) < nr_flows + 2)
		return false;
	if (view->nr_to_far[0] && view->nr_flows[rail] == rail_load(rails, rail))
		return false;
	return host->usage >= FULL * rails_in_use(rails);
}

/* Lower is better: the emptiest rail, its own on a tie, the emptiest member at the far end. */
static uint64_t path_rank(const struct policy_rails *rails, const struct policy_peer *peer,
			  const struct rail_peer *view, int path)
{
	struct path_ends ends = view_ends(view, path);
	uint64_t load = 2ULL * rail_load(rails, ends.near) + path_is_alt(rails, view, path);

	return load << 52 | MIN((uint64_t)view->nr_to_far[ends.far], 255) << 44 |
	       MIN((uint64_t)peer->paths.at[path].nr_flows, 255) << 36 |
	       MIN(policy_path_delay(&peer->paths.at[path]), (1ULL << 36) - 1);
}

/* The best sound path, on the rails that have a bit in @wanted. */
static int path_best(const struct policy_rails *rails, const struct policy_peer *peer,
		     const struct rail_peer *view, unsigned int wanted)
{
	int best = POLICY_NO_PATH;

	for (int i = 0; i < (int)peer->paths.n; i++) {
		const struct policy_path *path = &peer->paths.at[i];
		bool sound = path_is_alt(rails, view, i) ? path->health.state < HEALTH_LOSSY :
							   !path->shunned;

		if (sound && wanted >> view_ends(view, i).near & 1 &&
		    (best == POLICY_NO_PATH ||
		     path_rank(rails, peer, view, i) < path_rank(rails, peer, view, best)))
			best = i;
	}
	return best;
}

static struct verdict judge_crowd(const struct policy_host *host, const struct policy_rails *rails,
				  const struct policy_peer *peer, const struct rail_peer *view,
				  const struct policy_flow *flow)
{
	unsigned int here = view_ends(view, flow->seen.path).near;
	int path = path_best(rails, peer, view, ~(1U << here));

	if (path == POLICY_NO_PATH || !flow_is_active(host, flow) ||
	    (rails->bonded && (peer->plan_id || !here)) ||
	    !rail_is_crowded(host, rails, view, here, rail_load(rails, view_ends(view, path).near)))
		return (struct verdict){};
	return verdict_of(REASON_RAIL, path, false);
}

static struct verdict judge_guest(const struct policy_host *host, const struct policy_rails *rails,
				  const struct policy_peer *peer, const struct rail_peer *view,
				  const struct policy_flow *flow)
{
	const struct policy_path *path = &peer->paths.at[flow->seen.path];
	unsigned int here = view_ends(view, flow->seen.path).near;
	int other = path_best(rails, peer, view, 1U << here);

	if (!policy_within(host, flow->sent_ns, IDLE_TICKS) || view->keeps_rail ||
	    (flow_is_active(host, flow) && rail_load(rails, 0) < rail_load(rails, here)))
		return verdict_of(REASON_RAIL, path_best(rails, peer, view, 1), false);
	if (other != POLICY_NO_PATH && policy_path_delay(path) > policy_queue_ns(host) &&
	    policy_path_delay(&peer->paths.at[other]) < policy_queue_ns(host) &&
	    !policy_within(host, rails->changed_ns, QUEUE_PATIENCE_TICKS))
		return verdict_of(REASON_QUEUE, other, false);
	return judge_crowd(host, rails, peer, view, flow);
}

/* A borrowed path is unproven again whenever the paths change. That alone sends no flow back. */
struct verdict rail_judge(const struct policy *policy, struct policy_host *host,
			  struct policy_rails *rails, struct policy_peer *peer,
			  const struct rail_peer *view, struct policy_flow *flow)
{
	int path = flow->seen.path;
	bool guest = path_is_alt(rails, view, path) && !view->stranded && !peer->pinned &&
		     (peer->paths.at[path].health.state < HEALTH_LOSSY ||
		      peer->paths.at[path].health.state == HEALTH_SILENT);
	struct verdict verdict = {};

	if (policy->judge && view->ends && !peer->pinned && !flow->seen.sprayed &&
	    policy_flow_may_move(host, flow) &&
	    !policy_within(host, rails->changed_ns, PATIENCE_TICKS))
		verdict = (guest ? judge_guest : judge_crowd)(host, rails, peer, view, flow);
	if (!verdict.reason)
		return guest ? verdict : policy_judge(policy, host, peer, flow);
	rails->changed_ns = flow->arrived_ns = host->now_ns;
	return verdict;
}
