// SPDX-License-Identifier: GPL-2.0-only
#include "decide/layout.h"

#include <math.h>

struct pricing {
	const struct layout *layout;
	const struct qp *qp;
	uint32_t avoid;
	uint32_t cuts[TOPO_MAX_HEIGHT][2];
};

/* Host links are left out where they offer no choice. */
static unsigned int qp_nr_hops(const struct layout *layout, const struct qp *qp)
{
	unsigned int skipped = topo_first_choice(layout->topo);

	return qp->route.height > skipped ? 2 * (qp->route.height - skipped) : 0;
}

static uint32_t leg_first_hop(const struct layout *layout, const struct leg *leg)
{
	return 1 + (leg - layout->legs.at) * layout->hops_per_leg;
}

static struct leg *hop_leg(const struct layout *layout, uint32_t hop)
{
	return &layout->legs.at[(hop - 1) / layout->hops_per_leg];
}

static struct slot *leg_slot(const struct layout *layout, const struct leg *leg, uint32_t link)
{
	return &layout->slots[(size_t)leg->layer * layout->topo->nr_links + link];
}

static double excess_of(double load, double limit)
{
	double over = load - limit;

	/* The square makes two links a little over cheaper than one far over. */
	return over > LAYOUT_EPSILON ? over * (1 + over) : 0;
}

static double link_excess(const struct layout *layout, uint32_t link, uint32_t cut, double weight)
{
	const uint32_t *first = &layout->topo->first_cable[layout->focus];

	if (layout->focus && (link / 2 < first[0] || link / 2 >= first[1]))
		return 0;
	return excess_of(weight / topo_link_speed(layout->topo, link),
			 MAX(layout->target, layout->floors[cut]));
}

static double slot_excess(const struct layout *layout, const struct slot *slot)
{
	const struct hop *hop = &layout->hops[slot->hop];

	return slot->hop ? link_excess(layout, hop->link, hop->cut, slot->weight) : 0;
}

static void slot_note_hot(struct layout *layout, struct slot *slot)
{
	if (slot->hot || !slot_excess(layout, slot))
		return;
	slot->hot = true;
	*vec_push(&layout->hot) = slot - layout->slots;
}

static void slot_link_hop(struct hop *hops, struct slot *slot, uint32_t id)
{
	hops[id].next = slot->hop ?: id;
	hops[id].prev = slot->hop ? hops[slot->hop].prev : id;
	hops[hops[id].prev].next = id;
	hops[hops[id].next].prev = id;
	slot->hop = hops[id].next;
}

static void slot_unlink_hop(struct hop *hops, struct slot *slot, uint32_t id)
{
	hops[hops[id].prev].next = hops[id].next;
	hops[hops[id].next].prev = hops[id].prev;
	if (slot->hop == id)
		slot->hop = hops[id].next == id ? 0 : hops[id].next;
}

void layout_init(struct layout *layout, const struct topo *topo, uint32_t nr_layers, uint64_t seed)
{
	*layout = (struct layout){ .topo = topo, .rng = seed };
	layout->slots = xcalloc((size_t)nr_layers * topo->nr_links, sizeof(*layout->slots));
	layout->floors = xcalloc((size_t)nr_layers * topo->nr_cuts, sizeof(*layout->floors));
	layout->hops_per_leg = 2 * (topo->height - topo_first_choice(topo));
}

void layout_start(struct layout *layout)
{
	const struct topo *topo = layout->topo;

	free(layout->hops);
	layout->hops = xcalloc(1 + layout->legs.n * layout->hops_per_leg, sizeof(*layout->hops));
	layout->target = 0;
	vec_for_each(leg, &layout->legs) {
		const struct qp *qp = &layout->qps.at[leg->qp];
		struct hop *hops = &layout->hops[leg_first_hop(layout, leg)];
		unsigned int n = qp_nr_hops(layout, qp);
		uint32_t base = leg->layer * topo->nr_cuts;

		leg->weight = ldexp(rint(ldexp(leg->weight, 30)), -30);
		for (unsigned int i = 0, l = topo_first_choice(topo); i < n / 2; i++, l++) {
			hops[i].cut = base + topo_cut(topo, l, qp->flow->src, false);
			hops[n - 1 - i].cut = base + topo_cut(topo, l, qp->flow->dst, true);
		}
	}
}

