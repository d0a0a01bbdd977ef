// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>

#include "linux/loop.h"
#include "model/roce.h"
#include "engine/paths/tracer_private.h"

#define MAX_ACTIVE 8

/* Switches police their replies, so the pace follows the losses. */
#define GAP_MIN (2 * USEC_PER_MSEC)
#define GAP_START (10 * USEC_PER_MSEC)
#define GAP_TELLING (200 * USEC_PER_MSEC)
#define GAP_MAX (400 * USEC_PER_MSEC)
#define GAP_LEISURELY (50 * USEC_PER_MSEC)
/* Linux answers one host once a second, so after this long it has a reply to give. */
#define LIMITER_REST (1100 * USEC_PER_MSEC)
#define TIMEOUT_MIN (200 * USEC_PER_MSEC)
#define TIMEOUT_MAX (3 * USEC_PER_SEC)

/* The peer's "port unreachable" quotes what is left of this TTL, which gives the distance. */
#define DISTANCE_TTL 32
#define DISTANCE_PORT 33434
#define DISTANCE_TRIES 6
#define DISTANCE_TRIES_ALONE 2 /* before it knocks too */
#define DISTANCE_GAP (700 * USEC_PER_MSEC)
#define DISTANCE_QUIET (4 * USEC_PER_SEC)

/* Enough to find a few paths from behind a busy host's own queue. */
#define HEAD_START (4 * USEC_PER_SEC)

#define KEEP_FOR (60 * USEC_PER_SEC)

#define PORTS_AN_EXIT (ROCE_NR_PORTS / 8)

/* A reply quotes this. It tells the hop, and that the probe is ours and of the present search. */
uint16_t probe_id(const struct tracer *tracer, const struct peer *peer, uint16_t port, uint8_t hop)
{
	uint64_t seed = mix64(tracer->secret ^ peer->started_at) + port;

	return (hash_bytes(&peer->trace.peer, sizeof(struct addr), seed) & ~ID_TTL_MASK) | ID_SET |
	       hop;
}

/* A TTL of 0 asks for the distance. */
int probe_send_as(struct tracer *tracer, struct peer *peer, const struct search_probe *probe,
		  uint32_t qpn, uint16_t id)
{
	static const uint16_t dst_ports[NR_PORT_KINDS] = { ROCE_UDP_PORT, ROCEMP_PORT };
	struct trace_socket *sock = tracer_socket(tracer, &peer->trace.peer);
	struct trace_packet packet = {
		.src = sock->local,
		.dst = peer->trace.peer,
		.src_port = probe->port,
		.dst_port = probe->ttl ? dst_ports[probe->kind] : DISTANCE_PORT,
		.id = id,
		.qpn = qpn,
		.ttl = probe->ttl && probe->ttl != SEARCH_ENDS ? probe->ttl : DISTANCE_TTL,
	};

	tracer->counters.probes++;
	peer->trace.probes += peer->trace.running;
	return trace_socket_send(sock, &packet);
}

int probe_send(struct tracer *tracer, struct peer *peer, const struct search_probe *probe)
{
	return probe_send_as(tracer, peer, probe, 0,
			     probe_id(tracer, peer, probe->port, probe->ttl));
}

void peer_free_search(struct peer *peer)
{
	search_free(peer->search);
	audit_free(peer->audit);
	peer->search = NULL;
	peer->audit = NULL;
}

static struct knock *peer_find_knock(struct tracer *tracer, const struct peer *peer)
{
	for (struct knock *knock = tracer->knocks; knock < tracer->knocks + MAX_KNOCKS; knock++)
		if (knock_is_running(knock) && addr_equal(&knock->peer, &peer->trace.peer))
			return knock;
	return NULL;
}

static void peer_stop_knock(struct tracer *tracer, const struct peer *peer)
{
	struct knock *knock = peer_find_knock(tracer, peer);

	if (knock)
		knock_stop(knock);
}

static enum queue peer_choose_queue(const struct peer *peer)
{
	bool background = peer->leisurely || peer->for_other;

	if (!peer->trace.running)
		return QUEUE_NONE;
	if (peer->search)
		return background ? QUEUE_SEARCH_BACKGROUND : QUEUE_SEARCH;
	return background ? QUEUE_DISTANCE_BACKGROUND : QUEUE_DISTANCE;
}

static void peer_dequeue(struct tracer *tracer, struct peer *peer)
{
	typeof(*tracer->queues) *queue = &tracer->queues[peer->queue];
	size_t i = 0;

	if (peer->queue == QUEUE_NONE)
		return;
	while (queue->at[i] != peer)
		i++;
	memmove(&queue->at[i], &queue->at[i + 1], (--queue->n - i) * sizeof(struct peer *));
	peer->queue = QUEUE_NONE;
}

