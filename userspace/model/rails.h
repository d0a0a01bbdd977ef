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

/* Turns each flow between ranks into equal ones between NICs, on every rail that both have. */
struct strays rails_stripe(const struct rails *rails, struct flows *flows);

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
	double cut_off; /* the mean share of pairs of hosts that the failed switches leave no path
			 */
};

#define RAILS_MAX_FAILURES 16

/* The tree has two hosts or more, no missing cable, and at least @nr_failures switches. */
struct rail_merits rails_merits(const struct topo *topo, uint32_t nr_failures);

#endif
