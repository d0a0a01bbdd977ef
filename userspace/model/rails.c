// SPDX-License-Identifier: GPL-2.0-only
#include "model/rails.h"

#include "lib/util.h"

static void strays_add(struct strays *strays, const struct flow *flow)
{
	if (!strays->n++) {
		strays->src = flow->src;
		strays->dst = flow->dst;
	}
}

/* A phase may have lost all its flows. */
static void flows_close_gaps(struct flows *flows)
{
	uint32_t nr_phases = 0, *numbers;

	vec_for_each(flow, flows)
		nr_phases = MAX(nr_phases, flow->phase + 1);
	numbers = xcalloc(nr_phases + 1, sizeof(*numbers));
	vec_for_each(flow, flows)
		numbers[flow->phase + 1] = 1;
	for (uint32_t phase = 0; phase < nr_phases; phase++)
		numbers[phase + 1] += numbers[phase];
	vec_for_each(flow, flows)
		flow->phase = numbers[flow->phase];
	free(numbers);
}

struct strays rails_stripe(const struct rails *rails, struct flows *flows)
{
	struct strays strays = {};
	struct flows striped = {};

	vec_for_each(flow, flows) {
		const uint32_t *src = &rails->nics[(size_t)flow->src * rails->nr_rails];
		const uint32_t *dst = &rails->nics[(size_t)flow->dst * rails->nr_rails];
		size_t first = striped.n;

		for (uint32_t rail = 0; rail < rails->nr_rails; rail++)
			if (src[rail] != RAIL_NONE && dst[rail] != RAIL_NONE)
				*vec_push(&striped) = (struct flow){ .src = src[rail],
								     .dst = dst[rail],
								     .phase = flow->phase };
		for (size_t i = first; i < striped.n; i++)
			striped.at[i].bytes = DIV_ROUND_UP(flow->bytes, striped.n - first);
		if (first == striped.n)
			strays_add(&strays, flow);
	}
	vec_free(flows);
	*flows = striped;
	flows_close_gaps(flows);
	return strays;
}

static bool port_has_cable(const struct topo *topo, uint32_t port)
{
	for (uint32_t uplink = 0; uplink < topo_nr_uplinks(topo, 0); uplink++)
		if (topo_link_speed(topo, 2 * topo_uplink(topo, 0, port, uplink)))
			return true;
	return false;
}

void rails_of_tree(struct rails *rails, const struct topo *topo)
{
	*rails = (struct rails){ topo->rails, xcalloc(topo->nr_endpoints, sizeof(*rails->nics)) };
	for (uint32_t i = 0; i < topo->nr_endpoints; i++) {
		uint32_t port = topo_rail_port(topo, i / topo->rails, i % topo->rails);

		rails->nics[i] = port_has_cable(topo, port) ? port : RAIL_NONE;
	}
}

struct strays rails_keep_to_planes(const struct topo *topo, struct flows *flows)
{
	struct strays strays = {};
	size_t n = 0;

	vec_for_each(flow, flows) {
		if (topo_route_height(topo, flow->src, flow->dst) > topo_cabled_height(topo))
			strays_add(&strays, flow);
		else
			flows->at[n++] = *flow;
	}
	flows->n = n;
	flows_close_gaps(flows);
	return strays;
}
