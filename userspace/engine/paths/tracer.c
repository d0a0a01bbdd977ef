// SPDX-License-Identifier: GPL-2.0-only
/*
 * Learns the paths from one NIC to its peers, and learns them again when the fabric changes.
 *
 * A peer's trace is in one of these states:
 *
 *   idle      Its paths are known, or it has failed. Every few seconds one peer's are checked.
 *   distance  It is asked how many switches away it is, and if need be its TCP stack is too.
 *   sketch    model/sketch.c finds a draft of its paths, as fast as probes may be sent.
 *   search    model/search.c proves that there are no others, and finds spare and echo ports, at
 *             the pace at which the switches answer. Meanwhile plans use the draft.
 *   audit     model/audit.c tests that the ports alone fix the paths. The switches of a tier are
 *             alike, so one peer that passes stands for all at its distance.
 *
 * It leaves "idle" when it is wanted and its paths are unknown, unproven or outdated. A check that
 * fails outdates all peers. When one of two members of a bond fails, the ports that took the other
 * still do, so the paths that are left, and later those that return, are known without a search. A
 * trace that nobody has wanted for ten minutes is forgotten, but for what memory.c keeps.
 */
#include "engine/paths/tracer.h"

#include <errno.h>

#define TRACER_MAX_PEERS 65536
/* Switches police their replies, so the pace follows the losses. */
#define GAP_START (10 * USEC_PER_MSEC)
#define GAP_TELLING (200 * USEC_PER_MSEC)
#define GAP_MAX (400 * USEC_PER_MSEC)
#define TIMEOUT_MIN (200 * USEC_PER_MSEC)
#define TIMEOUT_MAX (3 * USEC_PER_SEC)
/* The peer's "port unreachable" quotes what is left of this TTL, which gives the distance. */
#define DISTANCE_TTL 32
#define DISTANCE_PORT 33434
#define DISTANCE_TRIES 6
#define DISTANCE_TRIES_ALONE 2 /* before it knocks too */
#define DISTANCE_GAP (700 * USEC_PER_MSEC)
#define DISTANCE_QUIET (4 * USEC_PER_SEC)
/* Where no reply is lost the proof soon follows, and spares the plans a draft. */
#define DRAFT_HOLD (3 * USEC_PER_SEC)
#define ECHO_PATIENCE (12 * USEC_PER_SEC)
#define KEEP_FOR (60 * USEC_PER_SEC)
#define PORTS_AN_EXIT (ROCE_NR_PORTS / 8)
#define FAR_MEMORY (10 * USEC_PER_SEC)
#define FORGET_AFTER (600 * USEC_PER_SEC)
#define RELEARN_GAP_MAX (600 * USEC_PER_SEC)
#define RETRY_AFTER (30 * USEC_PER_SEC)
#define KEPT_MAX 256

/* A reply quotes this. It tells the hop, and that the probe is ours and of the present search. */
static uint16_t probe_id(const struct tracer *tracer, const struct tracee *peer, uint16_t port,
			 uint8_t hop)
{
	uint64_t seed = mix64(tracer->secret ^ peer->started_at) + port;

	return (hash_bytes(&peer->trace.peer, sizeof(struct addr), seed) & ~ID_TTL_MASK) | ID_SET |
	       hop;
}

/* A TTL of 0 asks for the distance. */
static int probe_send_as(struct tracer *tracer, struct tracee *peer,
			 const struct search_probe *probe, uint32_t qpn, uint16_t id)
{
	static const uint16_t dst_ports[NR_PORT_KINDS] = { ROCE_UDP_PORT, ROCEMP_PORT };
	struct trace_socket *sock = tracer_socket(tracer, &peer->trace.peer);
	const struct peer *entry = peer_find(tracer->device, &peer->trace.peer);
	struct trace_packet packet = {
		.src = *device_addr(tracer->device, &peer->trace.peer),
		.dst = peer->trace.peer,
		.src_port = probe->port,
		.dst_port = probe->ttl ? dst_ports[probe->kind] : DISTANCE_PORT,
		.id = id,
		.qpn = qpn,
		.traffic_class = PROBE_TCLASS(entry ? entry->traffic_class : 0),
		.priority = entry ? entry->priority : 0,
		.no_label = tracer->device->act_state.keeps_labels,
		.ttl = probe->ttl && probe->ttl != SEARCH_ENDS ? probe->ttl : DISTANCE_TTL,
	};

	tracer->counters->probes++;
	peer->trace.probes += peer->active;
	return tracer->io->ops->trace_send(sock, &packet);
}

int probe_send_to_qp(struct tracer *tracer, struct tracee *peer, const struct search_probe *probe,
		     uint32_t qpn)
{
	return probe_send_as(tracer, peer, probe, qpn,
			     probe_id(tracer, peer, probe->port, probe->ttl));
}

static void peer_free_search(struct tracee *peer)
{
	sketch_free(peer->sketch);
	search_free(peer->search);
	audit_free(peer->audit);
	paths_free(&peer->held);
	peer->sketch = NULL;
	peer->search = NULL;
	peer->audit = NULL;
}

