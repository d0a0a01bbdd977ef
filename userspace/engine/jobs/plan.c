// SPDX-License-Identifier: GPL-2.0-only
/*
 * Plans a job on the tree that its traces imply. Hosts with the same traces get the same plan.
 *
 * The work is done beside the engine. It reads only the parts of the job that never change, and a
 * share of each pair's paths.
 */
#include "engine/jobs/jobs.h"
#include "model/learned.h"
#include "model/route.h"

struct planning {
	struct job *job;
	VEC(struct pair_paths) traced;
	uint32_t *traced_of; /* for each pair */
	struct learned learned;
	struct flows flows; /* those that have paths, between endpoints */
	VEC(uint32_t) origins; /* their numbers in the job */
	struct intern phases; /* those of the job that have such flows */
	struct intern senders; /* the pairs, by number, that have a flow */
	struct set_plan plan;
	struct paths *paths; /* for each pair */
	uint32_t salt;
	struct plan_result result;
	void (*done)(struct job *job, struct plan_result *result);
};

/* Shared pairs come first, so that our private ones cannot change how the tree is numbered. */
static void planning_list_traced(struct planning *p)
{
	const struct job *job = p->job;

	p->traced_of = xcalloc(job->pairs.n, sizeof(*p->traced_of));
	for (int private = 0; private < 2; private ++) {
		vec_for_each(pair, &job->pairs) {
			if (pair->private != private)
				continue;
			p->traced_of[pair - job->pairs.at] = p->traced.n;
			*vec_push(&p->traced) =
				(struct pair_paths){ pair->src, pair->dst,
						     .paths = &p->paths[pair - job->pairs.at] };
		}
	}
}

/* Jobs must not all settle on the first spine, and nor must agents that cannot hear each other. */
static uint32_t job_salt(const struct job *job)
{
	const struct addr *ours = &job->locals.at[0]->addr;
	uint64_t salt = job->spec.seed;
	bool alone = true;

	vec_for_each(member, &job->members) {
		salt = hash_bytes(&member->addr, sizeof(member->addr), salt);
		alone &= member->device || member->nr_unsettled == member->nr_pairs;
	}
	return alone ? hash_bytes(ours, sizeof(*ours), salt) : salt;
}

static const struct pair_paths *planning_pair_paths(const struct planning *p, uint32_t src,
						    uint32_t dst)
{
	const struct pair *pair = job_pair(p->job, src, dst);

	return pair ? &p->traced.at[p->traced_of[pair - p->job->pairs.at]] : NULL;
}

static void planning_list_flows(struct planning *p)
{
	const struct job *job = p->job;

	vec_for_each(flow, &job->flows) {
		const struct pair_paths *s = planning_pair_paths(p, flow->src, flow->dst);
		uint32_t number = s - p->traced.at;

		intern_add(&p->senders, &number);
		if (!s->routes) {
			p->result.outcome.nr_unplanned++;
			continue;
		}
		*vec_push(&p->origins) = flow - job->flows.at;
		*vec_push(&p->flows) = (struct flow){
			.src = p->learned.endpoints[flow->src],
			.dst = p->learned.endpoints[flow->dst],
			.phase = intern_add(&p->phases, &flow->phase),
			.bytes = flow->bytes,
			.choices = s->routes,
			.nr_choices = s->paths->n,
		};
		p->result.outcome.nr_crossing += paths_offer_choice(s->paths);
		p->result.outcome.routed |= s->paths->nr_hops > 0;
	}
}

static void planning_count_paths(struct planning *p)
{
	const struct topo *topo = &p->learned.topo;

	vec_for_each(s, &p->traced) {
		/* Not every mix of members and cables exists, as a member has one leaf. */
		uint64_t all =
			s->routes && topo->lanes[0] == 1 ? route_count(topo, s->routes->height) : 0;

		p->result.outcome.nr_paths += s->paths->n;
		p->result.outcome.nr_unreached += all - MIN(all, s->paths->n);
	}
	p->result.outcome.ambiguous = p->learned.ambiguous;
	/* A tier that hashes as the one below does passes on few of the ports that reach it. */
	for (unsigned int l = 2; l < topo->height; l++)
		p->result.outcome.narrow |= topo_nr_uplinks(topo, l) < topo_nr_uplinks(topo, l - 1);
}

