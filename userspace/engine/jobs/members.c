// SPDX-License-Identifier: GPL-2.0-only
#include "engine/jobs/jobs.h"

struct pair_key {
	uint32_t src, dst;
};

static int member_compare(const void *a, const void *b)
{
	return addr_compare(&((const struct member *)a)->addr, &((const struct member *)b)->addr);
}

static int pair_compare(const void *a, const void *b)
{
	const struct pair *x = a, *y = b;

	return COMPARE(x->src, y->src) ?: COMPARE(x->dst, y->dst);
}

static int job_list_members(struct job *job, struct error *err)
{
	const struct addr *nics = job->spec.nics;
	struct intern seen = INTERN_INIT(struct addr);
	int ret = 0;

	for (size_t i = 0; !ret && i < (size_t)job->spec.nr_ranks * job->spec.nr_rails; i++) {
		if (addr_is_none(&nics[i]) || intern_add(&seen, &nics[i]) < job->members.n)
			continue;
		if (job->members.n && addr_family(&nics[i]) != addr_family(&job->members.at->addr))
			ret = error_set(err,
					"hosts %s and %s differ in IP version; use one throughout",
					addr_str(&job->members.at->addr), addr_str(&nics[i]));
		else if (job->members.n == JOB_MAX_HOSTS)
			ret = error_set(err, "the job has over %d hosts; split it", JOB_MAX_HOSTS);
		*vec_push(&job->members) =
			(struct member){ job, nics[i], engine_device(job->engine, &nics[i]),
					 .rank = RAIL_NONE };
	}
	intern_free(&seen);
	if (job->members.n)
		qsort(job->members.at, job->members.n, sizeof(struct member), member_compare);
	vec_for_each(member, &job->members)
		if (member->device)
			*vec_push(&job->locals) = member;
	return ret;
}

static int job_place_nic(struct job *job, uint32_t rank, uint32_t rail, struct error *err)
{
	size_t i = (size_t)rank * job->rails.nr_rails + rail;
	struct member *member = job_member(job, &job->spec.nics[i]);

	job->rails.nics[i] = member ? member - job->members.at : RAIL_NONE;
	if (member && member->rank == RAIL_NONE) {
		member->rank = rank;
		member->rail = rail;
	}
	if (member && member->rail != rail)
		return error_set(err, "%s is on rails %u and %u; give each NIC one place",
				 addr_str(&member->addr), member->rail, rail);
	return 0;
}

/* The ranks of one host must agree on its rails. */
static int job_check_rank(const struct job *job, uint32_t rank, struct error *err)
{
	size_t n = job->rails.nr_rails;
	const uint32_t *nics = &job->rails.nics[rank * n];

	for (uint32_t rail = 0; rail < n; rail++) {
		const struct member *member =
			nics[rail] == RAIL_NONE ? NULL : &job->members.at[nics[rail]];

		if (member &&
		    memcmp(nics, &job->rails.nics[member->rank * n], n * sizeof(*nics)) != 0)
			return error_set(err, "%s is a rail of two hosts; give each its own",
					 addr_str(&member->addr));
	}
	return 0;
}

static int job_list_rails(struct job *job, struct error *err)
{
	job->rails.nr_rails = job->spec.nr_rails;
	job->rails.nics =
		xcalloc((size_t)job->spec.nr_ranks * job->spec.nr_rails, sizeof(uint32_t));
	for (uint32_t rank = 0; rank < job->spec.nr_ranks; rank++) {
		for (uint32_t rail = 0; rail < job->rails.nr_rails; rail++)
			if (job_place_nic(job, rank, rail, err))
				return -1;
		if (job_check_rank(job, rank, err))
			return -1;
	}
	return 0;
}

/* Ranks become members. Traffic between the ranks of one host never reaches a cable. */
static void job_place_flows(struct job *job)
{
	size_t n = 0;

	vec_for_each(flow, &job->spec.flows)
		*vec_push(&job->flows) = *flow;
	job->strays = rails_stripe(&job->rails, &job->flows);
	vec_for_each(flow, &job->flows)
		if (flow->src != flow->dst)
			job->flows.at[n++] = *flow;
	job->flows.n = n;
}

static int job_place_pattern(struct job *job, struct error *err)
{
	struct pattern_request request =
		job_pattern_request(job->spec.pattern, job->spec.nr_ranks, &job->rails);
	struct pattern_size size;

	if (pattern_place(&job->flows, &size, &request, err))
		return -1;
	job->strays = size.strays;
	return 0;
}

static int job_flow_everywhere(struct job *job, struct error *err)
{
	size_t nr_on_rail[TOPO_MAX_RAILS] = {}, nr_flows = 0;

	vec_for_each(member, &job->members)
		nr_on_rail[member->rail]++;
	vec_for_each(local, &job->locals)
		nr_flows += nr_on_rail[(*local)->rail] - 1;
	if (job_check_size(nr_flows, err))
		return -1;
	for (uint32_t src = 0; src < job->members.n; src++)
		for (uint32_t dst = 0; job->members.at[src].device && dst < job->members.n; dst++)
			if (src != dst && job->members.at[src].rail == job->members.at[dst].rail)
				*vec_push(&job->flows) =
					(struct flow){ .src = src, .dst = dst, .bytes = 1 };
	return 0;
}

