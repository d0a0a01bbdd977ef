// SPDX-License-Identifier: GPL-2.0-only
/*
 * At each level, from the hosts up, a QP is an edge between the node that it climbs from and the
 * one that it descends to. Its colour is the parent that it takes.
 */
#include "decide/levels.h"

#include <math.h>

#include "decide/balance.h"
#include "decide/colour.h"

/* Holds copies of what it is sorted by: following pointers would miss the cache. */
struct ranked_end {
	struct colour_end end;
	uint32_t layer;
	float weight;
	uint32_t height, endpoint;
};

/* The QPs that climb past a level, in the layout's order. */
struct level {
	struct layout *layout;
	unsigned int l;
	uint32_t nr_edges;
	struct colour_end *ends[2]; /* up, then down */
	uint32_t *colours;
};

struct quotas {
	int32_t *at;
	size_t n, cap;
};

/* Runs of a vertex's ends get distinct colours, so like QPs must stand together. */
static int end_compare(const void *left, const void *right)
{
	const struct ranked_end *a = left, *b = right;

	if (a->end.vertex != b->end.vertex)
		return COMPARE(a->end.vertex, b->end.vertex);
	if (a->layer != b->layer)
		return COMPARE(a->layer, b->layer);
	if (a->weight != b->weight)
		return COMPARE(b->weight, a->weight);
	if (a->height != b->height)
		return COMPARE(b->height, a->height);
	return COMPARE(a->endpoint, b->endpoint) ?: COMPARE(a->end.edge, b->end.edge);
}

/* The node whose uplinks the QP shares. Hosts with several leaves spread as one, for their sake. */
static uint32_t qp_vertex(const struct topo *topo, const struct qp *qp, unsigned int level,
			  uint32_t endpoint)
{
	uint32_t plane = 0;

	if (!level)
		return endpoint / topo->span[1] * 2 + (qp->route.height > 1);
	for (unsigned int l = 0; l < level; l++)
		plane = plane * topo->parents[l] + qp->route.up[l];
	return plane * (topo->nr_endpoints / topo->span[level]) + endpoint / topo->span[level];
}

/*
 * Whether a permutation could overload a link because many switches all round their share up in
 * favour of one parent. That takes a lower tier with room to spare, or one that divides unevenly.
 */
static bool topo_rounds_up(const struct topo *topo)
{
	uint32_t nr_flows = DIV_ROUND_UP(topo->span[1], topo->planes[1]);

	for (unsigned int l = 1; l < topo->height; l++) {
		uint32_t fair = DIV_ROUND_UP(topo->span[l], topo->planes[l + 1] * topo->lanes[l]);

		if (DIV_ROUND_UP(nr_flows, topo_nr_uplinks(topo, l)) > fair)
			return true;
		nr_flows = DIV_ROUND_UP(nr_flows, topo->parents[l]) * topo->children[l];
	}
	return false;
}

static struct colour_end *level_ends(const struct layout *layout, unsigned int level, bool down,
				     uint32_t *nr_edges)
{
	struct ranked_end *ranked = xcalloc(layout->qps.n, sizeof(*ranked));
	struct colour_end *ends = xcalloc(layout->qps.n, sizeof(*ends));
	uint32_t n = 0;

	vec_for_each(qp, &layout->qps) {
		uint32_t endpoint = down ? qp->flow->dst : qp->flow->src;

		if (qp->route.height <= level)
			continue;
		ranked[n] = (struct ranked_end){
			.end = { qp_vertex(layout->topo, qp, level, endpoint), n },
			.layer = qp->legs->layer,
			.weight = (float)qp->legs->weight,
			.height = qp->route.height,
			.endpoint = endpoint,
		};
		n++;
	}
	qsort(ranked, n, sizeof(*ranked), end_compare);
	for (uint32_t i = 0; i < n; i++)
		ends[i] = ranked[i].end;
	free(ranked);
	*nr_edges = n;
	return ends;
}

/* The QPs that a node of level @l can pass on within its cut's floor. */
static int32_t node_quota(const struct layout *layout, unsigned int l, uint32_t subtree,
			  uint32_t plane, bool down)
{
	const struct topo *topo = layout->topo;
	uint32_t endpoint = subtree * topo->span[l];
	uint32_t first = topo_uplink(topo, l, topo_ancestor(topo, l, endpoint, plane), 0);
	double limit = layout->floors[topo_cut(topo, l, endpoint, down)] + LAYOUT_EPSILON,
	       quota = 0;

	if (!topo->speeds)
		quota = floor(limit) * topo_nr_uplinks(topo, l);
	for (uint32_t i = 0; topo->speeds && i < topo_nr_uplinks(topo, l); i++)
		quota += floor(limit * topo_link_speed(topo, 2 * (first + i)));
	return (int32_t)fmin(quota, INT32_MAX);
}

/* A group is the vertices that share their parents. */
static void level_group_side(const struct level *level, bool down, struct balance *balance,
			     struct balance_edge *edges, struct quotas *quotas)
{
	const struct topo *topo = level->layout->topo;
	const struct colour_end *ends = level->ends[down];
	uint32_t nr_subtrees = topo->nr_endpoints / topo->span[level->l + 1];
	uint32_t k = balance->nr_colours, fanout = topo->children[level->l];