/* The port by which we take the strand's path, or with @back the way back over its cables. */
static uint16_t strand_port(const struct pair_paths *s, const struct pair_paths *back,
			    uint32_t path)
{
	if (back) {
		path = route_find_mirror(&s->routes[path], back->routes, back->paths->n);
		s = back;
	}
	if (path == PATH_SET_NONE || !paths_offer_choice(s->paths))
		return 0;
	return s->paths->ports[path][PORT_ROCE];
}

static void ports_fill(struct port_list *list, const struct pair_paths *s,
		       const struct pair_paths *back, const uint32_t *paths, uint32_t n)
{
	for (uint32_t i = 0; i < n; i++) {
		list->at[list->n] = strand_port(s, back, paths[i]);
		list->n += list->at[list->n] != 0;
	}
}

/* With @back, the placement is for the ACKs that we send to the strand's source. */
static struct job_placement planning_placement(const struct planning *p,
					       const struct strand *strand,
					       const struct pair_paths *s,
					       const struct pair_paths *back)
{
	const struct member *members = p->job->members.at;
	const struct pair_paths *ours = back ?: s;
	const struct topo *topo = &p->learned.topo;
	struct job_placement placement = {
		.local = members[ours->src].addr,
		.peer = members[ours->dst].addr,
		.meets_again = !back && strand_meets_again(&p->plan, strand),
		.place = {
			.port = strand_port(s, back, strand->path),
			.nr_uplinks = topo->height > 1 ? topo_nr_uplinks(topo, 1) : 1,
			.nr_qps = strand->nr_qps,
			.load = strand_load(&p->plan, strand),
			.job_load = p->plan.max_link_load,
			.is_qp = strand->is_qp,
			.acks = back,
		},
	};
	uint32_t paths[PATH_SET_MAX], n = strand_spares(&p->plan, strand, paths);

	for (uint32_t i = 0; i < n; i++)
		placement.place.spares[i] = strand_port(s, back, paths[i]);
	ports_fill(&placement.place.extras, s, back, strand->extras.at, strand->extras.n);
	ports_fill(&placement.place.rotation, s, back, paths,
		   strand_rotation(&p->plan, strand, paths));
	return placement;
}

/* The way back, if we receive the strand and have no data of our own for that way. */
static const struct pair_paths *planning_way_back(const struct planning *p,
						  const struct pair_paths *s)
{
	const struct pair_paths *back = planning_pair_paths(p, s->dst, s->src);
	uint32_t number = back ? back - p->traced.at : 0;

	if (!back || !p->job->members.at[s->dst].device || !paths_offer_choice(back->paths) ||
	    intern_find(&p->senders, &number) != INTERN_NONE)
		return NULL;
	return back;
}

struct strand_order {
	const struct pair_paths *s;
	uint32_t strand;
};

static int strand_order_compare(const void *a, const void *b)
{
	const struct strand_order *x = a, *y = b;

	return COMPARE(x->s, y->s) ?: COMPARE(x->strand, y->strand);
}

static const struct flow *planning_origin(const struct planning *p, uint32_t strand)
{
	return &p->job->flows.at[p->origins.at[p->plan.strands.at[strand].flow]];
}

static void planning_take(struct planning *p)
{
	struct placements *placements = &p->result.placements;
	const struct set_plan *plan = &p->plan;
	struct strand_order *order = xcalloc(plan->strands.n, sizeof(*order));
	uint32_t *placement_of = xcalloc(plan->strands.n, sizeof(*placement_of));
	struct job *job = p->job;

	for (uint32_t i = 0; i < plan->strands.n; i++) {
		const struct flow *own = planning_origin(p, i);

		order[i] = (struct strand_order){ planning_pair_paths(p, own->src, own->dst), i };
	}
	qsort(order, plan->strands.n, sizeof(*order), strand_order_compare);
	for (const struct strand_order *o = order; o < order + plan->strands.n; o++) {
		bool ours = job->members.at[o->s->src].device;

		placement_of[o->strand] = ours ? placements->n : JOB_NO_PLACEMENT;
		if (ours)
			*vec_push(placements) =
				planning_placement(p, &plan->strands.at[o->strand], o->s, NULL);
	}
	for (const struct strand_order *o = order; o < order + plan->strands.n; o++) {
		const struct pair_paths *back = planning_way_back(p, o->s);

		if (back)
			*vec_push(placements) =
				planning_placement(p, &plan->strands.at[o->strand], o->s, back);
	}
	vec_for_each(part, &plan->flows) {
		const struct flow *own = planning_origin(p, part->strand);

		*vec_push(&p->result.outcome.flows) = (struct planned_flow){
			.src = own->src,
			.dst = own->dst,
			.phase = *(const uint32_t *)intern_key(&p->phases, part->phase),
			.path = plan->strands.at[part->strand].path,
			.placement = placement_of[part->strand],
			.bytes = part->bytes,
		};
	}
	free(placement_of);
	free(order);
}

