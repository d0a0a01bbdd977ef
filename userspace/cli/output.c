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

static void cell_print(FILE *out, const json_t *row, const char *key)
{
	size_t len = strcspn(key, ":");
	char *first = xasprintf("%.*s", (int)len, key);

	value_print(out, json_object_get(row, first));
	free(first);
	if (!key[len] || !*field_text(row, key + len + 1))
		return;
	fputc(':', out);
	value_print(out, json_object_get(row, key + len + 1));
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
	cell_print(out, json_array_get(rows, row - 1), column->key);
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

struct ranked {
	double rank;
	size_t place;
	json_t *row;
};

static int ranked_compare(const void *a, const void *b)
{
	const struct ranked *x = a, *y = b;

	return COMPARE(y->rank, x->rank) ?: COMPARE(x->place, y->place);
}

void rows_sort(json_t *rows, double (*rank)(const json_t *row))
{
	size_t n = json_array_size(rows), i;
	struct ranked *order = xcalloc(n, sizeof(*order));
	json_t *row;

	json_array_foreach(rows, i, row)
		order[i] = (struct ranked){ rank(row), i, json_incref(row) };
	qsort(order, n, sizeof(*order), ranked_compare);
	for (i = 0; i < n; i++)
		json_array_set_new(rows, i, order[i].row);
	free(order);
}

double row_trouble(const json_t *row)
{
	static const char *const states[] = { "drained", "held", "silent", "lossy", "dead" };
	const json_t *speed = json_object_get(row, "speed");

	for (size_t i = 0; i < ARRAY_SIZE(states); i++)
		if (!strcmp(field_text(row, "state"), states[i]))
			return (double)i + 2;
	return *field_text(row, "bad_link") || (speed && json_number_value(speed) < 1);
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