	for (uint32_t i = 0, nth = 0; i < level->nr_edges; i++, nth++) {
		uint32_t group = ends[i].vertex / fanout;

		if (i && ends[i].vertex != ends[i - 1].vertex)
			nth = 0;
		balance->nr_runs += nth % k == 0;
		if (!i || group != ends[i - 1].vertex / fanout)
			for (uint32_t parent = 0; parent < k; parent++)
				*vec_push(quotas) =
					node_quota(level->layout, level->l + 1, group % nr_subtrees,
						   group / nr_subtrees * k + parent, down);
		edges[ends[i].edge].runs[down] = balance->nr_runs - 1;
		edges[ends[i].edge].groups[down] = quotas->n / k - 1;
	}
}

/*
 * Sends no parent more QPs than it can pass on. Where one lacks a cable, or the tree is slimmed, it
 * should get those that turn round there. A later repair could not move enough QPs at once.
 */
static void level_balance(struct level *level, uint64_t patience)
{
	struct balance_edge *edges = xcalloc(level->nr_edges, sizeof(*edges)), *edge = edges;
	struct balance balance = {
		.edges = edges,
		.colours = level->colours,
		.nr_edges = level->nr_edges,
		.nr_colours = level->layout->topo->parents[level->l],
		.rng = rng_next(&level->layout->rng),
	};
	struct quotas quotas = {};

	vec_for_each(qp, &level->layout->qps)
		if (qp->route.height > level->l)
			edge++->counts = qp->route.height > level->l + 1 && !qp->legs->layer;
	level_group_side(level, false, &balance, edges, &quotas);
	level_group_side(level, true, &balance, edges, &quotas);
	balance.quotas = quotas.at;
	balance.nr_groups = quotas.n / balance.nr_colours;
	balance_run(&balance, patience);
	vec_free(&quotas);
	free(edges);
}

/*
 * A top switch that no QP needs, or UINT32_MAX. Left idle, it has room for all the QPs of any other
 * that fails. It follows from the traffic, so that jobs do not all leave the same one.
 */
static uint32_t level_spare(const struct level *level)
{
	const struct topo *topo = level->layout->topo;
	uint32_t nr_parents = topo->parents[level->l];
	uint64_t hash = 0;

	if (!level->l || level->l + 1 < topo->height || topo->speeds)
		return UINT32_MAX;
	for (int down = 0; down < 2; down++) {
		const struct colour_end *ends = level->ends[down];

		for (uint32_t i = 0; i < level->nr_edges; i++) {
			if (i + 1 >= nr_parents &&
			    ends[i].vertex == ends[i + 1 - nr_parents].vertex)
				return UINT32_MAX;
			hash = mix64(hash + ends[i].edge);
		}
	}
	return hash % nr_parents;
}

static void level_colour(struct layout *layout, unsigned int l, uint64_t patience)
{
	const struct topo *topo = layout->topo;
	struct level level = { .layout = layout, .l = l };
	uint32_t fanouts[TOPO_MAX_HEIGHT], edge = 0, spare;
	struct colour_tiers tiers = { fanouts, 0 };

	level.ends[0] = level_ends(layout, l, false, &level.nr_edges);
	level.ends[1] = level_ends(layout, l, true, &level.nr_edges);
	level.colours = xcalloc(level.nr_edges, sizeof(*level.colours));
	for (unsigned int above = l; above + 1 < topo->height && topo_rounds_up(topo); above++)
		fanouts[tiers.n++] = above ? topo->children[above] : 2;
	spare = level_spare(&level);
	colour_edges_nested(level.colours, topo->parents[l] - (spare != UINT32_MAX), level.ends[0],
			    level.ends[1], level.nr_edges, tiers, rng_next(&layout->rng));
	for (uint32_t i = 0; i < level.nr_edges; i++)
		level.colours[i] += level.colours[i] >= spare;
	/* A swap could undo what nesting has evened out for the levels beyond the next. */
	if (l && l + 1 < topo->height && tiers.n <= 1 && layout_is_uniform(layout))
		level_balance(&level, patience);
	vec_for_each(qp, &layout->qps)
		if (qp->route.height > l)
			qp->route.up[l] = level.colours[edge++];
	free(level.colours);
	free(level.ends[1]);
	free(level.ends[0]);
}

void levels_colour(struct layout *layout, uint64_t patience)
{
	VEC(struct qp *) barred = {};

	for (unsigned int l = 0; l < layout->topo->height; l++)
		if (layout->topo->parents[l] > 1)
			level_colour(layout, l, patience);
	vec_for_each(qp, &layout->qps) {
		layout_pick_lanes(layout, qp);
		if (route_is_open(layout->topo, qp->flow, &qp->route))
			layout_add(layout, qp);
		else
			*vec_push(&barred) = qp;
	}
	vec_for_each(qp, &barred) {
		layout_cheapest(layout, *qp, UINT32_MAX, &(*qp)->route);
		layout_add(layout, *qp);
	}
	vec_free(&barred);
}
