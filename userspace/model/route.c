// SPDX-License-Identifier: GPL-2.0-only
#include "model/route.h"

#include <math.h>

struct walk {
	struct route_search *search;
	struct route route, *best;
	double best_cost;
};

static double step_cost(struct route_search *search, const struct step *step)
{
	search->work++;
	if (!topo_link_speed(search->topo, step->link))
		return INFINITY;
	return search->cost(search->context, step);
}

/* @step names lane 0 of the cables to one parent. */
static double walk_lanes(struct walk *walk, struct step step, uint8_t *lane)
{
	double best = INFINITY;

	for (; step.lane < walk->search->topo->lanes[step.level]; step.lane++, step.link += 2) {
		double cost = step_cost(walk->search, &step);

		if (cost < best) {
			best = cost;
			*lane = step.lane;
		}
	}
	return best;
}

/* Branch and bound over the parents. A lane constrains nothing else, so the best one is taken. */
static void walk_level(struct walk *walk, unsigned int l, uint32_t plane, double so_far)
{
	const struct topo *topo = walk->search->topo;
	const struct flow *flow = walk->search->flow;
	uint32_t from, to, parent;

	if (l == walk->route.height) {
		*walk->best = walk->route;
		walk->best_cost = so_far;
		return;
	}
	from = topo_uplink(topo, l, topo_ancestor(topo, l, flow->src, plane), 0);
	to = topo_uplink(topo, l, topo_ancestor(topo, l, flow->dst, plane), 0);
	parent = rng_below(&walk->search->rng, topo->parents[l]);
	for (uint32_t i = 0; i < topo->parents[l] && so_far < walk->best_cost; i++) {
		uint32_t first = parent * topo->lanes[l];
		struct step up = { l, false, parent, 0, 2 * (from + first) };
		struct step down = { l, true, parent, 0, 2 * (to + first) + 1 };
		double cost = so_far + walk_lanes(walk, up, &walk->route.up_lane[l]);

		if (cost < walk->best_cost)
			cost += walk_lanes(walk, down, &walk->route.down_lane[l]);
		walk->route.up[l] = parent;
		if (cost < walk->best_cost)
			walk_level(walk, l + 1, plane * topo->parents[l] + parent, cost);
		parent = parent + 1 < topo->parents[l] ? parent + 1 : 0;
	}
}

static void walk_choice(struct walk *walk, const struct route *route)
{
	const struct flow *flow = walk->search->flow;
	uint32_t links[ROUTE_MAX_LINKS];
	unsigned int n = topo_route_links(walk->search->topo, flow->src, flow->dst, route, links);
	double cost = 0;

	for (unsigned int l = 0; l < route->height && cost < walk->best_cost; l++) {
		struct step up = { l, false, route->up[l], route->up_lane[l], links[l] };
		struct step down = { l, true, route->up[l], route->down_lane[l], links[n - 1 - l] };

		cost += step_cost(walk->search, &up) + step_cost(walk->search, &down);
	}
	if (cost < walk->best_cost) {
		*walk->best = *route;
		walk->best_cost = cost;
	}
}

double route_cheapest(struct route_search *search, struct route *route)
{
	struct walk walk = { .search = search, .best = route, .best_cost = INFINITY };
	const struct flow *flow = search->flow;
	uint32_t first = rng_below(&search->rng, flow->nr_choices);

	for (uint32_t i = 0; i < flow->nr_choices && walk.best_cost > 0; i++)
		walk_choice(&walk, &flow->choices[(first + i) % flow->nr_choices]);
	if (!flow->nr_choices) {
		walk.route.height = topo_route_height(search->topo, flow->src, flow->dst);
		walk_level(&walk, 0, 0, 0);
	}
	return walk.best_cost;
}

bool route_is_valid(const struct topo *topo, const struct flow *flow, const struct route *route)
{
	if (route->height != topo_route_height(topo, flow->src, flow->dst))
		return false;
	for (unsigned int l = 0; l < route->height; l++)
		if (route->up[l] >= topo->parents[l] || route->up_lane[l] >= topo->lanes[l] ||
		    route->down_lane[l] >= topo->lanes[l])
			return false;
	return true;
}

bool route_is_intact(const struct topo *topo, const struct flow *flow, const struct route *route)
{
	uint32_t links[ROUTE_MAX_LINKS];

	if (!topo->speeds)
		return true;
	for (unsigned int n = topo_route_links(topo, flow->src, flow->dst, route, links); n--;)
		if (!topo_link_speed(topo, links[n]))
			return false;
	return true;
}

bool route_is_open(const struct topo *topo, const struct flow *flow, const struct route *route)
{
	bool listed = !flow->nr_choices;

	for (uint32_t i = 0; i < flow->nr_choices && !listed; i++)
		listed = route_equal(route, &flow->choices[i]);
	return listed && route_is_valid(topo, flow, route) && route_is_intact(topo, flow, route);
}

uint64_t route_count(const struct topo *topo, unsigned int height)
{
	uint64_t count = topo->planes[height];

	for (unsigned int l = 0; l < height; l++)
		if (__builtin_mul_overflow(count, topo->lanes[l] * topo->lanes[l], &count))
			return UINT64_MAX;
	return count;
}

struct route route_nth(const struct topo *topo, unsigned int height, uint64_t n)
{
	struct route route = { .height = height };

	for (unsigned int l = 0; l < height; l++) {
		route.up[l] = n % topo->parents[l];
		n /= topo->parents[l];
		route.up_lane[l] = n % topo->lanes[l];
		n /= topo->lanes[l];
		route.down_lane[l] = n % topo->lanes[l];
		n /= topo->lanes[l];
	}
	return route;
}