void peer_requeue(struct tracer *tracer, struct peer *peer)
{
	enum queue wanted = peer_choose_queue(peer);
	typeof(*tracer->queues) *queue = &tracer->queues[wanted];
	size_t i = queue->n;

	if (wanted == peer->queue)
		return;
	peer_dequeue(tracer, peer);
	if (wanted == QUEUE_NONE)
		return;
	if (peer->search && !queue->n && !tracer_is_searching(tracer)) {
		tracer->gap = GAP_START;
		tracer->send_due = 0;
	}
	(void)vec_push(queue);
	/* Those that wait for their distance are kept in the order in which they are due. */
	for (; !peer->search && i && queue->at[i - 1]->distance_due > peer->distance_due; i--)
		queue->at[i] = queue->at[i - 1];
	queue->at[i] = peer;
	peer->queue = wanted;
	loop_hasten(tracer->pace, 0);
}

void peer_start(struct tracer *tracer, struct peer *peer)
{
	if (peer->trace.running)
		return;
	peer->trace.running = true;
	tracer_end_visit(tracer, peer);
	peer->distance_tries = peer->distance_due = 0;
	peer->started_at = loop_now();
	peer->for_other = !peer->own_wanted_at || peer->started_at - peer->own_wanted_at >= IN_USE;
	if (!peer->known || peer->outdated)
		peer->trace.probes = peer->trace.replies = 0;
	peer_requeue(tracer, peer);
}

void peer_end(struct tracer *tracer, struct peer *peer, const char *failure, bool moved)
{
	peer_dequeue(tracer, peer);
	peer_stop_knock(tracer, peer);
	peer_free_search(peer);
	peer->ended_at = loop_now();
	peer->trace.running = peer->leisurely = peer->urgent = false;
	peer->trace.failure = failure;
	peer->trace.stale &= peer->outdated && !failure;
	tracer->config.changed(tracer->config.context, &peer->trace, moved);
}

static void peer_expire_kept(struct peer *peer)
{
	size_t n = 0;

	vec_for_each(kept, &peer->kept)
		if (loop_now() - kept->kept_at < KEEP_FOR)
			peer->kept.at[n++] = *kept;
	peer->kept.n = n;
}

/* A search that finds nothing leaves the old paths in place: they may well still work. */
void peer_conclude(struct tracer *tracer, struct peer *peer, struct paths *paths)
{
	bool moved;

	if (!paths->n) {
		paths_free(paths);
		peer_end(tracer, peer, "a switch on the way sends no ICMP time exceeded", false);
		return;
	}
	moved = peer->known && !paths_equal(paths, &peer->trace.paths);
	if (moved)
		tracer->relearn_gap = RELEARN_GAP_MIN;
	paths_free(&peer->trace.paths);
	peer->trace.paths = *paths;
	peer->trace.usec = loop_now() - peer->started_at;
	peer->known = true;
	peer_note_whole(peer);
	peer_expire_kept(peer);
	peer->outdated = false;
	peer_end(tracer, peer, NULL, moved);
}

static void peer_search(struct tracer *tracer, struct peer *peer, uint32_t nr_hops)
{
	peer_stop_knock(tracer, peer);
	peer->search = search_new(nr_hops, tracer->config.echo);
	search_skip(peer->search, tracer->config.exit_number * PORTS_AN_EXIT);
	peer_prepare_ends(tracer, peer);
	for (uint32_t i = 0; i < peer->trace.paths.n; i++)
		search_keep(peer->search, peer->trace.paths.ports[i][PORT_ROCE]);
	vec_for_each(kept, &peer->kept) {
		search_keep(peer->search, kept->port);
		kept->searched = true;
	}
	peer_requeue(tracer, peer);
}

static void peer_set_distance(struct tracer *tracer, struct peer *peer, uint32_t nr_hops)
{
	if (nr_hops > PATH_MAX_HOPS)
		peer_end(tracer, peer, "it is more than 11 switches away", false);
	else if (peer->known && !peer->outdated && nr_hops == peer->trace.paths.nr_hops)
		peer_end(tracer, peer, NULL, false);
	else
		peer_search(tracer, peer, nr_hops);
}

static void peer_hear_distance(struct tracer *tracer, struct peer *peer,
			       const struct trace_reply *reply)
{
	if (reply->verdict != TRACE_ARRIVED) {
		peer_end(tracer, peer, "a router reports that it is unreachable", false);
		return;
	}
	tracer->arrived_at = loop_now();
	/* Behind a busy host's own queue, the first probes would otherwise all seem lost. */
	tracer->rtt = MAX(tracer->rtt, tracer->arrived_at - peer->distance_asked_at);
	peer_set_distance(tracer, peer, DISTANCE_TTL - reply->probe.ttl);
}

