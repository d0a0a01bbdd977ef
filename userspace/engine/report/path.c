// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/request.h"
#include "linux/loop.h"
#include "base/text.h"
#include "model/roce.h"

int path_trace(const struct request *request, struct device *device, json_t *rows)
{
	bool fresh = json_is_true(json_object_get(request->args, "fresh"));
	const struct trace *trace =
		tracer_want(device->tracer, &request->peer, fresh, request->err);

	if (!trace)
		return -1;
	json_array_append_new(rows, json_pack("{ss sb ss? si}", "dev", device->nic.name, "running",
					      trace->running, "failure", trace->failure, "paths",
					      trace->paths.n));
	return 0;
}

static json_t *path_row(const struct device *device, const struct trace *trace, uint32_t path)
{
	uint16_t port = trace->paths.ports[path][PORT_ROCE];
	struct path_ends ends = path_ends(&trace->paths, path);

	return json_pack(
		"{ss* so* ss so si si so sI sI sf}", "member",
		ends.near ? device->nic.bond.members[ends.near - 1].name : NULL, "peer_member",
		ends.far ? json_integer(ends.far - 1) : NULL, "dev", device->nic.name, "peer",
		addr_json(&trace->peer), "port", port, "label", roce_port_to_label(port), "hops",
		addrs_json(path_hops(&trace->paths, path), trace->paths.nr_hops), "trace_probes",
		(json_int_t)trace->probes, "trace_replies", (json_int_t)trace->replies,
		"trace_seconds", (double)trace->usec / USEC_PER_SEC);
}

int path_show(const struct request *request, struct device *device, json_t *rows)
{
	const struct trace *trace;

	for (size_t i = 0; (trace = tracer_nth(device->tracer, i)); i++)
		for (uint32_t path = 0;
		     request_wants(request, &trace->peer) && path < trace->paths.n; path++)
			json_array_append_new(rows, path_row(device, trace, path));
	return 0;
}

int path_pin(const struct request *request, struct device *device, json_t *rows)
{
	json_int_t port = json_integer_value(json_object_get(request->args, "port"));

	if (!addr_is_routable(&request->peer) || port > UINT16_MAX ||
	    (port && port < ROCE_PORT_MIN))
		return error_set(request->err, "give a routable peer, and a port from %d to %d",
				 ROCE_PORT_MIN, UINT16_MAX);
	if (addr_is_none(device_addr(device, &request->peer)))
		return error_set(request->err, "%s has no address to reach %s from; give --dev",
				 device->nic.name, addr_str(&request->peer));
	if (device_pin(device, &request->peer, port, request->err))
		return -1;
	if (port)
		json_array_append_new(rows, json_pack("{ss so sI si}", "dev", device->nic.name,
						      "peer", addr_json(&request->peer), "port",
						      port, "label", roce_port_to_label(port)));
	return 0;
}
