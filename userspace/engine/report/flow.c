// SPDX-License-Identifier: GPL-2.0-only
/* Lists live QPs and planned ones, each with its path and the reason for it. */
#include "engine/report/views.h"
#include "model/roce.h"

static json_t *plan_reason(const struct peer_rule *rule)
{
	const struct job *job = rule->job;
	const char *spread = rule->resolution.reason == PORTS_WIDENED ?
				     "; its QPs are dealt over all paths" :
				     "";

	if (!job->planned)
		return json_string("from an earlier plan, until the job is planned again");
	if (rule->joint)
		return json_sprintf("the %s's plan: its busiest link has a load of %.3g%s",
				    engine_planner_name(job->engine), rule->load, spread);
	if (job->open_ended)
		return json_sprintf("scheme %s picks this path for the pair%s", job->spec.scheme,
				    spread);
	return json_sprintf("scheme %s: its busiest link has a load of %.3g%s", job->spec.scheme,
			    rule->load, spread);
}

static json_t *rule_reason(const struct peer_rule *rule)
{
	static const char *const texts[] = {
		[PORTS_UNKNOWN] = "no plan covered it: the switches' hash decides",
		[PORTS_NO_CHOICE] = "it stays under one leaf: nothing to steer",
		[PORTS_STALE] =
			"the paths have changed, or are still being traced: the switches' hash decides",
		[PORTS_PARTIAL] = "some paths cannot be traced: the switches' hash decides",
		[PORTS_DEALT] = "no plan covers it: it is dealt over the sound paths",
		[PORTS_PIN_AVOIDED] = "its pinned path is bad; see 'rocemp link show'",
		[PORTS_PINNED] = "pinned by the operator",
		[PORTS_MIRRORED] = "its ACKs go back over the cables that the data comes by",
		[PORTS_DETOURED] = "its planned path is bad; see 'rocemp link show'",
	};
	enum port_reason reason = rule->resolution.reason;

	if (rule->job && rule->job->spec.learned && !rule->joint)
		return json_string("learned from the traffic, and not placed yet");
	if (texts[reason])
		return json_string(texts[reason]);
	return rule->job ? plan_reason(rule) : json_string("from the plan of a deleted job");
}

static json_t *flow_row(struct peer *peer, uint16_t port, uint16_t traced_port, bool busy,
			const struct peer_rule *rule, const char *state, json_t *reason)
{
	const struct device *device = peer->device;
	const struct paths *paths = &peer->paths;
	int path = paths_follow_port(paths, traced_port);
	json_t *row;

	/* A port that rocemp did not choose takes probes to find: only a busy QP is worth them. */
	if (peer->trace && path < 0 && busy)
		path = device->engine->paths->locate(peer, traced_port);
	row = json_pack("{ss so ss so}", "dev", device->nic.name, "peer", addr_json(&peer->addr),
			"state", state, "reason", reason);
	if (path >= 0 && device_rail_name(device, path_ends(paths, path).near))
		json_object_set_new(
			row, "leaves_by",
			json_string(device_rail_name(device, path_ends(paths, path).near)));
	json_object_set_new(row, "job",
			    rule && rule->job ? json_string(rule->job->spec.name) : json_null());
	json_object_set_new(row, "port", port ? json_integer(port) : json_null());
	json_object_set_new(row, "label",
			    port ? json_integer(roce_port_to_label(port)) : json_null());
	path_add_hops(row, peer, path);
	return row;
}

static uint32_t spread_nr_paths(const struct spread *spread)
{
	uint32_t n = 0;

	for (uint32_t i = 0; i < spread->nr_ports; i++)
		n += !i || spread->ports[i] != spread->ports[i - 1];
	return n;
}

/* Gives NULL if the policy has had no say. */
static json_t *policy_reason(const struct queue_pair *qp)
{
	const struct peer *peer = qp->peer;
	const struct qp_info *info = &qp->info;

	if (!info->steered || peer->pin)
		return NULL;
	if (info->sprayed)
		return json_sprintf("sprayed over %u of %u paths", spread_nr_paths(&peer->spread),
				    peer->viewed.n);
	if (qp->made.port == info->port && qp->made.reason != REASON_PLAN)
		return move_order_text(&qp->made, "moved here because ");
	if (peer->spread.mode == SPREAD_FLOWLET && info->bytes)
		return json_string("it draws a path in each gap");
	if (peer->view.plan_id || paths_find_port(&peer->viewed, info->port) < 0)
		return NULL;
	if (peer->spread.nr_ports)
		return json_string("it drew this path from the sound ones");
	return peer->shunned_id ? json_string("it keeps off a bad path") : NULL;
}

