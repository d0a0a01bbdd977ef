// SPDX-License-Identifier: GPL-2.0-only
/* Notices when the fabric no longer matches the traces, and forgets those that nobody wants. */
#include "lib/loop.h"
#include "model/roce.h"
#include "observe/tracer_private.h"

#define FORGET_AFTER (600 * USEC_PER_SEC)
#define RELEARN_GAP_MAX (600 * USEC_PER_SEC)

bool peer_is_in_use(const struct peer *peer, uint64_t now)
{
	return now - peer->wanted_at < IN_USE;
}

uint16_t tracer_any_port(struct tracer *tracer)
{
	return ROCE_PORT_MIN + rng_below(&tracer->rng, ROCE_NR_PORTS);
}

/* Asks whether a known port still leads where it did, or whether any port leads somewhere new. */
uint16_t tracer_check_port(struct tracer *tracer, const struct peer *peer)
{
	const struct paths *paths = &peer->trace.paths;
	uint16_t port = paths->ports[rng_below(&tracer->rng, paths->n)][PORT_ROCE];

	return rng_below(&tracer->rng, 4) ? port : tracer_any_port(tracer);
}

/* One changed hash or route says little about which others changed with it. */
void tracer_relearn(struct tracer *tracer)
{
	uint64_t now = loop_now();

	tracer->counters.relearns++;
	tracer->firm_distances = tracer->nr_steady = 0;
	tracer->relearn_due = now + tracer->relearn_gap;
	tracer->relearn_gap = MIN(2 * tracer->relearn_gap, RELEARN_GAP_MAX);
	vec_for_each(peer, &tracer->peers) {
		(*peer)->outdated = true;
		(*peer)->trace.stale = (*peer)->known;
		peer_drop_search(tracer, *peer);
		if (peer_is_in_use(*peer, now))
			peer_start(tracer, *peer);
	}
	/* The callback may add peers. */
	for (size_t i = 0; i < tracer->peers.n; i++)
		if (tracer->peers.at[i]->trace.stale)
			tracer->config.changed(tracer->config.context, &tracer->peers.at[i]->trace,
					       false);
}

/* Once the switches are set right, a port keeps to one way, though maybe not to the one traced. */
static void peer_hear_loose_check(struct tracer *tracer, struct peer *peer, const struct addr *hop)
{
	if (!addr_is_none(&peer->last_hop))
		tracer->nr_steady = addr_equal(&peer->last_hop, hop) ? tracer->nr_steady + 1 : 0;
	peer->last_hop = *hop;
	if (tracer->nr_steady == AUDIT_AGREEMENTS)
		tracer_relearn(tracer);
}

void tracer_hear_check(struct tracer *tracer, const struct addr *hop)
{
	struct peer *peer = tracer->check.peer;
	const struct paths *paths = &peer->trace.paths;
	const struct search_probe *probe = &tracer->check.probe;
	int path = paths_find_port(paths, probe->port);

	tracer->check.peer = NULL;
	if (paths->loose) {
		peer_hear_loose_check(tracer, peer, hop);
		return;
	}
	for (uint32_t i = 0; probe->port != paths->silent.port && i < paths->n; i++)
		if ((path < 0 || (int)i == path) &&
		    addr_equal(&path_hops(paths, i)[probe->ttl - 1], hop))
			return;
	peer->suspect_ttl = probe->ttl;
	peer_doubt(tracer, peer);
}

/* It names any QP, and so finds a switch that hashes the QP where no audit has looked. */
static void tracer_check(struct tracer *tracer, struct peer *peer)
{
	const struct paths *paths = &peer->trace.paths;
	struct search_probe probe = {
		.port = tracer_check_port(tracer, peer),
		.ttl = 2 + rng_below(&tracer->rng, paths->nr_hops - 1),
	};

	if (paths->loose) {
		probe.port = paths->ports[0][PORT_ROCE];
		probe.ttl = MIN(peer->suspect_ttl, paths->nr_hops) ?: probe.ttl;
	} else if (paths->silent.port) {
		/* An unknown port may take the missing path, whose other hops are no news. */
		if (rng_below(&tracer->rng, 2))
			probe.port = paths->silent.port;
		if (paths_find_port(paths, probe.port) < 0)
			probe.ttl = paths->silent.ttl;
	}
	tracer->check = (struct check){ peer, probe };
	probe_send_as(tracer, peer, &probe, audit_any_qpn(&tracer->rng),
		      probe_id(tracer, peer, probe.port, probe.ttl));
}

void peer_free(struct peer *peer)
{
	peer_free_search(peer);
	paths_free(&peer->trace.paths);
	paths_free(&peer->whole);
	vec_free(&peer->kept);
	free(peer);
}

static void tracer_forget(struct tracer *tracer, uint64_t now)
{
	size_t n = 0;

	vec_for_each(peer, &tracer->peers) {
		if ((*peer)->trace.running || now - (*peer)->wanted_at < FORGET_AFTER) {
			tracer->peers.at[n++] = *peer;
		} else {
			tracer_end_visit(tracer, *peer);
			peer_free(*peer);
		}
	}
	if (n == tracer->peers.n)
		return;
	tracer->peers.n = n;
	intern_free(&tracer->index);
	vec_for_each(peer, &tracer->peers)
		intern_add(&tracer->index, &(*peer)->trace.peer);
}

int tracer_upkeep(sd_event_source *source, uint64_t usec, void *context)
{
	struct tracer *tracer = context;
	struct peer *chosen = NULL;
	uint64_t now = loop_now();
	uint32_t n = 0;

	tracer->check.peer = NULL;
	tracer_forget(tracer, now);
	tracer_check_ends(tracer, now);
	vec_for_each(peer, &tracer->peers)
		if ((*peer)->known && !(*peer)->trace.running && (*peer)->trace.paths.nr_hops > 1 &&
		    peer_is_in_use(*peer, now) && !rng_below(&tracer->rng, ++n))
			chosen = *peer;
	if (chosen && !tracer_is_searching(tracer) && now >= tracer->relearn_due)
		tracer_check(tracer, chosen);
	if (tracer->peers.n)
		loop_arm(source, CHECK_GAP);
	return 0;
}
