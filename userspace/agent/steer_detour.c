// SPDX-License-Identifier: GPL-2.0-only
/* Keeps new QPs off bad paths, by way of the rules. Every actuator can do that much. */
#include "agent/job.h"
#include "agent/steer_private.h"

/* An actuator that sees packets applies a new rule to live QPs too, which "static" forbids. */
static bool detours_allowed(const struct steer *steer)
{
	return steer->policy->judge || !steer->ops->spread;
}

static bool port_is_shunned(const struct steer_peer *peer, uint16_t port)
{
	int path = paths_find_port(&peer->paths, port);

	return path >= 0 && peer->view.paths.at[path].shunned;
}

/* The first path that is not shunned, from @start on. There always is one. */
static const struct policy_path *next_good_path(const struct steer_peer *peer, size_t start)
{
	const struct policy_path *path;

	do
		path = &peer->view.paths.at[start++ % peer->view.paths.n];
	while (path->shunned);
	return path;
}

uint16_t steer_slot_port(const struct steer *steer, const struct slot *slot)
{
	const struct steer_peer *peer = steer_find_peer(steer, &slot->peer);

	if (!peer || !peer->shunned_id || !port_is_shunned(peer, slot->port))
		return slot->port;
	for (size_t i = 0; i < SLOT_SPARES && slot->spares[i]; i++)
		if (!port_is_shunned(peer, slot->spares[i]))
			return slot->spares[i];
	return next_good_path(peer, mix64(slot->port))->port;
}

bool steer_next_detour(const struct steer *steer, size_t *cursor, struct rule *rule)
{
	const struct steer_peer *peer;
	size_t start;

	/* Where there are spreads, they serve. */
	if (steer->ops->spread)
		return false;
	while (*cursor < steer->peers.n && !steer->peers.at[*cursor].shunned_id)
		++*cursor;
	if (*cursor == steer->peers.n)
		return false;
	peer = &steer->peers.at[(*cursor)++];
	*rule = (struct rule){ .peer = peer->addr };
	/* A peer's first QP takes the first port, which must not be the same spine for everyone. */
	start = peer->shunned_id % peer->paths.n;
	for (size_t i = 0; i < peer->paths.n && rule->nr_ports < RULE_MAX_PORTS; i++) {
		const struct policy_path *path = &peer->view.paths.at[(start + i) % peer->paths.n];

		if (!path->shunned)
			rule->ports[rule->nr_ports++] = path->port;
	}
	return true;
}

static void peer_track_shunned(struct steer *steer, struct steer_peer *peer)
{
	uint64_t id = 0;

	vec_for_each(path, &peer->view.paths)
		if (path->shunned && path->health.state >= HEALTH_LOSSY &&
		    path->health.state != HEALTH_SILENT && detours_allowed(steer) &&
		    !peer->view.pinned)
			id = mix64(id + peer->paths_id + ((uint64_t)path->port << 32)) | 1ULL << 63;
	if (id == peer->shunned_id)
		return;
	peer->shunned_id = id;
	steer->rules_stale = true;
	steer_tell_detour(steer, peer);
}

static void peer_add_planned(struct steer_peer *peer, uint16_t port, double load)
{
	int path = paths_find_port(&peer->paths, port);

	if (path >= 0)
		peer->view.paths.at[path].nr_planned++;
	peer->view.plan_id = mix64((peer->view.plan_id ?: peer->paths_id << 16) + port) | 1;
	peer->view.planned_load = MAX(peer->view.planned_load, load);
}

static void peers_clear_plans(struct steer *steer)
{
	vec_for_each(peer, &steer->peers) {
		peer->view.plan_id = 0;
		peer->view.planned_load = 0;
		peer->view.pinned = false;
		vec_for_each(path, &peer->view.paths)
			path->nr_planned = 0;
	}
}

static void peers_add_job(struct steer *steer, const struct job *job)
{
	vec_for_each(slot, &job->slots) {
		struct steer_peer *peer = steer_find_peer(steer, &slot->peer);

		if (peer && !peer->view.pinned && slot->device == steer->device && slot->port)
			peer_add_planned(peer, steer_slot_port(steer, slot),
					 job->open_ended ? 1 : slot->load);
	}
}

void steer_detours_update(struct steer *steer)
{
	struct device *device = steer->device;
	struct error ignored;

	peers_clear_plans(steer);
	vec_for_each(pin, &device->pins) {
		struct steer_peer *peer = steer_find_peer(steer, &pin->peer);

		if (!peer)
			continue;
		peer->view.pinned = true;
		peer_add_planned(peer, pin->port, 1);
	}
	vec_for_each(peer, &steer->peers)
		peer_track_shunned(steer, peer);
	vec_for_each(job, &device->agent->jobs)
		peers_add_job(steer, *job);
	if (steer->rules_stale)
		steer->rules_stale = device_apply(device, &ignored);
}
