// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"

static void phase_print(const struct cli *cli, json_t *device)
{
	static const struct column fields[] = {
		{ "device", "dev" },
		{ "state", "state" },
		{ "collective", "kind" },
		{ "note", "note" },
		{ "iterations", "iterations" },
		{ "period (s)", "period" },
		{ "jitter (s)", "jitter" },
		{ "communication (s)", "communication" },
		{ "next burst in (s)", "next_burst" },
		{},
	};
	static const struct column flows[] = {
		{ "PEER", "dst" }, { "BYTES", "bytes" }, { "PHASE", "phase" }, {}
	};
	static const struct column bursts[] = {
		{ "START", "start" },
		{ "SECONDS", "seconds" },
		{ "QUIET-BEFORE", "quiet_before" },
		{ "BYTES", "bytes" },
		{},
	};

	output(cli, device, fields);
	if (!json_array_size(json_object_get(device, "timeline")))
		return;
	putchar('\n');
	output(cli, json_object_get(device, "flows"), flows);
	putchar('\n');
	output(cli, json_object_get(device, "timeline"), bursts);
}

static int phase_show_run(struct cli *cli, int argc, char **argv)
{
	json_t *devices = client_call(cli, "phase-show", client_parse(cli, argc, argv, 0, 0));

	if (!devices)
		return -1;
	if (cli->json)
		output(cli, devices, NULL);
	for (size_t i = 0; !cli->json && i < json_array_size(devices); i++) {
		fputs(i ? "\n" : "", stdout);
		phase_print(cli, json_array_get(devices, i));
	}
	json_decref(devices);
	return 0;
}

static int phase_export_run(struct cli *cli, int argc, char **argv)
{
	/* A flows file may have a heading, and one more wherever files were joined. */
	static const struct column columns[] = {
		{ "SRC", "src" }, { "DST", "dst" }, { "BYTES", "bytes" }, { "PHASE", "phase" }, {},
	};
	json_t *flows = client_call(cli, "phase-export", client_parse(cli, argc, argv, 0, 0));
	int ret = 0;

	if (!flows)
		return -1;
	if (json_array_size(flows))
		output(cli, flows, columns);
	else
		ret = error_set(&cli->err, "nothing that this host sends has repeated yet; "
					   "let the job run, and see 'rocemp phase show'");
	json_decref(flows);
	return ret;
}

static int phase_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = {
		{ "show", phase_show_run },
		{ "export", phase_export_run },
		{},
	};

	return cli_verb(cli, argc, argv, verbs);
}

const struct command phase_command = {
	.name = "phase",
	.summary = "show the collective and the rhythm learned from the traffic",
	.help = "Usage: rocemp phase [show] [--dev IFNAME]\n"
		"       rocemp phase export [--dev IFNAME]\n\n"
		"'show' prints each NIC's collective, its period, when its next burst is due, the QPs\n"
		"that send its data, and its last bursts. Times are in seconds from now.\n\n"
		"'export' prints this host's part of the last pattern that repeated, as a flows file.\n"
		"Join the parts of all hosts for 'rocemp job add NAME --flows FILE'.\n",
	.run = phase_run,
};
