// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"
#include "formats/config.h"

#define DEFAULT_CONFIG "/etc/rocemp/rocemp.conf"

static int reload_run(struct cli *cli, int argc, char **argv)
{
	static const struct option options[] = { { "config", required_argument, NULL, 'f' }, {} };
	static const struct column columns[] = {
		{ "DEV", "dev" },
		{ "CHANGED", "name" },
		{ "TO", "value" },
		{},
	};
	const char *path = DEFAULT_CONFIG;
	json_t *file;

	for (int option; (option = cli_option(cli, argc, argv, options)) != -1; path = optarg)
		if (option == '?')
			return -1;
	file = cli_no_more(cli, argc, argv, optind) ? NULL : read_config(path, &cli->err);
	return file ? client_print(cli, "reload", json_pack("{so}", "file", file), columns) : -1;
}

const struct command reload_command = {
	.name = "reload",
	.summary = "apply the changes in a configuration file",
	.help = "Usage: rocemp reload [--config FILE]\n\n"
		"Sets the tunables that have changed in FILE (default " DEFAULT_CONFIG ")\n"
		"since the agent last had it: all of them, or none. A change under [agent] needs\n"
		"a restart.\n",
	.run = reload_run,
};
