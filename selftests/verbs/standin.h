/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_SELFTESTS_STANDIN_H
#define ROCEMP_SELFTESTS_STANDIN_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

#define STANDIN_LOCAL "192.0.2.1"

/*
 * A QP of the stand-in libibverbs. Only the traffic is atomic: ThreadSanitizer reports any two
 * calls on one QP that nothing orders.
 */
struct standin_qp {
	struct ibv_qp qp;
	struct ibv_qp_attr attr;
	atomic_bool sending, receiving; /* its PSNs advance at each query */
	atomic_bool stuck; /* its send queue does not drain */
	atomic_uint nr_queries, nr_pauses;
	atomic_uint nr_draining; /* queries left until it has drained */
};

#endif
