// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs one device's policy. After each batch of probes, a pass shows it the paths and the QPs, and
 * has the actuator do as it says:
 *
 *   1. Paths that have turned bad, or good, change the rules for new QPs.
 *   2. The peers are told whether this host restores the order of what they spray.
 *   3. Each peer's QPs get the ports that they may draw from by themselves.
 *   4. Single QPs are moved. The actuator tells later how each move has ended.
 *   5. Paths through the host's other NICs are asked for, if they would help.
 */
#include "engine/steer/policy_pass.h"

#include "engine/state/job.h"
#include "engine/state/naming.h"
#include "engine/steer/mover.h"
#include "engine/steer/rules.h"

/* The rest wait for the next pass, so that the loop keeps turning. */
#define MAX_MOVES_A_PASS 256
#define REORDER_RETRY_NS (5 * NSEC_PER_SEC)
/* Peers hear that the offer to reorder is withdrawn only with their next probe. */
#define REORDER_GRACE_NS (10 * NSEC_PER_SEC)
/* A busy host may take this long to pass a packet on, however fast its link. */
#define REORDER_WAIT_MIN_US 50000
#define REORDER_WAIT_MAX_US 60000000

_Static_assert(POLICY_MAX_SHARES == RULE_MAX_PORTS, "an offer must fit a spread");
_Static_assert(BOND_MAX_MEMBERS < POLICY_MAX_RAILS && DEVICE_MAX_RAILS <= POLICY_MAX_RAILS,
	       "every rail has its counts");

/* A peer that was never traced is none of the policy's business. */
#define for_each_traced_peer(peer, device) \
	device_for_each_peer(peer, device) \
		if (peer->trace || peer->spread.nr_ports)

static bool is_monitored(const struct device *device)
{
	return device->io->ops->is_monitored(device->io);
}

static json_t *port_hops(const struct peer *peer, uint16_t port)
{
	const struct paths *paths = peer ? &peer->viewed : NULL;
	int path = paths ? paths_find_port(paths, port) : -1;

	return path < 0 ? json_null() :
			  addrs_json(path_hops(paths, path), path_nr_hops(paths, path));
}

static json_t *port_bad_link(const struct peer *peer, uint16_t port)
{
	return path_bad_link(peer, peer ? paths_find_port(&peer->viewed, port) : -1);
}

static json_t *event_new(const struct device *device, const struct addr *peer, const char *name)
{
	return json_pack("{sI ss so ss}", "time_us",
			 (json_int_t)device->io->ops->wall_clock(device->io), "dev",
			 device->nic.name, "peer", addr_json(peer), "event", name);
}

static void publish_move(const struct device *device, const struct move_report *report,
			 const struct move_order *order)
{
	const struct qp_info *qp = &report->qp;
	const struct peer *peer = peer_find(device, &qp->peer);
	json_t *event = event_new(device, &qp->peer, report->abandoned ? "abandoned" : "moved");
	const struct queue_pair *known = qp_find(device, qp);
	bool data = qp->bytes || (known && known->due.use == QP_SENDS);
	bool in_gap = report->cause == MOVE_IN_GAP;

	json_object_set_new(event, "qpn", qp->qpn ? json_integer(qp->qpn) : json_null());
	json_set_count(event, "peer_qpn", qp->peer_qpn);
	json_object_set_new(event, "carries", json_string(data ? "data" : "acks"));
	json_set_count(event, "from_port", report->from);
	json_set_count(event, "to_port", report->to);
	json_object_set_new(event, "from_hops", port_hops(peer, report->from));
	json_object_set_new(event, "to_hops", port_hops(peer, report->to));
	json_object_set_new(event, "link", port_bad_link(peer, report->from));
	json_object_set_new(event, "cause", json_string(in_gap ? "gap" : move_order_cause(order)));
	json_object_set_new(event, "reason",
			    in_gap ? json_string("it drew a path in a gap") :
				     move_order_text(order, ""));
	json_set_count(event, "took_us", report->took_ns / NSEC_PER_USEC);
	device->io->ops->publish(device->io, event);
}

