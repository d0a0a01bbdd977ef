/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_SLURM_H
#define ROCEMP_FORMATS_SLURM_H

#include "formats/names.h"

/*
 * Reads Slurm's topology.conf. @spines is NULL, or the parents of a switch at each level from the
 * leaves up, as in "4" or "4,8". Small subtrees are padded to the size of the largest: @hosts names
 * every endpoint, and holds NULL for those that are padding.
 */
int read_slurm_topology(struct topo *topo, struct names *hosts, const char *path,
			const char *spines, struct error *err);

#endif
