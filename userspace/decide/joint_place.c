// SPDX-License-Identifier: GPL-2.0-only
/* Plans with more and more freedom to move QPs, and takes a freer plan only if it pays. */
#include <math.h>

#include "decide/joint_private.h"
#include "decide/plan.h"
#include "model/load.h"

/*
 * A freer plan pays if it lowers the peak by this share, or takes this load off QPs for each move.
 */
#define PEAK_GAIN 0.05
#define GAIN_A_MOVE 0.1
/* Flows that only hold a QP's place add a trace of load. */
#define LOAD_STEPS 1000

enum freedom {
	FREE_UNPLACED, /* only QPs that have no path, or a bad one */
	FREE_PLANNED,
	FREE_LIVE,
	NR_FREEDOMS
};

struct attempt {
	struct route *routes; /* one a QP */
	double *loads; /* likewise */
	double *link_loads;
	double peak, bound;
	double cost; /* the sum of the QPs' loads */
	uint32_t nr_moves;
};

static const struct route *qp_home(const struct joint_qp *qp)
{
	return qp->claimed->path == CLAIM_NO_PATH ? NULL :
						    &qp->pair_paths->routes[qp->claimed->path];
}

static bool qp_stays(const struct joint_qp *qp, enum freedom freedom)
{
	const struct route *home = qp_home(qp);
	bool open = !qp->nr_open;

	if (!home || qp->claimed->state == CLAIM_FIXED)
		return home;
	for (uint32_t i = 0; !open && i < qp->nr_open; i++)
		open = route_equal(home, &qp->open[i]);
	return open && freedom < (qp->claimed->state == CLAIM_LIVE ? FREE_LIVE : FREE_PLANNED);
}

static bool qp_moves(const struct joint_qp *qp, const struct route *route)
{
	return qp->claimed->state == CLAIM_LIVE &&
	       (!qp_home(qp) || !route_equal(qp_home(qp), route));
}

static void flow_set_choices(struct flow *flow, const struct joint_qp *qp, enum freedom freedom)
{
	if (qp_stays(qp, freedom)) {
		flow->choices = qp_home(qp);
		flow->nr_choices = 1;
	} else {
		flow->choices = qp->nr_open ? qp->open : qp->pair_paths->routes;
		flow->nr_choices = qp->nr_open ?: qp->pair_paths->paths->n;
	}
}

static double load_round(double load)
{
	return round(load * LOAD_STEPS) / LOAD_STEPS;
}

static void attempt_judge(struct attempt *attempt, const struct joint_problem *problem,
			  const struct plan *plan)
{
	const struct topo *topo = &problem->learned.topo;
	struct traffic traffic;
	double *loads;

	traffic_init(&traffic, topo, &problem->flows);
	loads = load_links(&traffic, plan->routes);
	attempt->routes = xcalloc(problem->qps.n, sizeof(*attempt->routes));
	attempt->loads = xcalloc(problem->qps.n, sizeof(*attempt->loads));
	for (size_t f = 0; f < problem->flows.n; f++) {
		uint32_t qp = problem->owners.at[f];

		attempt->routes[qp] = plan->routes[f];
		attempt->loads[qp] = load_round(
			load_on_route(topo, &problem->flows.at[f], &plan->routes[f], loads));
	}
	for (size_t qp = 0; qp < problem->qps.n; qp++) {
		attempt->cost += attempt->loads[qp] ? fmax(attempt->loads[qp], 1) : 0;
		attempt->nr_moves += qp_moves(&problem->qps.at[qp], &attempt->routes[qp]);
	}
	attempt->peak = load_round(plan->max_link_load);
	attempt->bound = load_round(plan->lower_bound);
	attempt->link_loads = loads;
	traffic_free(&traffic);
}

static int attempt_make(struct attempt *attempt, struct joint_problem *problem,
			enum freedom freedom, struct error *err)
{
	struct route *current = xcalloc(problem->flows.n, sizeof(*current));
	struct plan_request request = {
		.topo = &problem->learned.topo,
		.flows = &problem->flows,
		.fixed_qps = true,
		.current = current,
	};
	struct plan plan;
	int ret;

