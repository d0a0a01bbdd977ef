/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_PLAN_H
#define ROCEMP_DECIDE_PLAN_H

#include "base/error.h"
#include "model/flow.h"
#include "model/topo.h"

#define PLAN_DEFAULT_SCHEME "optimal"

struct plan_request {
	const struct topo *topo;
	const struct flows *flows;
	const char *scheme; /* NULL for the default */
	uint64_t seed;
	/*
	 * A QP keeps one route for all phases: the i-th flow from src to dst in each phase is the
	 * same QP. Otherwise each phase is planned by itself.
	 */
	bool fixed_qps;
	/*
	 * Optional: the route that each flow has now, zeroed if it has none. "optimal" keeps those
	 * that load no subtree's links more than a fresh plan would.
	 */
	const struct route *current;
};

struct plan {
	struct route *routes; /* one a flow, in order; among its choices if it has any */
	/*
	 * The most flows on a switch-to-switch link in one direction and phase. Smaller flows count
	 * for less and slower links for more, as model/load.h defines.
	 */
	double max_link_load;
	double lower_bound; /* no placement does better */
};

enum scheme_kind {
	SCHEME_HANDS_OFF, /* leaves traffic alone; its plan is only a model of the switches' hash */
	SCHEME_OBLIVIOUS, /* a flow's route follows from its ends, its choices and the seed alone */
	SCHEME_GLOBAL, /* needs to know all the flows */
};

/* Gives the enum scheme_kind of the scheme @name, or -1 if there is none. */
int plan_scheme_kind(const char *name, struct error *err);
/* The name of the @i-th scheme, or NULL past the last. */
const char *plan_scheme_name(unsigned int i);

/* A pure function of the request, so that every host of a job reaches the same plan. */
int plan_make(struct plan *plan, const struct plan_request *request, struct error *err);
void plan_free(struct plan *plan);

#endif
