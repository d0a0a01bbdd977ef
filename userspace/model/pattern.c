// SPDX-License-Identifier: GPL-2.0-only
#include "model/pattern.h"

#include <string.h>

int pattern_expand(struct flows *flows, const char *spec, uint32_t nr_ranks, uint64_t bytes,
		   struct error *err)
{
	if (strcmp(spec, "ring") != 0)
		return error_set(err, "unknown pattern '%.64s'; use ring", spec);
	for (uint32_t rank = 0; nr_ranks > 1 && rank < nr_ranks; rank++)
		*vec_push(flows) =
			(struct flow){ .src = rank, .dst = (rank + 1) % nr_ranks, .bytes = bytes };
	return 0;
}
