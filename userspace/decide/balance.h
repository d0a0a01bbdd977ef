/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_BALANCE_H
#define ROCEMP_DECIDE_BALANCE_H

#include <stdbool.h>
#include <stdint.h>

/* Runs and groups are numbered across both sides of the graph. */
struct balance_edge {
	uint32_t runs[2]; /* no colour stands twice in one */
	uint32_t groups[2];
	bool counts; /* against its groups' quotas */
};

struct balance {
	const struct balance_edge *edges;
	uint32_t *colours;
	int32_t *quotas; /* group * nr_colours + colour; balance_run() leaves what is unused */
	uint32_t nr_edges, nr_runs, nr_groups, nr_colours;
	uint64_t rng;
};

/*
 * Recolours edges so that fewer groups pass their quota for a colour. Runs keep distinct colours,
 * and no excess grows. Gives up after looking at @patience edges without a gain.
 */
void balance_run(struct balance *balance, uint64_t patience);

#endif
