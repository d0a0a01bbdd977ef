/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_DOT_H
#define ROCEMP_CLI_DOT_H

#include <stdio.h>

#include "model/topo.h"

struct dot {
	const struct topo *topo;
	/* Optional: any text, or NULL for the node's own name. It need only last until the next. */
	const char *(*label)(const void *context, unsigned int level, uint32_t node);
	const void *context;
	const double *loads; /* optional: one a link, as load_links() gives them */
};

/* Writes the tree for Graphviz. Nodes with no cable are left out. */
void dot_write(FILE *out, const struct dot *dot);

#endif