static void publish_detour(const struct peer *peer)
{
	json_t *event = event_new(peer->device, &peer->addr, "detour"), *avoided = json_array();

	vec_for_each(path, &peer->view.paths)
		if (peer->shunned_id && path->shunned)
			json_array_append_new(avoided,
					      json_pack("{si so so ss}", "port", path->port, "link",
							port_bad_link(peer, path->port), "hops",
							port_hops(peer, path->port), "state",
							health_state_name(path->health.state)));
	json_object_set_new(event, "avoided", avoided);
	json_object_set_new(event, "reason",
			    peer->shunned_id ?
				    json_sprintf("new QPs avoid %zu of %u paths",
						 json_array_size(avoided), peer->viewed.n) :
				    json_string("new QPs may take any path again"));
	peer->device->io->ops->publish(peer->device->io, event);
}

void policy_move_ended(void *context, const struct move_report *report)
{
	struct device *device = context;
	struct queue_pair *qp = qp_find(device, &report->qp);
	bool asked = qp && report->cause == MOVE_ASKED;
	struct move_order order = asked ? qp->asked : (struct move_order){};

	/* A later order has replaced this one, and will be reported in its turn. */
	if (asked && report->abandoned && order.port != report->to)
		return;
	if (asked)
		mover_move_ended(qp, report);
	if (report->abandoned) {
		device->moves_abandoned++;
		if (qp)
			policy_flow_refused(&device->steer->host, &qp->view);
	} else {
		device->moves += report->cause != MOVE_IN_GAP;
		device->moves_unpaused += order.unpaused;
		if (qp)
			qp->made = order;
	}
	if (is_monitored(device))
		publish_move(device, report, &order);
}

/* A search adds paths one by one, and what is known of the others must outlast that. */
void policy_follow_paths(struct peer *peer)
{
	const struct paths *paths = peer_has_choice(peer) ? &peer->paths : &(struct paths){};
	typeof(peer->view.paths) fresh = {};

	for (uint32_t i = 0; i < paths->n; i++) {
		int old = paths_find_hops(&peer->viewed, path_hops(paths, i), paths->nr_hops);
		struct policy_path *path = vec_push(&fresh);

		if (old >= 0)
			*path = peer->view.paths.at[old];
		else if (peer->trace && i >= peer->trace->paths.n)
			path->shunned = true;
		path->port = paths->ports[i][PORT_ROCE];
	}
	vec_free(&peer->view.paths);
	peer->view.paths = fresh;
	paths_free(&peer->viewed);
	if (paths->n)
		paths_share(&peer->viewed, paths);
	peer->rail.ends = peer->viewed.ends;
}

/* Gives whether its bad paths have changed. */
static bool peer_observe(struct peer *peer)
{
	struct device *device = peer->device;
	uint64_t shunned_id = 0, speeds_id = 0;

	for (uint32_t i = 0; i < peer->viewed.n; i++)
		peer->view.paths.at[i].health = health_path(device->health, &peer->addr, i);
	peer->view.reorders = peer->offers & PROBE_F_REORDERS;
	rail_peer_begin(&device->steer->host, &device->steer->rails, &peer->view, &peer->rail);
	vec_for_each(path, &peer->view.paths) {
		const struct path_health *health = &path->health;

		if (path->shunned && health->state >= HEALTH_LOSSY &&
		    health->state != HEALTH_SILENT)
			shunned_id =
				mix64(shunned_id + peer->paths_id + ((uint64_t)path->port << 32)) |
				1;
		if (health->speed && health->speed < 1)
			speeds_id = hash_bytes(&health->speed, sizeof(health->speed),
					       speeds_id + path->port);
	}
	if (speeds_id != peer->speeds_id) {
		peer->speeds_id = speeds_id;
		device_outdate_rules(device);
		engine_tell(device->engine, peer_speeds_changed, peer);
	}
	if (shunned_id == peer->shunned_id)
		return false;
	peer->shunned_id = shunned_id;
	if (is_monitored(device))
		publish_detour(peer);
	return true;
}

static void peer_read_rule(struct peer *peer)
{
	const struct resolution *resolution = &peer->rule.resolution;
	struct policy_peer *view = &peer->view;
	uint64_t id = 0;

	view->pinned = peer->pin;
	view->learned = peer->rule.job && peer->rule.job->spec.learned;
	view->plan_id = 0;
	view->planned_load = 0;
	peer->rail.keeps_rail = peer->rule.meets_again;
	vec_for_each(path, &view->paths)
		path->nr_planned = 0;
	if (!view->pinned && !reason_is_plan(resolution->reason))
		return;
	for (uint32_t i = 0; i < resolution->nr_ports; i++) {
		int path = paths_find_port(&peer->viewed, resolution->ports[i]);

		if (path >= 0 && !view->paths.at[path].nr_planned++)
			id += mix64(path + 1);
	}
	view->plan_id = mix64(id + peer->rule.plan_id + peer->paths_id) | 1;
	view->planned_load = peer->rule.load;
}

