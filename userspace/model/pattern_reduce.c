// SPDX-License-Identifier: GPL-2.0-only
/* All-reduce and its halves. Steps that use the same QPs alike are one phase. */
#include "model/pattern_kind.h"

int pattern_ring(struct pattern *p)
{
	pattern_send_ring(p, 0, 1, p->nr_ranks, p->bytes);
	return 0;
}

int pattern_ring_twice(struct pattern *p)
{
	pattern_send_ring(p, 0, 1, p->nr_ranks, 2 * ring_share(p->bytes, p->nr_ranks));
	return 0;
}

int pattern_ring_once(struct pattern *p)
{
	pattern_send_ring(p, 0, 1, p->nr_ranks, ring_share(p->bytes, p->nr_ranks));
	return 0;
}

/*
 * NCCL's first tree: 0 is the root, and a rank's lowest set bit is its height. Its parent is the
 * neighbour at that distance that is one higher, or the lower neighbour if there is no such rank.
 */
static uint32_t tree_parent(uint32_t rank, uint32_t nr_ranks)
{
	uint32_t step = rank & -rank;

	return rank & (2 * step) || rank + step >= nr_ranks ? rank - step : rank + step;
}

/* The second tree is the first, mirrored or moved on by one, so that its leaves are the others. */
static uint32_t tree_twin(uint32_t rank, uint32_t nr_ranks)
{
	return nr_ranks % 2 ? (rank + 1) % nr_ranks : nr_ranks - 1 - rank;
}

static void send_both_ways(struct pattern *p, uint32_t a, uint32_t b, uint64_t bytes)
{
	pattern_send(p, a, b, bytes);
	pattern_send(p, b, a, bytes);
}

/* One phase, because NCCL sends a chunk down while later ones are still on their way up. */
int pattern_double_binary_tree(struct pattern *p)
{
	uint64_t half = DIV_ROUND_UP(p->bytes, 2);
	uint32_t n = p->nr_ranks;

	pattern_set_group(p, 0, 1, n, true);
	for (uint32_t rank = 1; rank < n; rank++)
		send_both_ways(p, rank, tree_parent(rank, n), half);
	for (uint32_t rank = 1; rank < n; rank++)
		send_both_ways(p, tree_twin(rank, n), tree_twin(tree_parent(rank, n), n), half);
	pattern_set_group(p, 0, 1, n, false);
	return 0;
}

/* The first @extra even ranks sit out; the others are numbered without them. */
static uint32_t core_rank(uint32_t i, uint32_t extra)
{
	return i < extra ? 2 * i + 1 : i + extra;
}

static void core_exchange(struct pattern *p, uint32_t core, uint32_t distance)
{
	uint32_t extra = p->nr_ranks - core;

	for (uint32_t i = 0; i < core; i++)
		pattern_send(p, core_rank(i, extra), core_rank(i ^ distance, extra),
			     DIV_ROUND_UP(p->bytes, 2ULL * distance));
	pattern_next_phase(p);
}

/* Ranks past a power of two hand their data to a neighbour first, and get the result last. */
int pattern_halving_doubling(struct pattern *p)
{
	uint32_t core = 1U << (31 - __builtin_clz(p->nr_ranks)), extra = p->nr_ranks - core;

	for (uint32_t i = 0; i < extra; i++)
		pattern_send(p, 2 * i, 2 * i + 1, p->bytes);
	pattern_next_phase(p);
	for (uint32_t distance = 1; distance < core; distance *= 2)
		core_exchange(p, core, distance);
	for (uint32_t distance = core / 2; distance; distance /= 2)
		core_exchange(p, core, distance);
	for (uint32_t i = 0; i < extra; i++)
		pattern_send(p, 2 * i + 1, 2 * i, p->bytes);
	return 0;
}

static void groups_send_rings(struct pattern *p, uint32_t size)
{
	for (uint32_t first = 0; first < p->nr_ranks; first += size) {
		uint32_t n = MIN(size, p->nr_ranks - first);

		pattern_send_ring(p, first, 1, n, ring_share(p->bytes, n));
	}
	pattern_next_phase(p);
}

/* Which rank holds a share in a group. In a short last group, a rank holds several. */
static uint32_t group_holder(const struct pattern *p, uint32_t size, uint32_t group, uint32_t share)
{
	uint32_t first = group * size;

	return first + share % MIN(size, p->nr_ranks - first);
}

/* Reduce-scatter in each group, a ring across the groups for each share, and all-gather in each. */
int pattern_hierarchical(struct pattern *p)
{
	uint32_t size = MIN(p->args[0], p->nr_ranks), nr_groups = DIV_ROUND_UP(p->nr_ranks, size);
	uint64_t bytes = 2 * ring_share(DIV_ROUND_UP(p->bytes, size), nr_groups);

	groups_send_rings(p, size);
	for (uint32_t group = 0; group < nr_groups; group++)
		for (uint32_t share = 0; share < size; share++)
			pattern_send(p, group_holder(p, size, group, share),
				     group_holder(p, size, (group + 1) % nr_groups, share), bytes);
	pattern_next_phase(p);
	groups_send_rings(p, size);
	return 0;
}
