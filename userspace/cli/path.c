// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"
#include "base/number.h"
#include "model/roce.h"

/* Gives 1 while a device is still tracing. It fails only if no device reaches the peer. */
static int path_poll(struct cli *cli, json_t *args, struct progress *progress)
{
	const char *peer = json_string_value(json_object_get(args, "peer")), *failure = NULL;
	json_t *traces, *trace;
	bool running = false, reached = false;
	json_int_t nr_paths = 0;
	size_t i;
	int ret;

	json_object_set_new(args, "fresh", json_boolean(!progress->nr_waits));
	traces = client_call(cli, "path-trace", json_incref(args));
	if (!traces)
		return -1;
	json_array_foreach(traces, i, trace) {
		failure = json_string_value(json_object_get(trace, "failure"));
		running |= json_is_true(json_object_get(trace, "running"));
		reached |= !failure;
		nr_paths += json_integer_value(json_object_get(trace, "paths"));
	}
	ret = running;
	if (running)
		progress_wait(progress, "tracing %s: %lld paths so far", peer, nr_paths);
	else if (!reached)
		ret = error_set(&cli->err, "%s is unreachable: %s; check its link and route", peer,
				failure);
	json_decref(traces);
	return ret;
}

static json_t *path_await(struct cli *cli, json_t *args)
{
	struct progress progress = {};
	int ret = args ? 1 : -1;

	while (ret > 0)
		ret = path_poll(cli, args, &progress);
	progress_end(&progress);
	if (!ret)
		return args;
	json_decref(args);
	return NULL;
}

static int path_show_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "DEV", "dev" },	 { "PEER", "peer" },	 { "PORT", "port" },
		{ "LABEL", "label" },	 { "MEMBER", "member" }, { "PEER-MEMBER", "peer_member" },
		{ "HOPS", "hop_names" }, { "STATE", "state" },	 {},
	};
	json_t *args = client_parse(cli, argc, argv, 0, 1);

	if (args && argv[optind])
		args = path_await(cli, client_add_peer(cli, args, argv[optind]));
	return client_print_ranked(cli, client_call(cli, "path-show", args), columns);
}

static int path_pin_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "DEV", "dev" }, { "PEER", "peer" }, { "PORT", "port" }, { "LABEL", "label" }, {},
	};
	json_t *args = client_parse(cli, argc, argv, 2, 2);
	uint64_t port;

	if (!args || number_parse(&port, argv[optind + 1], ROCE_PORT_MIN, UINT16_MAX, "the port",
				  &cli->err)) {
		json_decref(args);
		return -1;
	}
	json_object_set_new(args, "port", json_integer((json_int_t)port));
	return client_print(cli, "path-pin", client_add_peer(cli, args, argv[optind]), columns);
}

static int path_unpin_run(struct cli *cli, int argc, char **argv)
{
	json_t *args = client_parse(cli, argc, argv, 1, 1);

	return args ? client_print(cli, "path-pin", client_add_peer(cli, args, argv[optind]),
				   NULL) :
		      -1;
}

static int path_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = {
		{ "show", path_show_run },
		{ "pin", path_pin_run },
		{ "unpin", path_unpin_run },
		{},
	};

	return cli_verb(cli, argc, argv, verbs);
}

const struct command path_command = {
	.name = "path",
	.summary = "show which source port crosses which links, or pin one",
	.help = "Usage: rocemp path [show [PEER]] [--dev IFNAME]\n"
		"       rocemp path pin PEER PORT [--dev IFNAME]\n"
		"       rocemp path unpin PEER [--dev IFNAME]\n\n"
		"'show' lists each known path with a UDP source port that takes it, the flow label\n"
		"that gives the port, and its switches. Bad paths come first. With PEER, it traces\n"
		"that first. 'pin' gives PORT to every QP towards PEER, whatever the jobs plan.\n",
	.run = path_run,
};
