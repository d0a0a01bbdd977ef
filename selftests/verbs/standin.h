/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_SELFTESTS_STANDIN_H
#define ROCEMP_SELFTESTS_STANDIN_H

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

#define STANDIN_LOCAL "192.0.2.1"

struct standin_context {
	struct ibv_context verbs;
	uint32_t vendor_id;
	bool ignores_labels;
};

/* A stand-in provider may have this, to make the device its own. */
void standin_open(struct standin_context *context);

/*
 * A QP of the stand-in libibverbs. Only the traffic is atomic: ThreadSanitizer reports any two
 * calls on one QP that nothing orders.
 */
struct standin_qp {
	struct ibv_qp qp;
	struct ibv_qp_attr attr;
	uint16_t port; /* on the wire, or 0 for one of the firmware's choosing */
	atomic_bool sending, receiving; /* its PSNs advance at each query */
	atomic_bool stuck; /* its send queue does not drain */
	atomic_uint nr_queries, nr_pauses;
	atomic_uint nr_draining; /* queries left until it has drained */
};

#endif
