/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_SHELL_H
#define ROCEMP_CLI_SHELL_H

#include <stdbool.h>

/* Whether a shell would change @value in an assignment. */
bool shell_needs_quotes(const char *value);
/* Prints NAME='VALUE' and a newline, so that a shell reads the value back as it is. */
void shell_print_quoted(const char *name, const char *value);

#endif
