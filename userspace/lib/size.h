/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LIB_SIZE_H
#define ROCEMP_LIB_SIZE_H

#include <stdint.h>

#include "lib/error.h"

#define SIZE_MAX_BYTES (1ULL << 40)

/* Parses a count of at least @min bytes. K, M, G, T and KiB are binary; kB and so on decimal. */
int size_parse(uint64_t *bytes, const char *text, uint64_t min, struct error *err);

#endif
