/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_OUTPUT_H
#define ROCEMP_CLI_OUTPUT_H

#include <jansson.h>

#include "cli/cli.h"

/* A heading, and the JSON field under it. A list of these ends with a zeroed one. */
struct column {
	const char *title;
	const char *key;
};

/* Prints @value as JSON under -j. Otherwise an array is a table, and an object a field a line. */
void output(const struct cli *cli, json_t *value, const struct column *columns);

#endif
