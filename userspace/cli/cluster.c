// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"

static int cluster_show_run(struct cli *cli, int argc, char **argv)
{
	static const struct column fields[] = {
		{ "etcd", "endpoint" },	      { "prefix", "prefix" },
		{ "connected", "connected" }, { "leader", "leader" },
		{ "settled", "settled" },     { "awaits a quiet phase", "awaits_quiet" },
		{ "trouble", "error" },	      { "plan", "plan" },
		{ "counters", "counters" },   {},
	};

	if (cli_no_more(cli, argc, argv, 1))
		return -1;
	return client_print(cli, "cluster-show", json_object(), fields);
}

static int cluster_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = { { "show", cluster_show_run }, {} };

	return cli_verb(cli, argc, argv, verbs);
}

const struct command cluster_command = {
	.name = "cluster",
	.summary = "show the plan that all jobs share, and the contact with etcd",
	.help = "Usage: rocemp cluster [show]\n\n"
		"Needs an agent that was started with --etcd. It is settled once it has the plan\n"
		"that answers what it last told the cluster. The plan's figures are the whole\n"
		"cluster's; moves counts the connected QPs that this leader has moved.\n",
	.run = cluster_run,
};
