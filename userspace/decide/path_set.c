// SPDX-License-Identifier: GPL-2.0-only
#include "decide/path_set.h"

#include <math.h>
#include <string.h>

#include "model/load.h"

#define LOAD_ROUNDING 1e-6
/* The bytes of the heaviest flow, when all phases are planned as one. */
#define MERGED_BYTES (1 << 20)

struct ranked_path {
	uint64_t rank;
	uint32_t path;
};

static const struct flow *strand_flow(const struct set_plan *plan, const struct strand *strand)
{
	return &plan->request->flows->at[strand->flow];
}

static bool routes_share_members(const struct route *a, const struct route *b)
{
	return a->up_lane[0] == b->up_lane[0] && a->down_lane[0] == b->down_lane[0];
}

static bool flow_has_bond(const struct flow *flow)
{
	for (uint32_t i = 1; i < flow->nr_choices; i++)
		if (!routes_share_members(&flow->choices[i], flow->choices))
			return true;
	return false;
}

/* An oblivious scheme gives a pair one route, so each strand is confined to members of its own. */
static void flow_confine(struct flow *flow, uint32_t member)
{
	struct route wanted = {};
	uint32_t first = 0, end;

	for (uint32_t i = 0; i < flow->nr_choices; i++) {
		if (flow->choices[i].up_lane[0])
			wanted.up_lane[0] = member;
		if (flow->choices[i].down_lane[0])
			wanted.down_lane[0] = member;
	}
	while (first < flow->nr_choices && !routes_share_members(&flow->choices[first], &wanted))
		first++;
	end = first;
	while (end < flow->nr_choices && routes_share_members(&flow->choices[end], &wanted))
		end++;
	if (first == end)
		return;
	flow->choices += first;
	flow->nr_choices = end - first;
}

/* The scheme sees a flow for each part of a strand. */
static struct flows plan_list_flows(const struct set_plan *plan, bool oblivious)
{
	struct flows flows = {};

	vec_for_each(part, &plan->flows) {
		const struct strand *strand = &plan->strands.at[part->strand];
		struct flow *flow = vec_push(&flows);

		*flow = *strand_flow(plan, strand);
		flow->phase = part->phase;
		flow->bytes = part->bytes;
		if (oblivious && plan->request->meaning == FLOW_IS_PAIR && flow_has_bond(flow))
			flow_confine(flow, strand->number);
	}
	return flows;
}

static int scheme_run(struct plan *routed, const struct set_request *request,
		      const struct flows *flows, struct error *err)
{
	struct plan_request problem = {
		.topo = request->topo,
		.flows = flows,
		.scheme = request->scheme,
		.seed = request->seed,
		.fixed_qps = true,
	};

	return plan_make(routed, &problem, err);
}

/* Phases that were declared apart may well run at once. If there is room for that, it is taken. */
static void plan_merge_phases(const struct set_plan *plan, const struct traffic *traffic,
			      struct plan *routed)
{
	struct flows merged = { .n = plan->strands.n };
	struct error too_large;
	struct plan at_once;

	merged.at = xcalloc(merged.n, sizeof(*merged.at));
	for (uint32_t f = 0; f < traffic->nr_flows; f++) {
		struct flow *flow = &merged.at[plan->flows.at[f].strand];
		uint64_t bytes =
			MAX(flow->bytes, (uint64_t)ceil(traffic->weights[f] * MERGED_BYTES));

		*flow = traffic->flows[f];
		flow->phase = 0;
		flow->bytes = bytes;
	}
	if (!scheme_run(&at_once, plan->request, &merged, &too_large)) {
		if (at_once.max_link_load <= routed->max_link_load + LOAD_ROUNDING)
			for (uint32_t f = 0; f < traffic->nr_flows; f++)
				routed->routes[f] = at_once.routes[plan->flows.at[f].strand];
		plan_free(&at_once);
	}
	vec_free(&merged);
}

static int plan_route(struct set_plan *plan, const struct flows *flows, bool oblivious,
		      struct error *err)
{
	struct traffic traffic;
	struct plan routed;

