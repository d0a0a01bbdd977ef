/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_ROUTE_H
#define ROCEMP_MODEL_ROUTE_H

#include "model/flow.h"

/* One link of a route. */
struct step {
	unsigned int level;
	bool down;
	uint32_t parent, lane, link;
};

struct route_search {
	const struct topo *topo;
	const struct flow *flow;
	/* Never negative; INFINITY forbids the link. It is not asked about missing ones. */
	double (*cost)(void *context, const struct step *step);
	void *context;
	uint64_t rng; /* breaks ties */
	uint64_t work; /* grows by one for each link looked at */
	unsigned int nr_kept; /* levels at which the route passed in keeps its parents */
};

/* Gives the least cost of a route open to the flow, or INFINITY with @route left as it was. */
double route_cheapest(struct route_search *search, struct route *route);

enum choices {
	CHOICES_INVALID, /* one is not in the tree */
	CHOICES_SOME,
	CHOICES_ALL, /* as good as none */
};

enum choices route_check_choices(const struct topo *topo, const struct flow *flow);

/* Whether the tree has such a route for the flow, missing cables aside. */
bool route_is_valid(const struct topo *topo, const struct flow *flow, const struct route *route);
/* Whether a valid route has all its cables. */
bool route_is_intact(const struct topo *topo, const struct flow *flow, const struct route *route);
/* Whether a route is valid, intact and among the flow's choices. */
bool route_is_open(const struct topo *topo, const struct flow *flow, const struct route *route);

/* The routes of one height, in a tree with no cable missing, are numbered from 0. */
uint64_t route_count(const struct topo *topo, unsigned int height);
struct route route_nth(const struct topo *topo, unsigned int height, uint64_t n);

#endif