static void peer_stop_knock(struct tracer *tracer, struct tracee *peer)
{
	if (!peer->knock)
		return;
	tracer->io->ops->knock_close(peer->knock);
	tracer->nr_knocks--;
	peer->knock = NULL;
}

static enum queue peer_choose_queue(const struct tracee *peer)
{
	bool background = peer->leisurely || peer->for_other;

	if (!peer->active)
		return QUEUE_NONE;
	if (peer->sketch)
		return background ? QUEUE_SKETCH_BACKGROUND : QUEUE_SKETCH;
	if (peer->search)
		return background ? QUEUE_SEARCH_BACKGROUND : QUEUE_SEARCH;
	return background ? QUEUE_DISTANCE_BACKGROUND : QUEUE_DISTANCE;
}

static void peer_dequeue(struct tracer *tracer, struct tracee *peer)
{
	typeof(*tracer->queues) *queue = &tracer->queues[peer->queue];
	size_t i = 0;

	if (peer->queue == QUEUE_NONE)
		return;
	while (queue->at[i] != peer)
		i++;
	memmove(&queue->at[i], &queue->at[i + 1], (--queue->n - i) * sizeof(struct tracee *));
	peer->queue = QUEUE_NONE;
}

static bool peer_goes_before(const struct tracee *peer, const struct tracee *other)
{
	if (peer->sketch || peer->search)
		return peer->urgent && !other->urgent;
	return peer->distance_due < other->distance_due;
}

static void peer_requeue(struct tracer *tracer, struct tracee *peer)
{
	enum queue wanted = peer_choose_queue(peer);
	typeof(*tracer->queues) *queue = &tracer->queues[wanted];
	size_t i = queue->n;

	if (wanted == peer->queue)
		return;
	peer_dequeue(tracer, peer);
	if (wanted == QUEUE_NONE)
		return;
	if (peer->search && !queue->n && !tracer->queues[QUEUE_SEARCH].n) {
		tracer->gap = GAP_START;
		tracer->send_due = 0;
	}
	(void)vec_push(queue);
	for (; i && peer_goes_before(peer, queue->at[i - 1]); i--)
		queue->at[i] = queue->at[i - 1];
	queue->at[i] = peer;
	peer->queue = wanted;
	timer_hasten(&tracer->pace, 0);
}

static void peer_set_running(struct tracer *tracer, struct tracee *peer, bool running)
{
	tracer->nr_running += running - peer->trace.running;
	peer->trace.running = running;
	tracer_end_visit(tracer, peer);
	tracer_end_checks(tracer, peer);
}

static bool peer_needs_search(const struct tracee *peer)
{
	return !peer->trace.complete || peer->trace.paths.draft || peer->outdated;
}

static void peer_start(struct tracer *tracer, struct tracee *peer)
{
	if (peer->active)
		return;
	peer->active = true;
	peer_set_running(tracer, peer, true);
	peer->distance_tries = peer->distance_due = 0;
	peer->started_at = io_now(tracer->io);
	peer->for_other = !peer->own_wanted_at || peer->started_at - peer->own_wanted_at >= IN_USE;
	if (peer_needs_search(peer))
		peer->trace.probes = peer->trace.replies = 0;
	peer_requeue(tracer, peer);
}

/* Tells those who wait for the trace. */
static void peer_report(struct tracer *tracer, struct tracee *peer, const char *failure, bool moved)
{
	peer_set_running(tracer, peer, false);
	peer->ended_at = io_now(tracer->io);
	peer->trace.failure = failure;
	peer->trace.stale &= peer->outdated && !failure;
	if (moved && !tracer->rail)
		io_log(tracer->io, "%s: the paths to %s have changed", tracer->device->nic.name,
		       addr_str(&peer->trace.peer));
	tracer->changed(peer->peer, tracer->rail);
}

static void peer_end(struct tracer *tracer, struct tracee *peer, const char *failure, bool moved)
{
	peer_dequeue(tracer, peer);
	peer_stop_knock(tracer, peer);
	peer_free_search(peer);
	peer->active = peer->leisurely = peer->urgent = false;
	peer_report(tracer, peer, failure, moved);
}

static void peer_expire_kept(const struct tracer *tracer, struct tracee *peer)
{
	size_t n = 0;

	vec_for_each(kept, &peer->kept)
		if (io_now(tracer->io) - kept->kept_at < KEEP_FOR)
			peer->kept.at[n++] = *kept;
	peer->kept.n = n;
}

static bool members_within(uint8_t some, uint8_t all)
{
	return !(some & ~all) && !some == !all;
}

static bool ends_within(struct path_ends some, struct path_ends all)
{
	return members_within(some.near, all.near) && members_within(some.far, all.far);
}

static void peer_note_whole(struct tracee *peer)
{
	if (ends_within(peer->up, peer->whole_up) && !ends_within(peer->whole_up, peer->up))
		return;
	paths_free(&peer->whole);
	peer->whole_up = peer->up;
	if (peer->trace.paths.ends)
		paths_share(&peer->whole, &peer->trace.paths);
}

