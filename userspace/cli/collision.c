// SPDX-License-Identifier: GPL-2.0-only
#include "cli/commands.h"
#include "cli/scan.h"

static void collision_print_links(const struct cli *cli, json_t *links)
{
	static const struct column columns[] = {
		{ "FROM", "from_name" }, { "TO", "to_name:to_port" }, { "DIRECTION", "direction" },
		{ "LOAD", "load" },	 { "FLOWS", "names" },	      {},
	};
	json_t *link, *flow;
	size_t i, j;

	json_array_foreach(links, i, link) {
		json_t *names = json_array();

		json_array_foreach(json_object_get(link, "first_flows"), j, flow)
			json_array_append_new(names, json_sprintf("%s>%s", field_text(flow, "src"),
								  field_text(flow, "dst")));
		if (field_number(link, "load") > (double)j)
			json_array_append_new(names, json_string("..."));
		json_object_set_new(link, "names", names);
	}
	putchar('\n');
	output(cli, links, columns);
}

static void collision_print_doubts(const json_t *result)
{
	scan_print_doubts(result);
	if (field_number(result, "unplaced_flows") > 0)
		printf("%g flows are left out, because their paths are not known.\n",
		       field_number(result, "unplaced_flows"));
	if (json_is_true(json_object_get(result, "ambiguous")))
		puts("The switches' replies hide which are the same, so there may be more collisions.");
}

static void collision_print(const struct cli *cli, json_t *result)
{
	if (field_number(result, "flows") > 0) {
		printf("%g flows among %g hosts collide on %g links.\n\n",
		       field_number(result, "flows"), field_number(result, "hosts"),
		       field_number(result, "collisions"));
		printf("%-22s%-6s%s\n", "", "NOW", "PLANNED");
		printf("%-22s%-6g%g\n", "most flows on a link",
		       field_number(result, "max_link_load"),
		       field_number(result, "planned_link_load"));
		printf("%-22s%-6.2f%.2f\n", "share of line rate", field_number(result, "share"),
		       field_number(result, "planned_share"));
		printf("\nWith a plan, this traffic should be %.2f times as fast.\n",
		       field_number(result, "expected_gain"));
	} else {
		puts("No flow was found. Run this while a job is sending, on one of its hosts.");
	}
	collision_print_doubts(result);
	if (json_array_size(json_object_get(result, "links")))
		collision_print_links(cli, json_object_get(result, "links"));
}

static int collision_show_run(struct cli *cli, int argc, char **argv)
{
	static const struct option options[] = { {} };
	json_t *args, *result;
	int ret = 0;

	if (cli_option(cli, argc, argv, options) != -1)
		return -1;
	args = json_object();
	for (int i = optind; !ret && i < argc; i++)
		ret = scan_add_host(cli, args, argv[i]);
	result = ret ? NULL : scan_await(cli, "collision-show", args);
	json_decref(args);
	if (!result)
		return -1;
	if (cli->json)
		output(cli, result, NULL);
	else
		collision_print(cli, result);
	json_decref(result);
	return 0;
}

static int collision_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = { { "show", collision_show_run }, {} };

	return cli_verb(cli, argc, argv, verbs);
}

const struct command collision_command = {
	.name = "collision",
	.summary = "show where running flows collide, and what a plan would gain",
	.help = "Usage: rocemp collision [show [HOST...]]\n\n"
		"Asks the hosts that this one is talking to, and those that they are talking to,\n"
		"which paths their busy QPs take. It needs no job, and changes nothing. Each HOST\n"
		"adds the traffic of another job. The gain is modelled: it takes the flows to be\n"
		"equal, and counts communication alone.\n",
	.run = collision_run,
};
