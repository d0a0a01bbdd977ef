// SPDX-License-Identifier: GPL-2.0-only
#include "decide/schedule.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/plan_input.h"
#include "model/pattern.h"

enum view {
	VIEW_ROUNDS,
	VIEW_SUMMARY,
	VIEW_FLOWS
};

struct host_text {
	char text[READ_MAX_NAME + 1];
};

static struct host_text host_format(const struct tree *tree, uint32_t endpoint)
{
	struct host_text out;

	if (tree_name(tree, endpoint))
		snprintf(out.text, sizeof(out.text), "%s", tree_name(tree, endpoint));
	else
		snprintf(out.text, sizeof(out.text), "%u", endpoint);
	return out;
}

static void transfer_print_json(const struct plan_input *input, const struct transfer *transfer)
{
	json_t *value =
		plan_flow_json(&input->tree, &input->flows.at[transfer->message], &transfer->route);

	json_object_set_new(value, "bytes", json_integer((json_int_t)transfer->bytes));
	json_object_set_new(value, "offset", json_integer((json_int_t)transfer->offset));
	json_object_set_new(value, "message", json_integer(transfer->message));
	json_dumpf(value, stdout, 0);
	json_decref(value);
}

/* One transfer at a time: as one value, millions would take gigabytes. */
static void rounds_print_json(const struct plan_input *input, const struct schedule *schedule,
			      json_t *summary)
{
	putchar('{');
	json_dumpf(summary, stdout, JSON_EMBED);
	fputs(", \"rounds\": [", stdout);
	vec_for_each(round, &schedule->rounds) {
		printf("%s\n{\"length\": %" PRIu64 ", \"transfers\": [", round->first ? "," : "",
		       round->length);
		for (uint32_t i = 0; i < round->nr_transfers; i++) {
			fputs(i ? ",\n" : "\n", stdout);
			transfer_print_json(input, &schedule->transfers.at[round->first + i]);
		}
		fputs("]}", stdout);
	}
	puts("]}");
}

static void rounds_print(const struct plan_input *input, const struct schedule *schedule)
{
	const struct tree *tree = &input->tree;

	vec_for_each(round, &schedule->rounds) {
		printf("round %td, length %" PRIu64 "\n", round - schedule->rounds.at,
		       round->length);
		for (uint32_t i = 0; i < round->nr_transfers; i++) {
			const struct transfer *transfer = &schedule->transfers.at[round->first + i];
			const struct flow *message = &input->flows.at[transfer->message];

			printf("  %s -> %s  bytes %" PRIu64 "-%" PRIu64 "  up %s\n",
			       host_format(tree, message->src).text,
			       host_format(tree, message->dst).text, transfer->offset,
			       transfer->offset + transfer->bytes - 1,
			       up_format(&tree->topo, &transfer->route).text);
		}
	}
	putchar('\n');
}

static int flows_print(const struct plan_input *input, const struct schedule *schedule,
		       struct error *err)
{
	const struct tree *tree = &input->tree;
	struct flows flows;

	if (schedule_to_flows(&flows, schedule, &tree->topo, &input->flows, err))
		return -1;
	puts("# SRC DST BYTES ROUND. A line of 1 byte stands for a QP that an earlier round used.");
	vec_for_each(flow, &flows)
		printf("%s %s %" PRIu64 " %u\n", host_format(tree, flow->src).text,
		       host_format(tree, flow->dst).text, flow->bytes, flow->phase);
	vec_free(&flows);
	return 0;
}

static void schedule_print(const struct cli *cli, const struct plan_input *input,
			   const struct schedule *schedule, enum view view)
{
	static const struct column columns[] = {
		{ "rounds", "round_count" },
		{ "transfers", "transfer_count" },
		{ "length (bytes)", "length" },
		{ "lower bound", "lower_bound" },
		{},
	};
	json_t *summary = json_pack("{sI sI sI sI}", "length", (json_int_t)schedule->length,
				    "lower_bound", (json_int_t)schedule->lower_bound, "round_count",
				    (json_int_t)schedule->rounds.n, "transfer_count",
				    (json_int_t)schedule->transfers.n);

	if (view == VIEW_ROUNDS && !cli->json)
		rounds_print(input, schedule);
	if (view == VIEW_ROUNDS && cli->json)
		rounds_print_json(input, schedule, summary);
	else
		output(cli, summary, columns);
	json_decref(summary);
}

static int schedule_parse(struct cli *cli, struct plan_input *input, enum view *view, int argc,
			  char **argv)
{
	static const struct option known[] = {
		TREE_OPTIONS,
		{ "flows", required_argument, NULL, INPUT_FLOWS },
		{ "pattern", required_argument, NULL, INPUT_PATTERN },
		{ "hosts", required_argument, NULL, INPUT_HOSTS },
		{ "bytes", required_argument, NULL, INPUT_BYTES },
		{ "summary", no_argument, NULL, VIEW_SUMMARY },
		{ "as-flows", no_argument, NULL, VIEW_FLOWS },
		{},
	};
	bool as_flows = false, summary = false;

	for (int option; (option = cli_option(cli, argc, argv, known)) != -1;) {
		as_flows |= option == VIEW_FLOWS;
		summary |= option == VIEW_SUMMARY;
		if (option == '?' || plan_input_option(input, option, &cli->err))
			return -1;
	}
	if (as_flows && (summary || cli->json))
		return error_set(&cli->err, "--as-flows prints a flows file; drop %s",
				 summary ? "--summary" : "-j");
	*view = as_flows ? VIEW_FLOWS : summary ? VIEW_SUMMARY : VIEW_ROUNDS;
	return cli_no_more(cli, argc, argv, optind);
}

static int schedule_run(struct cli *cli, int argc, char **argv)
{
	struct schedule schedule = {};
	struct plan_input input = { .max_flows = SCHEDULE_MAX_MESSAGES };
	enum view view = VIEW_ROUNDS;
	int ret = 0;

	if (schedule_parse(cli, &input, &view, argc, argv) || plan_input_load(&input, &cli->err) ||
	    schedule_make(&schedule, &input.tree.topo, &input.flows, &cli->err))
		ret = -1;
	else if (view == VIEW_FLOWS)
		ret = flows_print(&input, &schedule, &cli->err);
	else
		schedule_print(cli, &input, &schedule, view);
	schedule_free(&schedule);
	plan_input_free(&input);
	return ret;
}

const struct command schedule_command = {
	.name = "schedule",
	.summary = "split an exchange into rounds that share no link, offline",
	.help = "Usage: rocemp schedule TREE --flows FILE [--summary | --as-flows]\n"
		"       rocemp schedule TREE --pattern P [--hosts FILE] [--bytes SIZE] ...\n\n"
		"Splits messages into rounds in which no sender, receiver or link is shared, and\n"
		"gives each piece a route. A length is a time, in bytes at line rate.\n\n" TREE_HELP
		"\n"
		"  --flows FILE      the messages: SRC DST [BYTES [PHASE]] a line\n"
		"  --pattern P       or a collective, as for 'rocemp plan'\n"
		"  --summary         leave out the rounds\n"
		"  --as-flows        print a flows file for 'rocemp job add', a phase for each round\n\n" PATTERN_HELP,
	.run = schedule_run,
};
