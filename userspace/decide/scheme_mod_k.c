// SPDX-License-Identifier: GPL-2.0-only
/* One end's number, written with each level's parents as the radix, spells the route. */
#include "decide/scheme.h"

struct route scheme_mod_k(const struct pick *pick, uint32_t label)
{
	const struct topo *topo = pick->topo;
	struct route route = { .height = pick->height };

	for (unsigned int l = 0; l < route.height; l++) {
		route.up[l] = label % topo->parents[l];
		label /= topo->parents[l];
		route.up_lane[l] = route.down_lane[l] = label % topo->lanes[l];
	}
	return route;
}

static struct route s_mod_k_pick(const struct pick *pick)
{
	return scheme_mod_k(pick, pick->src);
}

static struct route d_mod_k_pick(const struct pick *pick)
{
	return scheme_mod_k(pick, pick->dst);
}

const struct scheme scheme_s_mod_k = {
	.name = "s-mod-k",
	.kind = SCHEME_OBLIVIOUS,
	.pick = s_mod_k_pick,
};

const struct scheme scheme_d_mod_k = {
	.name = "d-mod-k",
	.kind = SCHEME_OBLIVIOUS,
	.pick = d_mod_k_pick,
};
