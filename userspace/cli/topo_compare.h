/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_TOPO_COMPARE_H
#define ROCEMP_CLI_TOPO_COMPARE_H

#include "cli/plan_input.h"

/* Prints a row for each way in which the tree's ports can make hosts with as many rails. */
int topo_compare(struct cli *cli, struct plan_input *input, uint32_t nr_failures);

#endif
