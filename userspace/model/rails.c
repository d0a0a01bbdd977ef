// SPDX-License-Identifier: GPL-2.0-only
#include "model/rails.h"

#include "base/intern.h"
#include "base/util.h"

void strays_add(struct strays *strays, const struct flow *flow)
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

static uint32_t rank_first_nic(const struct rails *rails, uint32_t rank)
{
	uint32_t nic = RAIL_NONE;

	for (uint32_t rail = 0; rail < rails->nr_rails && nic == RAIL_NONE; rail++)
		nic = rails_nic(rails, rank, rail);
	return nic;
}

struct rank_rails *rails_divide(const struct rails *rails, uint32_t nr_ranks)
{
	struct rank_rails *ranks = xcalloc(nr_ranks, sizeof(*ranks));
	struct intern first_nics = INTERN_INIT(uint32_t);
	struct host_ranks {
		uint32_t n, next;
	} *hosts = xcalloc(nr_ranks, sizeof(*hosts));

	for (uint32_t rank = 0; rank < nr_ranks; rank++) {
		uint32_t nic = rank_first_nic(rails, rank);

		ranks[rank].host = intern_add(&first_nics, &nic);
		hosts[ranks[rank].host].n++;
	}
	for (uint32_t rank = 0; rank < nr_ranks; rank++) {
		struct host_ranks *host = &hosts[ranks[rank].host];
		uint32_t first = host->next * rails->nr_rails / host->n;
		uint32_t end = ++host->next * rails->nr_rails / host->n;

		ranks[rank].own = (1U << MAX(end, first + 1)) - (1U << first);
	}
	intern_free(&first_nics);
	free(hosts);
	return ranks;
}

uint32_t rails_shared(const struct rails *rails, uint32_t a, uint32_t b)
{
	uint32_t set = 0;

	for (uint32_t rail = 0; rail < rails->nr_rails; rail++)
		if (rails_nic(rails, a, rail) != RAIL_NONE &&
		    rails_nic(rails, b, rail) != RAIL_NONE)
			set |= 1U << rail;
	return set;
}

void rails_send(const struct rails *rails, struct flows *flows, const struct flow *flow,
		uint32_t set)
{
	for (uint32_t rail = 0; rail < rails->nr_rails; rail++)
		if (set & 1U << rail)
			*vec_push(flows) = (struct flow){
				.src = rails_nic(rails, flow->src, rail),
				.dst = rails_nic(rails, flow->dst, rail),
				.phase = flow->phase,
				.bytes = DIV_ROUND_UP(flow->bytes, __builtin_popcount(set)),
			};
}

struct strays rails_stripe(const struct rails *rails, struct flows *flows)
{
	struct strays strays = {};
	struct flows striped = {};

	vec_for_each(flow, flows) {
		uint32_t set = rails_shared(rails, flow->src, flow->dst);

		rails_send(rails, &striped, flow, set);
		if (!set)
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
