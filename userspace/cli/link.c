// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"

static int link_show_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "FROM", "from_switch" },  { "TO", "to_switch" },  { "HOP", "from" },
		{ "NEXT-HOP", "to" },	    { "LOAD", "load" },	    { "STATE", "state" },
		{ "DELAY-US", "delay_us" }, { "DETAIL", "detail" }, {},
	};

	if (cli_no_more(cli, argc, argv, 1))
		return -1;
	return client_print(cli, "link-show", json_object(), columns);
}

static int link_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = { { "show", link_show_run }, {} };

	return cli_verb(cli, argc, argv, verbs);
}

const struct command link_command = {
	.name = "link",
	.summary = "show the links between switches, with their load and health",
	.help = "Usage: rocemp link [show]\n\n"
		"Lists each direction of each traced link. FROM and TO are the switches' names in\n"
		"'rocemp topo --learned'; HOP and NEXT-HOP are addresses from which they answer.\n"
		"LOAD is the number of flows that this agent's jobs plan for the link.\n\n"
		"STATE is what this host's probes show: ok, slow, lossy, dead, held (working again,\n"
		"but not yet trusted) or unknown (nothing answers beyond it). A host's own link is\n"
		"listed only while it is bad; a peer that stops answering on every path is silent.\n",
	.run = link_run,
};