	for (size_t f = 0; f < problem->flows.n; f++) {
		const struct joint_qp *qp = &problem->qps.at[problem->owners.at[f]];

		flow_set_choices(&problem->flows.at[f], qp, freedom);
		if (qp_home(qp))
			current[f] = *qp_home(qp);
	}
	*attempt = (struct attempt){};
	ret = plan_make(&plan, &request, err);
	if (!ret && freedom != FREE_UNPLACED && plan.max_link_load > 1)
		joint_even_out(problem, plan.routes, plan.max_link_load);
	if (!ret)
		attempt_judge(attempt, problem, &plan);
	plan_free(&plan);
	free(current);
	return ret;
}

static void attempt_free(struct attempt *attempt)
{
	free(attempt->routes);
	free(attempt->loads);
	free(attempt->link_loads);
}

static void attempt_take_if(struct attempt *best, struct attempt *next, bool better)
{
	attempt_free(better ? best : next);
	if (better)
		*best = *next;
}

static bool attempt_pays(const struct attempt *new, const struct attempt *old)
{
	uint32_t nr_moves = new->nr_moves - MIN(new->nr_moves, old->nr_moves);

	if (new->peak < (1 - PEAK_GAIN) * old->peak)
		return true;
	return new->peak <= old->peak && old->cost - new->cost > MAX(nr_moves, 1) * GAIN_A_MOVE;
}

static bool freedom_frees_more(const struct joint_problem *problem, enum freedom freedom)
{
	vec_for_each(qp, &problem->qps)
		if (qp_stays(qp, freedom) != qp_stays(qp, freedom - 1))
			return true;
	return false;
}

static void joint_take(struct joint *joint, struct joint_problem *problem,
		       const struct attempt *attempt)
{
	for (size_t q = 0; q < problem->qps.n; q++) {
		const struct joint_qp *qp = &problem->qps.at[q];
		struct group *group = &problem->groups.at[qp->group];
		uint32_t path = 0;

		while (path + 1 < qp->pair_paths->paths->n &&
		       !route_equal(&qp->pair_paths->routes[path], &attempt->routes[q]))
			path++;
		*qp->place = (struct joint_place){ path, .load = attempt->loads[q] };
		group->load = fmax(group->load, attempt->loads[q]);
		joint->nr_fixed += qp->claimed->state == CLAIM_FIXED;
	}
	vec_for_each(qp, &problem->qps)
		qp->place->job_load = problem->groups.at[qp->group].load;
	joint->nr_moves = attempt->nr_moves;
	joint->max_link_load = attempt->peak;
	joint->exact = problem->exact;
}

int joint_place(struct joint *joint, struct joint_problem *problem, struct error *err)
{
	struct attempt best, next;

	if (attempt_make(&best, problem, FREE_UNPLACED, err))
		return -1;
	joint->lower_bound = best.bound;
	/* No flow weighs more than 1, and one weighs that. */
	for (enum freedom freedom = FREE_PLANNED; freedom < NR_FREEDOMS && best.peak > 1;
	     freedom++) {
		if (!freedom_frees_more(problem, freedom) ||
		    attempt_make(&next, problem, freedom, err))
			continue;
		joint->lower_bound = next.bound;
		attempt_take_if(&best, &next, attempt_pays(&next, &best));
	}
	if (best.peak <= 1 && problem->scope == JOINT_GROUP &&
	    joint_shun_strangers(problem, best.routes) &&
	    !attempt_make(&next, problem, FREE_LIVE, err))
		attempt_take_if(&best, &next, next.peak <= 1);
	if (best.peak <= 1 && problem->scope == JOINT_CLUSTER &&
	    joint_leave_room(problem, best.routes) &&
	    !attempt_make(&next, problem, FREE_PLANNED, err))
		attempt_take_if(&best, &next, next.peak <= 1 && next.nr_moves <= best.nr_moves);
	joint_take(joint, problem, &best);
	joint_make_sets(joint, problem, best.link_loads);
	best.link_loads = NULL;
	attempt_free(&best);
	return 0;
}
