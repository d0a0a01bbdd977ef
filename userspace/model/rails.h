/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_RAILS_H
#define ROCEMP_MODEL_RAILS_H

#include "model/flow.h"

#define RAIL_NONE UINT32_MAX

/* Each rank's NIC on each rail. */
struct rails {
	uint32_t nr_rails;
	uint32_t *nics; /* nr_rails for each rank in turn; RAIL_NONE where it has none */
};

/* Flows that were left out, and the first of them. */
struct strays {
	size_t n;
	uint32_t src, dst;
};

/* Where a rank is. A set of rails has bit r for rail r. */
struct rank_rails {
	uint32_t host; /* from 0; ranks with the same NICs are on one host */
	uint32_t own; /* the set that is nearest to the rank's GPU */
};

/* Divides each host's rails among its ranks, in order. The caller frees the array. */
struct rank_rails *rails_divide(const struct rails *rails, uint32_t nr_ranks);
/* The set of rails on which both ranks have a NIC. */
uint32_t rails_shared(const struct rails *rails, uint32_t a, uint32_t b);
/* Appends equal parts of @flow, which is between ranks, as flows between their NICs on @set. */
void rails_send(const struct rails *rails, struct flows *flows, const struct flow *flow,
		uint32_t set);
void strays_add(struct strays *strays, const struct flow *flow);
/* Turns each flow between ranks into equal ones between NICs, on every rail that both have. */
struct strays rails_stripe(const struct rails *rails, struct flows *flows);

static inline uint32_t rails_nic(const struct rails *rails, uint32_t rank, uint32_t rail)
{
	return rails->nics[(size_t)rank * rails->nr_rails + rail];
}

/* The rest is for a tree with rails. */

/* The ports of all its hosts, in order, but for those that have no cable. Free @rails->nics. */
void rails_of_tree(struct rails *rails, const struct topo *topo);
/* Removes the flows from one plane to another. */
struct strays rails_keep_to_planes(const struct topo *topo, struct flows *flows);

/* What a way of cabling the rails costs and buys. Paths lead up and then down. */
struct rail_merits {
	uint32_t nr_switches, nr_cables;
	double mean_switches; /* on the shortest path between two hosts */
	uint32_t cable_disjoint,
		switch_disjoint; /* paths between the hosts that are furthest apart */
	/* The mean share of pairs of hosts that the failed switches leave no path. */
	double cut_off;
};

#define RAILS_MAX_FAILURES 16

/* The tree has two hosts or more, no missing cable, and at least @nr_failures switches. */
struct rail_merits rails_merits(const struct topo *topo, uint32_t nr_failures);

#endif
