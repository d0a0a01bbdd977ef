// SPDX-License-Identifier: GPL-2.0-only
#include "engine/paths/alt_nic.h"
#include "engine/steer/steer_private.h"

/* The rest wait for the next pass, so that the loop keeps turning. */
#define MAX_MOVES_A_PASS 256

_Static_assert(POLICY_MAX_SHARES == RULE_MAX_PORTS, "an offer must fit a spread");

struct steer_peer *steer_find_peer(const struct steer *steer, const struct addr *addr)
{
	uint32_t id = intern_find(&steer->peer_ids, addr);

	return id == INTERN_NONE ? NULL : &steer->peers.at[id];
}

struct steer_flow *steer_find_flow(const struct steer *steer, const struct qp_info *qp)
{
	uint32_t id = intern_find(&steer->flows.ids, &(struct steer_key){ qp->peer, qp->peer_qpn });

	return id == INTERN_NONE ? NULL : &steer->flows.list.at[id];
}

/* A search adds paths one by one, and what is known of the others must outlast that. */
static void peer_set_paths(struct steer_peer *peer, const struct paths *paths)
{
	typeof(peer->view.paths) fresh = {};

	for (uint32_t i = 0; i < paths->n; i++) {
		int old = paths_find_hops(&peer->paths, path_hops(paths, i), paths->nr_hops);
		struct policy_path *path = vec_push(&fresh);

		if (old >= 0)
			*path = peer->view.paths.at[old];
		path->port = paths->ports[i][PORT_ROCE];
	}
	vec_free(&peer->view.paths);
	peer->view.paths = fresh;
	paths_free(&peer->paths);
	paths_copy(&peer->paths, paths);
	peer->paths_id++;
}

static void peer_update(struct steer *steer, struct steer_peer *peer)
{
	const struct trace *trace = borrow_trace(steer->device->borrow, &peer->addr);
	const struct watch *watch = steer->device->watch;
	const struct paths *paths = &(struct paths){};

	if (trace && device_has_choice(steer->device, &trace->paths))
		paths = &trace->paths;
	if (!paths_identical(&peer->paths, paths))
		peer_set_paths(peer, paths);
	for (uint32_t i = 0; i < paths->n; i++)
		peer->view.paths.at[i].health = health_path(watch_health(watch), &peer->addr, i);
	peer->view.reorders = watch_peer_flags(watch, &peer->addr) & PROBE_F_REORDERS;
	peer->nr_qps = 0;
	peer->rail.ends = peer->paths.ends;
	rail_peer_begin(&steer->host, &steer->rails, &peer->view, &peer->rail);
}

/* Gives the number of paths. */
static size_t peers_update(struct steer *steer)
{
	const struct trace *trace;
	size_t nr_paths = 0;

	for (size_t i = 0; (trace = tracer_nth(steer->device->tracer, i)); i++)
		if (intern_add(&steer->peer_ids, &trace->peer) == steer->peers.n)
			vec_push(&steer->peers)->addr = trace->peer;
	vec_for_each(peer, &steer->peers) {
		peer_update(steer, peer);
		nr_paths += peer->paths.n;
	}
	return nr_paths;
}

static void flow_observe(struct steer *steer, struct steer_peer *peer, struct steer_flow *flow,
			 const struct qp_info *qp)
{
	const struct policy_sample sample = {
		.path = paths_find_port(&peer->paths, qp->port),
		.moving = qp->moving,
		.sprayed = qp->sprayed,
		.bytes = qp->bytes,
		.acks_sent = qp->acks_sent,
		.retransmissions = qp->retransmissions,
		.duplicates = qp->duplicates,
		.rtt_ns = qp->rtt_ns,
		.waiting_ns = qp->waiting_ns,
	};

	peer->nr_qps++;
	policy_flow_observe(&steer->host, &peer->view, &flow->view, &sample);
	rail_flow_observe(&steer->host, &steer->rails, &peer->rail, &flow->view);
}

static void flows_free(struct steer_flows *flows)
{
	intern_free(&flows->ids);
	vec_free(&flows->list);
}

static void flows_update(struct steer *steer, const struct qp_list *qps)
{
	struct steer_flows flows = { .ids = INTERN_INIT(struct steer_key) };

	vec_for_each(qp, qps) {
		const struct steer_key key = { qp->peer, qp->peer_qpn };
		struct steer_peer *peer = steer_find_peer(steer, &qp->peer);
		struct steer_flow *old = steer_find_flow(steer, qp), *flow;

		if (!peer || intern_add(&flows.ids, &key) != flows.list.n)
			continue;
		flow = vec_push(&flows.list);
		if (old)
			*flow = *old;
		flow_observe(steer, peer, flow, qp);
	}
	flows_free(&steer->flows);
	steer->flows = flows;
}

static bool spreads_equal(const struct spread *a, const struct spread *b)
{
	return a->mode == b->mode && a->skew_ns == b->skew_ns && a->nr_ports == b->nr_ports &&
	       !memcmp(a->ports, b->ports, a->nr_ports * sizeof(*a->ports));
}