static void qp_observe(struct steer *steer, struct queue_pair *qp)
{
	const struct qp_info *info = &qp->info;
	const struct policy_sample sample = {
		.path = paths_find_port(&qp->peer->viewed, info->port),
		.moving = info->moving,
		.sprayed = info->sprayed,
		.bytes = info->bytes,
		.acks_sent = info->acks_sent,
		.retransmissions = info->retransmissions,
		.duplicates = info->duplicates,
		.rtt_ns = info->rtt_ns,
		.waiting_ns = info->waiting_ns,
	};

	policy_flow_observe(&steer->host, &qp->peer->view, &qp->view, &sample);
	rail_flow_observe(&steer->host, &steer->rails, &qp->peer->rail, &qp->view);
}

/* The wait must outlast the queues on a path, so it follows the link's measured rate. */
static void reorder_set_wait(struct device *device)
{
	uint64_t nr_packets = device->tunables[TUNABLE_SPRAY_WAIT_PACKETS];
	uint64_t us = nr_packets * device->steer->host.packet_ns / NSEC_PER_USEC;
	uint64_t old = device->steer->reorder_wait_us;

	us = MIN(MAX(us, REORDER_WAIT_MIN_US), REORDER_WAIT_MAX_US);
	if (nr_packets && (us <= old - old / 8 || us >= old + old / 8) &&
	    !device->ops->tune(device->act, "reorder_timeout_us", us, &device->why_no_reorder))
		device->steer->reorder_wait_us = us;
}

/* Gives whether every peer may spray. The offer goes to all of them or to none. */
static bool reorder_start(struct device *device)
{
	struct steer *steer = device->steer;
	bool retry = steer->host.now_ns >= steer->reorder_retry_ns, any = false, refused = false;

	if (retry)
		steer->reorder_retry_ns = steer->host.now_ns + REORDER_RETRY_NS;
	for_each_traced_peer(peer, device) {
		bool changed = !peer->reordered || peer->nr_qps != peer->nr_qps_reordered;

		if (peer->reorder_refused ? retry : changed) {
			peer->reorder_refused = device->ops->reorder(device->act, &peer->addr, true,
								     &device->why_no_reorder);
			peer->reordered |= !peer->reorder_refused;
			peer->nr_qps_reordered = peer->nr_qps;
		}
		any |= peer->reordered;
		refused |= peer->reorder_refused;
	}
	if (!refused)
		device->why_no_reorder = (struct error){};
	return any && !refused;
}

/* If the actuator cannot stop, the module has gone or its lease will end. */
static void reorder_stop(struct device *device)
{
	device_for_each_peer(peer, device) {
		if (peer->reordered)
			device->ops->reorder(device->act, &peer->addr, false, &(struct error){});
		peer->reordered = peer->reorder_refused = false;
	}
	device->steer->reorder_wait_us = 0;
}

static void reorder_update(struct device *device)
{
	const struct actuator_state *state = &device->act_state;
	struct steer *steer = device->steer;
	bool wanted = false, offered;

	device->ops->state(device->act, &device->act_state);
	for_each_traced_peer(peer, device)
		wanted |= device->policy->reorders &&
			  device->policy->reorders(&steer->host, &peer->view);
	offered = wanted && state->can_reorder && reorder_start(device);
	if (offered) {
		reorder_set_wait(device);
		steer->offered_ns = steer->host.now_ns;
	} else if (!state->can_reorder) {
		/* A module that loads later starts from its defaults. */
		reorder_stop(device);
		device->why_no_reorder = state->why_no_module;
	} else if (!wanted && steer->host.now_ns > steer->offered_ns + REORDER_GRACE_NS) {
		reorder_stop(device);
	}
	if (!wanted)
		device->why_no_reorder = (struct error){};
	device->offers = offered ? PROBE_F_REORDERS : 0;
}