/* Takes @paths. Gives true if they differ from proven ones. */
static bool peer_take_paths(struct tracer *tracer, struct tracee *peer, struct paths *paths)
{
	struct trace *trace = &peer->trace;
	bool moved = trace->complete && !trace->paths.draft && !paths_equal(paths, &trace->paths);

	peer->moved |= moved;
	paths_free(&trace->paths);
	trace->paths = *paths;
	*paths = (struct paths){};
	trace->usec = io_now(tracer->io) - peer->started_at;
	trace->complete = true;
	peer->outdated = false;
	if (tracer->memory)
		memory_note(tracer->memory, &trace->peer, &trace->paths);
	return moved;
}

/*
 * Gives true if the search has found echo ports that the draft lacked, or top switches. Each new
 * draft makes work for a planner, so among many tops it takes an eighth more.
 */
static bool draft_catch_up(struct tracee *peer, struct paths *draft)
{
	struct paths found;
	bool news;

	search_paths(peer->search, &found);
	if (found.n <= peer->nr_tops + peer->nr_tops / 8 ||
	    paths_count_ways(&found, (found.nr_hops + 1) / 2) <= peer->nr_tops) {
		news = paths_take_echoes(draft, &found);
		paths_free(&found);
		return news;
	}
	peer->nr_tops = found.n;
	found.draft = true;
	found.unseen = draft->unseen;
	found.dead = draft->dead;
	paths_free(draft);
	*draft = found;
	return true;
}

static void peer_release_draft(struct tracer *tracer, struct tracee *peer)
{
	if (!peer->held.n)
		return;
	draft_catch_up(peer, &peer->held);
	peer->trace.audited = false;
	peer_report(tracer, peer, NULL, peer_take_paths(tracer, peer, &peer->held));
}

/* A search that finds nothing leaves the old paths in place: they may well still work. */
static void peer_conclude(struct tracer *tracer, struct tracee *peer, struct paths *paths)
{
	bool moved;

	if (!paths->n) {
		paths_free(paths);
		peer_end(tracer, peer, "a switch on the way sends no ICMP time exceeded", false);
		return;
	}
	moved = peer_take_paths(tracer, peer, paths);
	if (peer->moved)
		tracer->relearn_gap = RELEARN_GAP_MIN;
	peer->moved = false;
	peer_note_whole(peer);
	peer_expire_kept(tracer, peer);
	peer_end(tracer, peer, NULL, moved);
}

static uint8_t tracer_members_up(const struct tracer *tracer)
{
	const struct nic *nic = &tracer->device->nic;

	return nic_port_picks_member(nic) ? bond_members_up(&nic->bond) : 0;
}

/* A peer whose agent has gone can no longer tell its members apart. */
static void peer_prepare_ends(const struct tracer *tracer, struct tracee *peer)
{
	peer->up.near = tracer_members_up(tracer);
	if (io_now(tracer->io) - peer->far_heard_at > FAR_MEMORY)
		peer->up.far = 0;
}

static void peer_search(struct tracer *tracer, struct tracee *peer)
{
	peer->search = search_new(peer->nr_hops, tracer->echo);
	search_skip(peer->search, tracer->rail * PORTS_AN_EXIT);
	if (peer->up.near || peer->up.far)
		search_span_bonds(peer->search);
	if (peer->sketch) {
		sketch_brief(peer->sketch, peer->search);
		search_expect(peer->search, &tracer_uplinks(tracer, peer, peer->nr_hops)->proven);
	}
	for (uint32_t i = 0; i < peer->trace.paths.n; i++)
		search_keep(peer->search, peer->trace.paths.ports[i][PORT_ROCE]);
	vec_for_each(kept, &peer->kept) {
		search_keep(peer->search, kept->port);
		kept->searched = true;
	}
}

void peer_end_sketch(struct tracer *tracer, struct tracee *peer)
{
	bool limited = sketch_met_loss(peer->sketch);

	sketch_paths(peer->sketch, &peer->held);
	peer->held_at = io_now(tracer->io);
	peer->nr_tops = sketch_nr_tops(peer->sketch);
	/* The proof first finds the echo ports, which do better than any visit. */
	tracer->visit.due = MAX(tracer->visit.due, peer->held_at + ECHO_PATIENCE);
	peer_search(tracer, peer);
	sketch_free(peer->sketch);
	peer->sketch = NULL;
	peer_requeue(tracer, peer);
	tracer_publish_linear(tracer);
	if (limited)
		peer_release_draft(tracer, peer);
}

static void peer_set_distance(struct tracer *tracer, struct tracee *peer, uint32_t nr_hops)
{
	if (nr_hops > PATH_MAX_HOPS) {
		peer_end(tracer, peer, "it is more than 11 switches away", false);
		return;
	}
	if (!peer_needs_search(peer) && nr_hops == peer->trace.paths.nr_hops) {
		peer_end(tracer, peer, NULL, false);
		return;
	}
	peer->nr_hops = nr_hops;
	peer_stop_knock(tracer, peer);
	peer_prepare_ends(tracer, peer);
	if (!peer_begin_sketch(tracer, peer))
		peer_search(tracer, peer);
	peer_requeue(tracer, peer);
}

