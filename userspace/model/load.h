/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_LOAD_H
#define ROCEMP_MODEL_LOAD_H

#include "model/flow.h"

/*
 * A flow's weight is its bytes over those of the largest flow in its phase, and a link's load is
 * the weight on it over its speed. With equal flows and links, a load is a count of flows.
 */
struct traffic {
	const struct topo *topo;
	const struct flow *flows;
	uint32_t nr_flows, nr_phases;
	uint32_t *order; /* the flows' numbers, phase by phase */
	uint32_t *first; /* phase p is order[first[p]] up to, but without, order[first[p + 1]] */
	double *weights; /* one a flow */
};

/* Borrows @topo and @flows. */
void traffic_init(struct traffic *traffic, const struct topo *topo, const struct flows *flows);
void traffic_free(struct traffic *traffic);

/* Gives each link's load in its busiest phase, in an array that the caller frees. */
double *load_links(const struct traffic *traffic, const struct route *routes);
/* The highest of @loads between the switches on the flow's @route. */
double load_on_route(const struct topo *topo, const struct flow *flow, const struct route *route,
		     const double *loads);
/* The highest of @loads between switches. */
double load_max(const struct topo *topo, const double *loads);

#endif
