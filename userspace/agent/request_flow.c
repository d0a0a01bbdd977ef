// SPDX-License-Identifier: GPL-2.0-only
/* Lists live QPs and planned ones, each with its path and the reason for it. */
#include "agent/borrow.h"
#include "agent/job.h"
#include "agent/phases.h"
#include "agent/request.h"
#include "agent/steer.h"
#include "lib/intern.h"
#include "lib/text.h"
#include "model/roce.h"

/* A port that a pin or a plan gives to QPs towards a peer. */
struct order_key {
	struct addr peer;
	uint32_t port;
};

struct order {
	const struct job *job; /* NULL for a pin */
	double load;
	bool detoured; /* the plan names another port, whose path is bad */
	bool joint; /* the plan is the cluster's */
	uint32_t nr_waiting; /* the QPs that it is for, less the live ones */
};

struct orders {
	struct intern keys;
	VEC(struct order) list;
};

static void orders_add(struct orders *orders, struct order_key key, struct order order)
{
	uint32_t i = intern_add(&orders->keys, &key);

	if (i == orders->list.n)
		*vec_push(&orders->list) = order;
	orders->list.at[i].nr_waiting++;
}

static void orders_collect(struct orders *orders, const struct device *device)
{
	vec_for_each(pin, &device->pins)
		orders_add(orders, (struct order_key){ pin->peer, pin->port }, (struct order){});
	vec_for_each(job, &device->agent->jobs) {
		vec_for_each(slot, &(*job)->slots) {
			uint16_t port = steer_slot_port(device->steer, slot);

			if (slot->device == device && !device_find_pin(device, &slot->peer))
				orders_add(orders, (struct order_key){ slot->peer, port },
					   (struct order){ *job, slot->load, port != slot->port,
							   slot->joint, 0 });
		}
	}
}

static struct order *orders_find(const struct orders *orders, const struct addr *peer,
				 uint16_t port)
{
	uint32_t i = intern_find(&orders->keys, &(struct order_key){ *peer, port });

	return i == INTERN_NONE ? NULL : &orders->list.at[i];
}

static json_t *order_reason(const struct order *order, bool same_leaf)
{
	if (!order->job)
		return json_string("pinned by the operator");
	if (order->job->learned && !order->joint)
		return json_string("learned from the traffic, and not placed yet");
	if (same_leaf)
		return json_string("it stays under one leaf: nothing to steer");
	if (order->detoured)
		return json_string("its planned path is bad; see 'rocemp link show'");
	if (!order->job->planned)
		return json_string("from an earlier plan, until the job is planned again");
	if (order->joint)
		return json_sprintf("the cluster's plan: its busiest link has a load of %.3g",
				    order->load);
	if (order->job->open_ended)
		return json_sprintf("scheme %s picks this path for the pair", order->job->scheme);
	return json_sprintf("scheme %s: its busiest link has a load of %.3g", order->job->scheme,
			    order->load);
}

static json_t *flow_row(const struct device *device, const struct addr *peer, uint16_t port,
			bool busy, const struct order *order, const char *state, json_t *reason)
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
		order && order->job ? order->job->name : NULL, "port",
		port ? json_integer(port) : NULL, "label",
		port ? json_integer(roce_port_to_label(port)) : NULL, "hops", hops, "reason",
		reason);
}

static json_t *flow_live_reason(const struct device *device, const struct order *order,
				const struct qp_info *qp)
{
	json_t *reason = steer_flow_reason(device->steer, qp);

	if (reason)
		return reason;
	if (order)
		return order_reason(order, !qp->steered);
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

static json_t *flow_live_row(const struct device *device, const struct orders *orders,
			     struct qp_info *qp)
{
	struct order *order = orders_find(orders, &qp->peer, qp->steered ? qp->port : 0);
	bool busy = phases_measure(device->phases, qp) && qp->bytes;
	json_t *row;

	if (order && order->nr_waiting)
		order->nr_waiting--;
	row = flow_row(device, &qp->peer, qp->port, busy, order,
		       qp->steered ? "steered" : "unsteered", flow_live_reason(device, order, qp));
	json_object_update_new(row, flow_qp_json(device->act, qp));
	json_object_update_new(row, json_pack("{sI sI}", "packets", (json_int_t)qp->packets,
					      "bytes", (json_int_t)qp->bytes));
	return row;
}

int flow_show(const struct request *request, struct device *device, json_t *rows)
{
	struct orders orders = { .keys = INTERN_INIT(struct order_key) };
	struct qp_list qps = {};
	int ret = device->act->ops->list(device->act, &qps, request->err);

	orders_collect(&orders, device);
	vec_for_each(qp, &qps)
		if (request_wants(request, &qp->peer))
			json_array_append_new(rows, flow_live_row(device, &orders, qp));
	vec_for_each(order, &orders.list) {
		const struct order_key *key = intern_key(&orders.keys, order - orders.list.at);

		for (uint32_t i = 0; i < order->nr_waiting && request_wants(request, &key->peer);
		     i++)
			json_array_append_new(rows,
					      flow_row(device, &key->peer, key->port, false, order,
						       "planned", order_reason(order, !key->port)));
	}
	intern_free(&orders.keys);
	vec_free(&orders.list);
	vec_free(&qps);
	return ret;
}
