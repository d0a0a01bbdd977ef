// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "cli/commands.h"
#include "cli/dot.h"
#include "cli/output.h"
#include "cli/plan_input.h"
#include "cli/topo_compare.h"
#include "cli/topo_learned.h"
#include "base/number.h"
#include "model/load.h"
#include "model/rails.h"

enum view {
	VIEW_LEVELS,
	VIEW_EDGES = 'e',
	VIEW_DOT = 'd',
	VIEW_RAILS = 'r',
	VIEW_COMPARE = 'c',
};

/* The cables from one level to the next. */
struct tier {
	uint32_t nr_missing, nr_slow;
	double oversubscription; /* in its worst subtree that has a way out */
};

static void edge_print_json(const struct dot *fabric, struct cable cable, uint32_t link)
{
	const double *loads = fabric->loads;
	json_t *edge =
		json_pack("{ss ss si sf so* so*}", "lower", topo_node_str(cable.level, cable.lower),
			  "upper", topo_node_str(cable.level + 1, cable.upper), "lane", cable.lane,
			  "speed", topo_link_speed(fabric->topo, link), "load_up",
			  loads ? json_real(loads[link]) : NULL, "load_down",
			  loads ? json_real(loads[link + 1]) : NULL);

	json_object_update_new(
		edge,
		json_pack("{ss* ss*}", "lower_name",
			  fabric->label(fabric->context, cable.level, cable.lower), "upper_name",
			  fabric->label(fabric->context, cable.level + 1, cable.upper)));
	json_dumpf(edge, stdout, JSON_REAL_PRECISION(9));
	json_decref(edge);
}

static void edge_print_text(const struct dot *fabric, struct cable cable, uint32_t link)
{
	printf("%s %s %u %g", topo_node_str(cable.level, cable.lower),
	       topo_node_str(cable.level + 1, cable.upper), cable.lane,
	       topo_link_speed(fabric->topo, link));
	if (fabric->loads)
		printf(" %g %g", fabric->loads[link], fabric->loads[link + 1]);
	putchar('\n');
}

static void edges_print(const struct cli *cli, const struct dot *fabric)
{
	const char *separator = "";

	fputs(cli->json ? "[" : "", stdout);
	for (uint32_t link = 0; link < fabric->topo->nr_links; link += 2) {
		if (!topo_link_speed(fabric->topo, link))
			continue;
		fputs(separator, stdout);
		separator = cli->json ? ",\n" : "";
		(cli->json ? edge_print_json :
			     edge_print_text)(fabric, topo_cable(fabric->topo, link / 2), link);
	}
	fputs(cli->json ? "]\n" : "", stdout);
}

/* The speed of all the cables that lead up from the nodes of @level over @n hosts from @first. */
static double hosts_capacity(const struct topo *topo, unsigned int level, uint32_t first,
			     uint32_t n)
{
	uint32_t end = topo_uplink(topo, level, topo_ancestor(topo, level, first + n, 0), 0);
	double capacity = 0;

	for (uint32_t cable = topo_uplink(topo, level, topo_ancestor(topo, level, first, 0), 0);
	     cable < end; cable++)
		capacity += topo_link_speed(topo, 2 * cable);
	return capacity;
}

static struct tier tier_measure(const struct topo *topo, unsigned int level)
{
	uint32_t span = topo->span[level];
	struct tier tier = {};

	for (uint32_t id = topo->first_cable[level]; id < topo->first_cable[level + 1]; id++) {
		double speed = topo_link_speed(topo, 2 * id);

		tier.nr_missing += !speed;
		tier.nr_slow += speed && speed < 1;
	}
	for (uint32_t first = 0; first < topo->nr_endpoints; first += span) {
		double out = hosts_capacity(topo, level, first, span);

		if (out)
			tier.oversubscription = fmax(tier.oversubscription,
						     hosts_capacity(topo, 0, first, span) / out);
	}
	return tier;
}

/* Describes the switches of level @l + 1, and the cables to their children. */
static json_t *level_json(const struct topo *topo, unsigned int l)
{
	struct tier tier = tier_measure(topo, l);

	return json_pack("{si si si si si si si si sf}", "level", l + 1, "switches",
			 topo_nr_nodes(topo, l + 1), "children", topo->children[l], "parents",
			 l + 1 < topo_cabled_height(topo) ? topo->parents[l + 1] : 0, "lanes",
			 topo->lanes[l], "cables",
			 topo->first_cable[l + 1] - topo->first_cable[l] - tier.nr_missing,
			 "missing", tier.nr_missing, "slow", tier.nr_slow, "oversubscription",
			 tier.oversubscription);
}

