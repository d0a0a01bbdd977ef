// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"

#include <stddef.h>

int cli_option(struct cli *cli, int argc, char **argv, const struct option *options)
{
	int option = getopt_long(argc, argv, ":", options, NULL);

	if (option != '?' && option != ':')
		return option;
	error_set(&cli->err, "%s '%s'; see 'rocemp %s help'",
		  option == ':' ? "no value for" : "unknown option", argv[optind - 1], argv[0]);
	return '?';
}

int cli_no_more(struct cli *cli, int argc, char **argv, int next)
{
	if (next >= argc)
		return 0;
	return error_set(&cli->err, "unexpected '%s'; see 'rocemp %s help'", argv[next], argv[0]);
}
