// SPDX-License-Identifier: GPL-2.0-only
#include "model/topo.h"

#include <stdio.h>

#include "cli/commands.h"

static void edges_print(const struct topo *topo)
{
	for (uint32_t link = 0; link < topo->nr_links; link += 2) {
		struct cable cable = topo_cable(topo, link / 2);

		if (topo_link_speed(topo, link))
			printf("%s %s %u %g\n", topo_node_str(cable.level, cable.lower),
			       topo_node_str(cable.level + 1, cable.upper), cable.lane,
			       topo_link_speed(topo, link));
	}
}

static int topo_run(struct cli *cli, int argc, char **argv)
{
	static const struct option options[] = {
		{ "topology", required_argument, NULL, 't' },
		{ "edges", no_argument, NULL, 'e' },
		{},
	};
	const char *spec = "";
	struct topo topo;
	int option;

	while ((option = cli_option(cli, argc, argv, options)) != -1) {
		if (option == '?')
			return -1;
		if (option == 't')
			spec = optarg;
	}
	if (cli_no_more(cli, argc, argv, optind) || topo_parse(&topo, spec, &cli->err))
		return -1;
	edges_print(&topo);
	topo_free(&topo);
	return 0;
}

const struct command topo_command = {
	.name = "topo",
	.summary = "describe a tree",
	.help = "Usage: rocemp topo --topology SPEC --edges\n",
	.run = topo_run,
};
