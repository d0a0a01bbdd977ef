// SPDX-License-Identifier: GPL-2.0-only
#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Messages quote users' text, which must not break the line or drive the terminal. */
static void error_format(struct error *err, const char *tail, const char *fmt, va_list args)
	__attribute__((format(printf, 3, 0)));

static void error_format(struct error *err, const char *tail, const char *fmt, va_list args)
{
	struct error next;
	size_t len;

	vsnprintf(next.text, sizeof(next.text), fmt, args);
	len = strlen(next.text);
	snprintf(next.text + len, sizeof(next.text) - len, "%s", tail);
	for (char *c = next.text; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
	*err = next;
}

int error_set(struct error *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	error_format(err, "", fmt, args);
	va_end(args);
	return -1;
}

int error_prefix(struct error *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	error_format(err, err->text, fmt, args);
	va_end(args);
	return -1;
}