static json_t *flow_live_reason(const struct queue_pair *live, const struct peer_rule *rule)
{
	const struct device *device = live->peer->device;
	const struct qp_info *qp = &live->info;
	json_t *reason = policy_reason(live);

	if (reason)
		return reason;
	if (rule && !device->engine->config.observe)
		return rule_reason(rule);
	if (!qp->steered && device->engine->config.observe)
		return json_string("the agent only observes: the switches' hash decides");
	return json_string(qp->steered ? "an earlier plan or policy put it there" :
					 "no plan covered it: the switches' hash decides");
}

json_t *flow_qp_json(const struct device *device, const struct qp_info *qp)
{
	return json_pack("{so so? so? so? so? ss sb ss?}", "peer", addr_json(&qp->peer), "qpn",
			 qp->qpn ? json_integer(qp->qpn) : NULL, "peer_qpn",
			 qp->peer_qpn ? json_integer(qp->peer_qpn) : NULL, "pid",
			 qp->pid ? json_integer(qp->pid) : NULL, "process",
			 *qp->comm ? text_json(qp->comm) : NULL, "actuator", device->ops->name,
			 "movable", qp->movable, "mobility", qp->mobility);
}

/* Gives NULL unless the QP is where the rule would put it now. */
static const struct peer_rule *rule_of_qp(const struct queue_pair *qp)
{
	const struct peer *peer = qp->peer;
	const struct peer_rule *rule = &peer->rule;

	if (!qp->info.steered)
		return rule->resolution.nr_ports ? NULL : rule;
	return resolution_covers(&rule->resolution, peer->trace ? &peer->paths : NULL,
				 qp_traced_port(qp)) ?
		       rule :
		       NULL;
}

static json_t *flow_live_row(const struct queue_pair *qp, const struct peer_rule *rule)
{
	const struct device *device = qp->peer->device;
	const struct qp_info *info = &qp->info;
	bool measured = !device->ops->counts && !info->packets;
	uint64_t bytes = measured ? qp->metered.total.bytes : info->bytes;
	bool busy = bytes && meter_is_busy(&qp->metered, io_now(device->io));
	json_t *row = flow_row(qp->peer, info->port, qp_traced_port(qp), busy, rule,
			       info->steered ? "steered" : "unsteered", flow_live_reason(qp, rule));

	json_object_update_new(row, flow_qp_json(device, info));
	json_set_count(row, "packets", measured ? qp->metered.total.sent : info->packets);
	json_set_count(row, "bytes", bytes);
	return row;
}

/* Lists the QPs that a pin or a plan expects, but for the first @nr_live. */
static void flow_planned_rows(struct peer *peer, uint32_t nr_live, json_t *rows)
{
	const struct peer_rule *rule = &peer->rule;
	const struct resolution *resolution = &rule->resolution;

	for (uint32_t i = nr_live; i < rule->nr_expected; i++)
		json_array_append_new(
			rows, flow_row(peer, resolution->ports[i % MAX(resolution->nr_ports, 1)],
				       resolution->ports[i % MAX(resolution->nr_ports, 1)], false,
				       rule, "planned", rule_reason(rule)));
}

int flow_show(struct request *request)
{
	struct intern ruled = INTERN_INIT(struct addr);
	struct device *device = request->device;
	uint32_t *nr_live;

	if (device_list_qps(device, true, request->err))
		return -1;
	nr_live = xcalloc(HASH_COUNT(device->peers), sizeof(*nr_live));
	device_for_each_qp(qp, device) {
		const struct peer_rule *rule = rule_of_qp(qp);

		nr_live[intern_add(&ruled, &qp->peer->addr)] += rule != NULL;
		if (request_wants(request, &qp->peer->addr))
			json_array_append_new(request->rows, flow_live_row(qp, rule));
	}
	device_for_each_peer(peer, device) {
		uint32_t i = intern_find(&ruled, &peer->addr);

		if (request_wants(request, &peer->addr))
			flow_planned_rows(peer, i < ruled.n ? nr_live[i] : 0, request->rows);
	}
	intern_free(&ruled);
	free(nr_live);
	return 0;
}