	if (scheme_run(&routed, plan->request, flows, err))
		return -1;
	traffic_init(&traffic, plan->request->topo, flows);
	if (traffic.nr_phases > 1 && !oblivious)
		plan_merge_phases(plan, &traffic, &routed);
	vec_for_each(part, &plan->flows) {
		struct strand *strand = &plan->strands.at[part->strand];
		const struct flow *flow = strand_flow(plan, strand);

		while (strand->path + 1 < flow->nr_choices &&
		       !route_equal(&flow->choices[strand->path],
				    &routed.routes[part - plan->flows.at]))
			strand->path++;
	}
	plan->loads = load_links(&traffic, routed.routes);
	plan->max_link_load = routed.max_link_load;
	plan->lower_bound = routed.lower_bound;
	traffic_free(&traffic);
	plan_free(&routed);
	return 0;
}

/* Gives the number of links on one of the strand's paths, the hosts' own among them. */
static unsigned int strand_links(const struct set_plan *plan, const struct strand *strand,
				 uint32_t path, uint32_t links[ROUTE_MAX_LINKS])
{
	const struct flow *flow = strand_flow(plan, strand);

	return topo_route_links(plan->request->topo, flow->src, flow->dst, &flow->choices[path],
				links);
}

/* Takes the path's links between switches, if all are free and as fast as a host's. */
static bool strand_take(const struct set_plan *plan, struct strand *strand, uint32_t path,
			bool *taken)
{
	const struct route *routes = strand_flow(plan, strand)->choices;
	uint32_t links[ROUTE_MAX_LINKS];
	unsigned int n = strand_links(plan, strand, path, links);

	if (n < 3 || !routes_share_members(&routes[path], &routes[strand->path]))
		return false;
	for (unsigned int i = 1; i + 1 < n; i++)
		if (taken[links[i]] || topo_link_speed(plan->request->topo, links[i]) < 1)
			return false;
	for (unsigned int i = 1; i + 1 < n; i++)
		taken[links[i]] = true;
	*vec_push(&strand->extras) = path;
	return true;
}

void set_plan_share_idle_links(struct set_plan *plan)
{
	const struct topo *topo = plan->request->topo;
	uint32_t *tried = xcalloc(plan->strands.n, sizeof(*tried));
	bool *taken = xcalloc(topo->nr_links, sizeof(*taken));
	bool gained = true;

	for (uint32_t link = 0; link < topo->nr_links; link++)
		taken[link] = plan->loads[link] > 0;
	for (uint32_t round = 1; gained && round < PATH_SET_MAX / topo->lanes[0]; round++) {
		gained = false;
		vec_for_each(strand, &plan->strands) {
			uint32_t n = strand_flow(plan, strand)->nr_choices;
			uint32_t *next = &tried[strand - plan->strands.at];
			bool found = false;

			while (!found && !strand->is_qp && ++*next < n)
				found = strand_take(plan, strand, (strand->path + *next) % n,
						    taken);
			gained |= found;
		}
	}
	free(taken);
	free(tried);
}

/*
 * How far @to lies from @from, as a number with a digit for each level's uplink, the leaf's lowest.
 * Cables that differ only on the way down come last.
 */
static uint64_t route_distance(const struct topo *topo, const struct route *from,
			       const struct route *to)
{
	uint64_t distance = 0, weight = 1, skew = 0;

	for (unsigned int l = 1; l < from->height; l++) {
		uint32_t parents = topo->parents[l], lanes = topo->lanes[l], n = parents * lanes;
		uint32_t up = (to->up_lane[l] + lanes - from->up_lane[l]) % lanes;
		uint32_t down = (to->down_lane[l] + lanes - from->down_lane[l]) % lanes;

		distance += weight * ((up * parents + to->up[l] + n - from->up[l]) % n);
		weight *= n;
		skew = skew * lanes + (down + lanes - up) % lanes;
	}
	return distance + weight * skew;
}

/*
 * With the others' flows unknown, any of the D hosts of a leaf may send. Their schemes give them D
 * uplinks in a row, so each can have every D-th uplink from its own.
 */
static void strand_take_stride(const struct set_plan *plan, struct strand *strand)
{
	const struct flow *flow = strand_flow(plan, strand);
	const struct route *own = &flow->choices[strand->path];
	const struct topo *topo = plan->request->topo;
	uint32_t stride = topo->children[0] * topo->lanes[0];

	for (uint32_t path = 0; own->height > 1 && path < flow->nr_choices; path++) {
		uint64_t distance = route_distance(topo, own, &flow->choices[path]);

		if (distance && distance % stride == 0 &&
		    distance / stride < topo_nr_uplinks(topo, 1) / stride &&
		    routes_share_members(own, &flow->choices[path]) &&
		    strand->extras.n + 1 < PATH_SET_MAX / topo->lanes[0])
			*vec_push(&strand->extras) = path;
	}
}

