/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What may move a flow once it is placed. The caller keeps the structures below, and in each pass
 * calls policy_host_begin(), policy_peer_begin() for each peer, policy_flow_observe() for each
 * flow, policy_host_settle(), and then policy_offer() and policy_judge().
 */
#ifndef ROCEMP_DECIDE_POLICY_H
#define ROCEMP_DECIDE_POLICY_H

#include "base/error.h"
#include "base/util.h"
#include "model/health.h"

#define POLICY_NO_PATH (-1)
#define POLICY_MAX_SHARES 64
#define POLICY_TICK_PROBES 4
#define POLICY_QUEUE_PACKETS 8

struct policy_config {
	uint64_t queue_packets; /* a shorter queue is no reason to move */
	uint64_t patience_percent; /* scales every wait before a move from a queue */
	uint64_t flowlet_random;
	uint64_t outage_spray;
};

/* One NIC. Times are nanoseconds on the clock of the health model. */
struct policy_host {
	struct policy_config config;
	uint64_t tick_ns; /* in which POLICY_TICK_PROBES probes leave: the unit of every wait */
	uint64_t packet_ns;
	uint64_t resolution_ns; /* probes show no shorter queue for certain */
	uint32_t nr_rails; /* that it sends on; 0 is 1 */
	bool holds; /* it moves a busy flow by holding it until the old path has drained */
	uint64_t seed;

	uint64_t now_ns, elapsed_ns;
	uint64_t sent_bytes; /* in this pass */
	double usage; /* the share of line rate that it sends at, smoothed */
	double promised; /* the share that its busy flows would reach if nothing were amiss */
};

struct policy_path {
	/* The caller sets these before each pass. */
	uint16_t port;
	struct path_health health;
	uint32_t nr_planned; /* its shares in the plan or pin; with any, it is in the set */

	bool shunned; /* another path is in a better state */
	uint32_t nr_flows, nr_homed; /* busy flows on it; live senders that belong on it */
	uint64_t sampled_ns, delay_ns; /* the sample that the last pass had */
	int trend; /* the sign of the queue's growth between the last two samples */
	uint64_t queued_ns; /* when it last had a queue that another path had not; 0 if never */
	uint64_t full_ns; /* likewise, however short the queue */
	double excess; /* by how much a spray has learnt that an equal share overloads it */
};

struct policy_peer {
	/* The caller sets these before each pass. */
	VEC(struct policy_path) paths;
	uint64_t plan_id; /* changes with the ports of its plan or pin; 0 if it has neither */
	double planned_load; /* on the plan's busiest link */
	bool pinned, reorders;
	bool learned; /* its plan is from the traffic, and no operator has asked for it */

	bool has_dead, has_trouble;
	bool in_outage; /* a path is dead or held, and several good ones remain */
};

/* What is known of a QP. Counts never fall, and what is not known is 0. */
struct policy_sample {
	int path;
	bool moving, sprayed;
	uint64_t bytes, acks_sent, retransmissions, duplicates;
	uint64_t rtt_ns, waiting_ns;
};

/* All zero for a new QP. */
struct policy_flow {
	struct policy_sample seen;
	bool known;
	uint64_t sent_ns, acked_ns; /* when it last sent data, and an ACK */
	uint64_t resent_ns, repeated_ns; /* when it last sent a packet again, and the peer did */
	uint64_t arrived_ns; /* on its path */
	uint64_t rest_until_ns;
	bool refused; /* a move off its path has failed */
	uint64_t fled_ns; /* when it was told to leave its path at once; 0 once it has */

	uint64_t plan_id;
	int home;
	uint64_t off_plan_until_ns; /* not 0 while a queue keeps it from home */
	uint32_t nr_detours;
	bool displaced; /* an outage drove it from @former_port */
	uint16_t former_port;

	uint64_t queued_ns, queue_limit_ns; /* time spent held up by a queue; 0 until it is drawn */
	uint64_t calm_ns; /* time spent sending freely on its path */
	uint32_t tries; /* moves since it was last calm for long */
};

enum move_reason {
	REASON_NONE,
	REASON_DEAD,
	REASON_UNSTABLE,
	REASON_LOSSY,
	REASON_STALLED,
	REASON_QUEUE,
	REASON_UNPROBED,
	REASON_PLAN,
	REASON_HEALED,
	REASON_RAIL,
	REASON_DRAINED,
	REASON_SUSPECT,
};

struct verdict {
	enum move_reason reason;
	int path;
	bool at_once; /* nothing is left on the old path to overtake */
};

enum policy_draw {
	DRAW_ONCE,
	DRAW_IN_GAPS,
	DRAW_EACH_PACKET
};

/* The ports that a peer's QPs draw from by themselves. None: they draw nothing. */
struct offer {
	enum policy_draw draw;
	uint64_t skew_ns;
	uint32_t nr_ports;
	uint16_t ports[POLICY_MAX_SHARES];
};

/* A callback that is NULL does nothing. */
struct policy {
	const char *name;
	bool follows; /* it has no callbacks, and moves QPs as decide/follow.h says */
	bool needs_draws; /* it is pointless on an actuator that sees no packets */
	/* Whether its host should restore the order of what others spray, for this peer's sake. */
	bool (*reorders)(const struct policy_host *host, const struct policy_peer *peer);
	void (*offer)(const struct policy_host *host, struct policy_peer *peer,
		      struct offer *offer);
	struct verdict (*judge)(struct policy_host *host, const struct policy_peer *peer,
				struct policy_flow *flow);
};

extern const struct policy policy_static, policy_follow, policy_flowlet, policy_adaptive,
	policy_spray;

/* Gives NULL with @err set. */
const struct policy *policy_find(const char *name, struct error *err);

void policy_host_begin(struct policy_host *host, uint64_t now_ns);
void policy_peer_begin(const struct policy_host *host, struct policy_peer *peer);
void policy_flow_observe(struct policy_host *host, struct policy_peer *peer,
			 struct policy_flow *flow, const struct policy_sample *sample);
/* @byte_ns is the time that the NIC takes to send a byte. */
void policy_host_settle(struct policy_host *host, double byte_ns);

void policy_offer(const struct policy *policy, const struct policy_host *host,
		  struct policy_peer *peer, struct offer *offer);
/* The caller is taken to ask for any move that this gives. */
struct verdict policy_judge(const struct policy *policy, struct policy_host *host,
			    struct policy_peer *peer, struct policy_flow *flow);
/* The longest that a packet may wait in the host's own queue, while @nr_flows are sending. */
uint64_t policy_host_wait_ns(const struct policy_host *host, uint32_t nr_flows);
/* The longest that a packet to @peer may wait in the fabric. */
uint64_t policy_fabric_wait_ns(const struct policy_peer *peer);
/* The move could not be made. */
void policy_flow_refused(const struct policy_host *host, struct policy_flow *flow);

/* The latest queueing delay, or else that of the path's links. */
static inline uint64_t policy_path_delay(const struct policy_path *path)
{
	return path->health.sampled_ns ? path->health.delay_ns : path->health.mean_delay_ns;
}

#endif
