/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_JOBS_LEARNED_H
#define ROCEMP_ENGINE_JOBS_LEARNED_H

/* Hands a device's learned traffic to the cluster. With no etcd, these do nothing. */

#include "engine/state/device.h"
#include "model/claim.h"

/* One QP that carries data away from the device. */
struct busy_qp {
	struct addr peer;
	uint64_t bytes; /* in one period; only ratios matter */
	/*
	 * Bit i: it sends in step i of a burst. QPs with no step in common may share a link, so all
	 * hosts of a collective must number the steps alike. 1 if they are not known.
	 */
	uint64_t steps;
};

/*
 * Replaces the device's learned flows; none withdraws them. Cheap if they are much as before. Peers
 * that a job covers are left to it. The actuator tells where each QP is, and whether it can move.
 */
void cluster_learn_flows(struct device *device, const struct busy_qp *qps, size_t n);
/* Jobs of one period whose bursts do not meet may share a link. The clock is loop_now()'s. */
void cluster_learn_rhythm(struct device *device, const struct claim_rhythm *rhythm);
/* While the device is @busy a new plan waits, though for one period at most. */
void cluster_set_busy(struct device *device, bool busy);

#endif
