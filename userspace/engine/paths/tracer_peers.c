// SPDX-License-Identifier: GPL-2.0-only
/* The peers that are asked for, and their traces. */
#include "linux/loop.h"
#include "engine/paths/tracer_private.h"

#define RETRY_AFTER (30 * USEC_PER_SEC)
#define KEPT_MAX 256

struct peer *tracer_peer(const struct tracer *tracer, const struct addr *addr)
{
	uint32_t i = intern_find(&tracer->index, addr);

	return i == INTERN_NONE ? NULL : tracer->peers.at[i];
}

static struct peer *tracer_add(struct tracer *tracer, const struct addr *addr, struct error *err)
{
	struct peer *peer;

	if (!tracer_socket(tracer, addr)->icmp) {
		error_set(err, "%s has no routable IPv%d address to reach %s from; give it one",
			  tracer->config.nic->name, addr_family(addr) == AF_INET ? 4 : 6,
			  addr_str(addr));
		return NULL;
	}
	if (!addr_is_routable(addr)) {
		error_set(err, "%s is not the routable address of a host; give that of its NIC",
			  addr_str(addr));
		return NULL;
	}
	if (tracer->peers.n == TRACER_MAX_PEERS) {
		error_set(err, "%s has reached the limit of %d peers; delete a job",
			  tracer->config.nic->name, TRACER_MAX_PEERS);
		return NULL;
	}
	peer = *vec_push(&tracer->peers) = xcalloc(1, sizeof(*peer));
	peer->trace.peer = *addr;
	intern_add(&tracer->index, addr);
	loop_hasten(tracer->upkeep, CHECK_GAP);
	return peer;
}

static void peer_want(struct tracer *tracer, struct peer *peer, bool fresh)
{
	bool due = !peer->known || peer->outdated;

	peer->wanted_at = loop_now();
	if (peer->trace.failure)
		due = peer->wanted_at - peer->ended_at > RETRY_AFTER;
	if (fresh || due)
		peer_start(tracer, peer);
	peer_requeue(tracer, peer);
}

const struct trace *tracer_want(struct tracer *tracer, const struct addr *addr, bool fresh,
				struct error *err)
{
	struct peer *peer = tracer_peer(tracer, addr) ?: tracer_add(tracer, addr, err);

	if (!peer)
		return NULL;
	peer->own_wanted_at = loop_now();
	peer->leisurely = peer->for_other = false;
	peer_want(tracer, peer, fresh);
	return &peer->trace;
}

const struct trace *tracer_want_for_other(struct tracer *tracer, const struct addr *addr,
					  struct error *err)
{
	struct peer *peer = tracer_peer(tracer, addr) ?: tracer_add(tracer, addr, err);

	if (!peer)
		return NULL;
	peer->for_other |= peer->leisurely;
	peer->leisurely = false;
	peer_want(tracer, peer, false);
	return &peer->trace;
}

static bool tracer_is_idle(const struct tracer *tracer)
{
	for (enum queue i = 0; i < NR_QUEUES; i++)
		if (tracer->queues[i].n)
			return false;
	return true;
}

const struct trace *tracer_want_some_day(struct tracer *tracer, const struct addr *addr)
{
	struct peer *peer = tracer_peer(tracer, addr);
	struct error ignored;

	if (!tracer_is_idle(tracer)) {
		if (peer)
			peer->wanted_at = loop_now();
		return peer ? &peer->trace : NULL;
	}
	peer = peer ?: tracer_add(tracer, addr, &ignored);
	if (!peer)
		return NULL;
	peer_want(tracer, peer, false);
	peer->leisurely = peer->trace.running;
	peer_requeue(tracer, peer);
	return &peer->trace;
}

void tracer_cancel(struct tracer *tracer, const struct addr *addr)
{
	struct peer *peer = tracer_peer(tracer, addr);

	if (!peer || !peer->trace.running)
		return;
	peer_drop_search(tracer, peer);
	if (!peer->known)
		paths_free(&peer->trace.paths);
	peer->own_wanted_at = 0;
	peer->wanted_at = loop_now() - IN_USE;
	peer_end(tracer, peer, NULL, false);
}

void tracer_urge(struct tracer *tracer, const struct addr *addr)
{
	struct peer *peer = tracer_peer(tracer, addr);

	if (peer)
		peer->urgent = peer->trace.running;
}

void tracer_keep(struct tracer *tracer, const struct addr *addr, uint16_t port)
{
	struct error ignored;
	struct peer *peer = tracer_peer(tracer, addr) ?: tracer_add(tracer, addr, &ignored);
	struct kept_port *slot = NULL;

	if (!peer)
		return;
	peer->wanted_at = loop_now();
	vec_for_each(kept, &peer->kept) {
		if (kept->port == port || !slot || kept->kept_at < slot->kept_at)
			slot = kept;
		if (kept->port == port)
			break;
	}
	if (!slot || (slot->port != port && peer->kept.n < KEPT_MAX))
		slot = vec_push(&peer->kept);
	if (slot->port != port)
		*slot = (struct kept_port){ .port = port };
	slot->kept_at = peer->wanted_at;
}

bool tracer_port_is_dead(struct tracer *tracer, const struct addr *addr, uint16_t port)
{
	struct peer *peer = tracer_peer(tracer, addr);
	const struct paths *paths = peer ? &peer->trace.paths : NULL;

	if (!peer || !peer->known || peer->trace.failure || paths->dead <= 0 || paths->loose ||
	    paths_are_partial(paths) || paths_find_port(paths, port) >= 0)
		return false;
	vec_for_each(kept, &peer->kept) {
		if (kept->port != port)
			continue;
		if (kept->searched)
			return !peer->trace.running;
		peer->outdated = true;
		peer_start(tracer, peer);
	}
	return false;
}

const struct trace *tracer_find(const struct tracer *tracer, const struct addr *addr)
{
	struct peer *peer = tracer_peer(tracer, addr);

	return peer ? &peer->trace : NULL;
}

const struct trace *tracer_nth(const struct tracer *tracer, size_t n)
{
	return n < tracer->peers.n ? &tracer->peers.at[n]->trace : NULL;
}
