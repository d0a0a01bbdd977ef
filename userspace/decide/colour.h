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

#endif
