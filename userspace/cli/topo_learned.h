/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_TOPO_LEARNED_H
#define ROCEMP_CLI_TOPO_LEARNED_H

#include "cli/tree.h"

/*
 * Fills a zeroed @tree with the fabric that the agent has traced, in which a cable that no trace
 * crossed is missing. Gives the planned load of each link, to be freed, or NULL.
 */
double *topo_learned_load(struct cli *cli, struct tree *tree);

#endif
