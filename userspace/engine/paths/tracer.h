/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_PATHS_TRACER_H
#define ROCEMP_ENGINE_PATHS_TRACER_H

#include "engine/state/state.h"
#include "model/audit.h"
#include "model/liveness.h"
#include "model/roce.h"
#include "model/search.h"

#define MAX_PENDING 16
#define MAX_KNOCKS 16
#define VISIT_TICK (LIVENESS_TICK_MS * USEC_PER_MSEC)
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

/* A peer, as one tracer has it. */
struct tracee {
	struct trace trace;
	struct peer *peer;
	struct knock *knock; /* or NULL */
	struct search *search; /* NULL until the distance is known */
	VEC(struct kept_port) kept;
	enum queue queue;
	bool for_other; /* only other hosts want it */
	uint64_t own_wanted_at; /* 0 if this host never wanted it */
	bool leisurely; /* nothing waits for its search */
	bool urgent; /* data flows to it already */
	uint64_t step_due; /* of a leisurely one */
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
	struct tracee *peer; /* NULL if the slot is free */
	struct search_probe probe;
	uint64_t sent_at;
	bool telling;
	uint8_t near; /* the member by which a probe for the ends left */
};

/* A single probe that tests what is known. */
struct check {
	struct tracee *peer;
	struct search_probe probe;
};

/* The peers that answer no end-to-end probe have their paths checked in turn. */
struct visit {
	struct timer timer;
	struct tracee *peer; /* NULL between visits */
	struct liveness liveness;
	size_t turn;
};

struct tracer {
	struct device *device;
	struct io *io;
	uint8_t rail; /* its probes leave through that NIC, on ports of their own */
	bool echo; /* it finds echo ports too */
	/* A trace has more paths, has turned stale, has ended or has been forgotten. */
	void (*changed)(struct peer *peer, uint8_t rail);
	struct trace_socket *sockets[2]; /* IPv4, IPv6; NULL where the NIC has no address */
	struct timer pace, upkeep;
	VEC(struct tracee *) peers; /* in the order in which they take turns */
	VEC(struct tracee *) queues[NR_QUEUES];
	size_t turn, ends_turn;
	struct pending pending[MAX_PENDING];
	uint32_t nr_knocks;
	struct check check;
	struct visit visit;
	uint64_t heard_at[ID_TTL_MASK + 1]; /* the latest reply, by TTL */
	uint64_t inquired_at;
	struct locator *locator; /* NULL until a port is asked about */
	uint64_t gap, rtt, send_due, distance_due, arrived_at, relearn_due, relearn_gap;
	uint64_t secret, rng;
	uint32_t firm_distances; /* a bit for each at which an audit has passed, by family */
	uint32_t nr_steady; /* checks of loose paths in a row that went as the one before */
	struct trace_counters *counters, lent_counters;
};

static inline struct trace_socket *tracer_socket(struct tracer *tracer, const struct addr *peer)
{
	return tracer->sockets[addr_family(peer) == AF_INET6];
}

/* Whether a search that this host waits for needs the switches' replies. */
static inline bool tracer_is_searching(const struct tracer *tracer)
{
	return tracer->queues[QUEUE_SEARCH].n;
}

/* tracer.c */
struct tracer *tracer_open(struct device *device, uint8_t rail, bool echo,
			   void (*changed)(struct peer *peer, uint8_t rail), struct error *err);
void tracer_close(struct tracer *tracer);
/* These are as in struct path_source. */
const struct trace *tracer_want(struct tracer *tracer, struct peer *entry, enum trace_need need,
				struct error *err);
void tracer_keep(struct tracer *tracer, struct peer *entry, uint16_t port);
bool tracer_port_is_dead(struct tracer *tracer, struct tracee *peer, uint16_t port);
/* The NIC, or a member of its bond, has gained or lost its carrier. */
void tracer_follow_link(struct tracer *tracer);
int probe_send(struct tracer *tracer, struct tracee *peer, const struct search_probe *probe);
/* A check has shown that its paths are not as known. */
void peer_doubt(struct tracer *tracer, struct tracee *peer);

/* tracer_liveness.c */
void tracer_visit(void *context);
/* Does nothing unless it is @peer's turn. */
void tracer_end_visit(struct tracer *tracer, const struct tracee *peer);
void tracer_hear_liveness(struct tracer *tracer, struct tracee *peer,
			  const struct search_probe *probe, const struct addr *hop);

/* tracer_locate.c */
int tracer_locate(struct tracer *tracer, const struct tracee *peer, uint16_t port);
void tracer_hear_location(struct tracer *tracer, struct tracee *peer,
			  const struct search_probe *probe, const struct addr *hop);
void locator_free(struct locator *locator);

/* Gives NULL if there is none. */
static inline struct tracee *tracer_peer(const struct tracer *tracer, const struct addr *addr)
{
	const struct peer *peer = peer_find(tracer->device, addr);

	return peer ? peer->tracees[tracer->rail] : NULL;
}

#endif
