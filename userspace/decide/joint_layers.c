// SPDX-License-Identifier: GPL-2.0-only
/*
 * Jobs do not keep step with each other, so any phase of one may meet any phase of another. Each
 * such meeting is a layer. Where there are too many, the jobs are taken to run in step.
 */
#include <math.h>

#include "decide/joint_private.h"

#define MAX_MEETINGS 64
/* Links times layers, as the planner limits them. */
#define MAX_SLOTS (1U << 25)
/* The weight of a flow that fills its NIC's link. A weight of 1 only holds a QP's place. */
#define FULL_WEIGHT 1e9
/* Measured sizes are rounded to such parts of the largest, so that equal flows count as equal. */
#define LEARNED_PARTS 8

struct group_phase {
	uint32_t group, phase;
};

struct sender {
	struct group_phase in;
	uint32_t host;
};

/* In one phase of one job. */
struct scale {
	double largest; /* flow */
	double busiest; /* the most that one NIC sends, in units of the largest flow */
};

/* What a layer holds so far of the QPs between two hosts. */
struct layer {
	uint32_t first_qp, nr_qps, last_flow;
};

struct laying {
	struct joint_problem *problem;
	struct intern phases;
	VEC(struct scale) scales;
	uint32_t nr_layers;
	struct layer *layers;
	struct intern used; /* the layers that have flows */
};

static struct scale *laying_scale(struct laying *l, const struct joint_qp *qp,
				  const struct claim_send *send)
{
	uint32_t i = intern_add(&l->phases, &(struct group_phase){ qp->group, send->phase });

	return i == l->scales.n ? vec_push(&l->scales) : &l->scales.at[i];
}

static double laying_size(struct laying *l, const struct joint_qp *qp,
			  const struct claim_send *send)
{
	double size = send->bytes / laying_scale(l, qp, send)->largest;

	if (!l->problem->groups.at[qp->group].learned)
		return size;
	return round(size * LEARNED_PARTS) / LEARNED_PARTS ?: size;
}

#define for_each_send(qp, send, problem)                                                         \
	vec_for_each(qp, &(problem)->qps)                                                        \
		for (const struct claim_send *send = qp->sends; send < qp->sends + qp->nr_sends; \
		     send++)

/* Bytes say nothing across jobs: in each phase, each job's busiest NIC runs at line rate. */
static void laying_weigh(struct laying *l)
{
	struct intern senders = INTERN_INIT(struct sender);
	size_t nr_sends = 0;
	double *sums;

	for_each_send(qp, send, l->problem) {
		struct scale *scale = laying_scale(l, qp, send);

		scale->largest = fmax(scale->largest, send->bytes);
		nr_sends++;
	}
	sums = xcalloc(nr_sends, sizeof(*sums));
	for_each_send(qp, send, l->problem) {
		struct sender sender = { { qp->group, send->phase }, qp->pair_paths->src };
		double *sum = &sums[intern_add(&senders, &sender)];
		struct scale *scale = laying_scale(l, qp, send);

		*sum += laying_size(l, qp, send);
		scale->busiest = fmax(scale->busiest, *sum);
	}
	intern_free(&senders);
	free(sums);
}

static uint64_t laying_count_flows(const struct laying *l)
{
	const struct joint_problem *problem = l->problem;
	uint64_t n = 0;

	vec_for_each(qp, &problem->qps) {
		const struct rota *rota = &problem->rotas.at[problem->groups.at[qp->group].rota];

		n += (uint64_t)qp->nr_sends * DIV_ROUND_UP(l->nr_layers, rota->nr_phases);
	}
	return n;
}

static void laying_choose_layers(struct laying *l)
{
	struct joint_problem *problem = l->problem;
	uint32_t longest = 1, room = MAX(MAX_SLOTS / problem->learned.topo.nr_links, 1), wanted;
	uint64_t meetings = 1;

	vec_for_each(rota, &problem->rotas) {
		rota->stride = meetings;
		longest = MAX(longest, rota->nr_phases);
		meetings = MIN(meetings * MAX(rota->nr_phases, 1), UINT32_MAX);
	}
	wanted = l->nr_layers = meetings <= MAX_MEETINGS ? meetings : longest;
	while (l->nr_layers > 1 && (l->nr_layers > room || laying_count_flows(l) > JOINT_MAX_FLOWS))
		l->nr_layers /= 2;
	problem->exact = l->nr_layers == wanted && wanted == meetings;
	vec_for_each(rota, &problem->rotas)
		rota->stride = problem->exact ? rota->stride : 1;
}

/* The planner knows a QP by its rank among the flows between its hosts, so none may be skipped. */
static void laying_add(struct laying *l, uint32_t first_qp, uint32_t qp, uint32_t number,
		       uint64_t weight)
{
	struct joint_problem *problem = l->problem;
	const struct pair_paths *s = problem->qps.at[qp].pair_paths;
	struct layer *layer = &l->layers[number];

	if (layer->first_qp != first_qp)
		*layer = (struct layer){ .first_qp = first_qp };
	while (first_qp + layer->nr_qps <= qp) {
		layer->last_flow = problem->flows.n;
		*vec_push(&problem->owners) = first_qp + layer->nr_qps++;
		*vec_push(&problem->flows) = (struct flow){
			.src = problem->learned.endpoints[s->src],
			.dst = problem->learned.endpoints[s->dst],
			.phase = intern_add(&l->used, &number),
			.bytes = 1,
		};
	}
	if (problem->flows.at[layer->last_flow].bytes > 1)
		weight += problem->flows.at[layer->last_flow].bytes;
	problem->flows.at[layer->last_flow].bytes = weight;
}

static void laying_add_send(struct laying *l, uint32_t first_qp, const struct joint_qp *qp,
			    const struct claim_send *send)
{
	const struct group *group = &l->problem->groups.at[qp->group];
	const struct rota *rota = &l->problem->rotas.at[group->rota];
	double share = laying_size(l, qp, send) / laying_scale(l, qp, send)->busiest;
	uint32_t phase = (group->first_phase + send->phase) % l->nr_layers;

	for (uint32_t start = phase * rota->stride; start < l->nr_layers;
	     start += rota->nr_phases * rota->stride)
		for (uint32_t layer = start; layer < start + rota->stride; layer++)
			laying_add(l, first_qp, qp - l->problem->qps.at, layer,
				   fmax(round(share * FULL_WEIGHT), 1));
}

int joint_lay_flows(struct joint_problem *problem, struct error *err)
{
	struct laying l = { problem, INTERN_INIT(struct group_phase),
			    .used = INTERN_INIT(uint32_t) };
	uint32_t first_qp = 0;
	int ret = 0;

	laying_weigh(&l);
	laying_choose_layers(&l);
	l.layers = xcalloc(l.nr_layers, sizeof(*l.layers));
	for_each_send(qp, send, problem) {
		if (qp->pair_paths != problem->qps.at[first_qp].pair_paths)
			first_qp = qp - problem->qps.at;
		if (problem->flows.n <= JOINT_MAX_FLOWS)
			laying_add_send(&l, first_qp, qp, send);
	}
	if (problem->flows.n > JOINT_MAX_FLOWS)
		ret = error_set(err,
				"the jobs have over %u flows; split the cluster with --etcd-prefix",
				JOINT_MAX_FLOWS);
	intern_free(&l.phases);
	intern_free(&l.used);
	vec_free(&l.scales);
	free(l.layers);
	return ret;
}
