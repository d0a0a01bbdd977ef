// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/views.h"
#include "engine/state/naming.h"
#include "model/roce.h"

void path_add_hops(json_t *row, const struct peer *peer, int path)
{
	const struct paths *paths = &peer->paths;

	json_object_set_new(row, "hops",
			    path < 0 ?
				    json_null() :
				    addrs_json(path_hops(paths, path), path_nr_hops(paths, path)));
	json_object_set_new(row, "hop_names",
			    path < 0 ? json_null() : device_hop_names(peer->device, paths, path));
	json_object_set_new(row, "bad_link", path_bad_link(peer, path));
}

static json_t *path_row(const struct peer *peer, uint32_t path)
{
	const struct device *device = peer->device;
	const struct trace *trace = peer->trace;
	uint16_t port = trace->paths.ports[path][PORT_ROCE];
	struct path_ends ends = path_ends(&trace->paths, path);
	json_t *row =
		json_pack("{ss so si si}", "dev", device->nic.name, "peer", addr_json(&trace->peer),
			  "port", port, "label", roce_port_to_label(port));

	if (ends.near)
		json_object_set_new(row, "member",
				    json_string(device->nic.bond.members[ends.near - 1].name));
	if (ends.far)
		json_set_count(row, "peer_member", ends.far - 1);
	path_add_hops(row, peer, (int)path);
	json_object_set_new(row, "state",
			    json_string(health_state_name(
				    health_path(device->health, &peer->addr, path).state)));
	json_set_count(row, "trace_probes", trace->probes);
	json_set_count(row, "trace_replies", trace->replies);
	json_object_set_new(row, "trace_seconds", json_real((double)trace->usec / USEC_PER_SEC));
	return row;
}

int path_show(struct request *request)
{
	device_for_each_peer(peer, request->device) {
		if (!peer->trace || !request_wants(request, &peer->addr))
			continue;
		for (uint32_t path = 0; path < MIN(peer->trace->paths.n, peer->paths.n); path++)
			json_array_append_new(request->rows, path_row(peer, path));
	}
	return 0;
}
