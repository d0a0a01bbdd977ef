// SPDX-License-Identifier: GPL-2.0-only
/* Tells the resolver which paths the policy shuns, and the policy which paths the rules name. */
#include "engine/steer/rules.h"
#include "engine/steer/steer_private.h"

const struct policy_path *steer_path_views(const struct steer *steer, const struct addr *addr,
					   const struct paths *paths)
{
	const struct steer_peer *peer = steer_find_peer(steer, addr);

	return peer && paths_identical(&peer->paths, paths) ? peer->view.paths.at : NULL;
}

bool steer_moves_qps(const struct steer *steer)
{
	return steer->policy->judge;
}

static void peer_track_shunned(struct steer *steer, struct steer_peer *peer)
{
	uint64_t id = 0, speeds_id = 0;

	vec_for_each(path, &peer->view.paths) {
		uint64_t path_id = peer->paths_id + ((uint64_t)path->port << 32);

		if (path->shunned && path->health.state >= HEALTH_LOSSY &&
		    path->health.state != HEALTH_SILENT)
			id = mix64(id + path_id) | 1ULL << 63;
		if (path->health.speed && path->health.speed < 1)
			speeds_id = hash_bytes(&path->health.speed, sizeof(path->health.speed),
					       speeds_id + path->port);
	}
	if (speeds_id != peer->speeds_id)
		device_speeds_changed(steer->device);
	peer->speeds_id = speeds_id;
	if (id == peer->shunned_id)
		return;
	peer->shunned_id = id;
	steer->rules_stale = true;
	steer_tell_detour(steer, peer);
}

static void peer_read_rule(struct steer_peer *peer, const struct peer_rule *rule)
{
	const struct resolution *resolution = rule ? &rule->resolution : &(struct resolution){};
	bool pinned = resolution->reason == PORTS_PINNED || resolution->reason == PORTS_PIN_AVOIDED;
	uint64_t id = 0;

	peer->view.pinned = pinned;
	peer->view.plan_id = 0;
	peer->view.planned_load = 0;
	vec_for_each(path, &peer->view.paths)
		path->nr_planned = 0;
	if (!rule || (!pinned && !reason_is_plan(resolution->reason)))
		return;
	for (uint32_t i = 0; i < resolution->nr_ports; i++) {
		int path = paths_find_port(&peer->paths, resolution->ports[i]);

		if (path >= 0 && !peer->view.paths.at[path].nr_planned++)
			id += mix64(path + 1);
	}
	peer->view.plan_id = mix64(id + rule->plan_id + peer->paths_id) | 1;
	peer->view.planned_load = rule->load;
}

void steer_detours_update(struct steer *steer)
{
	struct device *device = steer->device;

	vec_for_each(peer, &steer->peers)
		peer_track_shunned(steer, peer);
	/* The policy is about to move QPs off the bad paths, and must see where the rules send
	 * them. */
	if (steer->rules_stale)
		rules_due(NULL, 0, device);
	steer->rules_stale = false;
	vec_for_each(peer, &steer->peers)
		peer_read_rule(peer, rules_find(&device->rules, &peer->addr));
}
