/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_PATTERN_H
#define ROCEMP_MODEL_PATTERN_H

#include "lib/error.h"
#include "model/flow.h"

#define PATTERN_MAX_FLOWS (1U << 24)

/* For help texts. Documentation/patterns.md has the detail. */
#define PATTERN_HELP                                                                    \
	"Patterns: ring, all-reduce, all-gather, reduce-scatter, double-binary-tree,\n" \
	"  halving-doubling, hierarchical(GROUP), all-to-all, all-to-all-pairwise,\n"   \
	"  shift(DISTANCE), transpose[(ROWS)], data-pipeline(STAGES[,TENSOR])\n"

/*
 * Appends the flows of the collective @spec among ranks 0 to @nr_ranks - 1, with @bytes a rank.
 * Their phases count from 0. On failure it appends nothing.
 */
int pattern_expand(struct flows *flows, const char *spec, uint32_t nr_ranks, uint64_t bytes,
		   struct error *err);

#endif
