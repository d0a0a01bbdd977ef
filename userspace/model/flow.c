// SPDX-License-Identifier: GPL-2.0-only
#include "model/flow.h"

#include "base/intern.h"

struct phased_pair {
	uint32_t src, dst, phase;
};

uint32_t *flows_number_qps(const struct flows *flows)
{
	struct intern pairs = INTERN_INIT(struct phased_pair);
	uint32_t *counts = xcalloc(flows->n, sizeof(*counts));
	uint32_t *ordinals = xcalloc(flows->n, sizeof(*ordinals));

	vec_for_each(flow, flows) {
		struct phased_pair key = { flow->src, flow->dst, flow->phase };

		ordinals[flow - flows->at] = counts[intern_add(&pairs, &key)]++;
	}
	intern_free(&pairs);
	free(counts);
	return ordinals;
}