void layout_free(struct layout *layout)
{
	vec_free(&layout->hot);
	vec_free(&layout->legs);
	vec_free(&layout->qps);
	free(layout->hops);
	free(layout->floors);
	free(layout->slots);
}

bool layout_is_uniform(const struct layout *layout)
{
	vec_for_each(leg, &layout->legs)
		if (leg->weight != 1)
			return false;
	return true;
}

double layout_add(struct layout *layout, struct qp *qp)
{
	unsigned int n = qp_nr_hops(layout, qp), skipped = topo_first_choice(layout->topo);
	uint32_t links[ROUTE_MAX_LINKS];
	double change = 0;

	topo_route_links(layout->topo, qp->flow->src, qp->flow->dst, &qp->route, links);
	for (const struct leg *leg = qp->legs; leg < qp->legs + qp->nr_legs; leg++) {
		for (uint32_t i = 0, id = leg_first_hop(layout, leg); i < n; i++, id++) {
			struct slot *slot = leg_slot(layout, leg, links[skipped + i]);

			change -= slot_excess(layout, slot);
			layout->hops[id].link = links[skipped + i];
			slot_link_hop(layout->hops, slot, id);
			slot->weight += leg->weight;
			change += slot_excess(layout, slot);
			slot_note_hot(layout, slot);
		}
	}
	layout->work += (uint64_t)n * qp->nr_legs;
	return change;
}

double layout_remove(struct layout *layout, struct qp *qp)
{
	unsigned int n = qp_nr_hops(layout, qp);
	double change = 0;

	for (const struct leg *leg = qp->legs; leg < qp->legs + qp->nr_legs; leg++) {
		for (uint32_t i = 0, id = leg_first_hop(layout, leg); i < n; i++, id++) {
			struct slot *slot = leg_slot(layout, leg, layout->hops[id].link);

			change -= slot_excess(layout, slot);
			slot_unlink_hop(layout->hops, slot, id);
			slot->weight -= leg->weight;
			change += slot_excess(layout, slot);
		}
	}
	layout->work += (uint64_t)n * qp->nr_legs;
	return change;
}

static double pricing_cost(void *context, const struct step *step)
{
	const struct pricing *pricing = context;
	const struct layout *layout = pricing->layout;
	const struct qp *qp = pricing->qp;
	double cost = 0;

	if (step->link == pricing->avoid)
		return INFINITY;
	if (step->level < topo_first_choice(layout->topo))
		return 0;
	for (const struct leg *leg = qp->legs; leg < qp->legs + qp->nr_legs; leg++) {
		uint32_t cut =
			leg->layer * layout->topo->nr_cuts + pricing->cuts[step->level][step->down];
		double weight = leg_slot(layout, leg, step->link)->weight;

		cost += link_excess(layout, step->link, cut, weight + leg->weight) -
			link_excess(layout, step->link, cut, weight);
	}
	return cost;
}

static double layout_search(struct layout *layout, const struct qp *qp, const struct flow *flow,
			    uint32_t avoid, struct route *route)
{
	struct pricing pricing = { .layout = layout, .qp = qp, .avoid = avoid };
	struct route_search search = {
		.topo = layout->topo,
		.flow = flow,
		.cost = pricing_cost,
		.context = &pricing,
		.rng = layout->rng,
		.nr_kept = layout->focus > 1 ? layout->focus : 0,
	};
	double cost;

	for (unsigned int l = 0; l < qp->route.height; l++) {
		pricing.cuts[l][false] = topo_cut(layout->topo, l, flow->src, false);
		pricing.cuts[l][true] = topo_cut(layout->topo, l, flow->dst, true);
	}
	cost = route_cheapest(&search, route);
	layout->rng = search.rng;
	layout->work += search.work * qp->nr_legs;
	return cost;
}

double layout_cost(struct layout *layout, const struct qp *qp, const struct route *route)
{
	struct flow pinned = *qp->flow;
	struct route same = *route;

	pinned.choices = route;
	pinned.nr_choices = 1;
	return layout_search(layout, qp, &pinned, UINT32_MAX, &same);
}

double layout_cheapest(struct layout *layout, const struct qp *qp, uint32_t avoid,
		       struct route *route)
{
	return layout_search(layout, qp, qp->flow, avoid, route);
}

