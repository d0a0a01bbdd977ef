// SPDX-License-Identifier: GPL-2.0-only
/*
 * The edges of two colours form paths and cycles through the runs. Swapping the colours along one,
 * a Kempe chain, leaves the colouring valid, and so only the quotas need a look.
 */
#include "decide/balance.h"

#include "base/util.h"

#define NONE UINT32_MAX
#define BALANCE_SHORT_CHAIN 16
#define BALANCE_MAX_PATIENCES 16

struct kempe {
	struct balance *b;
	uint32_t *holders; /* run * nr_colours + colour: the edge plus one, or 0 */
	int32_t *changes; /* to the quotas; all 0 between swaps */
	VEC(uint32_t) chain;
	uint32_t pair; /* the chain's two colours, XORed */
	uint64_t work, last_gain;
};

static size_t cell(const struct balance *b, uint32_t row, uint32_t colour)
{
	return (size_t)row * b->nr_colours + colour;
}

static uint32_t run_edge(const struct kempe *k, uint32_t run, uint32_t colour)
{
	return k->holders[cell(k->b, run, colour)] - 1;
}

static void edge_hold(struct kempe *k, uint32_t edge, bool held)
{
	for (int side = 0; side < 2; side++)
		k->holders[cell(k->b, k->b->edges[edge].runs[side], k->b->colours[edge])] =
			held ? edge + 1 : 0;
}

/* Whether the edge keeps a counted one from a colour for which its group has no room. */
static bool edge_is_needed(const struct balance *b, uint32_t edge)
{
	const struct balance_edge *e = &b->edges[edge];

	return !e->counts && (b->quotas[cell(b, e->groups[0], b->colours[edge])] <= 0 ||
			      b->quotas[cell(b, e->groups[1], b->colours[edge])] <= 0);
}

/* Gives up on a long chain at an edge that is needed where it is, since most end in harm. */
static bool chain_find(struct kempe *k, uint32_t start)
{
	k->chain.n = 0;
	*vec_push(&k->chain) = start;
	for (int first_side = 0; first_side < 2; first_side++) {
		for (uint32_t edge = start, side = first_side;; side = !side) {
			edge = run_edge(k, k->b->edges[edge].runs[side],
					k->b->colours[edge] ^ k->pair);
			k->work++;
			if (edge == start)
				return true;
			if (edge == NONE)
				break;
			if (k->chain.n > BALANCE_SHORT_CHAIN && edge_is_needed(k->b, edge))
				return false;
			*vec_push(&k->chain) = edge;
		}
	}
	return true;
}

/* Gives -1 if swapping the chain makes an excess grow, or else whether it makes one shrink. */
static int chain_judge(struct kempe *k)
{
	const struct balance *b = k->b;
	bool harm = false, gain = false;

	vec_for_each(edge, &k->chain) {
		for (int side = 0; side < 2 && b->edges[*edge].counts; side++) {
			k->changes[cell(b, b->edges[*edge].groups[side], b->colours[*edge])]++;
			k->changes[cell(b, b->edges[*edge].groups[side],
					b->colours[*edge] ^ k->pair)]--;
		}
	}
	vec_for_each(edge, &k->chain) {
		for (uint32_t i = 0; i < 4; i++) {
			size_t at = cell(b, b->edges[*edge].groups[i % 2],
					 b->colours[*edge] ^ (i / 2 * k->pair));

			harm |= k->changes[at] < 0 && b->quotas[at] + k->changes[at] < 0;
			gain |= k->changes[at] > 0 && b->quotas[at] < 0;
			k->changes[at] = 0;
		}
	}
	return harm ? -1 : gain;
}

static void edge_charge(struct balance *b, uint32_t edge, int32_t amount)
{
	for (int side = 0; side < 2 && b->edges[edge].counts; side++)
		b->quotas[cell(b, b->edges[edge].groups[side], b->colours[edge])] -= amount;
}

/* Gives @start the colour @to, unless that does harm. */
static void chain_swap(struct kempe *k, uint32_t start, uint32_t to)
{
	int verdict;

	k->pair = k->b->colours[start] ^ to;
	verdict = chain_find(k, start) ? chain_judge(k) : -1;
	if (verdict < 0)
		return;
	if (verdict)
		k->last_gain = k->work;
	vec_for_each(edge, &k->chain) {
		edge_hold(k, *edge, false);
		edge_charge(k->b, *edge, -1);
	}
	vec_for_each(edge, &k->chain) {
		k->b->colours[*edge] ^= k->pair;
		edge_hold(k, *edge, true);
		edge_charge(k->b, *edge, 1);
	}
}

static bool edge_is_over(const struct balance *b, uint32_t edge, int side)
{
	return b->edges[edge].counts &&
	       b->quotas[cell(b, b->edges[edge].groups[side], b->colours[edge])] < 0;
}

/* Only a colour that no counted edge of the run holds can relieve the group. */
static void edge_relieve(struct kempe *k, uint32_t edge, int side, bool stir)
{
	struct balance *b = k->b;

	for (uint32_t colour = 0; colour < b->nr_colours && edge_is_over(b, edge, side); colour++) {
		uint32_t holder = run_edge(k, b->edges[edge].runs[side], colour);

		k->work++;
		if ((holder != NONE && b->edges[holder].counts) ||
		    b->quotas[cell(b, b->edges[edge].groups[side], colour)] <= 0)
			continue;
		chain_swap(k, edge, colour);
	}
	/* Any harmless swap of the crowded colour gives the next try other chains. */
	if (stir && edge_is_over(b, edge, side))
		chain_swap(k, edge, rng_below(&b->rng, b->nr_colours));
}

static bool balance_is_met(const struct balance *b)
{
	for (size_t i = 0; i < cell(b, b->nr_groups, 0); i++)
		if (b->quotas[i] < 0)
			return false;
	return true;
}

void balance_run(struct balance *b, uint64_t patience)
{
	struct kempe k = { .b = b };

	for (uint32_t edge = 0; edge < b->nr_edges; edge++)
		edge_charge(b, edge, 1);
	if (!b->nr_edges || balance_is_met(b))
		return;
	k.holders = xcalloc(cell(b, b->nr_runs, 0), sizeof(*k.holders));
	k.changes = xcalloc(cell(b, b->nr_groups, 0), sizeof(*k.changes));
	for (uint32_t edge = 0; edge < b->nr_edges; edge++)
		edge_hold(&k, edge, true);
	for (uint64_t i = 0;
	     k.work++ < MIN(k.last_gain + patience, BALANCE_MAX_PATIENCES * patience); i++) {
		if (i % b->nr_edges == 0 && balance_is_met(b))
			break;
		edge_relieve(&k, i % b->nr_edges, 0, i >= b->nr_edges);
		edge_relieve(&k, i % b->nr_edges, 1, i >= b->nr_edges);
	}
	vec_free(&k.chain);
	free(k.changes);
	free(k.holders);
}
