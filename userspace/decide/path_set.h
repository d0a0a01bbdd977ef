/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Plans pairs of NICs, and not single QPs. Each pair gets the path that the scheme picks, and a
 * share of the paths that no other pair uses. Its QPs are dealt over that set, so they meet no
 * other pair's, however many connect, in whatever order, and however many stay idle.
 */
#ifndef ROCEMP_DECIDE_PATH_SET_H
#define ROCEMP_DECIDE_PATH_SET_H

#include "decide/plan.h"

#define PATH_SET_MAX 64
#define PATH_SET_SPARES 4
#define PATH_SET_NONE UINT32_MAX

/* What one of the flows of a request stands for. */
enum flow_meaning {
	FLOW_IS_PAIR, /* all that one NIC sends to another in a phase */
	FLOW_IS_EXPECTED_QP, /* a QP that a file lists, and that may never connect */
};

struct set_request {
	const struct topo *topo;
	const struct flows *flows; /* between endpoints; each has its pair's routes as choices */
	enum flow_meaning meaning;
	bool partial; /* other hosts have flows too, which an oblivious scheme routes */
	const char *scheme;
	uint64_t seed;
};

/*
 * A part of a pair's traffic that is routed as one. A pair has one strand, or one for each member
 * of its bonds, or one for each QP where QPs are known apart. Paths are numbers of its choices.
 */
struct strand {
	uint32_t flow; /* the first of the request's flows that it carries */
	uint32_t path;
	VEC(uint32_t) extras; /* further paths, on which no other strand is planned */
	uint32_t nr_qps; /* the most flows of one phase that it carries */
	bool is_qp;
};

/* What a strand carries in one phase. */
struct strand_flow {
	uint32_t strand, phase;
	uint64_t bytes;
};

struct set_plan {
	const struct set_request *request;
	VEC(struct strand) strands;
	VEC(struct strand_flow) flows;
	double *loads; /* of each link in its busiest phase, with every strand on its own path */
	double max_link_load, lower_bound;
};

/* A pure function of @request, which it borrows. Free the plan even after a failure. */
int set_plan_make(struct set_plan *plan, const struct set_request *request, struct error *err);
void set_plan_free(struct set_plan *plan);
/* The strands take turns at the links that the plan leaves idle, until none is of use to any. */
void set_plan_share_idle_links(struct set_plan *plan);

/* The load on the busiest link of the strand's own path. */
double strand_load(const struct set_plan *plan, const struct strand *strand);
/* Whether the destination's own link has no less to carry than the source's. */
bool strand_meets_again(const struct set_plan *plan, const struct strand *strand);
/* Lists the other paths that the plan loads least, and gives their number. */
uint32_t strand_spares(const struct set_plan *plan, const struct strand *strand,
		       uint32_t paths[PATH_SET_SPARES]);
/*
 * Lists its paths, its own first, and gives their number. If every strand takes the n-th of its
 * list, the plan is only turned to other uplinks, and no link's load exceeds the plan's highest.
 */
uint32_t strand_rotation(const struct set_plan *plan, const struct strand *strand,
			 uint32_t paths[PATH_SET_MAX]);

/* Which of @back, the routes of the opposite pair, takes the cables of @route; or PATH_SET_NONE. */
uint32_t route_find_mirror(const struct route *route, const struct route *back, uint32_t nr_back);

#endif
