// SPDX-License-Identifier: GPL-2.0-only
/* The table of policies, and the bookkeeping that they share. */
#include <string.h>

#include "decide/policy_parts.h"

/* A QP sends a window at a time, and may be silent between two. */
#define BUSY_TICKS 2
#define USAGE_TICKS 4
#define REST_TICKS 2
/* An actuator may be slow to take a flow off a dead path, or refuse. */
#define FLEE_TICKS 16
#define REFUSED_TICKS 64
/* What a Soft-RoCE QP may have on its way, and so in its host's queue. */
#define WINDOW_PACKETS 128
/*
 * A busy host may sit on a packet for the first of these. No sane queue holds one for the second.
 */
#define HOST_WAIT_MIN_NS 10000000
#define HOST_WAIT_MAX_NS 1000000000

const struct policy policy_static = { .name = "static" };
const struct policy policy_follow = { .name = "follow", .follows = true };

static const struct policy *const policies[] = {
	&policy_static, &policy_follow, &policy_flowlet, &policy_adaptive, &policy_spray,
};

const struct policy *policy_find(const char *name, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++)
		if (!strcmp(name, policies[i]->name))
			return policies[i];
	error_set(err,
		  "unknown policy '%.64s'; choose from static, flowlet, adaptive, spray, follow",
		  name);
	return NULL;
}

uint64_t policy_queue_ns(const struct policy_host *host)
{
	return MAX(host->config.queue_packets * host->packet_ns, host->resolution_ns);
}

void policy_host_begin(struct policy_host *host, uint64_t now_ns)
{
	host->elapsed_ns = host->now_ns ? now_ns - host->now_ns : 0;
	host->now_ns = now_ns;
	host->sent_bytes = 0;
	host->promised = 0;
}

void policy_host_settle(struct policy_host *host, double byte_ns)
{
	double span_ns = (double)MAX(host->elapsed_ns, USAGE_TICKS * host->tick_ns);
	double sending_ns = (double)host->sent_bytes * byte_ns;

	host->usage += (sending_ns - host->usage * (double)host->elapsed_ns) / span_ns;
	host->promised = MIN(host->promised, MAX(host->nr_rails, 1));
}

/* A queue is no fault: it may well be of our own making. */
static enum health_state path_fault(const struct policy_path *path)
{
	return path->health.state < HEALTH_LOSSY ? HEALTH_OK : path->health.state;
}

/* @common_ns is the delay that all paths have. */
static void path_take_sample(const struct policy_host *host, struct policy_path *path,
			     uint64_t common_ns)
{
	uint64_t delay_ns = path->health.delay_ns, queue_ns = policy_queue_ns(host);

	if (path->health.sampled_ns == path->sampled_ns)
		return;
	path->trend =
		(delay_ns > path->delay_ns + queue_ns) - (delay_ns + queue_ns < path->delay_ns);
	path->sampled_ns = path->health.sampled_ns;
	path->delay_ns = delay_ns;
	delay_ns -= MIN(delay_ns, common_ns);
	if (delay_ns > queue_ns)
		path->queued_ns = path->sampled_ns;
	if (delay_ns > MAX(host->packet_ns / 2, host->resolution_ns))
		path->full_ns = path->sampled_ns;
}

void policy_peer_begin(const struct policy_host *host, struct policy_peer *peer)
{
	enum health_state least = HEALTH_SILENT;
	uint64_t common_ns = UINT64_MAX;
	size_t nr_good = 0, nr_out = 0;

	vec_for_each(path, &peer->paths) {
		least = MIN(least, path_fault(path));
		if (health_usable(path->health.state))
			common_ns = MIN(common_ns, policy_path_delay(path));
	}
	peer->has_dead = peer->has_trouble = false;
	vec_for_each(path, &peer->paths) {
		path_take_sample(host, path, common_ns);
		path->shunned = path_fault(path) > least;
		path->nr_flows = path->nr_homed = 0;
		peer->has_dead |= path->shunned && path->health.state == HEALTH_DEAD;
		peer->has_trouble |= path->shunned || path->delay_ns > policy_queue_ns(host);
		nr_good += path_fault(path) == HEALTH_OK;
		nr_out += path->health.state == HEALTH_DEAD ||
			  path->health.state == HEALTH_QUARANTINED;
	}
	peer->in_outage = nr_out && nr_good > 1;
}

bool policy_flow_is_busy(const struct policy_host *host, const struct policy_flow *flow)
{
	return policy_within(host, flow->sent_ns, BUSY_TICKS);
}

/* An actuator may list a QP for minutes after it has closed. */
static bool flow_is_sender(const struct policy_host *host, const struct policy_flow *flow)
{
	return policy_within(host, flow->sent_ns, QUEUE_MEMORY_TICKS);
}

/* Whatever put a flow on a path of its set, that is its home, unless it is about to leave. */
static void flow_track_home(const struct policy_host *host, struct policy_peer *peer,
			    struct policy_flow *flow)
{
	int path = flow->seen.path;

