/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_SETS_H
#define ROCEMP_BASE_SETS_H

#include "base/util.h"

/* Disjoint sets of the numbers below n. A set goes by its lowest member. */
struct sets {
	uint32_t *parents;
};

static inline void sets_init(struct sets *sets, uint32_t n)
{
	sets->parents = xcalloc(n, sizeof(*sets->parents));
	for (uint32_t i = 0; i < n; i++)
		sets->parents[i] = i;
}

static inline uint32_t sets_find(const struct sets *sets, uint32_t i)
{
	while (sets->parents[i] != i)
		i = sets->parents[i] = sets->parents[sets->parents[i]];
	return i;
}

static inline void sets_join(struct sets *sets, uint32_t a, uint32_t b)
{
	a = sets_find(sets, a);
	b = sets_find(sets, b);
	sets->parents[MAX(a, b)] = MIN(a, b);
}

static inline void sets_free(struct sets *sets)
{
	free(sets->parents);
	sets->parents = NULL;
}

#endif