/* @first is the link of lane 0. */
static uint8_t lanes_lightest(const struct layout *layout, const struct leg *leg, uint32_t first,
			      uint32_t nr_lanes)
{
	const struct slot *slots = leg_slot(layout, leg, first);
	size_t best = 0;

	for (size_t lane = 1; lane < nr_lanes; lane++)
		if (slots[2 * lane].weight < slots[2 * best].weight)
			best = lane;
	return best;
}

void layout_pick_lanes(const struct layout *layout, struct qp *qp)
{
	struct route *route = &qp->route;
	uint32_t links[ROUTE_MAX_LINKS];
	unsigned int n = topo_route_links(layout->topo, qp->flow->src, qp->flow->dst, route, links);

	for (unsigned int l = 0; l < route->height; l++) {
		uint32_t up = links[l] - 2 * route->up_lane[l];
		uint32_t down = links[n - 1 - l] - 2 * route->down_lane[l];

		route->up_lane[l] = lanes_lightest(layout, qp->legs, up, layout->topo->lanes[l]);
		route->down_lane[l] =
			lanes_lightest(layout, qp->legs, down, layout->topo->lanes[l]);
	}
}

/* The slot of which hop @id is the head, so that a walk over the hops meets each busy slot once. */
static struct slot *hop_headed_slot(const struct layout *layout, uint32_t id)
{
	struct slot *slot = leg_slot(layout, hop_leg(layout, id), layout->hops[id].link);

	return slot->hop == id ? slot : NULL;
}

static uint32_t layout_last_hop(const struct layout *layout)
{
	return layout->legs.n * layout->hops_per_leg;
}

void layout_set_target(struct layout *layout, double target)
{
	layout->target = target;
	for (uint32_t id = 1; id <= layout_last_hop(layout); id++) {
		struct slot *slot = hop_headed_slot(layout, id);

		if (slot)
			slot_note_hot(layout, slot);
	}
}

struct slot *layout_any_hot(struct layout *layout)
{
	while (layout->hot.n) {
		uint32_t *entry = &layout->hot.at[rng_below(&layout->rng, layout->hot.n)];
		struct slot *slot = &layout->slots[*entry];

		if (slot_excess(layout, slot))
			return slot;
		slot->hot = false;
		*entry = layout->hot.at[--layout->hot.n];
	}
	return NULL;
}

struct slot *layout_qp_hot(struct layout *layout, const struct qp *qp)
{
	unsigned int n = qp_nr_hops(layout, qp);
	struct slot *drawn = NULL;
	uint32_t seen = 0;

	for (const struct leg *leg = qp->legs; leg < qp->legs + qp->nr_legs; leg++) {
		for (uint32_t i = 0, id = leg_first_hop(layout, leg); i < n; i++, id++) {
			struct slot *slot = leg_slot(layout, leg, layout->hops[id].link);

			if (slot_excess(layout, slot) && !rng_below(&layout->rng, ++seen))
				drawn = slot;
		}
	}
	return drawn;
}

struct qp *layout_next_qp(struct layout *layout, struct slot *slot)
{
	uint32_t id = slot->hop;

	slot->hop = layout->hops[id].next;
	layout->work++;
	return &layout->qps.at[hop_leg(layout, id)->qp];
}

struct score layout_score(const struct layout *layout)
{
	struct score score = {};

	for (uint32_t id = 1; id <= layout_last_hop(layout); id++) {
		const struct slot *slot = hop_headed_slot(layout, id);
		const struct hop *hop = &layout->hops[id];
		double load;

		if (!slot)
			continue;
		load = slot->weight / topo_link_speed(layout->topo, hop->link);
		score.excess += excess_of(load, layout->floors[hop->cut]);
		if (!topo_is_host_link(layout->topo, hop->link))
			score.peak = MAX(score.peak, load);
	}
	return score;
}

void layout_raise_floors(struct layout *layout)
{
	for (uint32_t id = 1; id <= layout_last_hop(layout); id++) {
		const struct slot *slot = hop_headed_slot(layout, id);
		const struct hop *hop = &layout->hops[id];

		if (slot)
			layout->floors[hop->cut] =
				fmax(layout->floors[hop->cut],
				     slot->weight / topo_link_speed(layout->topo, hop->link));
	}
}
