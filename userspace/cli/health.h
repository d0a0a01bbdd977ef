/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_HEALTH_H
#define ROCEMP_CLI_HEALTH_H

#include <jansson.h>

/* Prints the state on one line, and under it the first of its causes. */
void health_print(const json_t *health, size_t max_causes);

#endif
