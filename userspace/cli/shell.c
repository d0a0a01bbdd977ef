// SPDX-License-Identifier: GPL-2.0-only
#include "cli/shell.h"

#include <stdio.h>
#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@"

bool shell_needs_quotes(const char *value)
{
	return value[strspn(value, PLAIN)];
}

void shell_print_quoted(const char *name, const char *value)
{
	printf("%s='", name);
	for (const char *c = value; *c; c++) {
		if (*c == '\'')
			fputs("'\\'", stdout);
		putchar(*c);
	}
	puts("'");
}
