/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_PLAN_INPUT_H
#define ROCEMP_CLI_PLAN_INPUT_H

#include <jansson.h>

#include "cli/tree.h"
#include "decide/plan.h"
#include "formats/flows.h"
#include "formats/pins.h"
#include "model/rails.h"

/* A request for a plan, as options and files give it. Zero it before the first option. */
struct plan_input {
	char *pattern; /* all that were given, joined */
	const char *hosts_path, *flows_path, *pins_path;
	uint64_t bytes;
	size_t max_flows; /* of a pattern; 0 for PATTERN_MAX_FLOWS */
	bool wanted; /* some option speaks of traffic */
	struct tree tree;
	struct flows flows;
	struct pins pins; /* the choices of pinned flows */
	struct plan_request request;
};

enum {
	INPUT_PATTERN = TREE_LAST_OPTION,
	INPUT_HOSTS,
	INPUT_BYTES,
	INPUT_FLOWS,
	INPUT_PINS,
	INPUT_SCHEME,
	INPUT_SEED,
	INPUT_FIXED_QPS,
};

/* clang-format off */
#define PLAN_INPUT_OPTIONS					\
	TREE_OPTIONS,						\
	{ "pattern", required_argument, NULL, INPUT_PATTERN },	\
	{ "hosts", required_argument, NULL, INPUT_HOSTS },	\
	{ "bytes", required_argument, NULL, INPUT_BYTES },	\
	{ "flows", required_argument, NULL, INPUT_FLOWS },	\
	{ "pins", required_argument, NULL, INPUT_PINS },	\
	{ "scheme", required_argument, NULL, INPUT_SCHEME },	\
	{ "seed", required_argument, NULL, INPUT_SEED },	\
	{ "fixed-qps", no_argument, NULL, INPUT_FIXED_QPS }
/* clang-format on */

#define PLAN_INPUT_HELP                                                                         \
	TREE_HELP                                                                               \
	"\nTRAFFIC is one of:\n"                                                                \
	"  --pattern P       a collective, such as ring\n"                                      \
	"    --hosts FILE    its ranks, one host a line (default: every host, in order)\n"      \
	"    --bytes SIZE    its data a rank (default 1M)\n"                                    \
	"  --flows FILE      SRC DST [BYTES [PHASE]] a line\n"                                  \
	"with any of:\n"                                                                        \
	"  --scheme S        optimal (default), ecmp, random, s-mod-k, d-mod-k, nca-up or\n"    \
	"                    nca-down\n"                                                        \
	"  --seed N          for the schemes that draw lots (default 0)\n"                      \
	"  --fixed-qps       a QP keeps one route for all phases, as with the label actuator\n" \
	"  --pins FILE       flows that cannot move: SRC DST UP a line, such as '0 17 0,3'\n"

/* Takes optarg if @option is one of PLAN_INPUT_OPTIONS. */
int plan_input_option(struct plan_input *input, int option, struct error *err);
/* Reads the traffic and the tree, and completes @input->request. */
int plan_input_load(struct plan_input *input, struct error *err);
/* Also after a failure. */
void plan_input_free(struct plan_input *input);

/* Appends the flows of @pattern, unless there is too little memory to plan them. */
int plan_input_expand(struct flows *flows, const struct plan_input *input, const char *pattern,
		      uint32_t nr_ranks, const struct rails *rails, struct error *err);

/* A routed flow, as "rocemp -j plan" prints it. */
json_t *plan_flow_json(const struct tree *tree, const struct flow *flow, const struct route *route);

#endif
