// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"

static int link_show_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "FROM", "from_name" },    { "TO", "to_name:to_port" }, { "HOP", "from" },
		{ "NEXT-HOP", "to" },	    { "LOAD", "load" },		 { "STATE", "state" },
		{ "DELAY-US", "delay_us" }, { "DETAIL", "detail" },	 {},
	};

	return client_print_ranked(cli, "link-show", client_parse(cli, argc, argv, 0, 0), columns);
}

static int link_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = { { "show", link_show_run }, {} };

	return cli_verb(cli, argc, argv, verbs);
}

const struct command link_command = {
	.name = "link",
	.summary = "show the links between switches, with their load and health",
	.help = "Usage: rocemp link [show] [--dev IFNAME]\n\n"
		"Lists each direction of each traced link, those in trouble first. TO is the switch\n"
		"and the port at which it ends; HOP and NEXT-HOP are addresses from which the two\n"
		"switches answer. LOAD is the number of flows that this agent's jobs plan for it.\n\n"
		"STATE is what this host's probes show: ok, slow, lossy, dead, held (working again,\n"
		"but not yet trusted) or unknown (nothing answers beyond it). A host's own link is\n"
		"listed only while it is bad; a peer that stops answering on every path is silent.\n",
	.run = link_run,
};
