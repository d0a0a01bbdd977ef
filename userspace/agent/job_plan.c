// SPDX-License-Identifier: GPL-2.0-only
/* Plans a job on the tree that its traces imply. Hosts with the same traces get the same plan. */
#include <math.h>

#include "agent/job.h"
#include "decide/plan.h"
#include "model/learned.h"
#include "model/load.h"
#include "model/route.h"

struct planning {
	struct job *job;
	VEC(struct sighting) sightings;
	uint32_t *sighting_of; /* for each pair */
	struct learned learned;
	struct flows flows; /* those that have paths, between endpoints */
	VEC(uint32_t) origins; /* their numbers in the job */
	struct outcome outcome;
};

/* Shared pairs come first, so that our private ones cannot change how the tree is numbered. */
static void planning_list_sightings(struct planning *p)
{
	const struct job *job = p->job;

	p->sighting_of = xcalloc(job->pairs.n, sizeof(*p->sighting_of));
	for (int private = 0; private < 2; private ++) {
		vec_for_each(pair, &job->pairs) {
			if (pair->private != private)
				continue;
			p->sighting_of[pair - job->pairs.at] = p->sightings.n;
			*vec_push(&p->sightings) =
				(struct sighting){ pair->src, pair->dst, .paths = &pair->paths };
		}
	}
}

/* Agents that cannot hear each other must not all settle on the first spine. */
static uint32_t job_salt(const struct job *job)
{
	const struct member *ours = NULL;

	vec_for_each(member, &job->members) {
		if (member->device)
			ours = member;
		else if (member->nr_unsettled < member->nr_pairs)
			return 0;
	}
	return ours ? hash_bytes(&ours->addr, sizeof(ours->addr), 0) : 0;
}

/* An oblivious scheme gives a pair one route, so each QP is first confined to members of its own.
 */
static void flow_confine(struct flow *flow, const struct paths *paths, uint32_t qp)
{
	uint32_t first = 0, end;

	while (first < paths->n &&
	       (MAX(paths->ends[first].near, 1) != (paths->ends[0].near ? qp + 1 : 1) ||
		MAX(paths->ends[first].far, 1) != (paths->ends[0].far ? qp + 1 : 1)))
		first++;
	for (end = first; end < paths->n &&
			  !memcmp(&paths->ends[end], &paths->ends[first], sizeof(*paths->ends));)
		end++;
	if (first == end)
		return;
	flow->choices += first;
	flow->nr_choices = end - first;
}

/* A flows file lists QPs. Otherwise a flow between bonds is taken to have a QP for each member. */
static void planning_add_flow(struct planning *p, const struct flow *own, const struct sighting *s,
			      uint32_t phase)
{
	const struct job *job = p->job;
	uint32_t nr_qps =
		s->paths->ends && (job->pattern || job->open_ended) ? p->learned.topo.lanes[0] : 1;

	for (uint32_t qp = 0; qp < nr_qps; qp++) {
		struct flow *flow = vec_push(&p->flows);

		*vec_push(&p->origins) = own - job->flows.at;
		*flow = (struct flow){
			.src = p->learned.endpoints[own->src],
			.dst = p->learned.endpoints[own->dst],
			.phase = phase,
			.bytes = DIV_ROUND_UP(own->bytes, nr_qps),
			.choices = s->routes,
			.nr_choices = s->paths->n,
		};
		if (nr_qps > 1 && job->kind == SCHEME_OBLIVIOUS)
			flow_confine(flow, s->paths, qp);
	}
}

static void planning_list_flows(struct planning *p)
{
	const struct job *job = p->job;
	struct intern phases = INTERN_INIT(uint32_t);

	vec_for_each(flow, &job->flows) {
		const struct pair *pair = job_pair(job, flow->src, flow->dst);
		const struct sighting *s = &p->sightings.at[p->sighting_of[pair - job->pairs.at]];

		if (!s->routes) {
			p->outcome.nr_unplanned++;
			continue;
		}
		planning_add_flow(p, flow, s, intern_add(&phases, &flow->phase));
		p->outcome.nr_crossing += paths_offer_choice(s->paths);
	}
	intern_free(&phases);
}

static void planning_count_paths(struct planning *p)
{
	const struct topo *topo = &p->learned.topo;

	vec_for_each(s, &p->sightings) {
		/* Not every mix of members and cables exists, as a member has one leaf. */
		uint64_t all =
			s->routes && topo->lanes[0] == 1 ? route_count(topo, s->routes->height) : 0;

		p->outcome.nr_paths += s->paths->n;
		p->outcome.nr_unreached += all - MIN(all, s->paths->n);
	}
	p->outcome.ambiguous = p->learned.ambiguous;
	/* A tier that hashes as the one below does passes on few of the ports that reach it. */
	for (unsigned int l = 2; l < topo->height; l++)
		p->outcome.narrow |= topo_nr_uplinks(topo, l) < topo_nr_uplinks(topo, l - 1);
}

struct route_load {
	double most, sum; /* over the links that the source port picks */
};

