/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_PLAN_COMPARE_H
#define ROCEMP_CLI_PLAN_COMPARE_H

#include <jansson.h>

#include "cli/cli.h"
#include "decide/plan.h"

#define COMPARE_MAX_TRIALS 1000

/* What a plan achieves. Loads are as in struct plan. */
struct outcome {
	double max_link_load, lower_bound;
	double seconds;
	double slowdown; /* against the time that the hosts' own links need */
};

/* @rate is a link's, in bits a second. */
struct outcome outcome_of(const struct plan *plan, const struct plan_request *request, double rate);
json_t *outcome_json(const struct outcome *outcome, const char *scheme);

/* Tries each scheme with @trials seeds, and prints a row for it. @plot_path may be NULL. */
int plan_compare(struct cli *cli, const struct plan_request *request, double rate,
		 unsigned int trials, const char *plot_path);
/* Draws the rows of a comparison as SVG. */
int plan_plot(json_t *rows, const char *path, struct error *err);

#endif
