// SPDX-License-Identifier: GPL-2.0-only
/* The peers that are asked for, and their traces. */
#include "lib/loop.h"
#include "observe/tracer_private.h"

#define RETRY_AFTER (30 * USEC_PER_SEC)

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

const struct trace *tracer_want(struct tracer *tracer, const struct addr *addr, bool fresh,
				struct error *err)
{
	struct peer *peer = tracer_peer(tracer, addr) ?: tracer_add(tracer, addr, err);

	if (!peer)
		return NULL;
	peer->wanted_at = loop_now();
	peer->leisurely = false;
	if (fresh || (peer->trace.failure ? peer->wanted_at - peer->ended_at > RETRY_AFTER :
					    !peer->known || peer->outdated))
		peer_start(tracer, peer);
	return &peer->trace;
}

const struct trace *tracer_want_some_day(struct tracer *tracer, const struct addr *addr)
{
	struct peer *peer = tracer_peer(tracer, addr);
	const struct trace *trace;
	struct error ignored;

	if (tracer->queue.n) {
		if (peer)
			peer->wanted_at = loop_now();
		return peer ? &peer->trace : NULL;
	}
	trace = tracer_want(tracer, addr, false, &ignored);
	if (trace)
		tracer_peer(tracer, addr)->leisurely = trace->running;
	return trace;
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

	if (!peer)
		return;
	peer->wanted_at = loop_now();
	*vec_push(&peer->kept) = port;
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