static json_t *shape_json(const struct topo *topo)
{
	const uint32_t *lists[] = { topo->children, topo->parents, topo->lanes };
	char text[sizeof("xgft(6)") + ARRAY_SIZE(lists) * TOPO_MAX_HEIGHT * sizeof(",1048576")];
	size_t len = snprintf(text, sizeof(text), "xgft(%u", topo->height);

	for (size_t i = 0; i < ARRAY_SIZE(lists) - !topo_has_lanes(topo); i++)
		for (unsigned int l = 0; l < topo->height; l++)
			len += snprintf(text + len, sizeof(text) - len, "%c%u", l ? ',' : ';',
					lists[i][l]);
	return json_sprintf("%s)", text);
}

static void levels_print(const struct cli *cli, const struct topo *topo,
			 const struct tree_details *details)
{
	static const struct column fields[] = {
		{ "shape", "shape" },
		{ "hosts", "hosts" },
		{ "rails", "rails" },
		{ "rails meet at", "rail_place" },
		{ "top switches", "top_switches" },
		{},
	};
	static const struct column columns[] = {
		{ "LEVEL", "level" },
		{ "SWITCHES", "switches" },
		{ "CHILDREN", "children" },
		{ "PARENTS", "parents" },
		{ "LANES", "lanes" },
		{ "CABLES", "cables" },
		{ "MISSING", "missing" },
		{ "SLOW", "slow" },
		{ "OVERSUBSCRIPTION", "oversubscription" },
		{},
	};
	json_t *levels = json_array(), *tree;
	struct topo whole = topo_without_rails(topo);
	unsigned int height = topo_cabled_height(topo);
	uint32_t nr_hosts = 0;

	for (uint32_t host = 0; host < topo->nr_endpoints; host++)
		nr_hosts += hosts_capacity(topo, 0, host, 1) > 0;
	for (unsigned int l = 0; l < height; l++)
		json_array_append_new(levels, level_json(topo, l));
	tree = json_pack("{so si si so}", "shape", shape_json(&whole), "hosts", nr_hosts,
			 "top_switches", topo_nr_nodes(topo, height), "levels", levels);
	if (topo->rails)
		json_object_update_new(tree, json_pack("{si si ss}", "hosts", topo_nr_hosts(topo),
						       "rails", topo->rails, "rail_place",
						       topo_rail_place(topo)));
	if (details->rails.nr_rails)
		json_object_update_new(tree,
				       json_pack("{si si}", "hosts", (int)details->hosts.names.n,
						 "rails", details->rails.nr_rails));
	output(cli, tree, fields);
	if (!cli->json) {
		putchar('\n');
		output(cli, levels, columns);
	}
	json_decref(tree);
}

static json_t *port_json(const struct tree *tree, uint32_t port)
{
	if (port == RAIL_NONE)
		return json_null();
	return json_string(tree_name(tree, port) ?: topo_node_str(0, port));
}

/* As a hosts file, or as an array of each host's ports. */
static void rails_print(const struct cli *cli, const struct tree *tree)
{
	const struct names *names = &tree->details.hosts.names;
	size_t nr_hosts = names->n ?: topo_nr_hosts(&tree->topo), host, rail;
	json_t *hosts = json_array(), *ports, *port;
	struct rails rails;

	if (!tree_find_rails(tree, names, &rails))
		rails_of_tree(&rails, &tree->topo);
	for (host = 0; host < nr_hosts; host++) {
		ports = json_array();
		for (rail = 0; rail < rails.nr_rails; rail++)
			json_array_append_new(ports,
					      port_json(tree, rails_nic(&rails, host, rail)));
		json_array_append_new(hosts, ports);
	}
	if (cli->json)
		output(cli, hosts, NULL);
	json_array_foreach(cli->json ? NULL : hosts, host, ports) {
		if (names->n)
			printf("%s rails", names->at[host]);
		else
			printf("host%zu rails", host);
		json_array_foreach(ports, rail, port)
			printf("%c%s", rail ? ',' : '=', json_string_value(port) ?: "-");
		putchar('\n');
	}
	json_decref(hosts);
	free(rails.nics);
}

static const char *tree_label(const void *context, unsigned int level, uint32_t node)
{
	return tree_node_name(context, level, node);
}

/* Every source of a fabric ends here. */
static void fabric_print(const struct cli *cli, const struct tree *tree, const double *loads,
			 enum view view)
{
	const struct dot *fabric = &(struct dot){ &tree->topo, tree_label, tree, loads };

	if (view == VIEW_DOT)
		dot_write(stdout, fabric);
	else if (view == VIEW_EDGES)
		edges_print(cli, fabric);
	else if (view == VIEW_RAILS)
		rails_print(cli, tree);
	else
		levels_print(cli, &tree->topo, &tree->details);
}

