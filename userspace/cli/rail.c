// SPDX-License-Identifier: GPL-2.0-only
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/shell.h"
#include "base/text.h"
#include "base/util.h"

static json_t *rail_parse(struct cli *cli, int argc, char **argv)
{
	json_t *args = client_parse(cli, argc, argv, 0, 1);

	if (args && argv[optind])
		json_object_set_new(args, "name", text_json(argv[optind]));
	return args;
}

static double rail_trouble(const json_t *rail)
{
	return strcmp(field_text(rail, "state"), "ok") != 0;
}

static void notes_print(FILE *out, const char *prefix, const json_t *holder)
{
	json_t *note;
	size_t i;

	json_array_foreach(json_object_get(holder, "notes"), i, note)
		fprintf(out, "%s%s\n", prefix, json_string_value(note));
}

static int rail_show_run(struct cli *cli, int argc, char **argv)
{
	static const struct column columns[] = {
		{ "RAIL", "rail" },
		{ "DEV", "dev" },
		{ "RDMA", "rdma_dev" },
		{ "GID", "gid_index" },
		{ "ADDRESS", "address" },
		{ "NUMA", "numa_node" },
		{ "STATE", "state" },
		{ "PEERS", "peers" },
		{ "REACHED", "reached" },
		{ "MEMBERS", "members" },
		{},
	};
	json_t *rails = client_call(cli, "rail-show", rail_parse(cli, argc, argv));

	if (!rails)
		return -1;
	if (!cli->json)
		rows_sort(rails, rail_trouble);
	for (size_t i = 0; !cli->json && i < json_array_size(rails); i++)
		if (*field_text(json_array_get(rails, i), "trouble"))
			puts(field_text(json_array_get(rails, i), "trouble"));
	output(cli, rails, columns);
	for (size_t i = 0; !cli->json && i < json_array_size(rails); i++)
		notes_print(stdout, "", json_array_get(rails, i));
	json_decref(rails);
	return 0;
}

/* Takes @args. */
static json_t *advice_await(struct cli *cli, json_t *args)
{
	struct progress progress = {};
	json_t *advice = NULL;

	if (json_object_get(args, "dev")) {
		error_set(&cli->err, "'env' judges all of a job's rails; drop --dev");
		json_decref(args);
		return NULL;
	}
	while (args) {
		json_object_set_new(args, "fresh", json_boolean(!progress.nr_waits));
		advice = client_call(cli, "rail-advise", json_incref(args));
		if (!json_is_true(json_object_get(advice, "running")))
			break;
		json_decref(advice);
		progress_wait(&progress, "asking the job's hosts about their rails");
	}
	progress_end(&progress);
	json_decref(args);
	return advice;
}

/* Gives "DEVICE:PORT,...", which the caller frees. */
static char *ports_join(const json_t *ports, struct error *err)
{
	char *list = NULL;

	for (size_t i = 0; i < json_array_size(ports); i++) {
		const json_t *port = json_array_get(ports, i);
		const char *name = json_string_value(json_object_get(port, "rdma_dev")) ?: "";
		char *old = list;

		if (strpbrk(name, ",:") || *name == '^') {
			error_set(err,
				  "NCCL and UCX cannot name '%s'; rename it with 'rdma dev set'",
				  name);
			free(list);
			return NULL;
		}
		list = xasprintf("%s%s%s:%lld", old ?: "", old ? "," : "", name,
				 json_integer_value(json_object_get(port, "rdma_port")));
		free(old);
	}
	if (!list)
		error_set(err, "no rail is healthy on every host; see 'rocemp rail show' on each");
	return list;
}

static int rail_env_run(struct cli *cli, int argc, char **argv)
{
	json_t *advice = advice_await(cli, rail_parse(cli, argc, argv)), *settings, *value;
	const char *name;
	char *list;

	if (!advice)
		return -1;
	notes_print(stderr, "rocemp: ", advice);
	list = ports_join(json_object_get(advice, "ports"), &cli->err);
	json_decref(advice);
	if (!list)
		return -1;
	/* Without the '=', NCCL would take mlx5_1 for a prefix of mlx5_10. */
	settings = json_pack("{ss+ ss}", "NCCL_IB_HCA", "=", list, "UCX_NET_DEVICES", list);
	if (cli->json)
		output(cli, settings, NULL);
	json_object_foreach(cli->json ? NULL : settings, name, value) {
		fputs("export ", stdout);
		shell_print_quoted(name, json_string_value(value));
	}
	json_decref(settings);
	free(list);
	return 0;
}

static int rail_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = { { "show", rail_show_run },
					     { "env", rail_env_run },
					     {} };

	return cli_verb(cli, argc, argv, verbs);
}

const struct command rail_command = {
	.name = "rail",
	.summary = "show this host's NICs, and name those that a job should use",
	.help = "Usage: rocemp rail [show [JOB]] [--dev IFNAME]\n"
		"       rocemp rail env [JOB]\n\n"
		"'show' lists each device with its NUMA node, the peers that it reaches, and its\n"
		"STATE: ok, degraded (a link or a bond's member is bad), lossy, cut-off (from some\n"
		"peer), no-rdma, down or absent. Bad links between switches come first. It also names\n"
		"what keeps a rail from carrying its share.\n\n"
		"'env' asks every host of the job, and prints NCCL_IB_HCA and UCX_NET_DEVICES for\n"
		"the rails that are ok or degraded on all of them. It exits 1 if there is none:\n\n"
		"  settings=$(rocemp rail env JOB) && eval \"$settings\"\n",
	.run = rail_run,
};
