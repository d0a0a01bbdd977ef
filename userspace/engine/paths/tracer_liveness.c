// SPDX-License-Identifier: GPL-2.0-only
/* Sends the probes that model/liveness.c asks for, to one peer at a time. */
#include "linux/loop.h"
#include "engine/paths/tracer_private.h"

#define TICK (LIVENESS_TICK_MS * USEC_PER_MSEC)
#define WANTED_FOR (5 * USEC_PER_SEC)
#define INQUIRY_QUIET (4 * USEC_PER_SEC)

void tracer_check_paths(struct tracer *tracer, const struct addr *addr, struct health *health)
{
	struct peer *peer = tracer_peer(tracer, addr);

	if (!peer)
		return;
	peer->wanted_at = peer->check_wanted_at = loop_now();
	tracer->visit.liveness.health = health;
	loop_hasten(tracer->visit.timer, TICK);
}

void tracer_stop_checks(struct tracer *tracer)
{
	tracer->visit.peer = NULL;
	vec_for_each(peer, &tracer->peers)
		(*peer)->check_wanted_at = 0;
}

void tracer_end_visit(struct tracer *tracer, const struct peer *peer)
{
	if (tracer->visit.peer == peer)
		tracer->visit.peer = NULL;
}

static bool peer_wants_visit(const struct peer *peer, uint64_t now)
{
	return peer->check_wanted_at && now - peer->check_wanted_at < WANTED_FOR &&
	       !peer->trace.running && !peer->outdated && liveness_is_possible(&peer->trace.paths);
}

/* The paths of the ports that are in use get three visits in four. */
static uint32_t peer_choose_path(const struct peer *peer)
{
	uint32_t round = peer->nr_visits / 4, path;
	int kept = -1;

	path = (peer->nr_visits - round) % peer->trace.paths.n;
	if (peer->nr_visits % 4 == 3)
		return round % peer->trace.paths.n;
	if (peer->kept.n)
		kept = paths_find_port(
			&peer->trace.paths,
			peer->kept.at[(peer->nr_visits - round) % peer->kept.n].port);
	return kept >= 0 ? (uint32_t)kept : path;
}

static void visit_begin(struct tracer *tracer, uint64_t now)
{
	struct visit *visit = &tracer->visit;

	for (size_t i = 0; !visit->peer && i < tracer->peers.n; i++) {
		struct peer *peer = tracer->peers.at[visit->turn++ % tracer->peers.n];

		if (!peer_wants_visit(peer, now))
			continue;
		visit->peer = peer;
		liveness_begin(&visit->liveness, &peer->trace.peer, &peer->trace.paths,
			       peer_choose_path(peer), peer->nr_visits);
		peer->nr_visits++;
	}
}

int tracer_visit(sd_event_source *source, uint64_t usec, void *context)
{
	struct tracer *tracer = context;
	struct search_probe probes[LIVENESS_MAX_PROBES];
	struct visit *visit = &tracer->visit;
	uint64_t now = loop_now();
	int n;

	/* A search needs all the replies that the switches will give, and an inquiry needs quiet.
	 */
	if (tracer_is_searching(tracer) || now - tracer->inquired_at < INQUIRY_QUIET) {
		visit->peer = NULL;
		return 0;
	}
	visit_begin(tracer, now);
	if (!visit->peer)
		return 0;
	n = liveness_tick(&visit->liveness, probes, now * NSEC_PER_USEC);
	for (int i = 0; i < n; i++)
		probe_send(tracer, visit->peer, &probes[i]);
	if (n < 0)
		visit->peer = NULL;
	loop_arm(source, TICK);
	return 0;
}

void tracer_hear_liveness(struct tracer *tracer, struct peer *peer,
			  const struct search_probe *probe, const struct addr *hop)
{
	uint64_t now = loop_now();

	if (tracer->visit.peer != peer ||
	    liveness_answer(&tracer->visit.liveness, probe, hop, now * NSEC_PER_USEC))
		return;
	tracer->visit.peer = NULL;
	if (now >= tracer->relearn_due) {
		peer->suspect_ttl = probe->ttl;
		peer_doubt(tracer, peer);
	}
}
