/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_PATHS_TRACER_PRIVATE_H
#define ROCEMP_ENGINE_PATHS_TRACER_PRIVATE_H

#include "base/intern.h"
#include "base/util.h"
#include "model/audit.h"
#include "model/liveness.h"
#include "linux/trace_answer.h"
#include "linux/trace_knock.h"
#include "engine/paths/tracer.h"

#define MAX_PENDING 16
#define MAX_KNOCKS 16
#define IN_USE (30 * USEC_PER_SEC)
#define CHECK_GAP (2 * USEC_PER_SEC)
#define RELEARN_GAP_MIN (5 * USEC_PER_SEC)

/* A probe's id ends with its TTL, and is never 0. */
#define ID_TTL_MASK 0xf
#define ID_SET 0x10

/* Where a running trace waits. Background work is leisurely, or for other hosts alone. */
enum queue {
	QUEUE_NONE,
	QUEUE_DISTANCE,
	QUEUE_DISTANCE_BACKGROUND,
	QUEUE_SEARCH,
	QUEUE_SEARCH_BACKGROUND,
	NR_QUEUES
};

struct kept_port {
	uint16_t port;
	bool searched;
	uint64_t kept_at;
};

struct peer {
	struct trace trace;
	struct search *search; /* NULL until the distance is known */
	VEC(struct kept_port) kept;
	enum queue queue;
	bool for_other; /* only other hosts want it */
	uint64_t own_wanted_at; /* 0 if this host never wanted it */
	bool leisurely; /* nothing waits for its search */
	bool urgent; /* data flows to it already */
	uint64_t step_due; /* of a leisurely one */
	bool known; /* a search has found its paths */
	bool outdated; /* they must be searched for again */
	uint32_t nr_pending, distance_tries;
	uint64_t wanted_at, started_at, ended_at, distance_asked_at, distance_due;

	struct audit *audit; /* follows the search */
	uint16_t audit_id; /* of its probe that is under way */
	uint8_t suspect_ttl; /* the hop at which a check failed, or the paths are loose; or 0 */
	struct addr last_hop; /* that answered a check of its loose paths */
	bool unsteady; /* an audit has found the last search wrong */

	uint64_t check_wanted_at; /* by tracer_check_paths(); 0 for never */
	uint32_t nr_visits;

	/* A bit for each member that is up; none at an end whose members cannot be told apart. */
	struct path_ends up, whole_up;
	struct paths whole; /* as found when the most members were up */
	uint64_t far_heard_at;
	bool doubted; /* a check has failed since its members last changed */
};

struct pending {
	struct peer *peer; /* NULL if the slot is free */
	struct search_probe probe;
	uint64_t sent_at;
	bool telling;
	uint8_t near; /* the member by which a probe for the ends left */
};

/* A single probe that tests what is known. */
struct check {
	struct peer *peer;
	struct search_probe probe;
};

/* The peers that answer no end-to-end probe have their paths checked in turn. */
struct visit {
	sd_event_source *timer;
	struct peer *peer; /* NULL between visits */
	struct liveness liveness;
	size_t turn;
};

struct tracer {
	struct tracer_config config;
	struct trace_socket sockets[2];
	struct trace_answer answers[2];
	sd_event_source *pace, *upkeep;
	struct intern index; /* of peers, by address */
	VEC(struct peer *) peers;
	VEC(struct peer *) queues[NR_QUEUES];
	size_t turn, ends_turn;
	struct pending pending[MAX_PENDING];
	struct knock knocks[MAX_KNOCKS];
	struct check check;
	struct visit visit;
	uint64_t heard_at[ID_TTL_MASK + 1]; /* the latest reply, by TTL */
	uint64_t inquired_at;
	struct locator *locator; /* NULL until a port is asked about */
	uint64_t gap, rtt, send_due, distance_due, arrived_at, relearn_due, relearn_gap;
	uint64_t secret, rng;
	uint32_t firm_distances; /* a bit for each at which an audit has passed, by family */
	uint32_t nr_steady; /* checks of loose paths in a row that went as the one before */
	struct tracer_counters counters;
};

