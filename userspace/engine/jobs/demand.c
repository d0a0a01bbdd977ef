// SPDX-License-Identifier: GPL-2.0-only
/* Turns our part of a job into strands, for which a planner is to find paths. */
#include "decide/strand.h"
#include "engine/jobs/jobs.h"

struct stranded {
	uint32_t src, dst, strand;
};

static int stranded_compare(const void *a, const void *b)
{
	const struct stranded *x = a, *y = b;

	return COMPARE(x->src, y->src) ?: COMPARE(x->dst, y->dst) ?: COMPARE(x->strand, y->strand);
}

/* The members of the wider of the two NICs' bonds, if the paths lead through several. */
static uint8_t paths_width(const struct paths *paths)
{
	struct path_ends first = path_ends(paths, 0);
	bool several = false;
	uint8_t most = 1;

	for (uint32_t i = 0; i < paths->n; i++) {
		struct path_ends ends = path_ends(paths, i);

		several |= ends.near != first.near || ends.far != first.far;
		most = MAX(most, MAX(ends.near, ends.far));
	}
	return several ? most : 1;
}

/* Lists our flows that have a traced path, whether we send or receive them. Gives their widths. */
static uint8_t *job_list_traced(const struct job *job, struct flows *flows)
{
	uint8_t *widths = xcalloc(job->flows.n, sizeof(*widths));
	uint8_t *of_pair = xcalloc(job->pairs.n, sizeof(*of_pair));

	vec_for_each(pair, &job->pairs)
		of_pair[pair - job->pairs.at] = pair->paths.n ? paths_width(&pair->paths) : 0;
	vec_for_each(flow, &job->flows) {
		const struct pair *pair =
			job_pair(job, flow->src, flow->dst) ?: job_pair(job, flow->dst, flow->src);

		if (!pair || !pair->paths.n)
			continue;
		widths[flows->n] = of_pair[pair - job->pairs.at];
		*vec_push(flows) = *flow;
	}
	free(of_pair);
	return widths;
}

static void demand_add(struct job *job, const struct pair *pair, const struct strand *strand)
{
	*vec_push(&job->demand.strands) = (struct job_placement){
		.local = job->members.at[pair->src].addr,
		.peer = job->members.at[pair->dst].addr,
		.place = { .nr_qps = strand->nr_qps, .is_qp = strand->is_qp, .acks = !pair->sends },
	};
}

/* What we send comes first, and then the ACKs for what we receive. */
static void demand_add_strands(struct job *job, const struct flows *flows,
			       const struct strands *strands, const struct strand_flows *parts)
{
	struct stranded *order = xcalloc(strands->n, sizeof(*order)), *end = order + strands->n;
	uint32_t *numbers = xcalloc(strands->n, sizeof(*numbers));

	for (uint32_t i = 0; i < strands->n; i++) {
		const struct flow *flow = &flows->at[strands->at[i].flow];

		order[i] = (struct stranded){ flow->src, flow->dst, i };
	}
	qsort(order, strands->n, sizeof(*order), stranded_compare);
	for (const struct stranded *s = order; s < end; s++) {
		numbers[s->strand] = job->demand.strands.n;
		if (job->members.at[s->src].device)
			demand_add(job, job_pair(job, s->src, s->dst), &strands->at[s->strand]);
	}
	for (const struct stranded *s = order; s < end; s++) {
		const struct pair *back = job_pair(job, s->dst, s->src);

		if (back && !back->sends && paths_offer_choice(&back->paths))
			demand_add(job, back, &strands->at[s->strand]);
	}
	vec_for_each(part, parts) {
		const struct flow *flow = &flows->at[strands->at[part->strand].flow];

		if (job->members.at[flow->src].device)
			*vec_push(&job->demand.sends) =
				(struct planned_flow){ flow->src, flow->dst, part->phase,
						       numbers[part->strand], part->bytes };
	}
	free(numbers);
	free(order);
}

void job_make_demand(struct job *job)
{
	struct demand *demand = &job->demand;
	uint64_t revision = demand->revision;
	struct strand_flows parts = {};
	struct strands strands = {};
	struct flows flows = {};
	uint8_t *widths = job_list_traced(job, &flows);

	demand_free(demand);
	/* The leader may still hold what an earlier agent asked for. */
	demand->revision = 1 + (revision ?: io_random(job->engine->io) >> 2);
	strands_make(&strands, &parts, &flows,
		     job_lists_qps(job) ? FLOW_IS_EXPECTED_QP : FLOW_IS_PAIR, widths);
	if (flows.n)
		demand_add_strands(job, &flows, &strands, &parts);
	vec_for_each(pair, &job->pairs) {
		struct pair *copy = vec_push(&demand->pairs);

		*copy = *pair;
		paths_share(&copy->paths, &pair->paths);
		/* A learned job knows only who sends to it. The planner will say by which path. */
		if (job->spec.learned && !pair->sends)
			demand_add(job, pair, &(struct strand){});
	}
	free(widths);
	vec_free(&flows);
	vec_free(&parts);
	vec_free(&strands);
}

void demand_free(struct demand *demand)
{
	vec_for_each(pair, &demand->pairs)
		paths_free(&pair->paths);
	vec_free(&demand->pairs);
	vec_free(&demand->strands);
	vec_free(&demand->sends);
}