int set_plan_route(struct set_plan *plan, struct error *err)
{
	const struct set_request *request = plan->request;
	bool oblivious = plan_scheme_kind(request->scheme, err) == SCHEME_OBLIVIOUS;
	struct flows flows = plan_list_flows(plan, oblivious);
	int ret = plan_route(plan, &flows, oblivious, err);

	vec_free(&flows);
	if (ret)
		return -1;
	if (!request->partial)
		set_plan_share_idle_links(plan);
	else
		vec_for_each(strand, &plan->strands)
			strand_take_stride(plan, strand);
	return 0;
}

void set_plan_free(struct set_plan *plan)
{
	vec_for_each(strand, &plan->strands)
		vec_free(&strand->extras);
	vec_free(&plan->strands);
	vec_free(&plan->flows);
	free(plan->loads);
}

/* Over the links that the source port picks: the highest load, or with @sum their total. */
static double strand_path_load(const struct set_plan *plan, const struct strand *strand,
			       uint32_t path, bool sum)
{
	unsigned int skip = topo_first_choice(plan->request->topo);
	uint32_t links[ROUTE_MAX_LINKS];
	unsigned int n = strand_links(plan, strand, path, links);
	double load = 0;

	for (unsigned int i = skip; i + skip < n; i++)
		load = sum ? load + plan->loads[links[i]] : fmax(load, plan->loads[links[i]]);
	return load;
}

double strand_load(const struct set_plan *plan, const struct strand *strand)
{
	return strand_path_load(plan, strand, strand->path, false);
}

bool strand_meets_again(const struct set_plan *plan, const struct strand *strand)
{
	const struct flow *flow = strand_flow(plan, strand);
	const struct topo *topo = plan->request->topo;

	return plan->loads[2 * topo_uplink(topo, 0, flow->dst, 0) + 1] >=
	       plan->loads[2 * topo_uplink(topo, 0, flow->src, 0)];
}

static int ranked_compare(const void *a, const void *b)
{
	const struct ranked_path *x = a, *y = b;

	return COMPARE(x->rank, y->rank) ?: COMPARE(x->path, y->path);
}

/* Frees @ranked. */
static uint32_t ranked_take(struct ranked_path *ranked, uint32_t n, uint32_t *paths, uint32_t max)
{
	qsort(ranked, n, sizeof(*ranked), ranked_compare);
	n = MIN(n, max);
	for (uint32_t i = 0; i < n; i++)
		paths[i] = ranked[i].path;
	free(ranked);
	return n;
}

uint32_t strand_spares(const struct set_plan *plan, const struct strand *strand,
		       uint32_t paths[PATH_SET_SPARES])
{
	uint32_t n = strand_flow(plan, strand)->nr_choices;
	struct ranked_path *ranked = xcalloc(n, sizeof(*ranked));

	for (uint32_t i = 1; i < n; i++) {
		uint32_t path = (strand->path + i) % n;
		uint64_t load = llround(strand_path_load(plan, strand, path, true) / LOAD_ROUNDING);

		ranked[i - 1] = (struct ranked_path){ load * n + i, path };
	}
	return ranked_take(ranked, n - 1, paths, PATH_SET_SPARES);
}

uint32_t strand_rotation(const struct set_plan *plan, const struct strand *strand,
			 uint32_t paths[PATH_SET_MAX])
{
	const struct flow *flow = strand_flow(plan, strand);
	struct ranked_path *ranked = xcalloc(flow->nr_choices, sizeof(*ranked));
	const struct route *own = &flow->choices[strand->path];
	uint32_t n = 0;

	for (uint32_t path = 0; path < flow->nr_choices; path++)
		if (routes_share_members(own, &flow->choices[path]))
			ranked[n++] = (struct ranked_path){
				route_distance(plan->request->topo, own, &flow->choices[path]), path
			};
	return ranked_take(ranked, n, paths, PATH_SET_MAX);
}

uint32_t route_find_mirror(const struct route *route, const struct route *back, uint32_t nr_back)
{
	struct route mirror = *route;

	memcpy(mirror.up_lane, route->down_lane, sizeof(mirror.up_lane));
	memcpy(mirror.down_lane, route->up_lane, sizeof(mirror.down_lane));
	for (uint32_t i = 0; back && i < nr_back; i++)
		if (route_equal(&mirror, &back[i]))
			return i;
	return PATH_SET_NONE;
}
