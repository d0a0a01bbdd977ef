// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/views.h"
#include "model/roce.h"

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

int path_show(struct request *request)
{
	device_for_each_peer(peer, request->device) {
		if (!peer->trace || !request_wants(request, &peer->addr))
			continue;
		for (uint32_t path = 0; path < peer->trace->paths.n; path++)
			json_array_append_new(request->rows,
					      path_row(request->device, peer->trace, path));
	}
	return 0;
}
