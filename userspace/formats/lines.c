// SPDX-License-Identifier: GPL-2.0-only
#include "formats/lines.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct lines {
	FILE *file;
	VEC(char) text;
	size_t total;
};

char *text_trim(char *text)
{
	size_t len;

	text += strspn(text, LINES_BLANKS);
	for (len = strlen(text); len && strchr(LINES_BLANKS, text[len - 1]); len--)
		text[len - 1] = '\0';
	return text;
}

char *text_unquote(char *text)
{
	size_t len;

	text = text_trim(text);
	len = strlen(text);
	if (len < 2 || text[0] != '"' || text[len - 1] != '"')
		return text;
	text[len - 1] = '\0';
	return text_trim(text + 1);
}

char *text_word(char **text)
{
	char *word = *text, *end = word;
	bool quoted = false;

	for (; *end && (quoted || !strchr(LINES_BLANKS, *end)); end++) {
		quoted ^= *end == '"';
		if (*end == ',')
			end += strspn(end + 1, LINES_BLANKS);
	}
	*text = end + strspn(end, LINES_BLANKS);
	*end = '\0';
	return word;
}

bool text_pair(char **text, char **key, char **value)
{
	char *end = *text + strcspn(*text, LINES_BLANKS "=");
	char *equals = end + strspn(end, LINES_BLANKS);

	if (*equals != '=')
		return false;
	*key = *text;
	*end = '\0';
	*text = equals + 1 + strspn(equals + 1, LINES_BLANKS);
	*value = text_unquote(text_word(text));
	return true;
}

bool text_is_among(const char *text, const char *const *words)
{
	while (*words && strcasecmp(text, *words) != 0)
		words++;
	return *words;
}

/* Unlike getline(), this stops at the limits, so that a wrong path cannot fill the memory. */
static int lines_next(struct lines *lines, struct error *err)
{
	int c;

	lines->text.n = 0;
	while ((c = getc_unlocked(lines->file)) != EOF && c != '\n' && c != '\r') {
		if (!c)
			return error_set(err,
					 "a NUL byte, as in UTF-16; save the file as UTF-8 text");
		if (lines->text.n == LINES_MAX_LENGTH)
			return error_set(err, "the line is longer than %u MiB; split it",
					 LINES_MAX_LENGTH >> 20);
		*vec_push(&lines->text) = (char)c;
	}
	if (c == '\r' && (c = getc_unlocked(lines->file)) != '\n')
		ungetc(c, lines->file);
	if (ferror(lines->file))
		return error_set(err, "cannot read: %s", strerror(errno));
	*vec_push(&lines->text) = '\0';
	lines->total += lines->text.n;
	if (lines->total > LINES_MAX_FILE)
		return error_set(err, "the file is larger than %u MiB", LINES_MAX_FILE >> 20);
	return 0;
}

/* Right after a separator, '#' starts a spreadsheet's error value, such as #N/A. */
static char *line_comment(char *text)
{
	char *at = strchrnul(text, '#');

	while (*at && at > text && strchr(",;", at[-1]) && isupper((unsigned char)at[1]))
		at = strchrnul(at + 1, '#');
	return at;
}

static char *line_clean(char *text)
{
	*line_comment(text) = '\0';
	return text_trim(text);
}

int line_take_clean(void *context, const struct line *raw, line_fn *take, struct error *err)
{
	struct line line = { line_clean(raw->text), raw->number };

	if (strstr(line.text, NO_BREAK_SPACE))
		return error_set(err, "a no-break space (U+00A0); retype it, or remove it");
	/* A spreadsheet saves an empty row as its separators. */
	return line.text[strspn(line.text, LINES_BLANKS ",;")] ? take(context, &line, err) : 0;
}

static int lines_each(const char *path, bool clean, line_fn *take, void *context, struct error *err)
{
	struct lines lines = { .file = strcmp(path, "-") ? fopen(path, "re") : stdin };
	struct line line = {};
	int ret;

	if (!lines.file)
		return error_set(err, "cannot open %s: %s", path, strerror(errno));
	do {
		line.number++;
		ret = lines_next(&lines, err);
		if (ret)
			break;
		line.text = lines.text.at;
		/* Joining files with cat leaves a byte order mark at the start of any line. */
		if (!strncmp(line.text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
			line.text += strlen(BYTE_ORDER_MARK);
		ret = clean ? line_take_clean(context, &line, take, err) :
			      take(context, &line, err);
	} while (!ret && !feof(lines.file));
	if (lines.file != stdin)
		fclose(lines.file);
	vec_free(&lines.text);
	return ret ? error_prefix(err, "%s:%u: ", path, line.number) : 0;
}

int lines_read(const char *path, line_fn *take, void *context, struct error *err)
{
	return lines_each(path, true, take, context, err);
}

int lines_read_raw(const char *path, line_fn *take, void *context, struct error *err)
{
	return lines_each(path, false, take, context, err);
}
