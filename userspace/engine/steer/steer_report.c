// SPDX-License-Identifier: GPL-2.0-only
/* Tells "monitor", "flow show" and "status" what the policy does, and why. */
#include <time.h>

#include "linux/server.h"
#include "engine/steer/steer_private.h"
#include "base/text.h"

static const struct {
	const char *cause, *text;
} reasons[] = {
	[REASON_NONE] = { "plan", "its plan or pin changed" },
	[REASON_DEAD] = { "dead", "its path was dead" },
	[REASON_UNSTABLE] = { "unstable", "its path had failed lately" },
	[REASON_LOSSY] = { "lossy", "its path lost packets" },
	[REASON_STALLED] = { "stalled", "its packets went unanswered" },
	[REASON_QUEUE] = { "queue", "its path had a queue" },
	[REASON_UNPROBED] = { "unprobed", "no probe covered the port that it had" },
	[REASON_PLAN] = { "plan", "its plan or pin names this path" },
	[REASON_HEALED] = { "healed", "its former path works again" },
	[REASON_RAIL] = { "rail", "another rail had less to send" },
};

static json_t *order_text(const struct steer_order *order, const char *prefix)
{
	if (order->reason == REASON_QUEUE)
		return json_sprintf("%s%s of %.4g ms", prefix, reasons[order->reason].text,
				    (double)order->queue_ns / NSEC_PER_MSEC);
	return json_sprintf("%s%s", prefix, reasons[order->reason].text);
}

static json_t *port_hops(const struct steer_peer *peer, uint16_t port)
{
	int path = peer ? paths_find_port(&peer->paths, port) : -1;

	return path < 0 ?
		       NULL :
		       addrs_json(path_hops(&peer->paths, path), path_nr_hops(&peer->paths, path));
}

static bool is_monitored(const struct steer *steer)
{
	const struct server *control = steer->device->agent->control;

	return control && server_has_subscribers(control);
}

/* Takes @event. */
static void publish(const struct steer *steer, const struct addr *peer, json_t *event)
{
	struct timespec now;
	json_t *message;
	uint64_t usec;

	clock_gettime(CLOCK_REALTIME, &now);
	usec = now.tv_sec * USEC_PER_SEC + now.tv_nsec / NSEC_PER_USEC;
	message = json_pack("{sI ss so}", "time_us", (json_int_t)usec, "dev",
			    steer->device->nic.name, "peer", addr_json(peer));
	json_object_update_new(message, event);
	server_publish(steer->device->agent->control, message);
}

static void tell_move(const struct steer *steer, const struct move_report *report,
		      const struct steer_order *order)
{
	const struct steer_peer *peer = steer_find_peer(steer, &report->qp.peer);
	const struct qp_info *qp = &report->qp;
	bool in_gap = report->cause == MOVE_IN_GAP;

	publish(steer, &qp->peer,
		json_pack("{ss so? sI ss si si so? so? ss so sI}", "event",
			  report->abandoned ? "abandoned" : "moved", "qpn",
			  qp->qpn ? json_integer(qp->qpn) : NULL, "peer_qpn",
			  (json_int_t)qp->peer_qpn, "carries", qp->bytes ? "data" : "acks",
			  "from_port", report->from, "to_port", report->to, "from_hops",
			  port_hops(peer, report->from), "to_hops", port_hops(peer, report->to),
			  "cause", in_gap ? "gap" : reasons[order->reason].cause, "reason",
			  in_gap ? json_string("it drew a path in a gap") : order_text(order, ""),
			  "took_us", (json_int_t)(report->took_ns / NSEC_PER_USEC)));
}

void steer_move_ended(struct steer *steer, const struct move_report *report)
{
	struct steer_flow *flow = steer_find_flow(steer, &report->qp);
	bool asked = flow && report->cause == MOVE_ASKED;
	struct steer_order order = asked ? flow->asked : (struct steer_order){};

	/* A later order has replaced this one, and will be reported in its turn. */
	if (asked && report->abandoned && order.port != report->to)
		return;
	if (report->abandoned) {
		steer->moves_abandoned++;
		if (flow)
			policy_flow_refused(&steer->host, &flow->view);
	} else {
		steer->moves += report->cause != MOVE_IN_GAP;
		if (flow)
			flow->made = order;
	}
	if (is_monitored(steer))
		tell_move(steer, report, &order);
}