static void delays_update(struct device *device)
{
	const struct steer *steer = device->steer;
	uint32_t nr_flows = steer->rails.nr_others[0];
	uint64_t host_ns = 0, fabric_ns = 0;

	for (size_t rail = 0; rail < POLICY_MAX_RAILS; rail++)
		nr_flows += steer->rails.nr_flows[rail];
	/* Only a policy that judges flows counts them. An unmeasured link is taken to be slow. */
	if (device->policy->judge && device->nr_probed)
		host_ns = policy_host_wait_ns(&steer->host, nr_flows);
	for_each_traced_peer(peer, device)
		fabric_ns = MAX(fabric_ns, policy_fabric_wait_ns(&peer->view));
	device->ops->set_delays(device->act, host_ns, fabric_ns);
}

static bool spreads_equal(const struct spread *a, const struct spread *b)
{
	return a->mode == b->mode && a->skew_ns == b->skew_ns && a->nr_ports == b->nr_ports &&
	       !memcmp(a->ports, b->ports, a->nr_ports * sizeof(*a->ports));
}

/* One that the actuator refuses is offered again in the next pass. */
static void peer_spread(struct peer *peer)
{
	static const enum spread_mode modes[] = {
		[DRAW_ONCE] = SPREAD_STAY,
		[DRAW_IN_GAPS] = SPREAD_FLOWLET,
		[DRAW_EACH_PACKET] = SPREAD_SPRAY,
	};
	const struct device *device = peer->device;
	struct spread spread;
	struct error refused;
	struct offer offer;

	policy_offer(device->policy, &device->steer->host, &peer->view, &offer);
	spread =
		(struct spread){ peer->addr, modes[offer.draw], offer.skew_ns, offer.nr_ports, {} };
	memcpy(spread.ports, offer.ports, sizeof(spread.ports));
	if (!spreads_equal(&spread, &peer->spread) &&
	    !device->ops->spread(device->act, &spread, &refused))
		peer->spread = spread;
}

/* Gives whether it asked for a move. */
static bool qp_judge(struct queue_pair *qp)
{
	struct peer *peer = qp->peer;
	struct device *device = peer->device;
	struct steer *steer = device->steer;
	int from = qp->view.seen.path;
	struct verdict verdict;
	struct error refused;

	if (!peer->trace || !qp->info.movable)
		return false;
	verdict = rail_judge(device->policy, &steer->host, &steer->rails, &peer->view, &peer->rail,
			     &qp->view);
	if (!verdict.reason)
		return false;
	qp->asked = (struct move_order){
		.reason = verdict.reason,
		.port = peer->view.paths.at[verdict.path].port,
		.queue_ns = from < 0 ? 0 : policy_path_delay(&peer->view.paths.at[from]),
	};
	if (device->ops->move(device->act, &qp->info, qp->asked.port, verdict.at_once, &refused)) {
		device->moves_refused++;
		policy_flow_refused(&steer->host, &qp->view);
	}
	return true;
}

/* The device that the rail leaves through, or NULL. */
static const struct device *rail_device(const struct device *device, uint8_t rail)
{
	if (!rail)
		return device;
	return rail < DEVICE_MAX_RAILS ? device->alt_nics[rail] : NULL;
}

/* The active flows that leave through @nic, but for those of @own. */
static uint32_t nic_others(const struct device *own, const struct device *nic)
{
	uint32_t n = 0;

	vec_for_each(device, &own->engine->devices)
		for (uint8_t rail = 0; nic && *device != own && rail < DEVICE_MAX_RAILS; rail++)
			if (nic == rail_device(*device, rail))
				n += (*device)->steer->rails.nr_flows[rail];
	return n;
}

/* Whether @other's uplink could carry the device's packets. */
static bool device_can_use_alt(const struct device *device, const struct device *other)
{
	return other != device && device->ops->divert && other->started && other->ops->divert &&
	       other->nic.up && other->nic.mtu >= device->nic.mtu && !other->nic.bond.ifindex &&
	       other->nic.netns == device->nic.netns;
}

