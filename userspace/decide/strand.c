// SPDX-License-Identifier: GPL-2.0-only
#include "decide/strand.h"

#include "base/intern.h"

struct pair_key {
	uint32_t src, dst;
};

struct strand_key {
	struct pair_key pair;
	uint32_t number;
};

struct phase_key {
	uint32_t strand, phase;
};

struct stranding {
	const struct flows *flows;
	struct strands *strands;
	struct strand_flows *parts;
	struct intern strand_keys, phase_keys;
	VEC(uint32_t) counts; /* of the flows in each part */
};

static void stranding_add(struct stranding *s, const struct flow *flow, uint32_t number,
			  uint64_t bytes, bool is_qp)
{
	struct strand_key key = { { flow->src, flow->dst }, number };
	uint32_t strand = intern_add(&s->strand_keys, &key);
	uint32_t i = intern_add(&s->phase_keys, &(struct phase_key){ strand, flow->phase });

	if (strand == s->strands->n)
		*vec_push(s->strands) = (struct strand){ .flow = flow - s->flows->at,
							 .number = number,
							 .is_qp = is_qp };
	if (i == s->parts->n) {
		*vec_push(s->parts) = (struct strand_flow){ strand, .phase = flow->phase };
		*vec_push(&s->counts) = 0;
	}
	s->parts->at[i].bytes += bytes;
	s->counts.at[i]++;
	s->strands->at[strand].nr_qps = MAX(s->strands->at[strand].nr_qps, s->counts.at[i]);
}

/*
 * A schedule gives each round a QP of its own, and holds the places of the earlier ones with flows
 * of one byte. Its program picks QPs by their order, so they are planned one by one.
 */
static struct intern pairs_with_placeholders(const struct flows *flows, const uint32_t *ordinals)
{
	struct intern held = INTERN_INIT(struct pair_key), pairs = INTERN_INIT(struct pair_key);

	vec_for_each(flow, flows)
		if (flow->bytes == 1)
			intern_add(&held, &(struct pair_key){ flow->src, flow->dst });
	vec_for_each(flow, flows) {
		struct pair_key key = { flow->src, flow->dst };

		if (flow->bytes > 1 && ordinals[flow - flows->at] &&
		    intern_find(&held, &key) != INTERN_NONE)
			intern_add(&pairs, &key);
	}
	intern_free(&held);
	return pairs;
}

void strands_make(struct strands *strands, struct strand_flows *parts, const struct flows *flows,
		  enum flow_meaning meaning, const uint8_t *widths)
{
	struct stranding s = { flows, strands, parts, INTERN_INIT(struct strand_key),
			       .phase_keys = INTERN_INIT(struct phase_key) };
	uint32_t *ordinals = flows_number_qps(flows);
	struct intern scheduled = pairs_with_placeholders(flows, ordinals);

	vec_for_each(flow, flows) {
		uint32_t ordinal = ordinals[flow - flows->at], width = widths[flow - flows->at];
		struct pair_key key = { flow->src, flow->dst };

		if (meaning == FLOW_IS_PAIR)
			for (uint32_t member = 0; member < width; member++)
				stranding_add(&s, flow, member, DIV_ROUND_UP(flow->bytes, width),
					      false);
		else if (intern_find(&scheduled, &key) != INTERN_NONE)
			stranding_add(&s, flow, ordinal, flow->bytes, true);
		else
			stranding_add(&s, flow, ordinal % width, flow->bytes, false);
	}
	intern_free(&scheduled);
	intern_free(&s.strand_keys);
	intern_free(&s.phase_keys);
	vec_free(&s.counts);
	free(ordinals);
}
