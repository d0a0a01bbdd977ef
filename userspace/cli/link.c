// SPDX-License-Identifier: GPL-2.0-only
#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/scan.h"

/* The order is in force, but not everywhere or not for every QP. */
#define EXIT_INCOMPLETE 2

static int link_show_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "FROM", "from_name" },    { "TO", "to_name:to_port" }, { "HOP", "from" },
		{ "NEXT-HOP", "to" },	    { "LOAD", "load" },		 { "STATE", "state" },
		{ "DELAY-US", "delay_us" }, { "DETAIL", "detail" },	 {},
	};
	json_t *args = client_parse(cli, argc, argv, 0, 0);

	return client_print_ranked(cli, scan_whole(cli, "link-show", args), columns);
}

/* One order may have several names, and goes by all of them together. */
static int order_parse(struct cli *cli, json_t *args, int argc, char **argv)
{
	static const struct option options[] = { { "hosts", required_argument, NULL, 'h' }, {} };
	json_t *parts = json_array();
	char *name = NULL;

	json_object_set_new(args, "parts", parts);
	for (int option; (option = cli_option(cli, argc, argv, options)) != -1;)
		if (option == '?' || scan_add_file(cli, args, optarg))
			return -1;
	if (optind == argc)
		return error_set(&cli->err, "name a switch or a link; see 'rocemp link help'");
	for (int i = optind; i < argc; i++) {
		char *before = name;

		name = xasprintf("%s%s%s", before ?: "", before ? " " : "", argv[i]);
		json_array_append_new(parts, text_json(argv[i]));
		free(before);
	}
	json_object_set_new(args, "name", text_json(name));
	free(name);
	return 0;
}

static json_t *order_await(struct cli *cli, const char *command, int argc, char **argv)
{
	json_t *args = json_object(), *result = NULL;

	if (!order_parse(cli, args, argc, argv))
		result = scan_await(cli, command, args);
	json_decref(args);
	return result;
}

static size_t order_nr_absent(const json_t *result)
{
	return json_array_size(json_object_get(result, "left_out"));
}

static void order_print(const json_t *result, const char *outcome)
{
	output_value(json_object_get(result, "name"));
	printf(" is %s on %.0f NICs.\n", outcome,
	       field_number(result, "hosts") - (double)order_nr_absent(result));
	scan_print_doubts(result);
}

static bool order_reached_all(const json_t *result)
{
	return !order_nr_absent(result) && !json_array_size(json_object_get(result, "notes"));
}

static void drain_print(const struct cli *cli, json_t *result)
{
	static const struct column columns[] = {
		{ "HOST", "host" },
		{ "PEER", "peer" },
		{ "QP", "qpn" },
		{ "PID", "pid" },
		{ "PROCESS", "process" },
		{ "WHY IT STAYS", "reason" },
		{},
	};

	order_print(result, "drained");
	if (field_number(result, "unplaced_qps"))
		printf("%.0f QPs may cross it: they are idle or untraced, so their paths are not "
		       "known.\n",
		       field_number(result, "unplaced_qps"));
	if (!field_number(result, "qps_left")) {
		puts("No QP is known to be left there.");
		return;
	}
	printf("%.0f QPs are left there.\n\n", field_number(result, "qps_left"));
	output(cli, json_object_get(result, "qps"), columns);
}

static int link_drain_run(struct cli *cli, int argc, char **argv)
{
	json_t *result = order_await(cli, "link-drain", argc, argv);
	bool clear;

	if (!result)
		return -1;
	clear = order_reached_all(result) && !field_number(result, "qps_left") &&
		!field_number(result, "unplaced_qps");
	json_object_del(result, "lifted");
	if (cli->json)
		output(cli, result, NULL);
	else
		drain_print(cli, result);
	json_decref(result);
	return clear ? 0 : EXIT_INCOMPLETE;
}

static int link_undrain_run(struct cli *cli, int argc, char **argv)
{
	json_t *result = order_await(cli, "link-undrain", argc, argv);
	int ret = order_reached_all(result) ? 0 : EXIT_INCOMPLETE;

	if (!result)
		return -1;
	if (!ret && !field_number(result, "lifted"))
		ret = error_set(&cli->err,
				"no host has a drain of '%.128s'; 'rocemp health' lists them",
				field_text(result, "name"));
	else if (cli->json)
		output(cli, result, NULL);
	else
		order_print(result, "drained no more");
	json_decref(result);
	return ret;
}

static int link_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = {
		{ "show", link_show_run },
		{ "drain", link_drain_run },
		{ "undrain", link_undrain_run },
		{},
	};

	return cli_verb(cli, argc, argv, verbs);
}

const struct command link_command = {
	.name = "link",
	.summary = "show the links between switches, or take traffic off some",
	.help = "Usage: rocemp link [show] [--dev IFNAME]\n"
		"       rocemp link drain NAME... [--hosts FILE]\n"
		"       rocemp link undrain NAME... [--hosts FILE]\n\n"
		"'show' lists each direction of each traced link, those in trouble first. TO is the\n"
		"switch and the port at which it ends; HOP and NEXT-HOP are addresses from which the\n"
		"two switches answer. LOAD is the number of flows that this agent's jobs plan for it.\n\n"
		"STATE is what this host's probes show: ok, slow, lossy, dead, held (working again,\n"
		"but not yet trusted) or unknown (nothing answers beyond it). A host's own link is\n"
		"listed only while it is bad; a peer that stops answering on every path is silent.\n\n"
		"'drain' has the hosts that 'rocemp fabric show' reaches keep off a SWITCH, the cable\n"
		"at SWITCH:PORT, or those between SWITCH,SWITCH. A switch goes by its name or any of\n"
		"its addresses. It waits a minute at most for QPs to move, and lists those that stay.\n"
		"It exits 0 if none is left, 2 if some may be or a host was not reached, and 1 if it\n"
		"has drained nothing. 'undrain' takes the same names.\n",
	.run = link_run,
};