	if (flow->plan_id != peer->plan_id) {
		flow->plan_id = peer->plan_id;
		flow->home = POLICY_NO_PATH;
		flow->off_plan_until_ns = flow->nr_detours = 0;
		flow->displaced = false;
	}
	if (path != POLICY_NO_PATH && peer->paths.at[path].nr_planned && path != flow->home) {
		flow->home = path;
		flow->off_plan_until_ns = 0;
	}
	if (flow->home != POLICY_NO_PATH)
		peer->paths.at[flow->home].nr_homed += flow_is_sender(host, flow);
}

void policy_flow_observe(struct policy_host *host, struct policy_peer *peer,
			 struct policy_flow *flow, const struct policy_sample *sample)
{
	const struct policy_sample *old = &flow->seen;

	if (!flow->known || sample->bytes < old->bytes)
		*flow = (struct policy_flow){
			.seen = *sample,
			.known = true,
			.arrived_ns = host->now_ns,
			.home = POLICY_NO_PATH,
		};
	host->sent_bytes += sample->bytes - old->bytes;
	if (sample->bytes != old->bytes)
		flow->sent_ns = host->now_ns;
	if (sample->acks_sent != old->acks_sent)
		flow->acked_ns = host->now_ns;
	if (sample->retransmissions != old->retransmissions)
		flow->resent_ns = host->now_ns;
	if (sample->duplicates != old->duplicates)
		flow->repeated_ns = host->now_ns;
	if (sample->path != old->path) {
		flow->arrived_ns = host->now_ns;
		flow->fled_ns = 0;
		flow->refused = false;
	}
	flow->seen = *sample;
	flow_track_home(host, peer, flow);
	if (!policy_flow_is_busy(host, flow))
		return;
	host->promised += 1 / MAX(peer->planned_load, 1);
	if (sample->path != POLICY_NO_PATH)
		peer->paths.at[sample->path].nr_flows++;
}

void policy_offer(const struct policy *policy, const struct policy_host *host,
		  struct policy_peer *peer, struct offer *offer)
{
	*offer = (struct offer){};
	if (policy->offer && !peer->pinned && peer->paths.n > 1)
		policy->offer(host, peer, offer);
}

/* A flow that is outside its set belongs on the path with most room, once it sends anything. */
static void flow_find_home(const struct policy_host *host, struct policy_peer *peer,
			   struct policy_flow *flow)
{
	struct policy_path *best = NULL;

	if (flow->home != POLICY_NO_PATH || !peer->plan_id ||
	    !policy_within(host, MAX(flow->sent_ns, flow->acked_ns), QUEUE_MEMORY_TICKS))
		return;
	vec_for_each(path, &peer->paths)
		if (path->nr_planned && (!best || path->nr_homed * best->nr_planned <
							  best->nr_homed * path->nr_planned))
			best = path;
	if (!best)
		return;
	best->nr_homed += flow_is_sender(host, flow);
	flow->home = (int)(best - peer->paths.at);
}

static void flow_track_displacement(const struct policy_peer *peer, struct policy_flow *flow,
				    enum move_reason reason)
{
	if (reason == REASON_HEALED) {
		flow->displaced = false;
	} else if (reason == REASON_DEAD && !flow->displaced && flow->seen.bytes) {
		flow->displaced = true;
		flow->former_port = peer->paths.at[flow->seen.path].port;
	}
}

struct verdict policy_judge(const struct policy *policy, struct policy_host *host,
			    struct policy_peer *peer, struct policy_flow *flow)
{
	struct verdict verdict;

	if (!policy->judge || peer->paths.n < 2 || policy_within(host, flow->fled_ns, FLEE_TICKS))
		return (struct verdict){};
	flow_find_home(host, peer, flow);
	verdict = peer->pinned ? policy_go_home(host, peer, flow) : policy->judge(host, peer, flow);
	if (!verdict.reason)
		return verdict;
	peer->paths.at[verdict.path].nr_flows += policy_flow_is_busy(host, flow);
	flow_track_displacement(peer, flow, verdict.reason);
	flow->rest_until_ns = host->now_ns + REST_TICKS * host->tick_ns;
	flow->arrived_ns = host->now_ns;
	flow->fled_ns = verdict.at_once ? host->now_ns : 0;
	flow->queued_ns = flow->queue_limit_ns = flow->calm_ns = 0;
	if (verdict.path == flow->home)
		flow->off_plan_until_ns = 0;
	return verdict;
}

uint64_t policy_host_wait_ns(const struct policy_host *host, uint32_t nr_flows)
{
	uint64_t ns = (uint64_t)MAX(nr_flows, 1) * WINDOW_PACKETS * host->packet_ns;

	return MIN(MAX(ns, HOST_WAIT_MIN_NS), HOST_WAIT_MAX_NS);
}

uint64_t policy_fabric_wait_ns(const struct policy_peer *peer)
{
	uint64_t ns = 0;

	vec_for_each(path, &peer->paths) {
		uint64_t worst_ns = MAX(path->health.delay_ns, path->health.mean_delay_ns);

		if (path->health.state != HEALTH_DEAD)
			ns = MAX(ns, worst_ns);
	}
	/* The samples are several ticks old, so a queue may have grown since. */
	return 2 * ns;
}

void policy_flow_refused(const struct policy_host *host, struct policy_flow *flow)
{
	flow->rest_until_ns = host->now_ns + REFUSED_TICKS * host->tick_ns;
	flow->refused = true;
}