/* Each source counts its flows, and refuses too many, before it stores any. */
static int job_make_flows(struct job *job, struct error *err)
{
	if (job->spec.pattern)
		return job_place_pattern(job, err);
	if (job->open_ended)
		return job_flow_everywhere(job, err);
	job_place_flows(job);
	return 0;
}

static int job_check_flows(const struct job *job, struct error *err)
{
	uint32_t *ordinals;
	int ret = 0;

	ordinals = flows_number_qps(&job->flows);
	for (size_t f = 0; !ret && f < job->flows.n; f++)
		if (ordinals[f] == RULE_MAX_PORTS)
			ret = error_set(err, "over %d flows go from %s to %s at once; list fewer",
					RULE_MAX_PORTS,
					addr_str(&job->members.at[job->flows.at[f].src].addr),
					addr_str(&job->members.at[job->flows.at[f].dst].addr));
	free(ordinals);
	return ret;
}

/* The way back carries the ACKs, and shows which hosts share a leaf and which addresses a switch.
 */
static void job_add_pair(struct job *job, struct intern *seen, uint32_t src, uint32_t dst,
			 bool sends)
{
	uint32_t i;

	if (src == dst || !job->members.at[src].device)
		return;
	i = intern_add(seen, &(struct pair_key){ src, dst });
	if (i == job->pairs.n)
		*vec_push(&job->pairs) = (struct pair){ src, .dst = dst };
	job->pairs.at[i].sends |= sends;
}

static void job_list_pairs(struct job *job)
{
	struct intern seen = INTERN_INIT(struct pair_key);

	vec_for_each(flow, &job->flows) {
		job_add_pair(job, &seen, flow->src, flow->dst, true);
		job_add_pair(job, &seen, flow->dst, flow->src, false);
	}
	/* A learned job's other members send to us. */
	for (uint32_t i = 0; job->spec.learned && job->locals.n && i < job->members.n; i++)
		job_add_pair(job, &seen, job->locals.at[0] - job->members.at, i, false);
	intern_free(&seen);
	if (job->pairs.n)
		qsort(job->pairs.at, job->pairs.n, sizeof(struct pair), pair_compare);
	vec_for_each(pair, &job->pairs) {
		struct member *member = &job->members.at[pair->src];

		member->pairs = member->pairs ?: pair;
		member->nr_pairs++;
	}
}

/* Of the other hosts' flows, only the numbers are kept. */
static void job_keep_own_flows(struct job *job)
{
	struct intern couples = INTERN_INIT(struct pair_key);
	struct flows own = {};

	vec_for_each(flow, &job->flows) {
		struct member *src = &job->members.at[flow->src],
			      *dst = &job->members.at[flow->dst];

		src->has_flows = dst->has_flows = true;
		intern_add(&couples, &(struct pair_key){ MIN(flow->src, flow->dst),
							 MAX(flow->src, flow->dst) });
		if (src->device || dst->device)
			*vec_push(&own) = *flow;
	}
	job->nr_flows = job->flows.n;
	job->nr_pairs = 2 * (size_t)couples.n;
	vec_free(&job->flows);
	job->flows = own;
	intern_free(&couples);
}

int job_expand(struct job *job, struct error *err)
{
	bool has_traffic = job->spec.pattern || job->spec.has_flows;
	int kind = plan_scheme_kind(job->spec.scheme, err);

	if (kind < 0)
		return -1;
	job->kind = kind;
	job->members_only = !has_traffic && kind == SCHEME_GLOBAL;
	job->open_ended = !has_traffic && !job->members_only;
	if (job_list_members(job, err) || job_list_rails(job, err) || job_make_flows(job, err) ||
	    job_check_flows(job, err))
		return -1;
	job_keep_own_flows(job);
	if (kind != SCHEME_HANDS_OFF)
		job_list_pairs(job);
	if (kind == SCHEME_HANDS_OFF || job->open_ended || job->spec.learned)
		job->nr_pairs = job->pairs.n;
	return 0;
}

void job_free(struct job *job)
{
	vec_for_each(member, &job->members)
		free(member->doubt);
	vec_for_each(pair, &job->pairs)
		paths_free(&pair->paths);
	free(job->rails.nics);
	vec_free(&job->locals);
	vec_free(&job->members);
	vec_free(&job->pairs);
	vec_free(&job->flows);
	vec_free(&job->placements);
	vec_free(&job->sends);
	demand_free(&job->demand);
	outcome_free(&job->outcome);
	timer_free(&job->timer);
	job_spec_free(&job->spec);
	free(job);
}
