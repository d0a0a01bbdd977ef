// SPDX-License-Identifier: GPL-2.0-only
/* Widens the places of learned jobs into path sets, as a job's own plan has them. */
#include "decide/joint_private.h"

static void list_fill(struct path_list *list, const uint32_t *paths, uint32_t n)
{
	for (list->n = 0; list->n < n; list->n++)
		list->at[list->n] = paths[list->n];
}

static void set_fill(struct joint_set *set, const struct set_plan *plan,
		     const struct strand *strand)
{
	const struct topo *topo = plan->request->topo;
	uint32_t paths[PATH_SET_MAX];

	set->nr_uplinks = topo->height > 1 ? topo_nr_uplinks(topo, 1) : 1;
	list_fill(&set->lists[SET_EXTRAS], strand->extras.at, strand->extras.n);
	list_fill(&set->lists[SET_ROTATION], paths, strand_rotation(plan, strand, paths));
	list_fill(&set->lists[SET_SPARES], paths, strand_spares(plan, strand, paths));
}

void joint_make_sets(struct joint *joint, const struct joint_problem *problem, double *link_loads)
{
	const uint32_t *endpoints = problem->learned.endpoints;
	struct flows flows = {};
	struct set_request request = { &problem->learned.topo, .flows = &flows };
	struct set_plan plan = { &request, .loads = link_loads };
	size_t n = 0;

	vec_for_each(qp, &problem->qps) {
		const struct pair_paths *pair = qp->pair_paths;

		if (!problem->groups.at[qp->group].learned)
			continue;
		*vec_push(&plan.strands) = (struct strand){ flows.n, .path = qp->place->path };
		*vec_push(&flows) = (struct flow){ .src = endpoints[pair->src],
						   .dst = endpoints[pair->dst],
						   .choices = pair->routes,
						   .nr_choices = pair->paths->n };
	}
	/* In a cluster, what one job leaves idle is for the next. */
	if (problem->scope == JOINT_GROUP)
		set_plan_share_idle_links(&plan);
	joint->sets = xcalloc(flows.n, sizeof(*joint->sets));
	vec_for_each(qp, &problem->qps) {
		if (n == plan.strands.n)
			break;
		if (!problem->groups.at[qp->group].learned)
			continue;
		set_fill(&joint->sets[n], &plan, &plan.strands.at[n]);
		qp->place->set = &joint->sets[n++];
	}
	set_plan_free(&plan);
	vec_free(&flows);
}