static void peer_hear_distance(struct tracer *tracer, struct tracee *peer,
			       const struct trace_reply *reply)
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

uint64_t tracer_reply_time(const struct tracer *tracer)
{
	return MIN(MAX(3 * tracer->rtt, TIMEOUT_MIN), TIMEOUT_MAX);
}

static uint64_t tracer_timeout(const struct tracer *tracer)
{
	return MAX(tracer_reply_time(tracer), 2 * tracer->gap);
}

static void pending_start(struct tracer *tracer, struct pending *entry, struct tracee *peer,
			  const struct search_probe *probe, uint64_t now)
{
	*entry = (struct pending){ peer, *probe, now, tracer->gap >= GAP_TELLING, 0 };
	peer->nr_pending++;
}

static void pending_free(struct pending *pending)
{
	pending->peer->nr_pending--;
	pending->peer = NULL;
}

static void peer_drop_search(struct tracer *tracer, struct tracee *peer)
{
	for (struct pending *p = tracer->pending; p < tracer->pending + MAX_PENDING; p++)
		if (p->peer == peer)
			pending_free(p);
	peer_free_search(peer);
	peer->distance_tries = 0;
	peer->distance_due = 0;
	peer_requeue(tracer, peer);
}

static void peer_show_progress(struct tracer *tracer, struct tracee *peer)
{
	struct trace *trace = &peer->trace;
	bool news;

	if (trace->complete) {
		news = trace->paths.draft && !trace->running && draft_catch_up(peer, &trace->paths);
	} else {
		paths_free(&trace->paths);
		search_paths(peer->search, &trace->paths);
		news = trace->paths.n;
	}
	if (news)
		tracer->changed(peer->peer, tracer->rail);
}

static void peer_hear_hop(struct tracer *tracer, struct tracee *peer,
			  const struct search_probe *probe, const struct addr *hop)
{
	uint64_t rtt = tracer_timeout(tracer);

	for (struct pending *p = tracer->pending; p < tracer->pending + MAX_PENDING; p++) {
		if (p->peer == peer && !memcmp(&p->probe, probe, sizeof(*probe))) {
			rtt = io_now(tracer->io) - p->sent_at;
			pending_free(p);
		}
	}
	tracer_note_rtt(tracer, rtt);
	tracer->gap = MAX(tracer->gap - tracer->gap / 5, GAP_MIN);
	if (peer->audit)
		audit_answer(peer->audit, hop);
	else if (search_answer(peer->search, probe, hop))
		peer_show_progress(tracer, peer);
}

static void peer_follow_members(struct tracer *tracer, struct tracee *peer, struct path_ends up)
{
	bool foreseen = ends_within(peer->up, peer->whole_up) && ends_within(up, peer->whole_up);
	struct paths paths = {};

	if (up.near == peer->up.near && up.far == peer->up.far)
		return;
	peer->up = up;
	peer->doubted = false;
	peer_drop_search(tracer, peer);
	if (foreseen)
		paths_through(&paths, &peer->whole, up);
	if (!paths.n) {
		paths_free(&paths);
		peer->outdated = true;
		peer_start(tracer, peer);
		return;
	}
	paths_free(&peer->trace.paths);
	peer->trace.paths = paths;
	peer->outdated = false;
	peer_start(tracer, peer);
	peer_end(tracer, peer, NULL, true);
}

static void peer_hear_members(struct tracer *tracer, struct tracee *peer, uint8_t far)
{
	peer->far_heard_at = io_now(tracer->io);
	peer_follow_members(tracer, peer, (struct path_ends){ tracer_members_up(tracer), far });
}

static void pending_conclude(struct tracer *tracer, struct pending *pending, uint8_t far)
{
	struct tracee *peer = pending->peer;
	struct search_probe probe = pending->probe;
	struct path_ends ends = { pending->near, far };

	if (peer->up.near && !ends.near)
		return;
	pending_free(pending);
	if (search_answer_ends(peer->search, &probe, ends))
		peer_show_progress(tracer, peer);
}

/* One changed hash or route says little about which others changed with it. */
void tracer_relearn(struct tracer *tracer)
{
	uint64_t now = io_now(tracer->io);

	tracer->counters->relearns++;
	tracer->firm_distances = tracer->nr_steady = 0;
	tracer->relearn_due = now + tracer->relearn_gap;
	tracer->relearn_gap = MIN(2 * tracer->relearn_gap, RELEARN_GAP_MAX);
	vec_for_each(peer, &tracer->peers) {
		(*peer)->outdated = true;
		(*peer)->trace.stale = (*peer)->trace.complete;
		peer_drop_search(tracer, *peer);
		if (peer_is_in_use(*peer, now))
			peer_start(tracer, *peer);
		peer_set_running(tracer, *peer, (*peer)->active);
	}
	tracer_forget_uplinks(tracer);
	/* The callback may add peers. */
	for (size_t i = 0; i < tracer->peers.n; i++)
		if (tracer->peers.at[i]->trace.stale)
			tracer->changed(tracer->peers.at[i]->peer, tracer->rail);
}

