// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"

static int flow_show_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "DEV", "dev" },
		{ "PEER", "peer" },
		{ "PEER-QP", "peer_qpn" },
		{ "STATE", "state" },
		{ "JOB", "job" },
		{ "PORT", "port" },
		{ "ACTUATOR", "actuator" },
		{ "MOVABLE", "movable" },
		{ "HOPS", "hop_names" },
		{ "REASON", "reason" },
		{},
	};
	json_t *args = client_parse(cli, argc, argv, 0, 1);

	if (args && argv[optind])
		args = client_add_peer(cli, args, argv[optind]);
	return client_print_ranked(cli, client_call(cli, "flow-show", args), columns);
}

static int flow_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = { { "show", flow_show_run }, {} };

	return cli_verb(cli, argc, argv, verbs);
}

const struct command flow_command = {
	.name = "flow",
	.summary = "show which links each QP crosses, and why",
	.help = "Usage: rocemp flow [show [PEER]] [--dev IFNAME]\n\n"
		"Lists this host's QPs as steered or unsteered, and as planned those that a job or\n"
		"a pin still expects. -j adds the label, the process and the traffic so far.\n",
	.run = flow_run,
};
