// SPDX-License-Identifier: GPL-2.0-only
/* "ecmp" models switches that hash each QP; "random" draws one route for each pair of hosts. */
#include "decide/scheme.h"
#include "model/route.h"

static struct route hash_pick(const struct pick *pick)
{
	uint64_t pair = mix64(mix64(pick->seed) ^ ((uint64_t)pick->src << 32 | pick->dst));

	return route_nth(pick->topo, pick->height, mix64(pair + pick->qp + 1));
}

const struct scheme scheme_ecmp = {
	.name = "ecmp",
	.kind = SCHEME_HANDS_OFF,
	.pick = hash_pick,
	.redraws = true,
};

const struct scheme scheme_random = {
	.name = "random",
	.kind = SCHEME_OBLIVIOUS,
	.pick = hash_pick,
	.redraws = true,
};