static void tracer_hear_knock(void *context, const struct addr *addr, uint32_t nr_hops)
{
	peer_set_distance(context, tracer_peer(context, addr), nr_hops);
}

/* Only for this host's own peers, and only through its own NIC. */
static void peer_knock(struct tracer *tracer, struct peer *peer)
{
	if (peer->for_other || tracer->config.exit_ifindex || peer_find_knock(tracer, peer))
		return;
	for (struct knock *knock = tracer->knocks; knock < tracer->knocks + MAX_KNOCKS; knock++) {
		if (knock_is_running(knock))
			continue;
		*knock = (struct knock){ tracer->config.nic, peer->trace.peer, DISTANCE_PORT,
					 tracer_hear_knock, .context = tracer };
		knock_start(knock, tracer->config.loop);
		return;
	}
}

/* Hosts limit their replies too, so a peer is given up only once no peer answers. */
static void peer_ask_distance(struct tracer *tracer, struct peer *peer, uint64_t now)
{
	struct search_probe probe = { .port = tracer_any_port(tracer) };
	const struct knock *knock = peer_find_knock(tracer, peer);
	int ret;

	if (peer->distance_tries == DISTANCE_TRIES_ALONE)
		peer_knock(tracer, peer);
	if (peer->distance_tries >= DISTANCE_TRIES && now - tracer->arrived_at > DISTANCE_QUIET &&
	    !(knock && knock_is_answered(knock))) {
		peer_end(tracer, peer, "it does not answer", false);
		return;
	}
	peer->distance_asked_at = peer->distance_tries++ ? peer->distance_asked_at : now;
	peer->distance_due = now + DISTANCE_GAP + rng_below(&tracer->rng, DISTANCE_GAP / 2);
	peer_dequeue(tracer, peer);
	peer_requeue(tracer, peer);
	ret = probe_send(tracer, peer, &probe);
	if (ret == -ENETUNREACH || ret == -EHOSTUNREACH || ret == -EACCES)
		peer_end(tracer, peer, "this host has no route to it", false);
}

/* Hosts answer these probes, not switches, so a silent peer takes nothing from the searches. */
static uint64_t tracer_ask_distances(struct tracer *tracer, uint64_t now)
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

static uint64_t tracer_reply_time(const struct tracer *tracer)
{
	return MIN(MAX(3 * tracer->rtt, TIMEOUT_MIN), TIMEOUT_MAX);
}

static uint64_t tracer_timeout(const struct tracer *tracer)
{
	return MAX(tracer_reply_time(tracer), 2 * tracer->gap);
}

void pending_start(struct tracer *tracer, struct pending *slot, struct peer *peer,
		   const struct search_probe *probe, uint64_t now)
{
	*slot = (struct pending){ peer, *probe, now, tracer->gap >= GAP_TELLING, 0 };
	peer->nr_pending++;
}

void pending_free(struct pending *pending)
{
	pending->peer->nr_pending--;
	pending->peer = NULL;
}

void peer_drop_search(struct tracer *tracer, struct peer *peer)
{
	for (struct pending *p = tracer->pending; p < tracer->pending + MAX_PENDING; p++)
		if (p->peer == peer)
			pending_free(p);
	peer_free_search(peer);
	peer->distance_tries = 0;
	peer->distance_due = 0;
	peer_requeue(tracer, peer);
}

void peer_show_progress(struct tracer *tracer, struct peer *peer)
{
	if (peer->known)
		return;
	paths_free(&peer->trace.paths);
	search_paths(peer->search, &peer->trace.paths);
	if (peer->trace.paths.n)
		tracer->config.changed(tracer->config.context, &peer->trace, false);
}

static void peer_hear_hop(struct tracer *tracer, struct peer *peer,
			  const struct search_probe *probe, const struct addr *hop)
{
	uint64_t rtt = tracer_timeout(tracer);

	for (struct pending *p = tracer->pending; p < tracer->pending + MAX_PENDING; p++) {
		if (p->peer == peer && !memcmp(&p->probe, probe, sizeof(*probe))) {
			rtt = loop_now() - p->sent_at;
			pending_free(p);
		}
	}
	tracer->rtt = MAX(rtt, tracer->rtt - tracer->rtt / 8);
	tracer->gap = MAX(tracer->gap - tracer->gap / 5, GAP_MIN);
	if (peer->audit)
		audit_answer(peer->audit, hop);
	else if (search_answer(peer->search, probe, hop))
		peer_show_progress(tracer, peer);
}

