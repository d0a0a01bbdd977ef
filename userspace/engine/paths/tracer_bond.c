// SPDX-License-Identifier: GPL-2.0-only
/*
 * Paths that begin or end at a bond. When one of two members fails, the ports that took the other
 * still do, so the paths that are left, and later those that return, are known without a search.
 * Where that is wrong, as with more members, a check finds it out.
 */
#include "linux/loop.h"
#include "engine/paths/tracer_private.h"

#define CHECKS_AT_ONCE 16
#define FAR_MEMORY (10 * USEC_PER_SEC)

static uint8_t tracer_members_up(const struct tracer *tracer)
{
	const struct nic *nic = tracer->config.nic;

	return nic_port_picks_member(nic) ? bond_members_up(&nic->bond) : 0;
}

static bool members_within(uint8_t some, uint8_t all)
{
	return !(some & ~all) && !some == !all;
}

static bool ends_within(struct path_ends some, struct path_ends all)
{
	return members_within(some.near, all.near) && members_within(some.far, all.far);
}

void peer_note_whole(struct peer *peer)
{
	if (ends_within(peer->up, peer->whole_up) && !ends_within(peer->whole_up, peer->up))
		return;
	paths_free(&peer->whole);
	peer->whole_up = peer->up;
	if (peer->trace.paths.ends)
		paths_copy(&peer->whole, &peer->trace.paths);
}

static void peer_follow_members(struct tracer *tracer, struct peer *peer, struct path_ends up)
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

void tracer_follow_link(struct tracer *tracer)
{
	uint8_t near = tracer_members_up(tracer);

	vec_for_each(peer, &tracer->peers) {
		if (!tracer->config.nic->up)
			break;
		if ((*peer)->known || (*peer)->search)
			peer_follow_members(tracer, *peer,
					    (struct path_ends){ near, (*peer)->up.far });
		if ((*peer)->trace.failure)
			peer_start(tracer, *peer);
	}
}

void peer_hear_members(struct tracer *tracer, struct peer *peer, uint8_t far)
{
	peer->far_heard_at = loop_now();
	peer_follow_members(tracer, peer, (struct path_ends){ tracer_members_up(tracer), far });
}

/* A peer whose agent has gone can no longer tell its members apart. */
void peer_prepare_ends(const struct tracer *tracer, struct peer *peer)
{
	peer->up.near = tracer_members_up(tracer);
	if (loop_now() - peer->far_heard_at > FAR_MEMORY)
		peer->up.far = 0;
	if (peer->up.near || peer->up.far)
		search_span_bonds(peer->search);
}

static uint8_t probe_near(struct tracer *tracer, const struct peer *peer)
{
	if (!peer->up.near)
		return 0;
	return trace_socket_member(tracer_socket(tracer, &peer->trace.peer),
				   &tracer->config.nic->bond);
}

static void pending_conclude(struct tracer *tracer, struct pending *pending, uint8_t far)
{
	struct peer *peer = pending->peer;
	struct search_probe probe = pending->probe;
	struct path_ends ends = { pending->near, far };

	if (peer->up.near && !ends.near)
		return;
	pending_free(pending);
	if (search_answer_ends(peer->search, &probe, ends))
		peer_show_progress(tracer, peer);
}

void pending_sent_to_ends(struct tracer *tracer, struct pending *pending)
{
	pending->near = probe_near(tracer, pending->peer);
	if (!pending->peer->up.far)
		pending_conclude(tracer, pending, 0);
}

/* Routes may change before the news of a member comes, and a needless search delays every plan. */
void peer_doubt(struct tracer *tracer, struct peer *peer)
{
	peer->doubted = peer->trace.paths.ends && !peer->doubted;
	if (!peer->doubted)
		tracer_relearn(tracer);
}

/* Whether a port that is known keeps its member at that end, and another finds no new one. */
static void peer_check_end(struct tracer *tracer, struct peer *peer, uint16_t port, bool far,
			   uint8_t member)
{
	const struct paths *paths = &peer->trace.paths;
	int path = paths_find_port(paths, port);

	if (!member || !paths->ends || tracer_is_searching(tracer) ||
	    loop_now() < tracer->relearn_due)
		return;
	for (uint32_t i = 0; i < paths->n; i++)
		if ((path < 0 || (int)i == path) &&
		    member == (far ? paths->ends[i].far : paths->ends[i].near))
			return;
	peer_doubt(tracer, peer);
}

void peer_hear_ends(struct tracer *tracer, struct peer *peer, const struct search_probe *probe,
		    uint8_t far)
{
	if (!far)
		return;
	for (struct pending *p = tracer->pending; p < tracer->pending + MAX_PENDING; p++)
		if (p->peer == peer && !memcmp(&p->probe, probe, sizeof(*probe)))
			pending_conclude(tracer, p, far);
	if (probe->kind == PORT_ROCE)
		peer_check_end(tracer, peer, probe->port, true, far);
}

void tracer_check_ends(struct tracer *tracer, uint64_t now)
{
	for (size_t i = 0, n = 0; i < tracer->peers.n && n < CHECKS_AT_ONCE; i++) {
		struct peer *peer = tracer->peers.at[tracer->ends_turn++ % tracer->peers.n];
		struct search_probe probe = { .ttl = SEARCH_ENDS };

		if (!peer->trace.paths.ends || peer->trace.running || !peer_is_in_use(peer, now))
			continue;
		n++;
		probe.port = tracer_check_port(tracer, peer);
		probe_send(tracer, peer, &probe);
		peer_check_end(tracer, peer, probe.port, false, probe_near(tracer, peer));
	}
}
