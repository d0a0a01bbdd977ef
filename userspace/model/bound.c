// SPDX-License-Identifier: GPL-2.0-only
/*
 * Flows that can cross a cut only by the links of some set must share that set. Every bound here is
 * that fact applied to one set, so leaving sets out can weaken the result but not make it wrong.
 */
#include "model/bound.h"

#include "base/intern.h"
#include "model/route.h"

/* Both keep the time linear in the flows. */
#define BOUND_MAX_SETS 64
#define BOUND_MAX_ROUTES 64

struct crossing {
	uint32_t cut, flow;
	double weight;
	uint32_t set; /* the links open to it */
};

struct cut {
	const struct traffic *traffic;
	unsigned int level;
	bool down;
	uint32_t first_cable, nr_cables, nr_words;
	struct crossing *crossings; /* heaviest first */
	uint32_t nr_crossings;
	struct intern sets; /* bitmaps of the cut's cables */
};

/* The links of a set that have one speed, and how many of the heaviest flows they hold. */
struct bin {
	double speed;
	uint32_t nr_links, nr_flows;
};

struct bins {
	struct bin *at;
	size_t n, cap;
	double speed;
};

static int crossing_compare(const void *left, const void *right)
{
	const struct crossing *a = left, *b = right;

	if (a->cut != b->cut)
		return COMPARE(a->cut, b->cut);
	return COMPARE(b->weight, a->weight) ?: COMPARE(a->flow, b->flow);
}

static void bins_add(struct bins *bins, double speed, uint32_t nr_links)
{
	bins->speed += speed * nr_links;
	vec_for_each(bin, bins) {
		if (bin->speed == speed) {
			bin->nr_links += nr_links;
			return;
		}
	}
	if (speed)
		*vec_push(bins) = (struct bin){ speed, nr_links, 0 };
}

static double bin_next_load(const struct bin *bin)
{
	uint32_t deepest = bin->nr_flows / bin->nr_links + 1;

	return deepest / bin->speed;
}

/* Adds a flow of weight 1 where it does least harm, which is optimal, and gives the load. */
static double bins_fill(struct bins *bins)
{
	struct bin *best = bins->at;
	double load;

	vec_for_each(bin, bins)
		if (bin_next_load(bin) < bin_next_load(best))
			best = bin;
	load = bin_next_load(best);
	best->nr_flows++;
	return load;
}

/* @set is NULL for the whole cut. */
static struct bins cut_bins(const struct cut *cut, const uint64_t *set)
{
	const struct topo *topo = cut->traffic->topo;
	struct bins bins = {};

	if (!set && !topo->speeds) {
		bins_add(&bins, 1, cut->nr_cables);
		return bins;
	}
	for (uint32_t i = 0; i < cut->nr_cables; i++)
		if (!set || set[i / 64] >> i % 64 & 1)
			bins_add(&bins, topo_link_speed(topo, 2 * (cut->first_cable + i)), 1);
	return bins;
}

static bool cut_confines(const struct cut *cut, const struct crossing *crossing,
			 const uint64_t *set)
{
	const uint64_t *open;

	if (!set || crossing->set == INTERN_NONE)
		return !set;
	open = intern_key(&cut->sets, crossing->set);
	for (uint32_t i = 0; i < cut->nr_words; i++)
		if (open[i] & ~set[i])
			return false;
	return true;
}

/* No better than an even spread, nor than if the k heaviest flows weighed as little as the k-th. */
static double cut_bound_set(const struct cut *cut, const uint64_t *set)
{
	struct bins bins = cut_bins(cut, set);
	double bound = 0, total = 0;

	for (uint32_t i = 0; i < cut->nr_crossings && bins.n; i++) {
		double weight = cut->crossings[i].weight, packed;

		if (!cut_confines(cut, &cut->crossings[i], set))
			continue;
		total += weight;
		packed = weight * bins_fill(&bins);
		bound = MAX(bound, MAX(packed, total / bins.speed));
	}
	vec_free(&bins);
	return bound;
}

/* The number of routes to look through, or 0 to count the whole cut as open to the flow. */
static uint32_t flow_nr_routes(const struct topo *topo, const struct flow *flow)
{
	uint64_t count;

	if (flow->nr_choices || !topo->speeds)
		return flow->nr_choices;
	count = route_count(topo, topo_route_height(topo, flow->src, flow->dst));
	return count <= BOUND_MAX_ROUTES ? count : 0;
}

