// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mod-k after every subtree has shuffled its children. Hosts still spread evenly over the uplinks,
 * but no pattern lines up with their numbers.
 */
#include "decide/scheme.h"

#define PERMUTE_ROUNDS 24

/* A swap-or-not shuffle: the image of @i under a permutation of 0 to @n - 1, with no table. */
static uint32_t permute(uint32_t i, uint32_t n, uint64_t key)
{
	for (unsigned int round = 0; round < PERMUTE_ROUNDS; round++) {
		uint32_t sum = rng_below(&key, n);
		uint32_t partner = sum >= i ? sum - i : sum + n - i;

		if (mix64(key + 1 + MAX(i, partner)) & 1)
			i = partner;
	}
	return i;
}

static uint32_t nca_relabel(const struct topo *topo, uint32_t endpoint, uint64_t seed)
{
	uint32_t label = 0;

	for (unsigned int l = 0; l < topo->height; l++) {
		uint32_t child = endpoint / topo->span[l] % topo->children[l];
		uint64_t subtree = endpoint / topo->span[l + 1];
		uint64_t key = mix64(mix64(seed) + subtree * TOPO_MAX_HEIGHT + l);

		label += permute(child, topo->children[l], key) * topo->span[l];
	}
	return label;
}

static struct route nca_up_pick(const struct pick *pick)
{
	return scheme_mod_k(pick, nca_relabel(pick->topo, pick->src, pick->seed));
}

static struct route nca_down_pick(const struct pick *pick)
{
	return scheme_mod_k(pick, nca_relabel(pick->topo, pick->dst, pick->seed));
}

const struct scheme scheme_nca_up = {
	.name = "nca-up",
	.kind = SCHEME_OBLIVIOUS,
	.pick = nca_up_pick,
};

const struct scheme scheme_nca_down = {
	.name = "nca-down",
	.kind = SCHEME_OBLIVIOUS,
	.pick = nca_down_pick,
};