static void peer_spread(struct steer *steer, struct steer_peer *peer)
{
	static const enum spread_mode modes[] = {
		[DRAW_ONCE] = SPREAD_STAY,
		[DRAW_IN_GAPS] = SPREAD_FLOWLET,
		[DRAW_EACH_PACKET] = SPREAD_SPRAY,
	};
	struct spread spread;
	struct error ignored;
	struct offer offer;

	policy_offer(steer->policy, &steer->host, &peer->view, &offer);
	spread =
		(struct spread){ peer->addr, modes[offer.draw], offer.skew_ns, offer.nr_ports, {} };
	memcpy(spread.ports, offer.ports, sizeof(spread.ports));
	if (!spreads_equal(&spread, &peer->spread) &&
	    !steer->ops->spread(steer->device->act, &spread, &ignored))
		peer->spread = spread;
}

/* Gives whether it asked for a move. */
static bool flow_judge(struct steer *steer, const struct qp_info *qp)
{
	struct steer_flow *flow = steer_find_flow(steer, qp);
	struct steer_peer *peer = steer_find_peer(steer, &qp->peer);
	struct verdict verdict;
	struct error ignored;
	int from;

	if (!flow || !qp->movable)
		return false;
	verdict = rail_judge(steer->policy, &steer->host, &steer->rails, &peer->view, &peer->rail,
			     &flow->view);
	if (!verdict.reason)
		return false;
	from = flow->view.seen.path;
	flow->asked = (struct steer_order){
		.reason = verdict.reason,
		.port = peer->view.paths.at[verdict.path].port,
		.queue_ns = from < 0 ? 0 : policy_path_delay(&peer->view.paths.at[from]),
	};
	if (steer->ops->move(steer->device->act, qp, flow->asked.port, verdict.at_once, &ignored)) {
		steer->moves_refused++;
		policy_flow_refused(&steer->host, &flow->view);
	}
	return true;
}

static void delays_update(const struct steer *steer, const struct probe_pace *pace)
{
	uint32_t nr_flows = steer->rails.nr_others[0];
	uint64_t host_ns = 0, fabric_ns = 0;

	for (size_t rail = 0; rail < POLICY_MAX_RAILS; rail++)
		nr_flows += steer->rails.nr_flows[rail];
	/* Only a policy that judges flows counts them. */
	if (steer->policy->judge && pace->byte_ns)
		host_ns = policy_host_wait_ns(&steer->host, nr_flows);
	vec_for_each(peer, &steer->peers)
		fabric_ns = MAX(fabric_ns, policy_fabric_wait_ns(&peer->view));
	steer->ops->set_delays(steer->device->act, host_ns, fabric_ns);
}

static void steer_pass(struct steer *steer)
{
	struct watch *watch = steer->device->watch;
	const struct probe_pace *pace = watch_pace(watch);
	const struct qp_list *qps = &(struct qp_list){};
	uint64_t now_ns = loop_now() * NSEC_PER_USEC;
	size_t nr_paths, nr_moves = 0;

	steer->host.tick_ns = POLICY_TICK_PROBES * pace_slot_ns(pace);
	steer->host.packet_ns = pace_packet_ns(pace);
	policy_host_begin(&steer->host, now_ns);
	steer_rails_begin(steer);
	nr_paths = peers_update(steer);
	steer_detours_update(steer);

	if (steer->policy->judge && nr_paths)
		qps = ration_qps(&steer->device->ration, steer->device->act);
	flows_update(steer, qps);
	steer->host.nr_rails =
		steer->rails.bonded ?
			__builtin_popcount(bond_members_up(&steer->device->nic.bond)) :
			rails_in_use(&steer->rails);
	policy_host_settle(&steer->host, (double)steer->host.packet_ns / pace->large_size);
	if (steer->ops->set_delays)
		delays_update(steer, pace);
	steer_reorder_update(steer);
	steer_monitor_update(steer);
	if (steer->ops->spread)
		vec_for_each(peer, &steer->peers)
			peer_spread(steer, peer);
	for (size_t i = 0; i < qps->n && nr_moves < MAX_MOVES_A_PASS; i++)
		nr_moves += flow_judge(steer, &qps->at[i]);
	steer_rails_update(steer);
	steer->unfinished = nr_moves == MAX_MOVES_A_PASS;
}

void steer_run(struct steer *steer, bool changed)
{
	struct device *device = steer->device;

	if (device->agent->config.observe ||
	    !ration_begin(&device->ration, RATION_STEER, changed || steer->unfinished))
		return;
	steer_pass(steer);
	ration_end(&device->ration);
}

struct steer *steer_new(struct device *device, const struct actuator_ops *ops, const char *policy,
			struct error *err)
{
	struct steer *steer = xcalloc(1, sizeof(*steer));

	steer->device = device;
	steer->ops = ops;
	steer->peer_ids = INTERN_INIT(struct addr);
	steer->flows.ids = INTERN_INIT(struct steer_key);
	steer->host.holds = ops->spread != NULL;
	arc4random_buf(&steer->host.seed, sizeof(steer->host.seed));
	if (!steer_tunables_reset(steer, policy, err))
		return steer;
	steer_free(steer);
	return NULL;
}

void steer_free(struct steer *steer)
{
	if (!steer)
		return;
	vec_for_each(peer, &steer->peers) {
		paths_free(&peer->paths);
		vec_free(&peer->view.paths);
	}
	vec_free(&steer->peers);
	intern_free(&steer->peer_ids);
	flows_free(&steer->flows);
	free(steer);
}
