// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where pairs must share links, their QPs are dealt over several paths, and all loads count and not
 * only the peak. The planner may leave one uplink with two pairs and its neighbour with none. This
 * lowers the sum of the loads' squares. A move that only passes such a difference on to the far
 * leaf is made now and then, since it can be mended there.
 */
#include "decide/joint_private.h"
#include "model/load.h"

#define MAX_PASSES 32
#define MAX_ROUTES_TRIED (1 << 24)
#define ROUNDING 1e-6

struct evening {
	const struct topo *topo;
	double *loads, peak;
	uint64_t seed;
};

/* Gives true if it has moved the flow, or might at another try. */
static bool flow_try(struct evening *e, const struct flow *flow, double weight, struct route *route,
		     const struct route *other)
{
	uint32_t from[ROUTE_MAX_LINKS], to[ROUTE_MAX_LINKS];
	unsigned int n = topo_route_links(e->topo, flow->src, flow->dst, route, from);
	bool gains = false;
	double change = 0;

	topo_route_links(e->topo, flow->src, flow->dst, other, to);
	for (unsigned int i = 0; i < n; i++) {
		double after = e->loads[to[i]] + weight;

		if (from[i] == to[i])
			continue;
		if (after > e->peak + ROUNDING || topo_link_speed(e->topo, to[i]) < 1 ||
		    topo_link_speed(e->topo, from[i]) < 1)
			return false;
		change += after - e->loads[from[i]];
		gains |= after < e->loads[from[i]] - ROUNDING;
	}
	if (!gains || change > ROUNDING)
		return false;
	if (change > -ROUNDING && rng_below(&e->seed, 2))
		return true;
	for (unsigned int i = 0; i < n; i++) {
		e->loads[from[i]] -= weight;
		e->loads[to[i]] += weight;
	}
	*route = *other;
	return true;
}

void joint_even_out(const struct joint_problem *problem, struct route *routes, double peak)
{
	struct evening e = { &problem->learned.topo, .peak = peak };
	struct traffic traffic;
	uint64_t nr_tried = 0;
	bool busy;

	traffic_init(&traffic, e.topo, &problem->flows);
	e.loads = load_links(&traffic, routes);
	busy = traffic.nr_phases == 1;
	for (int pass = 0; busy && pass < MAX_PASSES; pass++) {
		busy = false;
		for (size_t f = 0; f < problem->flows.n && nr_tried < MAX_ROUTES_TRIED; f++) {
			const struct flow *flow = &problem->flows.at[f];

			for (uint32_t i = 0; i < flow->nr_choices; i++, nr_tried++)
				busy |= flow_try(&e, flow, traffic.weights[f], &routes[f],
						 &flow->choices[i]);
		}
	}
	traffic_free(&traffic);
	free(e.loads);
}
