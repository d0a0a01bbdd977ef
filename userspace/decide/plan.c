// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "decide/scheme.h"
#include "base/intern.h"
#include "model/bound.h"
#include "model/route.h"

#define PLAN_MAX_DRAWS 16

static const struct scheme *const schemes[] = {
	&scheme_ecmp,	&scheme_random,	  &scheme_s_mod_k, &scheme_d_mod_k,
	&scheme_nca_up, &scheme_nca_down, &scheme_optimal,
};

struct wish {
	const struct topo *topo;
	struct route route;
};

static const struct scheme *scheme_find(const char *name, struct error *err)
{
	char known[128];
	int len = 0;

	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
		if (!strcmp(name ?: PLAN_DEFAULT_SCHEME, schemes[i]->name))
			return schemes[i];
		len += snprintf(known + len, sizeof(known) - len, "%s%s", i ? ", " : "",
				schemes[i]->name);
	}
	error_set(err, "unknown scheme '%.64s'; choose from %s", name, known);
	return NULL;
}

int plan_scheme_kind(const char *name, struct error *err)
{
	const struct scheme *scheme = scheme_find(name, err);

	return scheme ? (int)scheme->kind : -1;
}

const char *plan_scheme_name(unsigned int i)
{
	return i < ARRAY_SIZE(schemes) ? schemes[i]->name : NULL;
}

static double cost_none(void *context, const struct step *step)
{
	return 0;
}

/* Drops a list of choices that rules nothing out, so that it costs no time later. */
static int flow_check(const struct topo *topo, struct flow *flow, struct error *err)
{
	struct route_search search = { .topo = topo, .flow = flow, .cost = cost_none };
	enum choices choices;
	struct route route;

	if (MAX(flow->src, flow->dst) >= topo->nr_endpoints)
		return error_set(err, "host %u is out of range; the topology has hosts 0 to %u",
				 MAX(flow->src, flow->dst), topo->nr_endpoints - 1);
	choices = route_check_choices(topo, flow);
	if (choices == CHOICES_INVALID)
		return error_set(err, "a route from host %u to host %u is not in the topology",
				 flow->src, flow->dst);
	if (choices == CHOICES_ALL)
		flow->nr_choices = 0;
	if (topo->speeds && isinf(route_cheapest(&search, &route)))
		return error_set(err,
				 "every route from host %u to host %u lacks a cable; "
				 "restore one, or leave a host out",
				 flow->src, flow->dst);
	return 0;
}

static uint32_t flow_freedom(const struct flow *flow)
{
	return flow->nr_choices ?: UINT32_MAX;
}

/* A QP's lead is the first of its flows with the fewest choices. */
static void leads_join_qps(uint32_t *leads, const struct flows *flows)
{
	uint32_t *qps = flows_number_qps(flows), *best = xcalloc(flows->n, sizeof(*best));
	struct intern ids = INTERN_INIT(struct flow_qp);

	for (size_t f = 0; f < flows->n; f++) {
		struct flow_qp key = { flows->at[f].src, flows->at[f].dst, qps[f] };
		uint32_t unseen = ids.n, id = intern_add(&ids, &key);

		if (id == unseen ||
		    flow_freedom(&flows->at[f]) < flow_freedom(&flows->at[best[id]]))
			best[id] = f;
		leads[f] = id;
	}
	for (size_t f = 0; f < flows->n; f++)
		leads[f] = best[leads[f]];
	intern_free(&ids);
	free(best);
	free(qps);
}

/* How far round a step is from the wish. Lower levels count for more, and parents before lanes. */
static double cost_distance(void *context, const struct step *step)
{
	const struct wish *wish = context;
	unsigned int l = step->level;
	uint32_t parents = wish->topo->parents[l], lanes = wish->topo->lanes[l];
	uint32_t lane = step->down ? wish->route.down_lane[l] : wish->route.up_lane[l];
	uint32_t distance = (step->parent + parents - wish->route.up[l]) % parents * lanes +
			    (step->lane + lanes - lane) % lanes;

	return (double)distance / lanes / wish->topo->planes[l + 1];
}

static struct route flow_pick(const struct scheme *scheme, const struct flow *flow,
			      struct pick pick)
{
	struct wish wish = { pick.topo, scheme->pick(&pick) };
	struct route_search search = {
		.topo = pick.topo, .flow = flow, .cost = cost_distance, .context = &wish
	};
	struct route route;

