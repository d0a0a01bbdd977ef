// SPDX-License-Identifier: GPL-2.0-only
#include "cli/topo_compare.h"

#include "cli/output.h"
#include "model/fair.h"
#include "model/rails.h"

#define DEFAULT_RAILS 2
/* Beyond this, the default patterns would take minutes to plan. */
#define MAX_DEFAULT_PORTS 512

static const char *const default_patterns[] = { "ring", "halving-doubling", "all-to-all", NULL };

struct comparison {
	const struct plan_input *input;
	const char *const *patterns;
	uint32_t nr_failures;
};

/* What a host sends at, in rails, when its traffic is divided over all of them. */
static json_t *pattern_rate(const struct topo *topo, const struct plan_input *input,
			    const char *pattern, struct error *err)
{
	struct plan_request request = input->request;
	struct traffic traffic;
	struct flows flows = {};
	json_t *rate = NULL;
	struct rails rails;
	struct plan plan;
	int ret;

	rails_of_tree(&rails, topo);
	ret = plan_input_expand(&flows, input, pattern, topo_nr_hosts(topo), &rails, err);
	request.topo = topo;
	request.flows = &flows;
	if (!ret && !plan_make(&plan, &request, err)) {
		traffic_init(&traffic, topo, &flows);
		rate = json_real(topo->rails * fair_ideal_time(&traffic) / fair_time(&traffic, plan.routes)) ?:
			       json_null();
		traffic_free(&traffic);
		plan_free(&plan);
	}
	free(rails.nics);
	vec_free(&flows);
	return rate;
}

static int comparison_add(const struct comparison *c, const struct topo *topo, json_t *rows,
			  struct error *err)
{
	struct rail_merits merits = rails_merits(topo, c->nr_failures);
	json_t *rates = json_object();

	json_array_append_new(rows, json_pack("{ss si si si si sf si si si sf so}", "place",
					      topo_rail_place(topo), "rails", topo->rails, "hosts",
					      topo_nr_hosts(topo), "switches", merits.nr_switches,
					      "cables", merits.nr_cables, "mean_switches",
					      merits.mean_switches, "cable_disjoint",
					      merits.cable_disjoint, "switch_disjoint",
					      merits.switch_disjoint, "failures", c->nr_failures,
					      "cut_off", merits.cut_off, "throughput", rates));
	for (const char *const *pattern = c->patterns; *pattern; pattern++)
		if (json_object_set_new(rates, *pattern,
					pattern_rate(topo, c->input, *pattern, err)))
			return -1;
	return 0;
}

/* A level whose children do not divide among the rails gives no row. */
static int comparison_run(const struct comparison *c, const struct topo *whole, uint32_t nr_rails,
			  json_t *rows, struct error *err)
{
	for (unsigned int level = 1; level <= whole->height + 1; level++) {
		struct topo topo = *whole;
		int ret = 0;

		if (!topo_set_rails(&topo, nr_rails, level, err))
			ret = comparison_add(c, &topo, rows, err);
		topo_free(&topo);
		if (ret)
			return -1;
	}
	if (!json_array_size(rows))
		return error_set(err,
				 "no level's children divide by %u; give +rails(R) with an R "
				 "that divides some",
				 nr_rails);
	return 0;
}

static int comparison_check(const struct comparison *c, const struct topo *whole, uint32_t nr_rails,
			    struct error *err)
{
	uint32_t nr_switches = 0;

	for (unsigned int level = 1; level <= whole->height; level++)
		nr_switches += topo_nr_nodes(whole, level);
	if (whole->nr_endpoints < 2 * nr_rails)
		return error_set(err, "the tree has %u ports; give it two hosts of %u",
				 whole->nr_endpoints, nr_rails);
	if (c->nr_failures > nr_switches)
		return error_set(err, "the tree has %u switches; give no more --failures",
				 nr_switches);
	if (!c->input->pattern && whole->nr_endpoints > MAX_DEFAULT_PORTS)
		return error_set(err, "the tree has over %d ports; name one --pattern",
				 MAX_DEFAULT_PORTS);
	return 0;
}

int topo_compare(struct cli *cli, struct plan_input *input, uint32_t nr_failures)
{
	static const struct column columns[] = {
		{ "PLACE", "place" },
		{ "HOSTS", "hosts" },
		{ "SWITCHES", "switches" },
		{ "CABLES", "cables" },
		{ "PATH", "mean_switches" },
		{ "CABLE-DISJOINT", "cable_disjoint" },
		{ "SWITCH-DISJOINT", "switch_disjoint" },
		{ "CUT-OFF", "cut_off" },
		{ "THROUGHPUT", "throughput" },
		{},
	};
	const char *const patterns[] = { input->pattern, NULL };
	struct comparison c = { input, input->pattern ? patterns : default_patterns, nr_failures };
	const struct topo *given = &input->tree.topo;
	struct topo whole;
	uint32_t nr_rails;
	json_t *rows;
	int ret;

	if (input->hosts_path || input->flows_path || input->pins_path)
		return error_set(&cli->err,
				 "--compare runs patterns over all hosts; drop the files");
	if (tree_load(&input->tree, &cli->err))
		return -1;
	if (topo_is_damaged(given))
		return error_set(&cli->err,
				 "--compare takes a whole tree; drop missing() and speed()");
	nr_rails = given->rails ?: DEFAULT_RAILS;
	whole = topo_without_rails(given);
	rows = json_array();
	ret = comparison_check(&c, &whole, nr_rails, &cli->err) ?:
		      comparison_run(&c, &whole, nr_rails, rows, &cli->err);
	if (!ret)
		output(cli, rows, columns);
	json_decref(rows);
	return ret;
}