/* Asks as many other NICs as could take a flow. One that cannot reach the peer does not count. */
static void peer_use_alt_nic(struct peer *peer)
{
	struct device *device = peer->device;
	const struct path_source *paths = device->engine->paths;
	const struct steer *steer = device->steer;
	bool suffers = rail_peer_suffers(&steer->rails, &peer->view, &peer->rail);
	uint32_t nr_wanted = MAX(steer->rails.nr_flows[0], 2) - 1;

	for (uint8_t rail = 1; rail < DEVICE_MAX_RAILS; rail++)
		if (peer->rail.in_use >> rail & 1 && device->alt_nics[rail])
			paths->use_alt_nic(peer, device->alt_nics[rail]);
	if (!suffers && !rail_is_crowded(&steer->host, &steer->rails, &peer->rail, 0, 0))
		return;
	vec_for_each(other, &device->engine->devices)
		if (nr_wanted && device_can_use_alt(device, *other) &&
		    (suffers || rail_is_crowded(&steer->host, &steer->rails, &peer->rail, 0,
						nic_others(device, *other))))
			nr_wanted -= paths->use_alt_nic(peer, *other);
}

static void pass_begin(struct device *device)
{
	const uint64_t *tunables = device->tunables;
	struct steer *steer = device->steer;

	steer->host.config = (struct policy_config){
		.queue_packets = tunables[TUNABLE_MOVE_QUEUE_PACKETS],
		.patience_percent = tunables[TUNABLE_MOVE_PATIENCE_PERCENT],
		.flowlet_random = tunables[TUNABLE_FLOWLET_RANDOM],
		.outage_spray = tunables[TUNABLE_OUTAGE_SPRAY],
	};
	steer->host.tick_ns = POLICY_TICK_PROBES * pace_interval_ns(&device->pace);
	steer->host.packet_ns = pace_packet_ns(&device->pace);
	steer->host.resolution_ns = health_resolution_ns(device->health);
	policy_host_begin(&steer->host, device_now_ns(device));
	steer->rails.bonded = device->nic.bond.ifindex;
	for (uint8_t rail = 0; rail < POLICY_MAX_RAILS; rail++) {
		steer->rails.nr_flows[rail] = 0;
		steer->rails.nr_others[rail] = nic_others(device, rail_device(device, rail));
	}
}

/* Gives whether the policy is to judge the QPs. */
static bool pass_observe(struct device *device)
{
	struct steer *steer = device->steer;
	bool detoured = false, judges = false;

	for_each_traced_peer(peer, device) {
		detoured |= peer_observe(peer);
		judges |= device->policy->judge && peer->viewed.n;
	}
	/* The policy is about to move QPs off bad paths, and must see where the rules send them. */
	if (detoured)
		rules_due(device);
	if (judges)
		device_list_qps(device, false, NULL);
	for_each_traced_peer(peer, device)
		peer_read_rule(peer);
	device_for_each_qp(qp, device) {
		if (judges && qp->peer->trace)
			qp_observe(steer, qp);
		else
			qp->view = (struct policy_flow){};
	}
	steer->host.nr_rails = steer->rails.bonded ?
				       __builtin_popcount(bond_members_up(&device->nic.bond)) :
				       rails_in_use(&steer->rails);
	policy_host_settle(&steer->host, (double)steer->host.packet_ns / device->pace.large_size);
	return judges;
}

/* Moves in gaps are many, so they are reported only for as long as a monitor listens. */
static void reports_update(struct device *device)
{
	bool monitored = is_monitored(device);
	struct error err;

	if (monitored != device->steer->monitored &&
	    device->ops->tune(device->act, "report_flowlets", monitored, &err))
		io_log(device->io, "%s: %s", device->nic.name, err.text);
	device->steer->monitored = monitored;
}

void policy_pass(struct device *device, bool changed)
{
	struct steer *steer = device->steer;
	size_t nr_moves = 0;
	bool judges;

	if (device->engine->config.observe ||
	    !budget_begin(device, BUDGET_STEER, changed || steer->unfinished))
		return;
	pass_begin(device);
	judges = pass_observe(device);
	if (device->ops->reorder)
		reorder_update(device);
	if (device->ops->set_delays)
		delays_update(device);
	if (device->ops->spread) {
		reports_update(device);
		for_each_traced_peer(peer, device)
			peer_spread(peer);
	}
	for (struct queue_pair *qp = device->qps; judges && qp && nr_moves < MAX_MOVES_A_PASS;
	     qp = qp->hh.next)
		nr_moves += qp_judge(qp);
	steer->unfinished = nr_moves == MAX_MOVES_A_PASS;
	mover_review(device, changed);
	if (device->engine->config.nr_devs > 1 && !steer->rails.bonded)
		for_each_traced_peer(peer, device)
			if (!peer->pin)
				peer_use_alt_nic(peer);
	budget_end(device);
}
