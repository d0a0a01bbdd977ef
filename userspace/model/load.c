// SPDX-License-Identifier: GPL-2.0-only
#include "model/load.h"

static void traffic_weigh(struct traffic *traffic, uint32_t phase)
{
	uint64_t largest = 1;

	for (uint32_t i = traffic->first[phase]; i < traffic->first[phase + 1]; i++)
		largest = MAX(largest, traffic->flows[traffic->order[i]].bytes);
	for (uint32_t i = traffic->first[phase]; i < traffic->first[phase + 1]; i++) {
		uint32_t f = traffic->order[i];

		traffic->weights[f] = (double)MAX(traffic->flows[f].bytes, 1) / (double)largest;
	}
}

void traffic_init(struct traffic *traffic, const struct topo *topo, const struct flows *flows)
{
	*traffic = (struct traffic){ .topo = topo, .flows = flows->at, .nr_flows = flows->n };
	vec_for_each(flow, flows)
		traffic->nr_phases = MAX(traffic->nr_phases, flow->phase + 1);
	traffic->order = xcalloc(flows->n, sizeof(*traffic->order));
	traffic->first = xcalloc(traffic->nr_phases + 1, sizeof(*traffic->first));
	traffic->weights = xcalloc(flows->n, sizeof(*traffic->weights));
	vec_for_each(flow, flows)
		traffic->first[flow->phase]++;
	for (uint32_t phase = 0; phase < traffic->nr_phases; phase++)
		traffic->first[phase + 1] += traffic->first[phase];
	for (uint32_t f = flows->n; f--;)
		traffic->order[--traffic->first[flows->at[f].phase]] = f;
	for (uint32_t phase = 0; phase < traffic->nr_phases; phase++)
		traffic_weigh(traffic, phase);
}

void traffic_free(struct traffic *traffic)
{
	free(traffic->order);
	free(traffic->first);
	free(traffic->weights);
}

double *load_links(const struct traffic *traffic, const struct route *routes)
{
	const struct topo *topo = traffic->topo;
	double *loads = xcalloc(topo->nr_links, sizeof(*loads));
	struct {
		double weight;
		uint32_t phase;
	} *sums = xcalloc(topo->nr_links, sizeof(*sums));

	for (uint32_t i = 0; i < traffic->nr_flows; i++) {
		uint32_t f = traffic->order[i], links[ROUTE_MAX_LINKS];
		const struct flow *flow = &traffic->flows[f];
		unsigned int n = topo_route_links(topo, flow->src, flow->dst, &routes[f], links);

		while (n--) {
			uint32_t link = links[n];

			if (sums[link].phase != flow->phase)
				sums[link].weight = 0;
			sums[link].phase = flow->phase;
			sums[link].weight += traffic->weights[f];
			loads[link] =
				MAX(loads[link], sums[link].weight / topo_link_speed(topo, link));
		}
	}
	free(sums);
	return loads;
}

double load_on_route(const struct topo *topo, const struct flow *flow, const struct route *route,
		     const double *loads)
{
	uint32_t links[ROUTE_MAX_LINKS];
	unsigned int n = topo_route_links(topo, flow->src, flow->dst, route, links);
	double load = 0;

	for (unsigned int i = 1; i + 1 < n; i++)
		load = MAX(load, loads[links[i]]);
	return load;
}

double load_max(const struct topo *topo, const double *loads)
{
	double max = 0;

	for (uint32_t link = 2 * topo->first_cable[1]; link < topo->nr_links; link++)
		max = MAX(max, loads[link]);
	return max;
}
