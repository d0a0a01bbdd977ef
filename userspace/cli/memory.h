/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_MEMORY_H
#define ROCEMP_CLI_MEMORY_H

#include <stdint.h>

/*
 * The bytes that this process may use: the least of the RAM, its rlimits and its cgroups' limits.
 */
uint64_t memory_limit(void);

#endif
