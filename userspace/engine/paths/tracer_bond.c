// SPDX-License-Identifier: GPL-2.0-only
/*
 * Follows the members of the bonds at both ends. When one of two fails, the ports that took the
 * other still do, so the paths that are left, and later those that return, are known without a
 * search.
 */
#include "engine/paths/tracer.h"

#define FAR_MEMORY (10 * USEC_PER_SEC)

static bool members_within(uint8_t some, uint8_t all)
{
	return !(some & ~all) && !some == !all;
}

static bool ends_within(struct path_ends some, struct path_ends all)
{
	return members_within(some.near, all.near) && members_within(some.far, all.far);
}

void peer_note_whole(struct tracee *peer)
{
	if (ends_within(peer->up, peer->whole_up) && !ends_within(peer->whole_up, peer->up))
		return;
	paths_free(&peer->whole);
	peer->whole_up = peer->up;
	if (peer->trace.paths.ends)
		paths_share(&peer->whole, &peer->trace.paths);
}

static uint8_t tracer_members_up(const struct tracer *tracer)
{
	const struct nic *nic = &tracer->device->nic;

	return nic_port_picks_member(nic) ? bond_members_up(&nic->bond) : 0;
}

void peer_prepare_ends(const struct tracer *tracer, struct tracee *peer)
{
	peer->up.near = tracer_members_up(tracer);
	if (io_now(tracer->io) - peer->far_heard_at > FAR_MEMORY)
		peer->up.far = 0;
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

void peer_hear_members(struct tracer *tracer, struct tracee *peer, uint8_t far)
{
	peer->far_heard_at = io_now(tracer->io);
	peer_follow_members(tracer, peer, (struct path_ends){ tracer_members_up(tracer), far });
}

uint8_t probe_near(struct tracer *tracer, const struct tracee *peer)
{
	if (!peer->up.near)
		return 0;
	return tracer->io->ops->trace_member(tracer_socket(tracer, &peer->trace.peer),
					     &tracer->device->nic.bond);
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
