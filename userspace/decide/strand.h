/* SPDX-License-Identifier: GPL-2.0-only */
/* Divides flows into the parts that are routed as one. That needs no tree, so each host can. */
#ifndef ROCEMP_DECIDE_STRAND_H
#define ROCEMP_DECIDE_STRAND_H

#include "model/flow.h"

/* What one flow stands for. */
enum flow_meaning {
	FLOW_IS_PAIR, /* all that one NIC sends to another in a phase */
	FLOW_IS_EXPECTED_QP, /* a QP that a file lists, and that may never connect */
};

/*
 * A pair has one strand, or one for each member of its bonds, or one for each QP where QPs are
 * known apart. Paths are numbers of its flow's choices, and are set by a plan.
 */
struct strand {
	uint32_t flow; /* the first that it carries */
	uint32_t path;
	VEC(uint32_t) extras; /* further paths, on which no other strand is planned */
	uint32_t number; /* among its pair's */
	uint32_t nr_qps; /* the most flows of one phase that it carries */
	bool is_qp;
};

/* What a strand carries in one phase. */
struct strand_flow {
	uint32_t strand, phase;
	uint64_t bytes;
};

struct strands {
	struct strand *at;
	size_t n, cap;
};

struct strand_flows {
	struct strand_flow *at;
	size_t n, cap;
};

/* Adds to two empty lists. For each flow, @widths has the members of its bonds, or 1. */
void strands_make(struct strands *strands, struct strand_flows *parts, const struct flows *flows,
		  enum flow_meaning meaning, const uint8_t *widths);

#endif
