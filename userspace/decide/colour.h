/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_COLOUR_H
#define ROCEMP_DECIDE_COLOUR_H

#include <stdint.h>

/* One end of an edge of a bipartite multigraph. */
struct colour_end {
	uint32_t vertex, edge;
};

/*
 * Sets colours[edge], below @nr_colours, for edges 0 to @nr_edges - 1. Each side lists every edge
 * once, with a vertex's ends together. Cut a vertex's ends, in that order, into runs of
 * @nr_colours: no run has a colour twice. Expected time is O(nr_edges log nr_edges).
 */
void colour_edges(uint32_t *colours, uint32_t nr_colours, const struct colour_end *left,
		  const struct colour_end *right, uint32_t nr_edges, uint64_t seed);

/*
 * The same for vertices that form a tree: vertex v has the ancestors v / fanouts[0], that over
 * fanouts[1], and so on. Among the edges below any of them, too, the counts of two colours differ
 * by one at most. Each side is in order of vertex. Each vertex costs up to @nr_colours more edges.
 */
struct colour_tiers {
	const uint32_t *fanouts;
	unsigned int n;
};

void colour_edges_nested(uint32_t *colours, uint32_t nr_colours, const struct colour_end *left,
			 const struct colour_end *right, uint32_t nr_edges,
			 struct colour_tiers tiers, uint64_t seed);

#endif
