// SPDX-License-Identifier: GPL-2.0-only
/*
 * The runs are packed into bins and padded, which gives a regular bipartite graph. One of even
 * degree splits in two along its cycles; one of odd degree first sheds a perfect matching.
 */
#include "decide/colour.h"

#include <string.h>

#include "base/util.h"

#define NONE UINT32_MAX

/* In a graph of degree d, edge i leaves left bin i / d. */
struct edge {
	uint32_t right;
	uint32_t id; /* NONE for padding */
};

struct colouring {
	uint32_t *colours;
	uint32_t nr_bins;
	uint64_t rng;
	/* Scratch, one an edge: */
	struct edge *spare;
	uint32_t *mates;
	uint8_t *marks;
	/* Scratch, one a bin: */
	uint32_t *at_right, *exits, *unmatched;
};

/* Moves the edges marked 1 to the front. Order is kept, and with it the meaning of an index. */
static void edges_partition(struct colouring *c, struct edge *edges, uint32_t n)
{
	uint32_t front = 0, back = 0;

	for (uint32_t i = 0; i < n; i++) {
		if (c->marks[i] == 1)
			edges[front++] = edges[i];
		else
			c->spare[back++] = edges[i];
	}
	memcpy(edges + front, c->spare, back * sizeof(*edges));
}

/* Pairs the edges at every bin. The pairs chain into even cycles, which are marked by turns. */
static void edges_mark_half(struct colouring *c, const struct edge *edges, uint32_t n)
{
	memset(c->at_right, 0xff, c->nr_bins * sizeof(*c->at_right));
	for (uint32_t i = 0; i < n; i++) {
		uint32_t *waiting = &c->at_right[edges[i].right];

		if (*waiting == NONE) {
			*waiting = i;
			continue;
		}
		c->mates[i] = *waiting;
		c->mates[*waiting] = i;
		*waiting = NONE;
	}
	memset(c->marks, 0, n);
	for (uint32_t first = 0; first < n; first += 2) {
		for (uint32_t i = first; !c->marks[i]; i = c->mates[i ^ 1]) {
			c->marks[i] = 1;
			c->marks[i ^ 1] = 2;
		}
	}
}

/* Walks at random to a free right bin. Following only each bin's last exit then skips the loops. */
static void matching_augment(struct colouring *c, const struct edge *edges, uint32_t degree,
			     uint32_t start)
{
	for (uint32_t bin = start; bin != NONE; bin = c->at_right[edges[c->exits[bin]].right])
		c->exits[bin] = bin * degree + rng_below(&c->rng, degree);
	for (uint32_t bin = start, displaced; bin != NONE; bin = displaced) {
		uint32_t right = edges[c->exits[bin]].right;

		displaced = c->at_right[right];
		c->at_right[right] = bin;
	}
}

static void edges_mark_matching(struct colouring *c, const struct edge *edges, uint32_t degree)
{
	memset(c->at_right, 0xff, c->nr_bins * sizeof(*c->at_right));
	for (uint32_t bin = 0; bin < c->nr_bins; bin++)
		c->unmatched[bin] = bin;
	for (uint32_t left = c->nr_bins; left; left--) {
		uint32_t *start = &c->unmatched[rng_below(&c->rng, left)];

		matching_augment(c, edges, degree, *start);
		*start = c->unmatched[left - 1];
	}
	memset(c->marks, 0, (size_t)c->nr_bins * degree);
	/* An erased loop spoils a bin's exit, but any edge to its partner will do. */
	for (uint32_t right = 0; right < c->nr_bins; right++) {
		uint32_t i = c->at_right[right] * degree;

		while (edges[i].right != right)
			i++;
		c->marks[i] = 1;
	}
}

static void edges_colour(struct colouring *c, struct edge *edges, uint32_t degree, uint32_t first)
{
	uint32_t front = degree % 2 ? 1 : degree / 2;

	if (degree == 1) {
		for (uint32_t i = 0; i < c->nr_bins; i++)
			if (edges[i].id != NONE)
				c->colours[edges[i].id] = first;
		return;
	}
	if (degree % 2)
		edges_mark_matching(c, edges, degree);
	else
		edges_mark_half(c, edges, c->nr_bins * degree);
	edges_partition(c, edges, c->nr_bins * degree);
	edges_colour(c, edges, front, first);
	edges_colour(c, edges + (size_t)c->nr_bins * front, degree - front, first + front);
}

/*
 * Gives each edge a place, @degree to a bin, and returns the bins used. No run straddles two, and
 * short runs share one, so that padding at most doubles the graph.
 */
static uint32_t ends_pack(uint32_t *places, const struct colour_end *ends, uint32_t n,
			  uint32_t degree)
{
	uint32_t next = 0;

	for (uint32_t i = 0; i < n;) {
		uint32_t run = 1;

		while (run < degree && i + run < n && ends[i + run].vertex == ends[i].vertex)
			run++;
		if (next % degree + run > degree)
			next = roundup(next, degree);
		while (run--)
			places[ends[i++].edge] = next++;
	}
	return DIV_ROUND_UP(next, degree);
}

static struct edge *graph_build(uint32_t *nr_bins, uint32_t degree, const struct colour_end *left,
				const struct colour_end *right, uint32_t nr_edges)
{
	uint32_t *from = xcalloc(nr_edges, sizeof(*from)), *to = xcalloc(nr_edges, sizeof(*to));
	uint32_t nr_left = ends_pack(from, left, nr_edges, degree);
	uint32_t nr_right = ends_pack(to, right, nr_edges, degree);
	uint32_t n = MAX(nr_left, nr_right) * degree;
	struct edge *edges = xcalloc(n, sizeof(*edges));
	bool *taken = xcalloc(n, sizeof(*taken));

	memset(edges, 0xff, n * sizeof(*edges));
	for (uint32_t id = 0; id < nr_edges; id++) {
		edges[from[id]] = (struct edge){ to[id] / degree, id };
		taken[to[id]] = true;
	}
	for (uint32_t i = 0, place = 0; i < n; i++) {
		if (edges[i].id != NONE)
			continue;
		while (taken[place])
			place++;
		edges[i].right = place++ / degree;
	}
	free(taken);
	free(to);
	free(from);
	*nr_bins = n / degree;
	return edges;
}

void colour_edges(uint32_t *colours, uint32_t nr_colours, const struct colour_end *left,
		  const struct colour_end *right, uint32_t nr_edges, uint64_t seed)
{
	struct colouring c = { .colours = colours, .rng = seed };
	uint32_t degree = MIN(nr_colours, nr_edges);
	struct edge *edges;
	size_t n;

	if (!degree)
		return;
	edges = graph_build(&c.nr_bins, degree, left, right, nr_edges);
	n = (size_t)c.nr_bins * degree;
	c.spare = xcalloc(n, sizeof(*c.spare));
	c.mates = xcalloc(n, sizeof(*c.mates));
	c.marks = xcalloc(n, sizeof(*c.marks));
	c.at_right = xcalloc(c.nr_bins, sizeof(*c.at_right));
	c.exits = xcalloc(c.nr_bins, sizeof(*c.exits));
	c.unmatched = xcalloc(c.nr_bins, sizeof(*c.unmatched));
	edges_colour(&c, edges, degree, rng_below(&c.rng, nr_colours - degree + 1));
	free(c.unmatched);
	free(c.exits);
	free(c.at_right);
	free(c.marks);
	free(c.mates);
	free(c.spare);
	free(edges);
}