static void tracer_hear(void *context, const struct trace_reply *reply, const struct addr *from)
{
	struct tracer *tracer = context;
	struct peer *peer = tracer_peer(tracer, &reply->probe.dst);
	struct search_probe probe = {
		.port = reply->probe.src_port,
		.kind = reply->probe.dst_port == ROCEMP_PORT ? PORT_ECHO : PORT_ROCE,
		.ttl = reply->probe.id & ID_TTL_MASK,
	};
	bool hop = probe.ttl && reply->verdict == TRACE_EXPIRED;
	bool audit = peer && peer->audit && peer->nr_pending && reply->probe.id == peer->audit_id;

	if (!peer || (!audit && reply->probe.id != probe_id(tracer, peer, probe.port, probe.ttl))) {
		tracer->counters.stray_replies++;
		return;
	}
	tracer->counters.replies++;
	tracer->heard_at[probe.ttl] = loop_now();
	if (reply->arrival.member && reply->arrival.up)
		peer_hear_members(tracer, peer, reply->arrival.up);
	if (probe.ttl == SEARCH_ENDS) {
		peer_hear_ends(tracer, peer, &probe, reply->arrival.member);
		hop = false;
	}
	if (!peer->trace.running) {
		if (hop) {
			tracer_hear_location(tracer, peer, &probe, from);
			tracer_hear_liveness(tracer, peer, &probe, from);
		}
		if (hop && tracer->check.peer == peer &&
		    !memcmp(&tracer->check.probe, &probe, sizeof(probe)))
			tracer_hear_check(tracer, from);
		return;
	}
	peer->trace.replies++;
	if (hop && peer->search && audit == !!peer->audit)
		peer_hear_hop(tracer, peer, &probe, from);
	else if (!probe.ttl && !peer->search)
		peer_hear_distance(tracer, peer, reply);
	loop_hasten(tracer->pace, 0);
}

static bool peer_is_inquiring(const struct peer *peer)
{
	return !peer->audit && search_is_inquiring(peer->search);
}

/* An inquiry's loss tells only if no switch at that hop has lately spent a reply on this host. */
static void pending_expire_inquiry(struct tracer *tracer, struct pending *pending, uint64_t now)
{
	if (now - pending->sent_at < tracer_reply_time(tracer))
		return;
	search_lost(pending->peer->search, &pending->probe,
		    tracer->heard_at[pending->probe.ttl] + LIMITER_REST < pending->sent_at);
	pending_free(pending);
}

/* Gives a free slot, if there is one. */
static struct pending *tracer_expire(struct tracer *tracer, uint64_t now)
{
	uint64_t timeout = tracer_timeout(tracer);
	struct pending *slot = NULL;

	for (struct pending *p = tracer->pending; p < tracer->pending + MAX_PENDING; p++) {
		if (p->peer && peer_is_inquiring(p->peer)) {
			pending_expire_inquiry(tracer, p, now);
		} else if (p->peer && now - p->sent_at >= timeout) {
			if (p->peer->audit)
				audit_lost(p->peer->audit, p->telling);
			else
				search_lost(p->peer->search, &p->probe, p->telling);
			pending_free(p);
			tracer->gap = MIN(tracer->gap + tracer->gap * 3 / 10, GAP_MAX);
		}
		if (!p->peer)
			slot = p;
	}
	return slot;
}

/* Switches answer a short burst at once. A peer that waits for its first paths gets all of that. */
static bool peer_gives_way(const struct tracer *tracer, const struct peer *peer, uint64_t now)
{
	static const enum queue own[] = { QUEUE_DISTANCE, QUEUE_SEARCH };

	for (size_t q = 0; !peer->urgent && q < ARRAY_SIZE(own); q++) {
		for (size_t i = 0; i < MIN(tracer->queues[own[q]].n, MAX_ACTIVE); i++) {
			const struct peer *other = tracer->queues[own[q]].at[i];

			if (other->urgent && !other->known && now - other->started_at < HEAD_START)
				return true;
		}
	}
	return false;
}

