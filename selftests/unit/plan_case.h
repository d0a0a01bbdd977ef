/* SPDX-License-Identifier: GPL-2.0-only */
/* Seeded trees and flows for the planner's tests. */
#ifndef ROCEMP_SELFTESTS_PLAN_CASE_H
#define ROCEMP_SELFTESTS_PLAN_CASE_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "decide/plan.h"
#include "model/route.h"

#include <cmocka.h>

struct plan_case {
	struct topo topo;
	struct flows flows;
	VEC(struct route *) owned;
	uint64_t rng;
};

static inline uint32_t draw(uint64_t *rng, uint32_t min, uint32_t max)
{
	return min + rng_below(rng, max - min + 1);
}

static inline void case_init(struct plan_case *c, const char *spec, uint64_t seed)
{
	struct error err;

	*c = (struct plan_case){ .rng = seed };
	if (topo_parse(&c->topo, spec, &err))
		fail_msg("%s", err.text);
}

static inline void case_free(struct plan_case *c)
{
	vec_for_each(routes, &c->owned)
		free(*routes);
	vec_free(&c->owned);
	vec_free(&c->flows);
	topo_free(&c->topo);
}

static inline struct flow *case_add(struct plan_case *c, uint32_t src, uint32_t dst)
{
	struct flow *flow = vec_push(&c->flows);

	*flow = (struct flow){ .src = src, .dst = dst, .bytes = 1 };
	return flow;
}

static inline struct flow *case_add_any(struct plan_case *c)
{
	uint32_t src = rng_below(&c->rng, c->topo.nr_endpoints);

	return case_add(c, src, rng_below(&c->rng, c->topo.nr_endpoints));
}

static inline void case_add_permutation(struct plan_case *c, uint32_t phase)
{
	size_t first = c->flows.n;

	for (uint32_t i = 0; i < c->topo.nr_endpoints; i++) {
		size_t other = first + rng_below(&c->rng, i + 1);

		case_add(c, i, i)->phase = phase;
		c->flows.at[first + i].dst = c->flows.at[other].dst;
		c->flows.at[other].dst = i;
	}
}

/* Makes the routes that pass @keep the flow's choices. */
static inline void case_restrict(struct plan_case *c, struct flow *flow,
				 bool (*keep)(struct plan_case *, const struct route *))
{
	unsigned int height = topo_route_height(&c->topo, flow->src, flow->dst);
	struct route *routes = xcalloc(route_count(&c->topo, height), sizeof(*routes));

	*vec_push(&c->owned) = routes;
	flow->choices = routes;
	flow->nr_choices = 0;
	for (uint64_t i = 0; i < route_count(&c->topo, height); i++) {
		routes[flow->nr_choices] = route_nth(&c->topo, height, i);
		flow->nr_choices += keep(c, &routes[flow->nr_choices]);
	}
}

static inline bool keep_half(struct plan_case *c, const struct route *route)
{
	return rng_below(&c->rng, 2);
}

static inline struct plan case_plan(struct plan_case *c, struct plan_request request)
{
	struct error err;
	struct plan plan;

	request.topo = &c->topo;
	request.flows = &c->flows;
	if (plan_make(&plan, &request, &err))
		fail_msg("%s", err.text);
	for (size_t f = 0; f < c->flows.n; f++)
		assert_true(route_is_open(&c->topo, &c->flows.at[f], &plan.routes[f]));
	assert_true(plan.lower_bound <= plan.max_link_load);
	return plan;
}

static inline void case_expect(struct plan_case *c, struct plan_request request, double load,
			       double bound)
{
	struct plan plan = case_plan(c, request);

	assert_float_equal(plan.max_link_load, load, 1e-6);
	assert_float_equal(plan.lower_bound, bound, 1e-6);
	plan_free(&plan);
}

#endif