static struct route_load planning_route_load(const struct planning *p, const struct flow *flow,
					     const struct route *route, const double *loads)
{
	uint32_t links[ROUTE_MAX_LINKS];
	unsigned int n = topo_route_links(&p->learned.topo, flow->src, flow->dst, route, links);
	unsigned int skip = topo_first_choice(&p->learned.topo);
	struct route_load load = {};

	for (unsigned int i = skip; i + skip < n; i++) {
		load.most = fmax(load.most, loads[links[i]]);
		load.sum += loads[links[i]];
	}
	return load;
}

static struct slot planning_slot(const struct planning *p, const struct flow *flow,
				 const struct paths *paths, uint32_t path, const double *loads)
{
	struct slot slot = {
		.port = paths_offer_choice(paths) ? paths->ports[path][PORT_ROCE] : 0,
		.load = planning_route_load(p, flow, &flow->choices[path], loads).most,
	};
	const struct topo *topo = &p->learned.topo;
	double sums[SLOT_SPARES] = {};

	slot.meets_again = loads[2 * topo_uplink(topo, 0, flow->dst, 0) + 1] >=
			   loads[2 * topo_uplink(topo, 0, flow->src, 0)];
	for (uint32_t i = 1; i < paths->n; i++) {
		uint32_t other = (path + i) % paths->n, at = MIN(i - 1, SLOT_SPARES);
		double sum = planning_route_load(p, flow, &flow->choices[other], loads).sum;
		uint16_t port = paths->ports[other][PORT_ROCE];

		for (; at && sums[at - 1] > sum; at--) {
			if (at < SLOT_SPARES) {
				sums[at] = sums[at - 1];
				slot.spares[at] = slot.spares[at - 1];
			}
		}
		if (at < SLOT_SPARES) {
			sums[at] = sum;
			slot.spares[at] = port;
		}
	}
	return slot;
}

/* A QP keeps its route through all phases, so its first flow stands for it. */
static void planning_take(struct planning *p, const struct plan *plan, struct slots *slots)
{
	struct intern qps = INTERN_INIT(struct flow_qp);
	uint32_t *ordinals = flows_number_qps(&p->flows);
	struct job *job = p->job;
	struct traffic traffic;
	double *loads;

	traffic_init(&traffic, &p->learned.topo, &p->flows);
	loads = load_links(&traffic, plan->routes);
	for (size_t f = 0; f < p->flows.n; f++) {
		const struct flow *own = &job->flows.at[p->origins.at[f]];
		const struct pair *pair = job_pair(job, own->src, own->dst);
		const struct paths *paths = &pair->paths;
		struct flow *flow = &p->flows.at[f];
		struct flow_qp qp = { own->src, own->dst, ordinals[f] };
		struct device *device = job->members.at[own->src].device;
		struct slot *slot;
		uint32_t path = 0;

		flow->choices = p->sightings.at[p->sighting_of[pair - job->pairs.at]].routes;
		while (path + 1 < paths->n && !route_equal(&flow->choices[path], &plan->routes[f]))
			path++;
		job->chosen[p->origins.at[f]] = path;
		if (!device)
			continue;
		*vec_push(&job->uses) =
			(struct slot_use){ intern_add(&qps, &qp), p->origins.at[f], flow->bytes };
		if (qps.n == slots->n)
			continue;
		slot = vec_push(slots);
		*slot = planning_slot(p, flow, paths, path, loads);
		slot->device = device;
		slot->peer = job->members.at[own->dst].addr;
	}
	traffic_free(&traffic);
	intern_free(&qps);
	free(ordinals);
	free(loads);
}

static int planning_run(struct planning *p, struct slots *slots, struct error *err)
{
	struct job *job = p->job;
	struct plan_request request = {
		.topo = &p->learned.topo,
		.flows = &p->flows,
		.scheme = job->scheme,
		.seed = job->seed,
		.fixed_qps = true,
	};
	struct plan plan;

	planning_list_sightings(p);
	if (learned_init(&p->learned, p->sightings.at, p->sightings.n, job->members.n,
			 job_salt(job), err))
		return -1;
	planning_list_flows(p);
	planning_count_paths(p);
	if (plan_make(&plan, &request, err))
		return -1;
	free(job->chosen);
	job->chosen = xcalloc(job->flows.n, sizeof(*job->chosen));
	for (size_t f = 0; f < job->flows.n; f++)
		job->chosen[f] = JOB_NO_PATH;
	job->uses.n = 0;
	planning_take(p, &plan, slots);
	job->outcome = p->outcome;
	job->outcome.max_link_load = plan.max_link_load;
	job->outcome.lower_bound = plan.lower_bound;
	plan_free(&plan);
	return 0;
}

int job_plan(struct job *job, struct slots *slots, struct error *err)
{
	struct planning planning = { .job = job };
	int ret;

	if (job->kind == SCHEME_HANDS_OFF)
		return 0;
	if (job->nr_paths > JOB_MAX_PATHS)
		return error_set(err, "the job's hosts have over %u paths between them; split it",
				 JOB_MAX_PATHS);
	ret = planning_run(&planning, slots, err);
	learned_free(&planning.learned);
	vec_free(&planning.sightings);
	vec_free(&planning.flows);
	vec_free(&planning.origins);
	free(planning.sighting_of);
	return ret;
}