/* Gives true if it sent a probe that sets the pace. */
static bool peer_step(struct tracer *tracer, struct peer *peer, struct pending *slot, uint64_t now)
{
	struct search_probe probe;

	if ((peer->leisurely && now < peer->step_due) || peer_gives_way(tracer, peer, now))
		return false;
	peer->step_due = now + GAP_LEISURELY;
	if (!peer->audit && !search_next(peer->search, &probe)) {
		if (peer->nr_pending)
			return false;
		peer_audit(tracer, peer);
		if (!peer->audit)
			return false;
	}
	if (peer->audit)
		return peer_step_audit(tracer, peer, slot, now);
	pending_start(tracer, slot, peer, &probe, now);
	/* A probe that cannot be sent counts as lost. */
	probe_send(tracer, peer, &probe);
	if (probe.ttl == SEARCH_ENDS)
		pending_sent_to_ends(tracer, slot);
	else if (peer_is_inquiring(peer))
		tracer->inquired_at = now;
	else
		return true;
	/* No switch is expected to answer this one, so it need not keep their pace. */
	tracer->send_due = now + GAP_MIN;
	return false;
}

/* The first MAX_ACTIVE searches are served in turn. Gives the time at which to go on. */
static uint64_t tracer_step_searches(struct tracer *tracer, uint64_t now)
{
	enum queue served = tracer_is_searching(tracer) ? QUEUE_SEARCH : QUEUE_SEARCH_BACKGROUND;
	typeof(*tracer->queues) *queue = &tracer->queues[served];
	struct pending *slot = tracer_expire(tracer, now);

	for (size_t i = 0; slot && now >= tracer->send_due && i < MIN(queue->n, MAX_ACTIVE); i++) {
		tracer->turn = (tracer->turn + 1) % MIN(queue->n, MAX_ACTIVE);
		/* The jitter keeps one peer from getting all of a limiter's tokens. */
		if (peer_step(tracer, queue->at[tracer->turn], slot, now))
			tracer->send_due =
				now + tracer->gap / 2 + rng_below(&tracer->rng, tracer->gap);
	}
	if (!tracer_is_searching(tracer) && !tracer->queues[QUEUE_SEARCH_BACKGROUND].n)
		return UINT64_MAX;
	return now < tracer->send_due ? tracer->send_due : now + TIMEOUT_MIN / 2;
}

static int tracer_pace(sd_event_source *source, uint64_t usec, void *context)
{
	struct tracer *tracer = context;
	uint64_t now = loop_now();
	uint64_t distance_due = tracer_ask_distances(tracer, now);
	uint64_t search_due = tracer_step_searches(tracer, now);
	uint64_t due = MIN(distance_due, search_due);

	if (due != UINT64_MAX)
		loop_hasten(source, MAX(due, now) - now);
	return 0;
}

const struct tracer_counters *tracer_counters(const struct tracer *tracer)
{
	return &tracer->counters;
}

struct tracer *tracer_open(const struct tracer_config *config, struct error *err)
{
	const struct addr *locals[] = { &config->nic->addr4, &config->nic->addr6 };
	struct tracer *tracer = xcalloc(1, sizeof(*tracer));

	tracer->config = *config;
	tracer->index = INTERN_INIT(struct addr);
	tracer->relearn_gap = RELEARN_GAP_MIN;
	arc4random_buf(&tracer->secret, sizeof(tracer->secret));
	arc4random_buf(&tracer->rng, sizeof(tracer->rng));
	tracer->pace = loop_timer(config->loop, tracer_pace, tracer);
	tracer->visit.timer = loop_timer(config->loop, tracer_visit, tracer);
	tracer->upkeep = loop_timer(config->loop, tracer_upkeep, tracer);
	for (size_t i = 0; i < ARRAY_SIZE(locals); i++) {
		struct trace_socket *sock = &tracer->sockets[i];

		*sock = (struct trace_socket){ *locals[i], tracer_hear, .context = tracer,
					       .exit_ifindex = config->exit_ifindex };
		if (!addr_is_none(locals[i]) &&
		    (trace_socket_open(sock, config->nic, config->loop, err) ||
		     trace_answer_open(&tracer->answers[i], config->nic, sock, config->loop,
				       err))) {
			tracer_close(tracer);
			return NULL;
		}
	}
	return tracer;
}

void tracer_close(struct tracer *tracer)
{
	if (!tracer)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(tracer->sockets); i++) {
		trace_answer_close(&tracer->answers[i]);
		trace_socket_close(&tracer->sockets[i]);
	}
	for (size_t i = 0; i < MAX_KNOCKS; i++)
		knock_stop(&tracer->knocks[i]);
	sd_event_source_disable_unref(tracer->pace);
	sd_event_source_disable_unref(tracer->upkeep);
	sd_event_source_disable_unref(tracer->visit.timer);
	vec_for_each(peer, &tracer->peers)
		peer_free(*peer);
	vec_free(&tracer->peers);
	for (enum queue i = 0; i < NR_QUEUES; i++)
		vec_free(&tracer->queues[i]);
	locator_free(tracer->locator);
	intern_free(&tracer->index);
	free(tracer);
}
