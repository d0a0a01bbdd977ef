/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_PLAN_H
#define ROCEMP_DECIDE_PLAN_H

#include "lib/error.h"
#include "model/flow.h"
#include "model/topo.h"

struct plan_request {
	const struct topo *topo;
	const struct flows *flows;
	const char *scheme;
	uint64_t seed;
	/*
	 * A QP keeps one route for all phases: the i-th flow from src to dst in each phase is the
	 * same QP. Otherwise each phase is planned by itself.
	 */
	bool fixed_qps;
};

struct plan {
	struct route *routes; /* one a flow, in order; among its choices if it has any */
	/* The most flows on a switch-to-switch link in one direction and phase. */
	double max_link_load;
	double lower_bound; /* no placement does better */
};

/* A pure function of the request, so that every host of a job reaches the same plan. */
int plan_make(struct plan *plan, const struct plan_request *request, struct error *err);
void plan_free(struct plan *plan);

#endif