void steer_tell_detour(const struct steer *steer, const struct steer_peer *peer)
{
	json_t *avoided, *reason;

	if (!is_monitored(steer))
		return;
	avoided = json_array();
	vec_for_each(path, &peer->view.paths)
		if (peer->shunned_id && path->shunned)
			json_array_append_new(avoided,
					      json_pack("{si so ss}", "port", path->port, "hops",
							port_hops(peer, path->port), "state",
							health_state_name(path->health.state)));
	reason = peer->shunned_id ? json_sprintf("new QPs avoid %zu of %u paths",
						 json_array_size(avoided), peer->paths.n) :
				    json_string("new QPs may take any path again");
	publish(steer, &peer->addr,
		json_pack("{ss so so}", "event", "detour", "avoided", avoided, "reason", reason));
}

void steer_monitor_update(struct steer *steer)
{
	bool monitored = is_monitored(steer);
	struct error ignored;

	if (monitored != steer->monitored && steer->ops->spread)
		steer->ops->tune(steer->device->act, "report_flowlets", monitored, &ignored);
	steer->monitored = monitored;
}

static uint32_t spread_nr_paths(const struct spread *spread)
{
	uint32_t n = 0;

	for (uint32_t i = 0; i < spread->nr_ports; i++)
		n += !i || spread->ports[i] != spread->ports[i - 1];
	return n;
}

json_t *steer_flow_reason(const struct steer *steer, const struct qp_info *qp)
{
	const struct steer_peer *peer = steer_find_peer(steer, &qp->peer);
	const struct steer_flow *flow = steer_find_flow(steer, qp);

	if (!peer || !qp->steered || peer->view.pinned)
		return NULL;
	if (qp->sprayed)
		return json_sprintf("sprayed over %u of %u paths", spread_nr_paths(&peer->spread),
				    peer->paths.n);
	if (flow && flow->made.port == qp->port && flow->made.reason != REASON_PLAN)
		return order_text(&flow->made, "moved here because ");
	if (peer->spread.mode == SPREAD_FLOWLET && qp->bytes)
		return json_string("it draws a path in each gap");
	if (peer->view.plan_id || paths_find_port(&peer->paths, qp->port) < 0)
		return NULL;
	if (peer->spread.nr_ports)
		return json_string("it drew this path from the sound ones");
	return peer->shunned_id ? json_string("it keeps off a bad path") : NULL;
}

/* What keeps the policy from doing all that it might, or NULL. */
static json_t *policy_limit(const struct steer *steer)
{
	struct actuator_state state;

	if (!steer->policy->judge || !steer->ops->state)
		return NULL;
	steer->ops->state(steer->device->act, &state);
	if (!state.can_hold)
		return json_sprintf("a busy QP moves only off a dead path: %s",
				    state.why_no_module.text);
	if (steer->reorder_wanted && *steer->why_no_reorder.text)
		return json_sprintf("peers may not spray: %s", steer->why_no_reorder.text);
	return NULL;
}

void steer_status(const struct steer *steer, json_t *row, json_t *counters)
{
	struct actuator_state state;

	if (steer->ops->state) {
		steer->ops->state(steer->device->act, &state);
		json_object_set_new(row, "drain_time_us",
				    json_integer((json_int_t)(state.drain_ns / NSEC_PER_USEC)));
	}
	json_object_update_new(row, json_pack("{ss so*}", "policy", steer->policy->name,
					      "policy_limit", policy_limit(steer)));
	json_object_update_new(counters,
			       json_pack("{sI sI sI}", "moves", (json_int_t)steer->moves,
					 "moves_abandoned", (json_int_t)steer->moves_abandoned,
					 "moves_refused", (json_int_t)steer->moves_refused));
}
