/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_FLOW_H
#define ROCEMP_MODEL_FLOW_H

#include <stdint.h>

#include "base/util.h"
#include "model/topo.h"

/* One QP's traffic in one direction in one phase. */
struct flow {
	uint32_t src, dst; /* ranks in a pattern or file, endpoints once placed on a topology */
	uint32_t phase; /* numbered from 0 without gaps; different phases never overlap */
	uint64_t bytes; /* at least 1; only ratios matter to a plan */
	/*
	 * The routes open to it, when not all are: those that tracing found a port for, or the one
	 * of a flow that cannot move. Borrowed.
	 */
	const struct route *choices;
	uint32_t nr_choices;
};

struct flows {
	struct flow *at;
	size_t n, cap;
};

/* The flows with one key, one a phase at most, are the traffic of one QP. */
struct flow_qp {
	uint32_t src, dst, ordinal;
};

/* Gives each flow's ordinal, the number of earlier ones between its hosts in its phase. Free it. */
uint32_t *flows_number_qps(const struct flows *flows);

#endif
