// SPDX-License-Identifier: GPL-2.0-only
/* Lists live QPs and planned ones, each with its path and the reason for it. */
#include "engine/paths/alt_nic.h"
#include "engine/jobs/job.h"
#include "engine/jobs/phases.h"
#include "engine/state/request.h"
#include "engine/steer/steer.h"
#include "base/text.h"
#include "model/roce.h"

static json_t *plan_reason(const struct peer_rule *rule)
{
	const struct job *job = rule->job;
	const char *spread = rule->resolution.reason == PORTS_WIDENED ?
				     "; its QPs are dealt over all paths" :
				     "";

	if (!job->planned)
		return json_string("from an earlier plan, until the job is planned again");
	if (rule->slots->joint)
		return json_sprintf("the cluster's plan: its busiest link has a load of %.3g%s",
				    rule->load, spread);
	if (job->open_ended)
		return json_sprintf("scheme %s picks this path for the pair%s", job->scheme,
				    spread);
	return json_sprintf("scheme %s: its busiest link has a load of %.3g%s", job->scheme,
			    rule->load, spread);
}

static json_t *rule_reason(const struct peer_rule *rule)
{
	static const char *const texts[] = {
		[PORTS_UNKNOWN] = "no plan covered it: the switches' hash decides",
		[PORTS_NO_CHOICE] = "it stays under one leaf: nothing to steer",
		[PORTS_STALE] =
			"the paths have changed, and are being traced: the switches' hash decides",
		[PORTS_PARTIAL] = "some paths cannot be traced: the switches' hash decides",
		[PORTS_DEALT] = "no plan covers it: it is dealt over the sound paths",
		[PORTS_PIN_AVOIDED] = "its pinned path is bad; see 'rocemp link show'",
		[PORTS_PINNED] = "pinned by the operator",
		[PORTS_MIRRORED] = "its ACKs go back over the cables that the data comes by",
		[PORTS_DETOURED] = "its planned path is bad; see 'rocemp link show'",
	};
	enum port_reason reason = rule->resolution.reason;

	if (rule->job && rule->job->learned && !rule->slots->joint)
		return json_string("learned from the traffic, and not placed yet");
	return texts[reason] ? json_string(texts[reason]) : plan_reason(rule);
}

static json_t *flow_row(const struct device *device, const struct addr *peer, uint16_t port,
			bool busy, const struct peer_rule *rule, const char *state, json_t *reason)
{
	const struct trace *trace = borrow_trace(device->borrow, peer);
	int path = trace ? paths_follow_port(&trace->paths, port) : -1;
	json_t *hops = NULL;

	/* A port that rocemp did not choose takes probes to find: only a busy QP is worth them. */
	if (trace && path < 0 && busy)
		path = tracer_locate(device->tracer, peer, port);
	if (path >= 0)
		hops = addrs_json(path_hops(&trace->paths, path),
				  path_nr_hops(&trace->paths, path));
	return json_pack(
		"{ss ss* so ss ss? so? so? so? so}", "dev", device->nic.name, "leaves_by",
		path < 0 ? NULL :
			   borrow_rail_name(device->borrow, path_ends(&trace->paths, path).near),
		"peer", addr_json(peer), "state", state, "job",
		rule && rule->job ? rule->job->name : NULL, "port",
		port ? json_integer(port) : NULL, "label",
		port ? json_integer(roce_port_to_label(port)) : NULL, "hops", hops, "reason",
		reason);
}

static json_t *flow_live_reason(const struct device *device, const struct peer_rule *rule,
				const struct qp_info *qp)
{
	json_t *reason = steer_flow_reason(device->steer, qp);

	if (reason)
		return reason;
	if (rule && !device->agent->config.observe)
		return rule_reason(rule);
	if (!qp->steered && device->agent->config.observe)
		return json_string("the agent only observes: the switches' hash decides");
	return json_string(qp->steered ? "an earlier plan or policy put it there" :
					 "no plan covered it: the switches' hash decides");
}

json_t *flow_qp_json(const struct actuator *act, const struct qp_info *qp)
{
	return json_pack("{so so? so? so? so? ss sb ss?}", "peer", addr_json(&qp->peer), "qpn",
			 qp->qpn ? json_integer(qp->qpn) : NULL, "peer_qpn",
			 qp->peer_qpn ? json_integer(qp->peer_qpn) : NULL, "pid",
			 qp->pid ? json_integer(qp->pid) : NULL, "process",
			 *qp->comm ? text_json(qp->comm) : NULL, "actuator", act->ops->name,
			 "movable", qp->movable, "mobility", qp->mobility);
}

/* Gives NULL unless the QP is where the rule would put it now. */
static const struct peer_rule *rule_of_qp(const struct rule_table *table,
					  const struct device *device, const struct qp_info *qp)
{
	const struct trace *trace = borrow_trace(device->borrow, &qp->peer);
	const struct peer_rule *rule = rules_find(table, &qp->peer);

	if (!rule || !qp->steered)
		return rule && !rule->resolution.nr_ports ? rule : NULL;
	return resolution_covers(&rule->resolution, trace ? &trace->paths : NULL, qp->port) ? rule :
											      NULL;
}

static json_t *flow_live_row(const struct device *device, const struct peer_rule *rule,
			     struct qp_info *qp)
{
	bool busy = phases_measure(device->phases, qp) && qp->bytes;
	json_t *row =
		flow_row(device, &qp->peer, qp->port, busy, rule,
			 qp->steered ? "steered" : "unsteered", flow_live_reason(device, rule, qp));

	json_object_update_new(row, flow_qp_json(device->act, qp));
	json_object_update_new(row, json_pack("{sI sI}", "packets", (json_int_t)qp->packets,
					      "bytes", (json_int_t)qp->bytes));
	return row;
}

/* How many QPs a pin or a plan expects to send data to the peer. */
static uint32_t rule_nr_expected(const struct peer_rule *rule)
{
	uint32_t n = 0;

	if (!rule->job)
		return rule->plan_id != 0;
	for (uint32_t i = 0; i < rule->nr_slots && !rule->slots->place.acks; i++)
		n += MAX(rule->slots[i].place.nr_qps, 1);
	return n;
}

int flow_show(const struct request *request, struct device *device, json_t *rows)
{
	struct rule_table table;
	struct qp_list qps = {};
	int ret = device->act->ops->list(device->act, &qps, request->err);
	uint32_t *nr_live;

	rules_resolve(&table, device);
	nr_live = xcalloc(table.list.n, sizeof(*nr_live));
	vec_for_each(qp, &qps) {
		const struct peer_rule *rule = rule_of_qp(&table, device, qp);

		if (rule)
			nr_live[rule - table.list.at]++;
		if (request_wants(request, &qp->peer))
			json_array_append_new(rows, flow_live_row(device, rule, qp));
	}
	vec_for_each(rule, &table.list) {
		const struct resolution *resolution = &rule->resolution;

		for (uint32_t i = nr_live[rule - table.list.at];
		     i < rule_nr_expected(rule) && request_wants(request, &rule->peer); i++)
			json_array_append_new(
				rows, flow_row(device, &rule->peer,
					       resolution->ports[i % MAX(resolution->nr_ports, 1)],
					       false, rule, "planned", rule_reason(rule)));
	}
	free(nr_live);
	rules_free(&table);
	vec_free(&qps);
	return ret;
}
