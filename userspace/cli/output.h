/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_OUTPUT_H
#define ROCEMP_CLI_OUTPUT_H

#include <jansson.h>

#include "cli/cli.h"

/*
 * A heading, and the JSON field under it. "A:B" joins two fields, if the row has the second. A list
 * of these ends with a zeroed one.
 */
struct column {
	const char *title;
	const char *key;
};

/* Prints @value as JSON under -j. Otherwise an array is a table, and an object a field a line. */
void output(const struct cli *cli, json_t *value, const struct column *columns);

/* Sorts @rows so that those for which @rank is highest come first. Equals keep their order. */
void rows_sort(json_t *rows, double (*rank)(const json_t *row));
/* Ranks a row of a link, or of a path. It gives 0 unless that is bad or below line rate. */
double row_trouble(const json_t *row);

/* Prints one value as it would stand in a table. */
void output_value(json_t *value);

/* A field of a result. These give "" and 0 if there is none. */
static inline const char *field_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static inline double field_number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

#endif