/* Routes may change before the news of a member comes, and a needless search delays every plan. */
void peer_doubt(struct tracer *tracer, struct tracee *peer)
{
	peer->doubted = peer->trace.paths.ends && !peer->doubted;
	if (!peer->doubted)
		tracer_relearn(tracer);
}

static void peer_hear_ends(struct tracer *tracer, struct tracee *peer,
			   const struct search_probe *probe, uint8_t far)
{
	if (!far)
		return;
	for (struct pending *p = tracer->pending; p < tracer->pending + MAX_PENDING; p++)
		if (p->peer == peer && !memcmp(&p->probe, probe, sizeof(*probe)))
			pending_conclude(tracer, p, far);
	if (probe->kind == PORT_ROCE)
		peer_check_end(tracer, peer, probe->port, true, far);
}

static void tracer_hear(void *context, const struct trace_reply *reply, const struct addr *from)
{
	struct tracer *tracer = context;
	struct tracee *peer = tracer_peer(tracer, &reply->probe.dst);
	struct search_probe probe = {
		.port = reply->probe.src_port,
		.kind = reply->probe.dst_port == ROCEMP_PORT ? PORT_ECHO : PORT_ROCE,
		.ttl = reply->probe.id & ID_TTL_MASK,
	};
	bool hop = probe.ttl && reply->verdict == TRACE_EXPIRED;
	bool audit = peer && peer->audit && peer->nr_pending && reply->probe.id == peer->audit_id;

	if (!peer || (!audit && reply->probe.id != probe_id(tracer, peer, probe.port, probe.ttl))) {
		tracer->counters->stray_replies++;
		return;
	}
	tracer->counters->replies++;
	if (hop && *reply->interface)
		engine_tell(tracer->device->engine, port_heard, peer->peer, reply, probe.ttl, from);
	tracer->heard_at[probe.ttl] = io_now(tracer->io);
	if (reply->arrival.member && reply->arrival.up)
		peer_hear_members(tracer, peer, reply->arrival.up);
	if (probe.ttl == SEARCH_ENDS) {
		peer_hear_ends(tracer, peer, &probe, reply->arrival.member);
		hop = false;
	}
	if (hop && !audit && !peer->trace.running) {
		bool located = tracer_hear_location(tracer, peer, &probe, from);

		tracer_hear_liveness(tracer, peer, &probe, from);
		if (tracer_hear_check(tracer, peer, &probe, from) || located ||
		    (tracer->visit.peer == peer && io_now(tracer->io) >= tracer->visit.begins_at))
			return;
	}
	if (!peer->active)
		return;
	peer->trace.replies++;
	if (hop && peer->sketch)
		tracer_hear_sketch(tracer, peer, &probe, from);
	else if (hop && peer->search && audit == !!peer->audit)
		peer_hear_hop(tracer, peer, &probe, from);
	else if (!probe.ttl && !peer->sketch && !peer->search)
		peer_hear_distance(tracer, peer, reply);
	timer_hasten(&tracer->pace, 0);
}

static bool peer_is_inquiring(const struct tracee *peer)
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

/* Gives a free entry, if there is one. */
static struct pending *tracer_expire(struct tracer *tracer, uint64_t now)
{
	uint64_t timeout = tracer_timeout(tracer);
	struct pending *entry = NULL;

	for (struct pending *p = tracer->pending; p < tracer->pending + MAX_PENDING; p++) {
		if (p->peer && now - p->sent_at >= tracer_reply_time(tracer))
			peer_release_draft(tracer, p->peer);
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
			entry = p;
	}
	return entry;
}

/* What one search has proved about the ways up holds for all peers at its distance. */
static void peer_share_proof(struct tracer *tracer, const struct tracee *peer,
			     const struct paths *paths)
{
	struct uplinks *uplinks = tracer_uplinks(tracer, peer, peer->nr_hops);

	uplinks->unseen = paths->unseen;
	uplinks->dead = MIN(uplinks->dead, paths->dead);
	if (!paths->n || paths->ends || paths->silent.port)
		return;
	search_shape(peer->search, &uplinks->proven);
	vec_for_each(other, &tracer->queues[peer->queue])
		if (tracer_uplinks(tracer, *other, (*other)->nr_hops) == uplinks)
			search_expect((*other)->search, &uplinks->proven);
}

static void peer_audit(struct tracer *tracer, struct tracee *peer)
{
	struct paths paths;
	uint8_t ttl;

	search_paths(peer->search, &paths);
	peer_share_proof(tracer, peer, &paths);
	ttl = peer->suspect_ttl && peer->suspect_ttl <= paths.nr_hops ? peer->suspect_ttl :
									paths_telling_hop(&paths);
	if (paths.n && ttl) {
		peer->audit = audit_new(&paths, ttl);
		return;
	}
	peer->trace.audited = false;
	peer_conclude(tracer, peer, &paths);
}

