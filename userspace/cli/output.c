// SPDX-License-Identifier: GPL-2.0-only
#include "cli/output.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

static void value_print(FILE *out, json_t *value)
{
	const char *key;
	size_t i = 0;
	json_t *item;

	if (json_is_string(value)) {
		for (const char *c = json_string_value(value); *c; c++)
			fputc(iscntrl((unsigned char)*c) ? '?' : *c, out);
	} else if (json_is_integer(value)) {
		fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else if (json_is_real(value)) {
		fprintf(out, "%.6g", json_real_value(value));
	} else if (json_is_boolean(value)) {
		fputs(json_is_true(value) ? "yes" : "no", out);
	} else if (json_array_size(value)) {
		json_array_foreach(value, i, item) {
			fputs(i ? " " : "", out);
			value_print(out, item);
		}
	} else if (json_object_size(value)) {
		json_object_foreach(value, key, item) {
			fprintf(out, "%s%s=", i++ ? " " : "", key);
			value_print(out, item);
		}
	} else {
		fputc('-', out);
	}
}

void output_value(json_t *value)
{
	value_print(stdout, value);
}

/* Row 0 is the headings. */
static char *cell_text(json_t *rows, size_t row, const struct column *column)
{
	char *text;
	size_t len;
	FILE *out;

	if (!row)
		return xstrdup(column->title);
	out = open_memstream(&text, &len);
	if (!out)
		abort();
	value_print(out, json_object_get(json_array_get(rows, row - 1), column->key));
	fclose(out);
	return text;
}

static void output_table(json_t *rows, const struct column *columns)
{
	VEC(char *) cells = {};
	size_t n = 0, *widths;

	while (columns[n].key)
		n++;
	widths = xcalloc(n, sizeof(*widths));
	for (size_t i = 0; i < (json_array_size(rows) + 1) * n; i++) {
		char *text = cell_text(rows, i / n, &columns[i % n]);

		widths[i % n] = MAX(widths[i % n], strlen(text));
		*vec_push(&cells) = text;
	}
	for (size_t i = 0; i < cells.n; i++) {
		if (i % n == n - 1)
			puts(cells.at[i]);
		else
			printf("%-*s  ", (int)widths[i % n], cells.at[i]);
		free(cells.at[i]);
	}
	vec_free(&cells);
	free(widths);
}

static void output_fields(json_t *object, const struct column *columns)
{
	size_t width = 0;

	for (const struct column *column = columns; column->key; column++)
		width = MAX(width, strlen(column->title));
	for (const struct column *column = columns; column->key; column++) {
		json_t *value = json_object_get(object, column->key);

		if (!value)
			continue;
		printf("%-*s  ", (int)width, column->title);
		value_print(stdout, value);
		putchar('\n');
	}
}

void output(const struct cli *cli, json_t *value, const struct column *columns)
{
	if (cli->json) {
		json_dumpf(value, stdout, JSON_REAL_PRECISION(9));
		putchar('\n');
	} else if (json_is_array(value)) {
		output_table(value, columns);
	} else {
		output_fields(value, columns);
	}
}
