// SPDX-License-Identifier: GPL-2.0-only
/* Sends the probes that model/liveness.c asks for, to one peer at a time. */
#include "engine/paths/tracer.h"

#define WANTED_FOR (5 * USEC_PER_SEC)
#define INQUIRY_QUIET (4 * USEC_PER_SEC)
/* A proof may take minutes, above all beside a dead switch. It pauses for a visit so often. */
#define PROOF_TURN (8 * USEC_PER_SEC)

void tracer_end_visit(struct tracer *tracer, const struct tracee *peer)
{
	if (tracer->visit.peer == peer)
		tracer->visit.peer = NULL;
}

static bool peer_wants_visit(const struct tracee *peer, uint64_t now)
{
	return peer->check_wanted_at && now - peer->check_wanted_at < WANTED_FOR &&
	       !peer->trace.running && !peer->outdated && liveness_is_possible(&peer->trace.paths);
}

/* The paths of the ports that are in use get three visits in four. */
static uint32_t peer_choose_path(const struct tracee *peer)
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
		struct tracee *peer = tracer->peers.at[visit->turn++ % tracer->peers.n];

		if (!peer_wants_visit(peer, now))
			continue;
		visit->peer = peer;
		visit->begins_at = tracer_is_searching(tracer) ? now + 2 * LIMITER_REST : 0;
		liveness_begin(&visit->liveness, &peer->trace.peer, &peer->trace.paths,
			       peer_choose_path(peer), peer->nr_visits);
		peer->nr_visits++;
	}
}

void tracer_suspect(struct tracer *tracer, struct tracee *peer, uint32_t path)
{
	struct visit *visit = &tracer->visit;

	if (visit->peer || !peer_wants_visit(peer, io_now(tracer->io)))
		return;
	liveness_begin(&visit->liveness, &peer->trace.peer, &peer->trace.paths, path,
		       peer->nr_visits);
	if (!liveness_suspect(&visit->liveness, path, device_now_ns(tracer->device)))
		return;
	visit->peer = peer;
	visit->begins_at = 0;
	timer_hasten(&visit->timer, 0);
}

/* A search needs all the replies that the switches will give, and an inquiry needs quiet. */
static bool tracer_may_visit(const struct tracer *tracer, uint64_t now)
{
	if (!tracer_is_searching(tracer))
		return now - tracer->inquired_at >= INQUIRY_QUIET;
	return !tracer->nr_running && (tracer->visit.peer || now >= tracer->visit.due);
}

void tracer_visit(void *context)
{
	struct tracer *tracer = context;
	struct search_probe probes[LIVENESS_MAX_PROBES];
	struct visit *visit = &tracer->visit;
	uint64_t now = io_now(tracer->io);
	int n;

	if (!tracer_may_visit(tracer, now)) {
		visit->peer = NULL;
		return;
	}
	visit_begin(tracer, now);
	if (!visit->peer)
		return;
	if (tracer_is_searching(tracer)) {
		visit->proof_paused_until = now + 2 * VISIT_TICK;
		visit->due = now + PROOF_TURN;
	}
	/* The switches must first have replies to give again. */
	if (now < visit->begins_at) {
		timer_arm(&visit->timer, VISIT_TICK);
		return;
	}
	n = liveness_tick(&visit->liveness, probes, now * NSEC_PER_USEC);
	for (int i = 0; i < n; i++)
		probe_send(tracer, visit->peer, &probes[i]);
	if (n < 0)
		visit->peer = NULL;
	timer_arm(&visit->timer, VISIT_TICK);
}

void tracer_hear_liveness(struct tracer *tracer, struct tracee *peer,
			  const struct search_probe *probe, const struct addr *hop)
{
	uint64_t now = io_now(tracer->io);

	if (tracer->visit.peer != peer ||
	    liveness_answer(&tracer->visit.liveness, probe, hop, now * NSEC_PER_USEC))
		return;
	tracer->visit.peer = NULL;
	if (now >= tracer->relearn_due) {
		peer->suspect_ttl = probe->ttl;
		peer_doubt(tracer, peer);
	}
}
