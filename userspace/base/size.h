/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_SIZE_H
#define ROCEMP_BASE_SIZE_H

#include <stdint.h>

#include "base/error.h"

#define SIZE_MAX_BYTES (1ULL << 40)

/* Parses at least @min bytes, as in 4096, 1e6 or 1.5M. K to T and KiB are binary, kB decimal. */
int size_parse(uint64_t *bytes, const char *text, uint64_t min, struct error *err);

#endif
