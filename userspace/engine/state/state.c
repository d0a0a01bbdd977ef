// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/state.h"

#include "engine/state/naming.h"

#define PEER_LINGERS (60 * USEC_PER_SEC)
/* Changes that come close together are applied together. */
#define RULES_DELAY (20 * USEC_PER_MSEC)

static const struct {
	const char *cause, *text;
} move_reasons[] = {
	[REASON_NONE] = { "plan", "its plan or pin changed" },
	[REASON_DEAD] = { "dead", "its path was dead" },
	[REASON_UNSTABLE] = { "unstable", "its path had failed lately" },
	[REASON_LOSSY] = { "lossy", "its path lost packets" },
	[REASON_STALLED] = { "stalled", "its packets went unanswered" },
	[REASON_QUEUE] = { "queue", "its path had a queue" },
	[REASON_UNPROBED] = { "unprobed", "no probe covered the port that it had" },
	[REASON_PLAN] = { "plan", "its plan or pin names this path" },
	[REASON_HEALED] = { "healed", "its former path works again" },
	[REASON_DRAINED] = { "drained", "its path was drained" },
	[REASON_SUSPECT] = { "suspect", "a path was dead, and its port may have taken that one" },
	[REASON_RAIL] = { "rail", "another rail had less to send" },
};

struct peer *peer_find(const struct device *device, const struct addr *addr)
{
	struct peer *peer;

	HASH_FIND(hh, device->peers, addr, sizeof(*addr), peer);
	return peer;
}

struct peer *peer_get(struct device *device, const struct addr *addr)
{
	struct peer *peer = peer_find(device, addr);

	if (!peer) {
		peer = xcalloc(1, sizeof(*peer));
		peer->addr = *addr;
		peer->device = device;
		HASH_ADD(hh, device->peers, addr, sizeof(*addr), peer);
	}
	peer->used_us = io_now(device->io);
	return peer;
}

static void peer_remove(struct device *device, struct peer *peer)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it takes the head to have a predecessor. */
	HASH_DEL(device->peers, peer);
	paths_free(&peer->paths);
	paths_free(&peer->viewed);
	vec_free(&peer->view.paths);
	vec_free(&peer->alt_routes);
	free(peer);
}

static bool peer_is_in_use(const struct peer *peer)
{
	for (int rail = 0; rail < DEVICE_MAX_RAILS; rail++)
		if (peer->tracees[rail])
			return true;
	return peer->nr_qps || peer->pin || peer->rule.plan_id ||
	       io_now(peer->device->io) - peer->used_us < PEER_LINGERS;
}

int peer_check_untraced(const struct peer *peer, struct error *why)
{
	const struct trace *trace = peer->trace;

	if (!peer->probed || !trace->paths.n || trace->paths.dead <= 0 || trace->stale)
		return 0;
	return error_set(why, "about %.0f%% of source ports get no packet through to %s%s",
			 100 * trace->paths.dead, addr_str(&peer->addr),
			 silent_link_format(peer->device, &trace->paths).text);
}

void peer_share_paths(const struct peer *peer, struct paths *paths)
{
	paths_share(paths, &peer->trace->paths);
	for (uint32_t i = 0; i < paths->n; i++)
		paths_set_speed(paths, i,
				health_path(peer->device->health, &peer->addr, i).speed ?: 1);
}

static struct qp_key qp_key_of(const struct device *device, const struct qp_info *info)
{
	return (struct qp_key){ info->peer, info->peer_qpn, device->ops->counts ? 0 : info->qpn };
}

struct queue_pair *qp_find(const struct device *device, const struct qp_info *info)
{
	struct qp_key key = qp_key_of(device, info);
	struct queue_pair *qp;

	HASH_FIND(hh, device->qps, &key, sizeof(key), qp);
	return qp;
}

struct queue_pair *qp_get(struct device *device, const struct qp_info *info)
{
	struct queue_pair *qp = qp_find(device, info);

	if (!qp) {
		qp = xcalloc(1, sizeof(*qp));
		qp->key = qp_key_of(device, info);
		qp->peer = peer_get(device, &info->peer);
		qp->peer->nr_qps++;
		meter_add(&qp->metered, &(struct qp_name){ info->peer, info->peer_qpn },
			  io_now(device->io));
		HASH_ADD(hh, device->qps, key, sizeof(qp->key), qp);
	}
	qp->info = *info;
	return qp;
}

