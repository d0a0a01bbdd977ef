/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_NCCL_H
#define ROCEMP_FORMATS_NCCL_H

#include "formats/flows.h"

/* Further QPs between two NICs in one phase get no flows of their own. */
#define NCCL_MAX_PAIR_FLOWS 64

/*
 * Reads the output of NCCL_DEBUG=INFO, in any number of files. The flows index @nics. @hosts may
 * be empty; its rails say which address each of a host's devices has.
 */
int read_nccl(struct flows *flows, struct names *nics, const char *const *paths, size_t n,
	      const struct names *hosts, struct error *err);

#endif
