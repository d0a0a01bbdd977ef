/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_STEER_STEER_PRIVATE_H
#define ROCEMP_ENGINE_STEER_STEER_PRIVATE_H

#include "engine/steer/steer.h"
#include "engine/health/path_monitor.h"
#include "decide/policy_rail.h"
#include "base/intern.h"
#include "linux/loop.h"

struct steer_peer {
	struct addr addr;
	struct paths paths; /* as the tracer had them at the last pass; none under one leaf */
	uint64_t paths_id; /* changes with them */
	uint64_t shunned_id; /* changes with the shunned paths; 0 if there is none */
	uint64_t speeds_id; /* likewise with the slow ones */
	struct policy_peer view;
	struct rail_peer rail;
	struct spread spread; /* in force */

	uint32_t nr_qps, nr_qps_checked; /* now, and when reordering was last asked for */
	bool reordered, refused;
};

struct steer_key {
	struct addr peer;
	uint32_t peer_qpn;
};

/* Why a move was asked for. */
struct steer_order {
	enum move_reason reason;
	uint16_t port;
	uint64_t queue_ns;
};

struct steer_flow {
	struct policy_flow view;
	struct steer_order asked, made;
};

struct steer_flows {
	struct intern ids;
	VEC(struct steer_flow) list;
};

struct steer {
	struct device *device;
	const struct actuator_ops *ops;
	const struct policy *policy;
	struct policy_host host;
	struct policy_rails rails;
	bool unfinished; /* the last pass left moves for the next */

	struct intern peer_ids;
	VEC(struct steer_peer) peers;
	struct steer_flows flows;
	bool rules_stale;

	uint64_t reorder_wait_packets, reorder_wait_us; /* the tunable, and what was last set */
	uint64_t reorder_retry_ns, offered_ns;
	bool reorder_wanted, offered;
	struct error why_no_reorder;

	bool monitored;
	uint64_t moves, moves_abandoned, moves_refused;
};

/* steer.c: both give NULL if there is none. */
struct steer_peer *steer_find_peer(const struct steer *steer, const struct addr *addr);
struct steer_flow *steer_find_flow(const struct steer *steer, const struct qp_info *qp);

/* steer_detour.c: brings the rules, and each peer's view of them, up to date with its paths. */
void steer_detours_update(struct steer *steer);

/* steer_rail.c: before the flows are observed, and after. */
void steer_rails_begin(struct steer *steer);
void steer_rails_update(struct steer *steer);

/* steer_reorder.c */
void steer_reorder_update(struct steer *steer);

/* steer_report.c */
/* Has moves in gaps reported for as long as a monitor listens. */
void steer_monitor_update(struct steer *steer);
void steer_tell_detour(const struct steer *steer, const struct steer_peer *peer);

/* steer_tunable.c */
int steer_tunables_reset(struct steer *steer, const char *policy, struct error *err);

#endif
