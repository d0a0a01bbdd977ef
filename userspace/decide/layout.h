/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_LAYOUT_H
#define ROCEMP_DECIDE_LAYOUT_H

#include "model/route.h"

/* Loads that differ by less are equal. Weights are rounded far finer, so that sums are exact. */
#define LAYOUT_EPSILON 1e-6

/* A QP's traffic in one phase. */
struct leg {
	uint32_t flow, qp;
	uint32_t layer; /* the phase's number among those that are planned together */
	double weight;
};

struct qp {
	const struct flow *flow; /* gives its ends and its choices */
	const struct route *home; /* the route that it has now, if that is open */
	struct leg *legs;
	uint32_t nr_legs;
	uint32_t chain; /* the last one that moved it */
	struct route route;
};

/* A link in one layer. */
struct slot {
	double weight;
	uint32_t hop; /* one of those on it, or 0 */
	bool hot; /* listed in layout.hot */
};

/* A leg on one link. The hops of a slot form a ring. */
struct hop {
	uint32_t next, prev;
	uint32_t link, cut; /* the cut is numbered across layers */
};

/*
 * QPs on links, with the cost of moving any one. A link's limit is the higher of the target and its
 * cut's floor, and its excess grows with its load past that limit.
 */
struct layout {
	const struct topo *topo;
	VEC(struct qp) qps;
	VEC(struct leg) legs;
	struct slot *slots; /* layer * nr_links + link */
	double *floors; /* layer * nr_cuts + cut */
	double target;
	/*
	 * Unless 0, only the links from this level to the next can have an excess, and searches
	 * keep the parents below it. Call layout_set_target() after a change.
	 */
	unsigned int focus;
	struct hop *hops; /* 1 + leg * hops_per_leg + position */
	uint32_t hops_per_leg;
	VEC(uint32_t) hot; /* every slot over its limit, and perhaps others */
	uint32_t nr_chains;
	uint64_t rng;
	uint64_t work; /* links looked at: the planner's clock */
};

/* The caller fills in qps, legs and floors, and calls layout_start(); then again, as it likes. */
void layout_init(struct layout *layout, const struct topo *topo, uint32_t nr_layers, uint64_t seed);
void layout_start(struct layout *layout);
void layout_free(struct layout *layout);
/* Whether all legs weigh the same, so that loads count them. */
bool layout_is_uniform(const struct layout *layout);

/* Both give the change in the total excess. */
double layout_add(struct layout *layout, struct qp *qp);
double layout_remove(struct layout *layout, struct qp *qp);

/* For a QP that was removed or never added: the excess that its route would add. */
double layout_cost(struct layout *layout, const struct qp *qp, const struct route *route);
/* Likewise, the route that would add least. It does not cross link @avoid. */
double layout_cheapest(struct layout *layout, const struct qp *qp, uint32_t avoid,
		       struct route *route);
/* Likewise, moves its route to the lanes that are least loaded. */
void layout_pick_lanes(const struct layout *layout, struct qp *qp);

/* Lists the slots that are over their limits anew, after those changed. */
void layout_set_target(struct layout *layout, double target);
/* A slot over its limit, drawn from all or from those that @qp crosses; NULL if there is none. */
struct slot *layout_any_hot(struct layout *layout);
struct slot *layout_qp_hot(struct layout *layout, const struct qp *qp);
/* Gives the QPs on a slot in turn. */
struct qp *layout_next_qp(struct layout *layout, struct slot *slot);

/* The highest load between switches, and the total excess over the floors alone. */
struct score {
	double peak, excess;
};

struct score layout_score(const struct layout *layout);
/* Raises each cut's floor to the load that its busiest link has now. */
void layout_raise_floors(struct layout *layout);

#endif