static inline struct trace_socket *tracer_socket(struct tracer *tracer, const struct addr *peer)
{
	return &tracer->sockets[addr_family(peer) == AF_INET6];
}

/* Whether a search that this host waits for needs the switches' replies. */
static inline bool tracer_is_searching(const struct tracer *tracer)
{
	return tracer->queues[QUEUE_SEARCH].n;
}

/* tracer.c */
/* Moves the peer to the queue that its state calls for. */
void peer_requeue(struct tracer *tracer, struct peer *peer);
uint16_t probe_id(const struct tracer *tracer, const struct peer *peer, uint16_t port, uint8_t hop);
int probe_send_as(struct tracer *tracer, struct peer *peer, const struct search_probe *probe,
		  uint32_t qpn, uint16_t id);
int probe_send(struct tracer *tracer, struct peer *peer, const struct search_probe *probe);
void pending_start(struct tracer *tracer, struct pending *slot, struct peer *peer,
		   const struct search_probe *probe, uint64_t now);
void pending_free(struct pending *pending);
void peer_free_search(struct peer *peer);
void peer_start(struct tracer *tracer, struct peer *peer);
void peer_end(struct tracer *tracer, struct peer *peer, const char *failure, bool moved);
/* Takes @paths, which its search has found. */
void peer_conclude(struct tracer *tracer, struct peer *peer, struct paths *paths);
/* A trace that is running begins again, with its distance. */
void peer_drop_search(struct tracer *tracer, struct peer *peer);
void peer_show_progress(struct tracer *tracer, struct peer *peer);

/* tracer_peers.c: gives NULL if there is none. */
struct peer *tracer_peer(const struct tracer *tracer, const struct addr *addr);

/* tracer_audit.c */
/* Its search has nothing more to ask. */
void peer_audit(struct tracer *tracer, struct peer *peer);
/* Gives true if it sent a probe. */
bool peer_step_audit(struct tracer *tracer, struct peer *peer, struct pending *slot, uint64_t now);

/* tracer_upkeep.c */
int tracer_upkeep(sd_event_source *source, uint64_t usec, void *context);
void tracer_hear_check(struct tracer *tracer, const struct addr *hop);
void peer_free(struct peer *peer);
uint16_t tracer_any_port(struct tracer *tracer);
bool peer_is_in_use(const struct peer *peer, uint64_t now);
uint16_t tracer_check_port(struct tracer *tracer, const struct peer *peer);
void tracer_relearn(struct tracer *tracer);

/* tracer_liveness.c */
int tracer_visit(sd_event_source *source, uint64_t usec, void *context);
/* Does nothing unless it is @peer's turn. */
void tracer_end_visit(struct tracer *tracer, const struct peer *peer);
void tracer_hear_liveness(struct tracer *tracer, struct peer *peer,
			  const struct search_probe *probe, const struct addr *hop);

/* tracer_locate.c */
void tracer_hear_location(struct tracer *tracer, struct peer *peer,
			  const struct search_probe *probe, const struct addr *hop);
void locator_free(struct locator *locator);

/* tracer_bond.c */
/* For a search that is new. */
void peer_prepare_ends(const struct tracer *tracer, struct peer *peer);
/* For one that has ended. */
void peer_note_whole(struct peer *peer);
void pending_sent_to_ends(struct tracer *tracer, struct pending *pending);
/* @far: the members of the peer's bond that are up, a bit for each. */
void peer_hear_members(struct tracer *tracer, struct peer *peer, uint8_t far);
/* @far: the member by which the probe arrived, if the peer has told. */
void peer_hear_ends(struct tracer *tracer, struct peer *peer, const struct search_probe *probe,
		    uint8_t far);
/* A check has shown that its paths are not as known. */
void peer_doubt(struct tracer *tracer, struct peer *peer);
void tracer_check_ends(struct tracer *tracer, uint64_t now);

#endif
