// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds how many switches away a peer is. Its "port unreachable" quotes what is left of a probe's
 * TTL. If that reply does not come, TCP connections are tried too.
 */
#include "engine/paths/tracer.h"

#include <errno.h>

#define DISTANCE_TRIES 6
#define DISTANCE_TRIES_ALONE 2 /* before it knocks too */
#define DISTANCE_GAP (700 * USEC_PER_MSEC)
#define DISTANCE_QUIET (4 * USEC_PER_SEC)

void peer_stop_knock(struct tracer *tracer, struct tracee *peer)
{
	if (!peer->knock)
		return;
	tracer->io->ops->knock_close(peer->knock);
	tracer->nr_knocks--;
	peer->knock = NULL;
}

void peer_hear_distance(struct tracer *tracer, struct tracee *peer, const struct trace_reply *reply)
{
	if (reply->verdict != TRACE_ARRIVED) {
		peer_end(tracer, peer, "a router reports that it is unreachable", false);
		return;
	}
	tracer->arrived_at = io_now(tracer->io);
	/* Behind a busy host's own queue, the first probes would otherwise all seem lost. */
	if (reply->probe.src_port == peer->distance_port)
		tracer->rtt = MAX(tracer->rtt, tracer->arrived_at - peer->distance_asked_at);
	else
		tracer->rtt = MAX(tracer->rtt, tracer->arrived_at - peer->distance_began_at);
	peer_set_distance(tracer, peer, DISTANCE_TTL - reply->probe.ttl);
}

static void tracer_hear_knock(void *context, const struct addr *addr, uint32_t nr_hops)
{
	peer_set_distance(context, tracer_peer(context, addr), nr_hops);
}

/* Only for this host's own peers, and only through its own NIC. */
static void peer_knock(struct tracer *tracer, struct tracee *peer)
{
	struct knock_config config = { &tracer->device->nic, peer->trace.peer, DISTANCE_PORT,
				       tracer_hear_knock, tracer };

	if (peer->for_other || tracer->rail || peer->knock || tracer->nr_knocks == MAX_KNOCKS)
		return;
	peer->knock = tracer->io->ops->knock_open(tracer->io, &config);
	tracer->nr_knocks += peer->knock != NULL;
}

/* Hosts limit their replies too, so a peer is given up only once no peer answers. */
static void peer_ask_distance(struct tracer *tracer, struct tracee *peer, uint64_t now)
{
	struct search_probe probe = { .port = tracer_any_port(tracer) };
	int ret;

	if (peer->distance_tries == DISTANCE_TRIES_ALONE)
		peer_knock(tracer, peer);
	if (peer->distance_tries >= DISTANCE_TRIES && now - tracer->arrived_at > DISTANCE_QUIET &&
	    !(peer->knock && tracer->io->ops->knock_state(peer->knock) == KNOCK_ANSWERED)) {
		peer_end(tracer, peer, "it does not answer", false);
		return;
	}
	peer->distance_began_at = peer->distance_tries++ ? peer->distance_began_at : now;
	peer->distance_asked_at = now;
	peer->distance_port = probe.port;
	peer->distance_due = now + DISTANCE_GAP + rng_below(&tracer->rng, DISTANCE_GAP / 2);
	peer_dequeue(tracer, peer);
	peer_requeue(tracer, peer);
	ret = probe_send(tracer, peer, &probe);
	if (ret == -ENETUNREACH || ret == -EHOSTUNREACH || ret == -EACCES)
		peer_end(tracer, peer, "this host has no route to it", false);
}

uint64_t tracer_ask_distances(struct tracer *tracer, uint64_t now)
{
	uint64_t due = UINT64_MAX;

	for (enum queue i = QUEUE_DISTANCE; i <= QUEUE_DISTANCE_BACKGROUND; i++) {
		typeof(*tracer->queues) *queue = &tracer->queues[i];

		if (queue->n && now >= MAX(tracer->distance_due, queue->at[0]->distance_due)) {
			tracer->distance_due = now + GAP_MIN;
			peer_ask_distance(tracer, queue->at[0], now);
		}
		if (queue->n)
			due = MIN(due, MAX(tracer->distance_due, queue->at[0]->distance_due));
	}
	return due;
}