static uint32_t distance_bit(const struct tracee *peer, const struct paths *paths)
{
	return 1U << (paths->nr_hops + (addr_family(&peer->trace.peer) == AF_INET6 ? 16 : 0));
}

static void peer_settle(struct tracer *tracer, struct tracee *peer, enum path_looseness loose,
			bool audited)
{
	struct paths paths;

	search_paths(peer->search, &paths);
	paths.loose = loose;
	peer->trace.audited = audited;
	peer->suspect_ttl = loose ? peer->audit->ttl : 0;
	peer->unsteady = false;
	peer_conclude(tracer, peer, &paths);
}

static void peer_judge(struct tracer *tracer, struct tracee *peer)
{
	uint32_t bit = distance_bit(peer, &peer->audit->paths);
	enum audit_verdict verdict = peer->audit->verdict;

	if (verdict == AUDIT_FIRM) {
		tracer->firm_distances |= bit;
		peer_settle(tracer, peer, PATHS_FIRM, true);
	} else if (verdict == AUDIT_SILENT) {
		peer_settle(tracer, peer, peer->trace.paths.loose, false);
	} else if (verdict == AUDIT_UNSTEADY && !peer->unsteady) {
		/* Once, the fabric may have changed under the search. */
		peer->unsteady = peer->outdated = true;
		peer_drop_search(tracer, peer);
	} else {
		tracer->firm_distances &= ~bit;
		peer_settle(tracer, peer, verdict == AUDIT_BY_QP ? PATHS_BY_QP : PATHS_BY_CHANCE,
			    true);
	}
}

static bool peer_step_audit(struct tracer *tracer, struct tracee *peer, struct pending *entry,
			    uint64_t now)
{
	struct search_probe probe;
	uint32_t qpn;

	if (peer->nr_pending)
		return false;
	if (peer->audit->verdict) {
		peer_judge(tracer, peer);
		return false;
	}
	if (!peer->suspect_ttl && !peer->unsteady &&
	    tracer->firm_distances & distance_bit(peer, &peer->audit->paths)) {
		peer_settle(tracer, peer, PATHS_FIRM, true);
		return false;
	}
	qpn = audit_next(peer->audit, &probe, &tracer->rng);
	pending_start(tracer, entry, peer, &probe, now);
	/*
	 * A reply need not quote the QP, so a late one to an earlier probe must differ otherwise.
	 */
	do
		peer->audit_id = (rng_next(&tracer->rng) & ~ID_TTL_MASK) | ID_SET | probe.ttl;
	while (peer->audit_id == probe_id(tracer, peer, probe.port, probe.ttl));
	probe_send_as(tracer, peer, &probe, qpn, peer->audit_id);
	return true;
}

uint8_t probe_near(struct tracer *tracer, const struct tracee *peer)
{
	if (!peer->up.near)
		return 0;
	return tracer->io->ops->trace_member(tracer_socket(tracer, &peer->trace.peer),
					     &tracer->device->nic.bond);
}

static void pending_sent_to_ends(struct tracer *tracer, struct pending *pending)
{
	pending->near = probe_near(tracer, pending->peer);
	if (!pending->peer->up.far)
		pending_conclude(tracer, pending, 0);
}

/* Gives true if it sent a probe that sets the pace. */
static bool peer_step(struct tracer *tracer, struct tracee *peer, struct pending *entry,
		      uint64_t now)
{
	struct search_probe probe;

	if (peer->leisurely && now < peer->step_due)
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
		return peer_step_audit(tracer, peer, entry, now);
	pending_start(tracer, entry, peer, &probe, now);
	/* A probe that cannot be sent counts as lost. */
	probe_send(tracer, peer, &probe);
	if (probe.ttl == SEARCH_ENDS)
		pending_sent_to_ends(tracer, entry);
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
	struct pending *entry = tracer_expire(tracer, now);
	typeof(*tracer->queues) *queue;
	enum queue served = QUEUE_SKETCH;

	while (served < NR_QUEUES && !tracer->queues[served].n)
		served++;
	if (served == NR_QUEUES)
		return UINT64_MAX;
	if (served == QUEUE_SKETCH || served == QUEUE_SKETCH_BACKGROUND)
		return tracer_step_sketches(tracer, served, now);
	if (now < tracer->visit.proof_paused_until)
		return tracer->visit.proof_paused_until;
	queue = &tracer->queues[served];
	for (size_t i = 0; entry && now >= tracer->send_due && i < MIN(queue->n, MAX_ACTIVE); i++) {
		tracer->turn = (tracer->turn + 1) % MIN(queue->n, MAX_ACTIVE);
		/* The jitter keeps one peer from getting all of a limiter's tokens. */
		if (peer_step(tracer, queue->at[tracer->turn], entry, now))
			tracer->send_due =
				now + tracer->gap / 2 + rng_below(&tracer->rng, tracer->gap);
	}
	return now < tracer->send_due ? tracer->send_due : now + TIMEOUT_MIN / 2;
}

