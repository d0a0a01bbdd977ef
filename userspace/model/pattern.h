/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_PATTERN_H
#define ROCEMP_MODEL_PATTERN_H

#include "base/error.h"
#include "model/rails.h"

#define PATTERN_MAX_FLOWS (1U << 24)

/* For help texts. Documentation/reference/patterns.md has the detail. */
#define PATTERN_HELP                                                                    \
	"Patterns: ring, all-reduce, all-gather, reduce-scatter, double-binary-tree,\n" \
	"  halving-doubling, hierarchical(GROUP), all-to-all, all-to-all-pairwise,\n"   \
	"  shift(DISTANCE), transpose[(ROWS)], data-pipeline(STAGES[,TENSOR])\n"        \
	"Several --pattern options run in turn, each in phases of its own.\n"

/* Collectives among ranks 0 to @nr_ranks - 1. */
struct pattern_request {
	const char *spec; /* one pattern, or several with '+' between them */
	uint32_t nr_ranks;
	uint64_t bytes; /* a rank */
	const struct rails *rails; /* if NULL, the flows are between ranks and not NICs */
	bool skip_local; /* leave out the flows between the ranks of one host */
	size_t max_flows; /* 0 for PATTERN_MAX_FLOWS */
};

struct pattern_size {
	size_t nr_flows, largest_phase;
	struct strays strays; /* flows between ranks that share no rail */
};

/* Checks the request and counts its flows, without storing any. */
int pattern_measure(struct pattern_size *size, const struct pattern_request *request,
		    struct error *err);
/* Measures, and then appends the flows. Their phases count from 0. Failure appends nothing. */
int pattern_place(struct flows *flows, struct pattern_size *size,
		  const struct pattern_request *request, struct error *err);
/* Appends @more to the list of patterns at @spec, which is NULL at first. Free it. */
void pattern_join(char **spec, const char *more);

/* Places @spec among ranks, with no rails. */
int pattern_expand(struct flows *flows, const char *spec, uint32_t nr_ranks, uint64_t bytes,
		   struct error *err);

#endif