void qp_remove(struct queue_pair *qp)
{
	struct device *device = qp->peer->device;

	qp->peer->nr_qps--;
	qp->peer->used_us = io_now(device->io);
	HASH_DEL(device->qps, qp);
	free(qp);
}

json_t *move_order_text(const struct move_order *order, const char *prefix)
{
	const char *text = move_reasons[order->reason].text;

	if (order->unpaused)
		return json_sprintf("%s%s; it never paused, so packets may have been sent again",
				    prefix, text);
	if (order->reason == REASON_QUEUE && order->queue_ns)
		return json_sprintf("%s%s of %.4g ms", prefix, text,
				    (double)order->queue_ns / NSEC_PER_MSEC);
	return json_sprintf("%s%s", prefix, text);
}

const char *move_order_cause(const struct move_order *order)
{
	return move_reasons[order->reason].cause;
}

static void device_expire(void *context)
{
	struct device *device = context;

	device_for_each_peer(peer, device) {
		if (peer_is_in_use(peer))
			continue;
		engine_tell(device->engine, peer_close, peer);
		peer_remove(device, peer);
	}
	health_forget(device->health, device_now_ns(device));
	timer_arm(&device->expiry, PEER_LINGERS);
}

struct device *device_new(struct engine *engine, const struct nic *nic, size_t number)
{
	struct device *device = xcalloc(1, sizeof(*device));

	device->engine = engine;
	device->io = engine->io;
	device->nic = *nic;
	device->number = number;
	device->health = health_create(&(struct health_config){});
	device->act_counters = json_object();
	device->act_tunables = json_object();
	meter_init(&device->meter);
	tunables_reset(device->tunables, MAX(engine->config.nr_devs, 1));
	timer_init(&device->expiry, device->io, device_expire, device);
	timer_arm(&device->expiry, PEER_LINGERS);
	return device;
}

void device_free(struct device *device, bool keep)
{
	const struct feature *const *features = device->engine->features;
	size_t n = 0;

	device->started = false;
	while (features[n])
		n++;
	while (n--)
		if (features[n]->device_close)
			features[n]->device_close(device, keep);
	device_for_each_qp(qp, device)
		qp_remove(qp);
	device_for_each_peer(peer, device)
		peer_remove(device, peer);
	timer_free(&device->expiry);
	health_destroy(device->health);
	meter_free(&device->meter);
	collective_free(&device->learned);
	json_decref(device->unconfigured);
	json_decref(device->act_counters);
	json_decref(device->act_tunables);
	free(device);
}

struct device *engine_device(const struct engine *engine, const struct addr *local)
{
	vec_for_each(device, &engine->devices)
		if (addr_equal(device_addr(*device, local), local))
			return *device;
	return NULL;
}

int engine_may_steer(const struct engine *engine, struct error *err)
{
	if (engine->config.observe)
		return error_set(err, "the agent only observes; restart it with mode steer");
	return 0;
}

int engine_apply(struct engine *engine, struct error *err)
{
	vec_for_each(device, &engine->devices)
		if ((*device)->started && engine_try(engine, device_apply, *device, err))
			return -1;
	return 0;
}

void device_outdate_rules(struct device *device)
{
	if (device->started)
		timer_hasten(&device->rules_timer, RULES_DELAY);
}

int device_list_qps(struct device *device, bool afresh, struct error *err)
{
	if (afresh || !device->listed_us)
		engine_tell(device->engine, device_list, device);
	if (*device->unlisted.text && err)
		*err = device->unlisted;
	return *device->unlisted.text ? -1 : 0;
}

int device_read(struct device *device, struct error *err)
{
	return engine_try(device->engine, device_read, device, err);
}

int device_check_actuator(const struct device *device, struct error *why)
{
	return device->io->ops->actuator_check(device->io, &device->nic, device->ops, why);
}

const char *device_rail_name(const struct device *device, uint8_t rail)
{
	const struct bond *bond = &device->nic.bond;

	if (rail && rail <= bond->nr_members)
		return bond->members[rail - 1].name;
	return rail < DEVICE_MAX_RAILS && device->alt_nics[rail] ?
		       device->alt_nics[rail]->nic.name :
		       NULL;
}