	for (int draws = scheme->redraws ? PLAN_MAX_DRAWS : 0;
	     draws && !route_is_intact(pick.topo, flow, &wish.route); draws--) {
		pick.seed = rng_next(&pick.seed);
		wish.route = scheme->pick(&pick);
	}
	route = wish.route;
	if (!route_is_open(pick.topo, flow, &route))
		route_cheapest(&search, &route);
	return route;
}

static void plan_pick(struct plan *plan, const struct problem *problem, const struct scheme *scheme)
{
	const struct plan_request *request = problem->request;
	uint32_t *qps = scheme->kind == SCHEME_OBLIVIOUS ? NULL : flows_number_qps(request->flows);

	for (size_t f = 0; f < request->flows->n; f++) {
		const struct flow *flow = &request->flows->at[problem->leads[f]];
		struct pick pick = {
			.topo = request->topo,
			.src = flow->src,
			.dst = flow->dst,
			.height = topo_route_height(request->topo, flow->src, flow->dst),
			.qp = qps ? qps[f] : 0,
			.seed = request->seed,
		};

		plan->routes[f] = flow_pick(scheme, flow, pick);
	}
	for (uint32_t phase = 0; phase < problem->traffic.nr_phases; phase++)
		plan->lower_bound =
			fmax(plan->lower_bound, bound_phase(&problem->traffic, phase, NULL));
	free(qps);
}

static int plan_solve(struct plan *plan, const struct problem *problem, const struct scheme *scheme,
		      struct error *err)
{
	const struct traffic *traffic = &problem->traffic;
	double *loads;

	if (scheme->pick)
		plan_pick(plan, problem, scheme);
	else if (scheme->place(plan, problem, err))
		return -1;
	for (uint32_t f = 0; f < traffic->nr_flows; f++) {
		const struct flow *flow = &traffic->flows[f];

		if (problem->leads[f] != f && !route_is_open(traffic->topo, flow, &plan->routes[f]))
			return error_set(err,
					 "a QP from host %u to host %u has other routes open in "
					 "each phase; give its flows the same",
					 flow->src, flow->dst);
	}
	loads = load_links(traffic, plan->routes);
	plan->max_link_load = load_max(traffic->topo, loads);
	free(loads);
	/* The two add the same weights in different orders. */
	if (fabs(plan->max_link_load - plan->lower_bound) < 1e-9 * plan->lower_bound)
		plan->lower_bound = plan->max_link_load;
	return 0;
}

static int plan_checked(struct plan *plan, const struct plan_request *request,
			const struct scheme *scheme, struct error *err)
{
	const struct flows *flows = request->flows;
	struct problem problem = { .request = request };
	int ret;

	traffic_init(&problem.traffic, request->topo, flows);
	problem.leads = xcalloc(flows->n, sizeof(*problem.leads));
	for (size_t f = 0; f < flows->n; f++)
		problem.leads[f] = f;
	if (request->fixed_qps && problem.traffic.nr_phases > 1)
		leads_join_qps(problem.leads, flows);
	plan->routes = xcalloc(flows->n, sizeof(*plan->routes));
	ret = plan_solve(plan, &problem, scheme, err);
	if (ret)
		plan_free(plan);
	free(problem.leads);
	traffic_free(&problem.traffic);
	return ret;
}

int plan_make(struct plan *plan, const struct plan_request *request, struct error *err)
{
	const struct scheme *scheme = scheme_find(request->scheme, err);
	struct flows flows = { .n = request->flows->n };
	struct plan_request checked = *request;
	int ret = 0;

	*plan = (struct plan){};
	if (!scheme)
		return -1;
	flows.at = xcalloc(flows.n, sizeof(*flows.at));
	for (size_t f = 0; f < flows.n && !ret; f++) {
		flows.at[f] = request->flows->at[f];
		ret = flow_check(request->topo, &flows.at[f], err);
	}
	checked.flows = &flows;
	ret = ret ?: plan_checked(plan, &checked, scheme, err);
	vec_free(&flows);
	return ret;
}

void plan_free(struct plan *plan)
{
	free(plan->routes);
	*plan = (struct plan){};
}