static void tracer_pace(void *context)
{
	struct tracer *tracer = context;
	uint64_t now = io_now(tracer->io);
	uint64_t distance_due = tracer_ask_distances(tracer, now);
	uint64_t search_due = tracer_step_searches(tracer, now);
	uint64_t due = MIN(distance_due, search_due);

	if (due != UINT64_MAX)
		timer_hasten(&tracer->pace, MAX(due, now) - now);
}

void tracer_follow_link(struct tracer *tracer)
{
	uint8_t near = tracer_members_up(tracer);

	vec_for_each(peer, &tracer->peers) {
		if (!tracer->device->nic.up)
			break;
		if ((*peer)->trace.complete || (*peer)->sketch || (*peer)->search)
			peer_follow_members(tracer, *peer,
					    (struct path_ends){ near, (*peer)->up.far });
		if ((*peer)->trace.failure)
			peer_start(tracer, *peer);
	}
}

static void peer_free(struct tracer *tracer, struct tracee *peer)
{
	peer->peer->tracees[tracer->rail] = NULL;
	tracer_end_visit(tracer, peer);
	tracer_end_checks(tracer, peer);
	peer_stop_knock(tracer, peer);
	peer_free_search(peer);
	paths_free(&peer->trace.paths);
	paths_free(&peer->whole);
	vec_free(&peer->kept);
	free(peer);
}

static void tracer_forget(struct tracer *tracer, uint64_t now)
{
	size_t n = 0;

	for (size_t i = 0; i < tracer->peers.n; i++) {
		struct tracee *peer = tracer->peers.at[i];
		struct peer *entry = peer->peer;

		if (peer->active || now - peer->wanted_at < FORGET_AFTER) {
			tracer->peers.at[n++] = peer;
			continue;
		}
		peer_free(tracer, peer);
		tracer->changed(entry, tracer->rail);
	}
	tracer->peers.n = n;
}

static void tracer_upkeep(void *context)
{
	struct tracer *tracer = context;
	uint64_t now = io_now(tracer->io);

	tracer_forget(tracer, now);
	/* The callback may add peers. */
	for (size_t i = 0; i < tracer->peers.n; i++)
		if (now - tracer->peers.at[i]->held_at >= DRAFT_HOLD)
			peer_release_draft(tracer, tracer->peers.at[i]);
	tracer_check(tracer, now);
	tracer_publish_linear(tracer);
	if (tracer->peers.n)
		timer_arm(&tracer->upkeep, CHECK_GAP);
}

/* Gives NULL if it cannot be traced. */
static struct tracee *tracer_add(struct tracer *tracer, struct peer *entry, struct error *err)
{
	const char *name = tracer->device->nic.name;
	const struct addr *addr = &entry->addr;
	struct tracee *peer = entry->tracees[tracer->rail];
	struct error why = {};

	if (peer)
		return peer;
	if (!tracer_socket(tracer, addr))
		error_set(&why, "%s has no routable IPv%d address to reach %s from; give it one",
			  name, addr_family(addr) == AF_INET ? 4 : 6, addr_str(addr));
	else if (!addr_is_routable(addr))
		error_set(&why, "%s is not the routable address of a host; give that of its NIC",
			  addr_str(addr));
	else if (tracer->peers.n == TRACER_MAX_PEERS)
		error_set(&why, "%s has reached the limit of %d peers; delete a job", name,
			  TRACER_MAX_PEERS);
	if (*why.text) {
		if (err)
			*err = why;
		return NULL;
	}
	peer = *vec_push(&tracer->peers) = xcalloc(1, sizeof(*peer));
	peer->peer = entry;
	peer->trace.peer = *addr;
	entry->tracees[tracer->rail] = peer;
	if (!tracer->rail)
		entry->trace = &peer->trace;
	timer_hasten(&tracer->upkeep, CHECK_GAP);
	return peer;
}

static void peer_ask_for(struct tracer *tracer, struct tracee *peer, bool fresh)
{
	bool due = peer_needs_search(peer);

	peer->wanted_at = io_now(tracer->io);
	if (peer->trace.failure)
		due = peer->wanted_at - peer->ended_at > RETRY_AFTER;
	if (fresh || due)
		peer_start(tracer, peer);
	peer_requeue(tracer, peer);
}

static void peer_cancel(struct tracer *tracer, struct tracee *peer)
{
	peer_drop_search(tracer, peer);
	if (!peer->trace.complete)
		paths_free(&peer->trace.paths);
	peer->own_wanted_at = 0;
	peer->wanted_at = io_now(tracer->io) - IN_USE;
	peer_end(tracer, peer, NULL, false);
}

const struct trace *tracer_want(struct tracer *tracer, struct peer *entry, enum trace_need need,
				struct error *err)
{
	bool starts = need <= NEED_FOR_OTHER && (need != NEED_SOME_DAY || !tracer->nr_running);
	struct tracee *peer =
		starts ? tracer_add(tracer, entry, err) : entry->tracees[tracer->rail];
	uint64_t now = io_now(tracer->io);

