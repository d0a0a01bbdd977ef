// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/fabric_page.h"
#include "cli/output.h"
#include "cli/plan_compare.h"
#include "cli/plan_input.h"
#include "base/number.h"
#include "model/load.h"
#include "model/pattern.h"

#define DEFAULT_MBITS 100000
#define MAX_MBITS 100000000
#define MAX_PAGE_LINKS 262144

struct plan_options {
	struct plan_input input;
	uint64_t mbits, trials;
	bool compare, summary;
	const char *plot_path, *page_path;
};

struct switch_text {
	char text[READ_MAX_NAME + 1];
};

/* The switch that @link leads to, by the name that a file gives it if there is one. */
static struct switch_text switch_format(const struct tree *tree, uint32_t link)
{
	struct cable cable = topo_cable(&tree->topo, link / 2);
	unsigned int level = link % 2 ? cable.level : cable.level + 1;
	uint32_t node = link % 2 ? cable.lower : cable.upper;
	struct switch_text out;

	snprintf(out.text, sizeof(out.text), "%s",
		 tree_node_name(tree, level, node) ?: topo_node_str(level, node));
	return out;
}

static json_t *switches_json(const struct tree *tree, const struct flow *flow,
			     const struct route *route)
{
	uint32_t links[ROUTE_MAX_LINKS];
	unsigned int n = topo_route_links(&tree->topo, flow->src, flow->dst, route, links);
	json_t *names = json_array();

	for (unsigned int i = 0; i + 1 < n; i++)
		json_array_append_new(names, json_string(switch_format(tree, links[i]).text));
	return names;
}

json_t *plan_flow_json(const struct tree *tree, const struct flow *flow, const struct route *route)
{
	json_t *up = json_array(), *lanes = topo_has_lanes(&tree->topo) ? json_array() : NULL;
	json_t *value;

	for (unsigned int l = 0; l < route->height; l++) {
		json_array_append_new(up, json_integer(route->up[l]));
		if (lanes)
			json_array_append_new(
				lanes, json_pack("[ii]", route->up_lane[l], route->down_lane[l]));
	}
	value = json_pack("{si si so so* si sI ss* ss*}", "src", flow->src, "dst", flow->dst, "up",
			  up, "lanes", lanes, "phase", flow->phase, "bytes",
			  (json_int_t)flow->bytes, "src_name", tree_name(tree, flow->src),
			  "dst_name", tree_name(tree, flow->dst));
	if (tree->slurm_path)
		json_object_set_new(value, "switches", switches_json(tree, flow, route));
	return value;
}

/* One flow at a time: as one value, millions of flows would take gigabytes. */
static void plan_print_json(const struct plan_input *input, const struct plan *plan,
			    json_t *summary)
{
	putchar('{');
	json_dumpf(summary, stdout, JSON_EMBED | JSON_REAL_PRECISION(9));
	fputs(", \"flows\": [", stdout);
	for (size_t f = 0; f < input->flows.n; f++) {
		json_t *flow = plan_flow_json(&input->tree, &input->flows.at[f], &plan->routes[f]);

		fputs(f ? ",\n" : "\n", stdout);
		json_dumpf(flow, stdout, 0);
		json_decref(flow);
	}
	puts("]}");
}

static void host_print(const struct tree *tree, uint32_t endpoint, int width)
{
	if (tree_name(tree, endpoint))
		printf("%-*s  ", width, tree_name(tree, endpoint));
	else
		printf("%-*u  ", width, endpoint);
}

static void switches_print(const struct tree *tree, const struct flow *flow,
			   const struct route *route)
{
	uint32_t links[ROUTE_MAX_LINKS];
	unsigned int n = topo_route_links(&tree->topo, flow->src, flow->dst, route, links);

	for (unsigned int i = 0; i + 1 < n; i++)
		printf(" %s", switch_format(tree, links[i]).text);
	puts(n ? "" : " -");
}

static void plan_print_routes(const struct plan_input *input, const struct plan *plan)
{
	const struct tree *tree = &input->tree;
	size_t host_width = sizeof("65535") - 1, up_width = sizeof("UP") - 1;

	vec_for_each(name, &tree->known.names)
		host_width = MAX(host_width, strlen(*name));
	for (size_t f = 0; f < input->flows.n; f++)
		up_width = MAX(up_width, strlen(up_format(&tree->topo, &plan->routes[f]).text));
	printf("PHASE  %-*s  %-*s  %-*s  SWITCHES\n", (int)host_width, "SRC", (int)host_width,
	       "DST", (int)up_width, "UP");
	vec_for_each(flow, &input->flows) {
		const struct route *route = &plan->routes[flow - input->flows.at];

		printf("%-5u  ", flow->phase);
		host_print(tree, flow->src, (int)host_width);
		host_print(tree, flow->dst, (int)host_width);
		printf("%-*s ", (int)up_width, up_format(&tree->topo, route).text);
		switches_print(tree, flow, route);
	}
	putchar('\n');
}

static json_t *link_json(const struct tree *tree, uint32_t link, double load)
{
	double speed = topo_link_speed(&tree->topo, link);
	json_t *row =
		json_pack("{ss ss sf sf}", "from_name", switch_format(tree, link ^ 1).text,
			  "to_name", switch_format(tree, link).text, "load", load, "speed", speed);

	json_object_set_new(row, "level", json_integer(topo_cable(&tree->topo, link / 2).level));
	json_object_set_new(row, "direction", json_string(link % 2 ? "down" : "up"));
	if (speed != 1)
		json_object_set_new(row, "detail", json_sprintf("%g of line rate", speed));
	return row;
}

