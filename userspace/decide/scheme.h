/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_SCHEME_H
#define ROCEMP_DECIDE_SCHEME_H

#include "decide/plan.h"
#include "model/load.h"

/* What a scheme that routes one flow at a time may look at. */
struct pick {
	const struct topo *topo;
	uint32_t src, dst;
	unsigned int height;
	uint32_t qp; /* tells the QPs of one pair apart; 0 for an oblivious scheme */
	uint64_t seed;
};

/* A checked request. */
struct problem {
	const struct plan_request *request;
	struct traffic traffic;
	/*
	 * For each flow, the one that stands for its QP: its choices and its current route are the
	 * QP's. That is the flow itself unless QPs are fixed.
	 */
	uint32_t *leads;
};

struct scheme {
	const char *name;
	enum scheme_kind kind;
	/* Either: the route that one flow would like, open or not. */
	struct route (*pick)(const struct pick *pick);
	bool redraws; /* around a missing cable it picks again, so that no neighbour gets it all */
	/* Or: sets all of the plan's routes, and its lower bound. */
	int (*place)(struct plan *plan, const struct problem *problem, struct error *err);
};

struct route scheme_mod_k(const struct pick *pick, uint32_t label);

extern const struct scheme scheme_ecmp, scheme_random, scheme_s_mod_k, scheme_d_mod_k;
extern const struct scheme scheme_nca_up, scheme_nca_down, scheme_optimal;

#endif
