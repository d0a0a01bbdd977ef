// SPDX-License-Identifier: GPL-2.0-only
#include "model/route.h"

#include <math.h>

#define ROUTE_NONE UINT64_MAX

struct walk {
	struct route_search *search;
	struct route route, *best;
	double best_cost;
	uint32_t from[TOPO_MAX_HEIGHT], to[TOPO_MAX_HEIGHT]; /* the ends' ancestors in plane 0 */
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
	bool kept = l < walk->search->nr_kept;
	uint32_t from, to, parent;

	if (l == walk->route.height) {
		*walk->best = walk->route;
		walk->best_cost = so_far;
		return;
	}
	from = topo_uplink(topo, l, walk->from[l] + plane, 0);
	to = topo_uplink(topo, l, walk->to[l] + plane, 0);
	parent = kept ? walk->route.up[l] : rng_below(&walk->search->rng, topo->parents[l]);
	for (uint32_t n = kept ? 1 : topo->parents[l]; n && so_far < walk->best_cost; n--) {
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

/* Whether two routes agree below @level. */
static bool routes_share_start(const struct route *a, const struct route *b, unsigned int level)
{
	for (unsigned int l = 0; l < level; l++)
		if (a->up[l] != b->up[l])
			return false;
	return true;
}

static void walk_choice(struct walk *walk, const struct route *route)
{
	struct route_search *search = walk->search;
	const struct topo *topo = search->topo;
	uint32_t plane = 0;
	double cost = 0;

	if (!routes_share_start(route, &walk->route, search->nr_kept))
		return;
	for (unsigned int l = 0; l < route->height && cost < walk->best_cost; l++) {
		uint32_t first = route->up[l] * topo->lanes[l];
		uint32_t from = topo_uplink(topo, l, walk->from[l] + plane, first);
		uint32_t to = topo_uplink(topo, l, walk->to[l] + plane, first);
		struct step up = { l, false, route->up[l], route->up_lane[l], 2 * from };
		struct step down = { l, true, route->up[l], route->down_lane[l], 2 * to + 1 };

		up.link += 2 * up.lane;
		down.link += 2 * down.lane;
		cost += step_cost(search, &up);
		if (cost < walk->best_cost)
			cost += step_cost(search, &down);
		plane = plane * topo->parents[l] + route->up[l];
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

	walk.route.height = topo_route_height(search->topo, flow->src, flow->dst);
	for (unsigned int l = 0; l < walk.route.height; l++) {
		walk.from[l] = topo_ancestor(search->topo, l, flow->src, 0);
		walk.to[l] = topo_ancestor(search->topo, l, flow->dst, 0);
		walk.route.up[l] = l < search->nr_kept ? route->up[l] : 0;
	}
	for (uint32_t i = first; i < first + flow->nr_choices && walk.best_cost > 0; i++)
		walk_choice(&walk, &flow->choices[i < flow->nr_choices ? i : i - flow->nr_choices]);
	if (!flow->nr_choices)
		walk_level(&walk, 0, 0, 0);
	return walk.best_cost;
}

/* The inverse of route_nth(), or ROUTE_NONE for a route that the tree lacks. */
static uint64_t route_number(const struct topo *topo, unsigned int height,
			     const struct route *route)
{
	uint64_t n = 0;

	if (route->height != height)
		return ROUTE_NONE;
	for (unsigned int l = height; l--;) {
		uint32_t lanes = topo->lanes[l];

		if (route->up[l] >= topo->parents[l] || route->up_lane[l] >= lanes ||
		    route->down_lane[l] >= lanes)
			return ROUTE_NONE;
		n = ((n * lanes + route->down_lane[l]) * lanes + route->up_lane[l]) *
			    topo->parents[l] +
		    route->up[l];
	}
	return n;
}

bool route_is_valid(const struct topo *topo, const struct flow *flow, const struct route *route)
{
	unsigned int height = topo_route_height(topo, flow->src, flow->dst);

	return route_number(topo, height, route) != ROUTE_NONE;
}

enum choices route_check_choices(const struct topo *topo, const struct flow *flow)
{
	unsigned int height = topo_route_height(topo, flow->src, flow->dst);
	uint64_t nr_unseen = route_count(topo, height);
	bool *seen = nr_unseen <= flow->nr_choices ? xcalloc(nr_unseen, sizeof(*seen)) : NULL;
	uint32_t i;

	for (i = 0; i < flow->nr_choices; i++) {
		uint64_t n = route_number(topo, height, &flow->choices[i]);

		if (n == ROUTE_NONE)
			break;
		if (seen && !seen[n]) {
			seen[n] = true;
			nr_unseen--;
		}
	}
	free(seen);
	if (i < flow->nr_choices)
		return CHOICES_INVALID;
	return flow->nr_choices && nr_unseen ? CHOICES_SOME : CHOICES_ALL;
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