/* Plans the traffic. The caller frees the loads. */
static double *input_loads(struct plan_input *input, struct error *err)
{
	struct traffic traffic;
	struct plan plan;
	double *loads;

	if (plan_make(&plan, &input->request, err))
		return NULL;
	traffic_init(&traffic, &input->tree.topo, &input->flows);
	loads = load_links(&traffic, plan.routes);
	traffic_free(&traffic);
	plan_free(&plan);
	return loads;
}

static int topo_show_described(struct cli *cli, struct plan_input *input, enum view view)
{
	double *loads = NULL;

	if (input->wanted && view != VIEW_DOT && view != VIEW_EDGES)
		return error_set(&cli->err, "only --dot and --edges show traffic; add one");
	if (input->wanted ? plan_input_load(input, &cli->err) : tree_load(&input->tree, &cli->err))
		return -1;
	if (view == VIEW_RAILS && !input->tree.topo.rails && !input->tree.details.rails.nr_rails)
		return error_set(&cli->err,
				 "the tree has no rails; add +rails(R,PLACE) to its SPEC");
	if (input->wanted) {
		loads = input_loads(input, &cli->err);
		if (!loads)
			return -1;
	}
	tree_drop_padding(&input->tree);
	fabric_print(cli, &input->tree, loads, view);
	free(loads);
	return 0;
}

static int topo_show_learned(struct cli *cli, struct plan_input *input, enum view view)
{
	struct tree *tree = &input->tree;
	double *loads;

	if (input->wanted || tree->spec || tree->slurm_path || tree->names_path || tree->spines ||
	    view == VIEW_RAILS || view == VIEW_COMPARE)
		return error_set(&cli->err, "--learned shows the agent's own tree and jobs; drop "
					    "the options that describe others");
	loads = topo_learned_load(cli, tree);
	if (!loads)
		return -1;
	fabric_print(cli, tree, loads, view);
	free(loads);
	return 0;
}

static int topo_run(struct cli *cli, int argc, char **argv)
{
	static const struct option options[] = {
		PLAN_INPUT_OPTIONS,
		{ "learned", no_argument, NULL, 'l' },
		{ "edges", no_argument, NULL, VIEW_EDGES },
		{ "dot", no_argument, NULL, VIEW_DOT },
		{ "rails", no_argument, NULL, VIEW_RAILS },
		{ "compare", no_argument, NULL, VIEW_COMPARE },
		{ "failures", required_argument, NULL, 'f' },
		{},
	};
	struct plan_input input = {};
	enum view view = VIEW_LEVELS;
	uint64_t failures = 0;
	bool learned = false;
	int ret;

	for (int option; (option = cli_option(cli, argc, argv, options)) != -1;) {
		if (option == '?' || plan_input_option(&input, option, &cli->err))
			return -1;
		if (option == 'f' &&
		    number_parse(&failures, optarg, 1, RAILS_MAX_FAILURES, "--failures", &cli->err))
			return -1;
		learned |= option == 'l';
		if (option != VIEW_EDGES && option != VIEW_DOT && option != VIEW_RAILS &&
		    option != VIEW_COMPARE)
			continue;
		if (view != VIEW_LEVELS && view != (enum view)option)
			return error_set(&cli->err,
					 "give either --edges, --dot, --rails or --compare");
		view = option;
	}
	if (view == VIEW_DOT && cli->json)
		return error_set(&cli->err, "DOT is not JSON; drop -j, or use --edges");
	if (failures && view != VIEW_COMPARE)
		return error_set(&cli->err, "--failures goes with --compare");
	if (cli_no_more(cli, argc, argv, optind))
		return -1;
	if (view == VIEW_COMPARE && !learned)
		ret = topo_compare(cli, &input, failures ?: 1);
	else
		ret = (learned ? topo_show_learned : topo_show_described)(cli, &input, view);
	plan_input_free(&input);
	return ret;
}

const struct command topo_command = {
	.name = "topo",
	.summary = "describe or draw a tree",
	.help = "Usage: rocemp topo TREE\n"
		"       rocemp topo TREE --dot [TRAFFIC]\n"
		"       rocemp topo TREE --edges [TRAFFIC]\n"
		"       rocemp topo TREE --rails\n"
		"       rocemp topo TREE --compare [--failures K] [--pattern P] [--scheme S]\n"
		"       rocemp topo --learned [--dot|--edges]\n\n"
		"Describes a tree level by level. With TRAFFIC, each link shows its planned load.\n\n"
		"  --learned         the fabric that the agent has traced, with its jobs' loads\n"
		"  --dot             print Graphviz DOT\n"
		"  --edges           print LOWER UPPER LANE SPEED [LOAD_UP LOAD_DOWN] for each cable\n"
		"  --rails           print each host's ports, as a hosts file\n"
		"  --compare         set the places for a host's rails (by default 2) side by side\n"
		"    --failures K    the number of switches that fail at once (default 1)\n"
		"\n" PLAN_INPUT_HELP,
	.run = topo_run,
};