	if (!peer)
		return NULL;
	switch (need) {
	case NEED_NOW:
	case NEED_FRESH:
		peer->own_wanted_at = now;
		peer->leisurely = peer->for_other = false;
		peer_ask_for(tracer, peer, need == NEED_FRESH);
		break;
	case NEED_SOME_DAY:
		peer->wanted_at = now;
		if (!starts || peer->active)
			break;
		peer_ask_for(tracer, peer, false);
		peer->leisurely = peer->active;
		peer_requeue(tracer, peer);
		break;
	case NEED_FOR_OTHER:
		peer->for_other |= peer->leisurely;
		peer->leisurely = false;
		peer_ask_for(tracer, peer, false);
		break;
	case NEED_FIRST:
		if (peer->active && !peer->urgent) {
			peer->urgent = true;
			peer_dequeue(tracer, peer);
			peer_requeue(tracer, peer);
		}
		break;
	case NEED_CHECKS:
		peer->wanted_at = peer->check_wanted_at = now;
		timer_hasten(&tracer->visit.timer, VISIT_TICK);
		break;
	case NEED_NOTHING:
		if (peer->active)
			peer_cancel(tracer, peer);
		break;
	}
	return &peer->trace;
}

void tracer_keep(struct tracer *tracer, struct peer *entry, uint16_t port)
{
	struct tracee *peer = tracer_add(tracer, entry, NULL);
	struct kept_port *chosen = NULL;

	if (!peer)
		return;
	peer->wanted_at = io_now(tracer->io);
	vec_for_each(kept, &peer->kept) {
		if (kept->port == port || !chosen || kept->kept_at < chosen->kept_at)
			chosen = kept;
		if (kept->port == port)
			break;
	}
	if (!chosen || (chosen->port != port && peer->kept.n < KEPT_MAX))
		chosen = vec_push(&peer->kept);
	if (chosen->port != port)
		*chosen = (struct kept_port){ .port = port };
	chosen->kept_at = peer->wanted_at;
}

bool tracer_port_is_dead(struct tracer *tracer, struct tracee *peer, uint16_t port)
{
	const struct paths *paths = &peer->trace.paths;

	if (!peer->trace.complete || peer->trace.failure || paths->dead <= 0 || paths->loose ||
	    paths->draft || paths_are_partial(paths) || paths_find_port(paths, port) >= 0)
		return false;
	vec_for_each(kept, &peer->kept) {
		if (kept->port != port)
			continue;
		if (kept->searched)
			return !peer->active;
		peer->outdated = true;
		peer_start(tracer, peer);
	}
	return false;
}

void tracer_close(struct tracer *tracer)
{
	if (!tracer)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(tracer->sockets); i++)
		if (tracer->sockets[i])
			tracer->io->ops->trace_close(tracer->sockets[i]);
	timer_free(&tracer->pace);
	timer_free(&tracer->upkeep);
	timer_free(&tracer->checks.repeat);
	timer_free(&tracer->visit.timer);
	vec_for_each(peer, &tracer->peers)
		peer_free(tracer, *peer);
	vec_free(&tracer->peers);
	for (enum queue i = 0; i < NR_QUEUES; i++)
		vec_free(&tracer->queues[i]);
	locator_free(tracer->locator);
	tracer_forget_uplinks(tracer);
	memory_close(tracer->memory);
	free(tracer);
}

struct tracer *tracer_open(struct device *device, uint8_t rail, bool echo,
			   void (*changed)(struct peer *peer, uint8_t rail), struct error *err)
{
	const struct addr *locals[] = { &device->nic.addr4, &device->nic.addr6 };
	struct tracer *tracer = xcalloc(1, sizeof(*tracer));
	struct io *io = device->io;

	*tracer =
		(struct tracer){ device, io, rail, echo, changed, .relearn_gap = RELEARN_GAP_MIN };
	tracer->counters = rail ? &tracer->lent_counters : &device->trace_counters;
	tracer->opened_at = io_now(io);
	tracer->secret = io_random(io);
	tracer->rng = io_random(io);
	tracer->memory = echo && !rail ? memory_open(device) : NULL;
	tracer->visit.liveness.health = device->health;
	timer_init(&tracer->pace, io, tracer_pace, tracer);
	timer_init(&tracer->visit.timer, io, tracer_visit, tracer);
	timer_init(&tracer->checks.repeat, io, tracer_repeat_checks, tracer);
	timer_init(&tracer->upkeep, io, tracer_upkeep, tracer);
	for (size_t i = 0; i < ARRAY_SIZE(locals); i++) {
		struct trace_config config = { &device->nic, *locals[i],
					       rail ? device->alt_nics[rail]->nic.ifindex : 0,
					       tracer_hear, tracer };

		if (addr_is_none(locals[i]))
			continue;
		tracer->sockets[i] = io->ops->trace_open(io, &config, err);
		if (!tracer->sockets[i]) {
			tracer_close(tracer);
			return NULL;
		}
	}
	return tracer;
}
