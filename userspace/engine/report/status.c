// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/request.h"
#include "engine/steer/steer.h"
#include "engine/health/path_monitor.h"
#include "base/text.h"
#include "linux/host.h"

#define STATUS_MAX_QPS 32

static json_t *status_addresses(const struct nic *nic)
{
	json_t *list = json_array();

	if (!addr_is_none(&nic->addr4))
		json_array_append_new(list, addr_json(&nic->addr4));
	if (!addr_is_none(&nic->addr6))
		json_array_append_new(list, addr_json(&nic->addr6));
	return list;
}

/* Only a QP that is on a port of ours counts as steering: rules alone prove nothing. */
static json_t *status_summary(const struct device *device, bool enabled, size_t nr_steered,
			      size_t nr_qps)
{
	struct error why;

	if (nr_steered && nic_check_driver(&device->nic, &why))
		return json_sprintf("labelled %zu of %zu QPs, but %s", nr_steered, nr_qps,
				    why.text);
	if (nr_steered)
		return json_sprintf("steering %zu of %zu QPs", nr_steered, nr_qps);
	if (device->agent->config.observe)
		return json_sprintf(
			"not steering: it only observes %zu QPs; see 'rocemp collision'", nr_qps);
	if (!enabled)
		return json_string("not steering: switched off; see 'rocemp on'");
	if (device_check_actuator(device, &why))
		return json_sprintf("not steering: %s", why.text);
	if (device->nr_rules)
		return json_string("not steering yet: no QP has taken a planned port");
	if (device->agent->jobs.n)
		return json_string("not steering: no job has a flow from here to steer");
	return json_string("not steering: there is no job; see 'rocemp job help'");
}

static void status_add_qps(json_t *row, const struct actuator *act, const struct qp_list *qps)
{
	json_t *list = json_array();
	json_int_t nr_movable = 0;

	vec_for_each(qp, qps) {
		nr_movable += qp->movable;
		if (json_array_size(list) < STATUS_MAX_QPS)
			json_array_append_new(list, flow_qp_json(act, qp));
	}
	json_object_update_new(row,
			       json_pack("{sI so}", "movable_qps", nr_movable, "first_qps", list));
}

static void status_add_tracing(json_t *counters, const struct device *device)
{
	const struct tracer_counters *c = tracer_counters(device->tracer);

	json_object_update_new(counters,
			       json_pack("{sI sI sI sI}", "trace_probes", (json_int_t)c->probes,
					 "trace_replies", (json_int_t)c->replies, "trace_strays",
					 (json_int_t)c->stray_replies, "trace_relearns",
					 (json_int_t)c->relearns));
}

int status_describe(struct device *device, const struct qp_list *qps, json_t *rows,
		    struct error *err)
{
	json_t *counters = json_object(), *tunables = json_object(), *row;
	const struct nic *nic = &device->nic;
	struct actuator *act = device->act;
	size_t nr_steered = 0;
	struct error doubt;
	int ret = act->ops->counters(act, counters, err) ?: act->ops->tunables(act, tunables, err);
	bool enabled = json_integer_value(json_object_get(tunables, "enabled"));

	vec_for_each(qp, qps)
		nr_steered += qp->steered;
	status_add_tracing(counters, device);
	row = json_pack("{ss ss? so ss sb sb so sI sI sI so}", "dev", nic->name, "rdma_dev",
			*nic->rdma_name ? nic->rdma_name : NULL, "addresses", status_addresses(nic),
			"actuator", act->ops->name, "enabled", enabled, "steering",
			nr_steered && !nic_check_driver(nic, &doubt), "summary",
			status_summary(device, enabled, nr_steered, qps->n), "rules",
			(json_int_t)device->nr_rules, "qps", (json_int_t)qps->n, "steered_qps",
			(json_int_t)nr_steered, "counters", counters);
	json_object_set_new(row, "mode",
			    json_string(device->agent->config.observe ? "observe" : "steer"));
	status_add_qps(row, act, qps);
	steer_status(device->steer, row, counters);
	watch_status(device->watch, row, counters);
	json_array_append_new(rows, row);
	json_decref(tunables);
	return ret;
}

int status_show(const struct request *request, struct device *device, json_t *rows)
{
	struct qp_list qps = {};
	int ret = device->act->ops->list(device->act, &qps, request->err) ?:
			  status_describe(device, &qps, rows, request->err);

	vec_free(&qps);
	return ret;
}