/* The cable that @route takes, counted from the cut's first. */
static uint32_t cut_cable(const struct cut *cut, const struct route *route)
{
	const struct topo *topo = cut->traffic->topo;
	uint32_t plane = 0;

	for (unsigned int l = 0; l <= cut->level; l++)
		plane = plane * topo->parents[l] + route->up[l];
	return plane * topo->lanes[cut->level] +
	       (cut->down ? route->down_lane : route->up_lane)[cut->level];
}

static uint32_t cut_add_set(struct cut *cut, const struct flow *flow, uint64_t *all)
{
	const struct topo *topo = cut->traffic->topo;
	uint32_t nr_routes = flow_nr_routes(topo, flow), id;
	unsigned int height = topo_route_height(topo, flow->src, flow->dst);
	uint64_t *set;

	if (!nr_routes)
		return INTERN_NONE;
	set = xcalloc(cut->nr_words, sizeof(*set));
	for (uint32_t r = 0; r < nr_routes; r++) {
		struct route route =
			flow->nr_choices ? flow->choices[r] : route_nth(topo, height, r);
		uint32_t i = cut_cable(cut, &route);

		if (!route_is_intact(topo, flow, &route))
			continue;
		set[i / 64] |= 1ULL << i % 64;
		all[i / 64] |= 1ULL << i % 64;
	}
	id = intern_add(&cut->sets, set);
	free(set);
	return id;
}

/* Tries the whole cut, the sets of single flows, and the union of those. */
static double cut_bound(struct cut *cut)
{
	uint64_t *all = xcalloc(cut->nr_words, sizeof(*all));
	double bound = cut_bound_set(cut, NULL);

	cut->sets = (struct intern){ .key_size = cut->nr_words * sizeof(*all) };
	for (struct crossing *c = cut->crossings; c < cut->crossings + cut->nr_crossings; c++)
		c->set = cut_add_set(cut, &cut->traffic->flows[c->flow], all);
	for (uint32_t id = 0; id < MIN(cut->sets.n, BOUND_MAX_SETS); id++) {
		double own = cut_bound_set(cut, intern_key(&cut->sets, id));

		bound = MAX(bound, own);
	}
	if (cut->sets.n > 1) {
		double joint = cut_bound_set(cut, all);

		bound = MAX(bound, joint);
	}
	intern_free(&cut->sets);
	free(all);
	return bound;
}

static double bound_side(const struct traffic *traffic, uint32_t phase, unsigned int l, bool down,
			 double *floors)
{
	const struct topo *topo = traffic->topo;
	struct cut cut = { traffic, l, down,
			   .nr_cables = topo->planes[l] * topo_nr_uplinks(topo, l) };
	VEC(struct crossing) crossings = {};
	double bound = 0;

	for (uint32_t i = traffic->first[phase]; i < traffic->first[phase + 1]; i++) {
		uint32_t f = traffic->order[i];
		const struct flow *flow = &traffic->flows[f];
		uint32_t id = topo_cut(topo, l, down ? flow->dst : flow->src, down);

		if (flow->src / topo->span[l] != flow->dst / topo->span[l])
			*vec_push(&crossings) = (struct crossing){ id, f, traffic->weights[f], 0 };
	}
	if (crossings.n)
		qsort(crossings.at, crossings.n, sizeof(*crossings.at), crossing_compare);
	cut.nr_words = DIV_ROUND_UP(cut.nr_cables, 64);
	for (size_t i = 0, end = 0; i < crossings.n; i = end) {
		uint32_t id = crossings.at[i].cut;
		double floor;

		while (end < crossings.n && crossings.at[end].cut == id)
			end++;
		cut.crossings = &crossings.at[i];
		cut.nr_crossings = end - i;
		cut.first_cable =
			topo->first_cable[l] + (id / 2 - topo->first_subtree[l]) * cut.nr_cables;
		floor = cut_bound(&cut);
		bound = MAX(bound, floor);
		if (floors)
			floors[id] = floor;
	}
	vec_free(&crossings);
	return bound;
}

double bound_phase(const struct traffic *traffic, uint32_t phase, double *floors)
{
	const struct topo *topo = traffic->topo;
	double bound = 0;

	for (unsigned int l = floors ? topo_first_choice(topo) : 1; l < topo->height; l++) {
		double up = bound_side(traffic, phase, l, false, floors);
		double down = bound_side(traffic, phase, l, true, floors);

		if (l)
			bound = MAX(bound, MAX(up, down));
	}
	return bound;
}
