/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_LINES_H
#define ROCEMP_FORMATS_LINES_H

#include <stdbool.h>

#include "base/error.h"

#define LINES_MAX_LENGTH (1U << 24)
#define LINES_MAX_FILE (1U << 30)
#define LINES_BLANKS " \t\f\v"

struct line {
	char *text; /* trimmed, without its comment, never empty; the callee may change it */
	unsigned int number;
};

typedef int line_fn(void *context, const struct line *line, struct error *err);

/*
 * Calls @take for each line that says something, and puts the place before its error. The path "-"
 * is standard input.
 */
int lines_read(const char *path, line_fn *take, void *context, struct error *err);
/* Likewise for every line, with its blanks and its comment. */
int lines_read_raw(const char *path, line_fn *take, void *context, struct error *err);
/* Treats a raw line as lines_read() would. */
int line_take_clean(void *context, const struct line *raw, line_fn *take, struct error *err);

/* Drops blanks from both ends, in place. */
char *text_trim(char *text);
/* The same, and then a pair of double quotes. */
char *text_unquote(char *text);
/* Cuts off the first word and moves @text to the next. A blank in a list does not end a word. */
char *text_word(char **text);
/* Likewise for "KEY=VALUE" or "KEY = VALUE". Changes nothing if @text starts with neither. */
bool text_pair(char **text, char **key, char **value);
/* Ignores case. @words ends with NULL. */
bool text_is_among(const char *text, const char *const *words);

#endif
