/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_PATTERN_H
#define ROCEMP_MODEL_PATTERN_H

#include "lib/error.h"
#include "model/flow.h"

/* Appends the flows of the collective @spec among ranks 0 to @nr_ranks - 1, with @bytes a rank. */
int pattern_expand(struct flows *flows, const char *spec, uint32_t nr_ranks, uint64_t bytes,
		   struct error *err);

#endif
