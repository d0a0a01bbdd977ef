// SPDX-License-Identifier: GPL-2.0-only
#include "cli/plan_compare.h"

#include <math.h>

#include "cli/output.h"
#include "model/fair.h"

struct outcome outcome_of(const struct plan *plan, const struct plan_request *request, double rate)
{
	struct traffic traffic;
	double time, ideal;

	traffic_init(&traffic, request->topo, request->flows);
	time = fair_time(&traffic, plan->routes);
	ideal = fair_ideal_time(&traffic);
	traffic_free(&traffic);
	return (struct outcome){ plan->max_link_load, plan->lower_bound, 8 * time / rate,
				 ideal ? time / ideal : 1 };
}

/* A count of flows reads as one in every language. */
static json_t *load_json(double load)
{
	return load == rint(load) ? json_integer((json_int_t)load) : json_real(load);
}

json_t *outcome_json(const struct outcome *outcome, const char *scheme)
{
	return json_pack("{ss so so sf sf}", "scheme", scheme, "max_link_load",
			 load_json(outcome->max_link_load), "lower_bound",
			 load_json(outcome->lower_bound), "seconds", outcome->seconds, "slowdown",
			 outcome->slowdown);
}

static int compare_scheme(json_t *rows, struct plan_request request, double rate,
			  unsigned int trials, struct error *err)
{
	struct outcome mean = {}, worst = {};
	json_t *row;

	for (unsigned int trial = 0; trial < trials; trial++, request.seed++) {
		struct outcome one;
		struct plan plan;

		if (plan_make(&plan, &request, err))
			return -1;
		one = outcome_of(&plan, &request, rate);
		plan_free(&plan);
		mean.max_link_load += one.max_link_load;
		mean.lower_bound = one.lower_bound;
		mean.seconds += one.seconds / trials;
		mean.slowdown += one.slowdown;
		worst.max_link_load = fmax(worst.max_link_load, one.max_link_load);
		worst.slowdown = fmax(worst.slowdown, one.slowdown);
	}
	mean.max_link_load /= trials;
	mean.slowdown /= trials;
	row = outcome_json(&mean, request.scheme);
	json_object_set_new(row, "worst_link_load", load_json(worst.max_link_load));
	json_object_set_new(row, "worst_slowdown", json_real(worst.slowdown));
	json_array_append_new(rows, row);
	return 0;
}

int plan_compare(struct cli *cli, const struct plan_request *request, double rate,
		 unsigned int trials, const char *plot_path)
{
	struct column columns[] = {
		{ "SCHEME", "scheme" },
		{ "LOAD", "max_link_load" },
		{ "BOUND", "lower_bound" },
		{ "SECONDS", "seconds" },
		{ "SLOWDOWN", "slowdown" },
		{ "WORST LOAD", trials > 1 ? "worst_link_load" : NULL },
		{ "WORST SLOWDOWN", "worst_slowdown" },
		{},
	};
	struct plan_request each = *request;
	json_t *rows = json_array();
	int ret = 0;

	for (unsigned int i = 0; !ret && (each.scheme = plan_scheme_name(i)); i++)
		ret = compare_scheme(rows, each, rate, trials, &cli->err);
	if (!ret && plot_path)
		ret = plan_plot(rows, plot_path, &cli->err);
	if (!ret)
		output(cli, rows, columns);
	json_decref(rows);
	return ret;
}
