// SPDX-License-Identifier: GPL-2.0-only
/*
 * Spare edges fill up each vertex's last run, and so take just the colours that the vertex lacks.
 * Their other ends meet in one new vertex for the parent, on the other side. Colours are even among
 * the spares there, hence also among the children's own edges. The new vertices are filled in turn.
 */
#include <string.h>

#include "decide/colour.h"
#include "base/util.h"

struct ends {
	struct colour_end *at;
	size_t n, cap;
};

struct nest {
	struct ends sides[2];
	uint32_t nr_colours, nr_edges;
};

/* Adds one tier's vertices to @side. Unless @fanout is 0, gives the next tier's. */
static struct ends nest_add_tier(struct nest *nest, struct ends *side,
				 const struct colour_end *ends, size_t n, uint32_t fanout)
{
	struct ends next = {};

	for (size_t i = 0; i < n;) {
		uint32_t vertex = ends[i].vertex, first = side->n;

		for (; i < n && ends[i].vertex == vertex; i++)
			*vec_push(side) = (struct colour_end){ first, ends[i].edge };
		while (fanout && (side->n - first) % nest->nr_colours) {
			*vec_push(side) = (struct colour_end){ first, nest->nr_edges };
			*vec_push(&next) = (struct colour_end){ vertex / fanout, nest->nr_edges++ };
		}
	}
	return next;
}

static void nest_add_side(struct nest *nest, unsigned int side, const struct colour_end *ends,
			  size_t n, struct colour_tiers tiers)
{
	struct ends tier = {};

	for (unsigned int t = 0; t <= tiers.n; t++) {
		struct ends next = nest_add_tier(nest, &nest->sides[(side + t) % 2], ends, n,
						 t < tiers.n ? tiers.fanouts[t] : 0);

		vec_free(&tier);
		tier = next;
		ends = tier.at;
		n = tier.n;
	}
	vec_free(&tier);
}

void colour_edges_nested(uint32_t *colours, uint32_t nr_colours, const struct colour_end *left,
			 const struct colour_end *right, uint32_t nr_edges,
			 struct colour_tiers tiers, uint64_t seed)
{
	struct nest nest = { .nr_colours = nr_colours, .nr_edges = nr_edges };
	uint32_t *all;

	nest_add_side(&nest, 0, left, nr_edges, tiers);
	nest_add_side(&nest, 1, right, nr_edges, tiers);
	all = xcalloc(nest.nr_edges, sizeof(*all));
	colour_edges(all, nr_colours, nest.sides[0].at, nest.sides[1].at, nest.nr_edges, seed);
	memcpy(colours, all, nr_edges * sizeof(*colours));
	free(all);
	vec_free(&nest.sides[1]);
	vec_free(&nest.sides[0]);
}