static int plan_write_page(const struct plan_input *input, const struct plan *plan,
			   const char *path, struct error *err)
{
	const struct topo *topo = &input->tree.topo;
	uint32_t first = 2 * topo->first_cable[1];
	struct traffic traffic;
	json_t *report, *links;
	double *loads;
	int ret;

	if (topo->nr_links - first > MAX_PAGE_LINKS)
		return error_set(err, "the tree has %u links between switches, and a page holds %d",
				 topo->nr_links - first, MAX_PAGE_LINKS);
	traffic_init(&traffic, topo, &input->flows);
	loads = load_links(&traffic, plan->routes);
	links = json_array();
	for (uint32_t link = first; link < topo->nr_links; link++)
		if (topo_link_speed(topo, link))
			json_array_append_new(links, link_json(&input->tree, link, loads[link]));
	report = json_pack("{sb sf so}", "planned", true, "max_link_load", plan->max_link_load,
			   "links", links);
	ret = fabric_page_write(report, path, err);
	json_decref(report);
	traffic_free(&traffic);
	free(loads);
	return ret;
}

static int plan_show(struct cli *cli, const struct plan_options *options, double rate)
{
	static const struct column columns[] = {
		{ "scheme", "scheme" },		  { "max link load", "max_link_load" },
		{ "lower bound", "lower_bound" }, { "seconds", "seconds" },
		{ "slowdown", "slowdown" },	  {},
	};
	const struct plan_input *input = &options->input;
	struct outcome outcome;
	struct plan plan;
	json_t *summary;

	if (plan_make(&plan, &input->request, &cli->err))
		return -1;
	if (options->page_path && plan_write_page(input, &plan, options->page_path, &cli->err)) {
		plan_free(&plan);
		return -1;
	}
	outcome = outcome_of(&plan, &input->request, rate);
	summary = outcome_json(&outcome, input->request.scheme);
	if (!options->summary && !cli->json)
		plan_print_routes(input, &plan);
	if (!options->summary && cli->json)
		plan_print_json(input, &plan, summary);
	else
		output(cli, summary, columns);
	json_decref(summary);
	plan_free(&plan);
	return 0;
}

static int plan_option(struct plan_options *options, int option, struct error *err)
{
	switch (option) {
	case '?':
		return -1;
	case 'm':
		return number_parse(&options->mbits, optarg, 1, MAX_MBITS, "--rate (Mbit/s)", err);
	case 's':
		options->summary = true;
		return 0;
	case 'c':
		options->compare = true;
		return 0;
	case 't':
		return number_parse(&options->trials, optarg, 1, COMPARE_MAX_TRIALS, "--trials",
				    err);
	case 'H':
		options->page_path = optarg;
		return 0;
	case 'p':
		options->plot_path = optarg;
		return 0;
	default:
		return plan_input_option(&options->input, option, err);
	}
}

static int plan_parse(struct cli *cli, struct plan_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		PLAN_INPUT_OPTIONS,
		{ "rate", required_argument, NULL, 'm' },
		{ "summary", no_argument, NULL, 's' },
		{ "compare", no_argument, NULL, 'c' },
		{ "trials", required_argument, NULL, 't' },
		{ "html", required_argument, NULL, 'H' },
		{ "plot", required_argument, NULL, 'p' },
		{},
	};

	for (int option; (option = cli_option(cli, argc, argv, known)) != -1;)
		if (plan_option(options, option, &cli->err))
			return -1;
	if (!options->compare && (options->trials || options->plot_path))
		return error_set(&cli->err, "%s goes with --compare",
				 options->trials ? "--trials" : "--plot");
	if (options->compare && options->page_path)
		return error_set(&cli->err, "--html shows one plan; drop --compare, or use --plot");
	if (options->compare && options->input.request.scheme)
		return error_set(&cli->err, "--compare tries every scheme; drop --scheme");
	return cli_no_more(cli, argc, argv, optind);
}

static int plan_run(struct cli *cli, int argc, char **argv)
{
	struct plan_options options = { .mbits = DEFAULT_MBITS };
	struct plan_input *input = &options.input;
	int ret = plan_parse(cli, &options, argc, argv);
	double rate = 1e6 * (double)options.mbits;

	if (ret || plan_input_load(input, &cli->err))
		ret = -1;
	else if (options.compare)
		ret = plan_compare(cli, &input->request, rate, options.trials ?: 1,
				   options.plot_path);
	else
		ret = plan_show(cli, &options, rate);
	plan_input_free(input);
	return ret;
}

const struct command plan_command = {
	.name = "plan",
	.summary = "route a job on a tree, offline",
	.help = "Usage: rocemp plan TREE TRAFFIC [--rate MBIT] [--summary] [--html FILE]\n"
		"       rocemp plan TREE TRAFFIC [--rate MBIT] --compare [--trials N] [--plot FILE]\n\n"
		"Prints each flow's route, the load on the busiest link beside a lower bound, and\n"
		"the time that the job takes if flows share links max-min fairly.\n\n" PLAN_INPUT_HELP
		"\n"
		"  --rate MBIT       line rate in Mbit/s (default 100000)\n"
		"  --summary         leave out the routes\n"
		"  --html FILE       also write a page, with a map of each link's load\n"
		"  --compare         a row for every scheme\n"
		"    --trials N      the mean and the worst of N seeds\n"
		"    --plot FILE     also draw the rows, as SVG\n\n" PATTERN_HELP,
	.run = plan_run,
};
