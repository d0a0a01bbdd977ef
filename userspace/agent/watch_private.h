/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_AGENT_WATCH_PRIVATE_H
#define ROCEMP_AGENT_WATCH_PRIVATE_H

#include "agent/watch.h"
#include "lib/intern.h"
#include "lib/loop.h"

enum watch_tunable {
	WATCH_ENABLED,
	WATCH_SHARE_PPM,
	WATCH_MAX_RATE,
	WATCH_HOLD_MS,
	WATCH_MEMORY_MS,
	WATCH_LOSSY_PPM,
	WATCH_SLOW_PACKETS,
	NR_WATCH_TUNABLES
};

struct watch_peer {
	struct addr addr;
	struct paths paths; /* as the prober has them; none if it is not probed */
	bool in_job, pinned, wanted, seen_sending;
	uint8_t traffic_class;
	uint64_t qp_ns, sent_ns; /* when it last had a QP, and data; 0 for never */
	uint64_t answered_ns; /* when it last answered probes, or they began */
};

/* A QP's counts at the last look. */
struct watch_flow {
	uint64_t packets, naks;
	uint16_t port; /* 0 while it is sprayed */
	bool settled; /* it had the same port the time before, so no NAK is the old path's */
};

struct watch_flows {
	struct intern ids;
	VEC(struct watch_flow) list;
};

/* What the log last said of a link. */
struct link_news {
	enum health_state state;
	bool ambiguous;
	long slowdown;
};

struct watch {
	struct device *device;
	watch_ticked_t *ticked;
	struct prober *prober;
	struct reflector *reflector; /* NULL if it could not start */
	struct error why_no_prober, why_no_reflector;
	sd_event_source *timer;
	uint64_t tunables[NR_WATCH_TUNABLES];

	struct intern peer_ids;
	VEC(struct watch_peer) peers;
	struct watch_flows flows;
	size_t nr_probed, nr_not_allowed;
	uint64_t review_due_ns, generation;
	bool logged_unnamed; /* a dead link that no trace has crossed */
	VEC(struct link_news) logged; /* for each link */
};

static inline uint64_t watch_now(void)
{
	return loop_now() * NSEC_PER_USEC;
}

void watch_tunables_reset(struct watch *watch);
struct prober_config watch_prober_config(const struct watch *watch);
void watch_log_reflector(const struct watch *watch);
void watch_log_links(struct watch *watch);

#endif