/* A learned job knows only who sends to it. The planner will say by which path. */
static void planning_expect_acks(struct planning *p)
{
	const struct member *members = p->job->members.at;

	for (uint32_t i = 0; i < p->traced.n; i++)
		if (intern_find(&p->senders, &i) == INTERN_NONE)
			*vec_push(&p->result.placements) = (struct job_placement){
				.local = members[p->traced.at[i].src].addr,
				.peer = members[p->traced.at[i].dst].addr,
				.place.acks = true,
			};
}

static enum flow_meaning job_flow_meaning(const struct job *job)
{
	return job->spec.learned || job->spec.pattern || job->open_ended ? FLOW_IS_PAIR :
									   FLOW_IS_EXPECTED_QP;
}

static int planning_run(struct planning *p, struct error *err)
{
	struct job *job = p->job;
	struct set_request request = {
		.topo = &p->learned.topo,
		.flows = &p->flows,
		.meaning = job_flow_meaning(job),
		.partial = job->open_ended,
		.scheme = job->spec.scheme,
		.seed = job->spec.seed,
	};

	planning_list_traced(p);
	if (learned_init(&p->learned, p->traced.at, p->traced.n, job->members.n, p->salt, err))
		return -1;
	planning_list_flows(p);
	planning_count_paths(p);
	if (set_plan_make(&p->plan, &request, err))
		return -1;
	planning_take(p);
	if (job->spec.learned)
		planning_expect_acks(p);
	p->result.outcome.max_link_load = p->plan.max_link_load;
	p->result.outcome.lower_bound = p->plan.lower_bound;
	return 0;
}

static void planning_work(void *context)
{
	struct planning *p = context;
	struct error err;

	if (planning_run(p, &err))
		p->result.failure = err;
	set_plan_free(&p->plan);
	learned_free(&p->learned);
	intern_free(&p->phases);
	intern_free(&p->senders);
	vec_free(&p->traced);
	vec_free(&p->flows);
	vec_free(&p->origins);
	free(p->traced_of);
}

static void planning_done(void *context)
{
	struct planning *p = context;

	for (size_t i = 0; i < p->job->pairs.n; i++)
		paths_free(&p->paths[i]);
	p->done(p->job, &p->result);
	free(p->paths);
	free(p);
}

void job_plan(struct job *job, void (*done)(struct job *job, struct plan_result *result))
{
	struct plan_result none = {};
	struct io *io = job->engine->io;
	struct planning *p;

	if (job->nr_paths > JOB_MAX_PATHS)
		error_set(&none.failure,
			  "the job's hosts have over %u paths between them; split it",
			  JOB_MAX_PATHS);
	if (job->kind == SCHEME_HANDS_OFF || job->members_only || *none.failure.text) {
		done(job, &none);
		return;
	}
	p = xcalloc(1, sizeof(*p));
	*p = (struct planning){
		.job = job,
		.phases = INTERN_INIT(uint32_t),
		.senders = INTERN_INIT(uint32_t),
		.paths = xcalloc(job->pairs.n, sizeof(*p->paths)),
		.salt = job_salt(job),
		.done = done,
	};
	for (size_t i = 0; i < job->pairs.n; i++)
		paths_share(&p->paths[i], &job->pairs.at[i].paths);
	io->ops->task_start(io, planning_work, planning_done, p);
}
