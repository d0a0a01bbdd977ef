/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_SLURM_H
#define ROCEMP_FORMATS_SLURM_H

#include "formats/switch_graph.h"

/* Reads a tree of Slurm's, from a topology.conf or a topology.yaml, and fits it by graph_fit(). */
int read_slurm_topology(struct topo *topo, struct names *endpoints, struct tree_details *details,
			const char *path, const struct fit_request *request, struct error *err);

#endif
