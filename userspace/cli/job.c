// SPDX-License-Identifier: GPL-2.0-only
#include "formats/job_spec.h"

#include <inttypes.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "cli/resolve.h"
#include "formats/hosts.h"
#include "formats/nccl.h"
#include "base/number.h"
#include "base/text.h"
#include "model/pattern.h"

struct job_options {
	const char *name, *hosts, *flows, *scheme;
	char *pattern; /* all that were given, joined */
	VEC(const char *) logs;
	uint64_t seed, qps;
	int family;
};

/* What the options and their files say, before any name is looked up. */
struct job_input {
	struct names ranks;
	struct host_nics nics;
	struct flows flows; /* between ranks; empty with a pattern */
};

static const struct column job_columns[] = {
	{ "JOB", "name" },	    { "STATE", "state" },	  { "SCHEME", "scheme" },
	{ "HOSTS", "hosts" },	    { "FLOWS", "flows" },	  { "LOAD", "max_link_load" },
	{ "BOUND", "lower_bound" }, { "GUARANTEE", "guarantee" }, {},
};

static const char *job_field(const json_t *job, const char *key)
{
	return json_string_value(json_object_get(job, key));
}

static void jobs_print_notes(const json_t *jobs, bool with_errors)
{
	json_t *job, *note;
	size_t i, j;

	json_array_foreach(jobs, i, job) {
		json_array_foreach(json_object_get(job, "notes"), j, note)
			printf("%s: %s\n", job_field(job, "name"), json_string_value(note));
		if (with_errors && job_field(job, "error"))
			printf("%s: %s\n", job_field(job, "name"), job_field(job, "error"));
	}
}

static int job_take_option(struct job_options *o, int option, struct error *err)
{
	switch (option) {
	case 'h':
		return cli_take_path(&o->hosts, "--hosts", err);
	case 'f':
		return cli_take_path(&o->flows, "--flows", err);
	case 'l':
		*vec_push(&o->logs) = optarg;
		return 0;
	case 'p':
		pattern_join(&o->pattern, optarg);
		return 0;
	case 's':
		o->scheme = optarg;
		return 0;
	case 'n':
		return number_parse(&o->seed, optarg, 0, UINT32_MAX, "--seed", err);
	case 'q':
		return number_parse(&o->qps, optarg, 1, JOB_MAX_QPS, "--qps", err);
	case '6':
		o->family = AF_INET6;
		return 0;
	default:
		return -1;
	}
}

static int job_parse_options(struct cli *cli, int argc, char **argv, struct job_options *o)
{
	static const struct option options[] = {
		{ "hosts", required_argument, NULL, 'h' },
		{ "flows", required_argument, NULL, 'f' },
		{ "nccl-log", required_argument, NULL, 'l' },
		{ "pattern", required_argument, NULL, 'p' },
		{ "scheme", required_argument, NULL, 's' },
		{ "seed", required_argument, NULL, 'n' },
		{ "qps", required_argument, NULL, 'q' },
		{ "ipv6", no_argument, NULL, '6' },
		{},
	};

	for (int option; (option = cli_option(cli, argc, argv, options)) != -1;)
		if (job_take_option(o, option, &cli->err))
			return -1;
	/* A caller that takes no name has set one. */
	o->name = o->name ?: argv[optind++];
	if (!o->name)
		return error_set(&cli->err, "name the job; see 'rocemp job help'");
	if (o->logs.n ? o->flows || o->pattern : !o->hosts == !o->flows || (o->flows && o->pattern))
		return error_set(&cli->err, "give either --hosts, or --flows, or --nccl-log");
	while (o->logs.n && optind < argc)
		*vec_push(&o->logs) = argv[optind++];
	return cli_no_more(cli, argc, argv, optind);
}

static void job_options_free(struct job_options *o)
{
	vec_free(&o->logs);
	free(o->pattern);
}

static const char *job_source(const struct job_options *o)
{
	return o->hosts ?: o->flows ?: "NCCL's log";
}

/* Its address or, with several rails, a list that has an address or null for each. */
static json_t *job_pack_rank(const struct rails *rails, uint32_t rank, const json_t *addrs)
{
	json_t *list;

	if (rails->nr_rails == 1)
		return json_incref(json_array_get(addrs, rails_nic(rails, rank, 0)));
	list = json_array();
	for (uint32_t rail = 0; rail < rails->nr_rails; rail++)
		json_array_append(list, json_array_get(addrs, rails_nic(rails, rank, rail)) ?:
						json_null());
	return list;
}

static json_t *job_pack_hosts(const struct job_input *input, const struct job_options *o,
			      struct error *err)
{
	json_t *addrs = json_array(), *hosts;

	vec_for_each(name, &input->nics.set.names) {
		struct addr addr;

		if (resolve_host(&addr, *name, o->family, err)) {
			error_prefix(err, "%s: ", job_source(o));
			json_decref(addrs);
			return NULL;
		}
		json_array_append_new(addrs, addr_json(&addr));
	}
	hosts = json_array();
	for (uint32_t rank = 0; rank < input->ranks.n; rank++)
		json_array_append_new(hosts, job_pack_rank(&input->nics.rails, rank, addrs));
	json_decref(addrs);
	return hosts;
}

static json_t *job_pack_flows(const struct flows *flows)
{
	json_t *list = json_array();

	vec_for_each(flow, flows)
		json_array_append_new(list, json_pack("[iiIi]", flow->src, flow->dst,
						      (json_int_t)flow->bytes, flow->phase));
	return list;
}

static int job_read(struct flows *flows, struct names *names, const struct job_options *o,
		    struct error *err)
{
	struct names hosts = {};
	int ret;

	if (!o->logs.n)
		return o->flows ? read_flows(flows, names, o->flows, err) :
				  read_hosts_within(names, o->hosts, JOB_MAX_HOSTS, err);
	if (o->hosts && read_hosts(&hosts, o->hosts, err))
		return -1;
	ret = read_nccl(flows, names, o->logs.at, o->logs.n, &hosts, err);
	names_free(&hosts);
	return ret;
}

/* Checks every limit that needs no address. Free @input, which starts zeroed, on failure too. */
static int job_input_load(struct job_input *input, const struct job_options *o, struct error *err)
{
	struct pattern_request request;
	struct pattern_size size;

	if (job_read(&input->flows, &input->ranks, o, err))
		return -1;
	if (input->flows.n > JOB_MAX_FLOWS)
		return error_set(err, "%s has %zu flows and a job's limit is %u; split it",
				 job_source(o), input->flows.n, JOB_MAX_FLOWS);
	if (hosts_index_nics(&input->nics, &input->ranks, JOB_MAX_HOSTS, err))
		return error_prefix(err, "%s: ", job_source(o));
	request = job_pattern_request(o->pattern, input->ranks.n, &input->nics.rails);
	return o->pattern ? pattern_measure(&size, &request, err) : 0;
}

static void job_input_free(struct job_input *input)
{
	vec_free(&input->flows);
	host_nics_free(&input->nics);
	names_free(&input->ranks);
}

static json_t *job_pack(const struct job_options *o, struct error *err)
{
	json_t *hosts = NULL, *args = NULL;
	struct job_input input = {};

	if (!job_input_load(&input, o, err))
		hosts = job_pack_hosts(&input, o, err);
	if (hosts)
		args = json_pack(
			"{s{so so so* so* so* sI}}", "job", "name", text_json(o->name), "hosts",
			hosts, "flows", input.flows.n ? job_pack_flows(&input.flows) : NULL,
			"pattern", o->pattern ? text_json(o->pattern) : NULL, "scheme",
			o->scheme ? text_json(o->scheme) : NULL, "seed", (json_int_t)o->seed);
	if (args && o->qps)
		json_set_count(json_object_get(args, "job"), "qps", o->qps);
	job_input_free(&input);
	return args;
}

/* Gives the list that holds the job alone, once it is no longer learning. */
static json_t *job_await(struct cli *cli, const char *name)
{
	struct progress progress = {};
	json_t *jobs;

	while ((jobs = client_call(cli, "job-show", json_pack("{ss}", "name", name)))) {
		json_int_t pairs, traced;
		const char *state;

		if (json_unpack(jobs, "[{ss sI sI}]", "state", &state, "pairs", &pairs,
				"pairs_traced", &traced) ||
		    strcmp(state, "learning") != 0)
			break;
		json_decref(jobs);
		progress_wait(&progress, "%s: traced %lld of %lld pairs of hosts", name, traced,
			      pairs);
	}
	progress_end(&progress);
	return jobs;
}

static int job_add_run(struct cli *cli, int argc, char **argv)
{
	struct job_options options = { .family = AF_UNSPEC };
	json_t *jobs, *job;
	int ret = 0;

	job = job_parse_options(cli, argc, argv, &options) ?
		      NULL :
		      client_call(cli, "job-add", job_pack(&options, &cli->err));
	job_options_free(&options);
	if (!job)
		return -1;
	json_decref(job);
	jobs = job_await(cli, options.name);
	if (!jobs)
		return -1;
	job = json_array_get(jobs, 0);
	output(cli, cli->json ? job : jobs, job_columns);
	if (!cli->json)
		jobs_print_notes(jobs, false);
	if (job_field(job, "error"))
		ret = error_set(&cli->err, "%s", job_field(job, "error"));
	json_decref(jobs);
	return ret;
}

static void job_print_flows(const struct cli *cli, const struct flows *flows, char *const *names)
{
	fputs(cli->json ? "[" : "", stdout);
	vec_for_each(flow, flows) {
		json_t *value;

		if (!cli->json) {
			printf("%s %s %" PRIu64 " %u\n", names[flow->src], names[flow->dst],
			       flow->bytes, flow->phase);
			continue;
		}
		value = json_pack("{ss ss sI si}", "src", names[flow->src], "dst", names[flow->dst],
				  "bytes", (json_int_t)flow->bytes, "phase", flow->phase);
		fputs(flow > flows->at ? ",\n" : "", stdout);
		json_dumpf(value, stdout, 0);
		json_decref(value);
	}
	fputs(cli->json ? "]\n" : "", stdout);
}

static int job_show_flows(struct cli *cli, const struct job_options *o, struct job_input *input)
{
	struct pattern_request request =
		job_pattern_request(o->pattern, input->ranks.n, &input->nics.rails);
	struct pattern_size size = {};

	if (!o->pattern && !input->flows.n)
		return error_set(&cli->err, "hosts alone name no traffic; add --pattern P");
	if (o->pattern && pattern_place(&input->flows, &size, &request, &cli->err))
		return -1;
	if (size.strays.n)
		fprintf(stderr,
			"rocemp: %zu flows are left out, such as from %s to %s: they share no rail\n",
			size.strays.n, input->ranks.at[size.strays.src],
			input->ranks.at[size.strays.dst]);
	job_print_flows(cli, &input->flows,
			o->pattern ? input->nics.set.names.at : input->ranks.at);
	return 0;
}

static int job_flows_run(struct cli *cli, int argc, char **argv)
{
	struct job_options options = { .name = "" };
	struct job_input input = {};
	int ret = job_parse_options(cli, argc, argv, &options);

	ret = ret ?: job_input_load(&input, &options, &cli->err);
	ret = ret ?: job_show_flows(cli, &options, &input);
	job_input_free(&input);
	job_options_free(&options);
	return ret;
}

static json_t *job_parse_name(struct cli *cli, int argc, char **argv, int min)
{
	json_t *args = client_parse(cli, argc, argv, min, 1);

	if (args && argv[optind])
		json_object_set_new(args, "name", text_json(argv[optind]));
	return args;
}

static int job_del_run(struct cli *cli, int argc, char **argv)
{
	return client_print(cli, "job-del", job_parse_name(cli, argc, argv, 1), NULL);
}

static int job_show_run(struct cli *cli, int argc, char **argv)
{
	json_t *jobs = client_call(cli, "job-show", job_parse_name(cli, argc, argv, 0));

	if (!jobs)
		return -1;
	output(cli, jobs, job_columns);
	if (!cli->json)
		jobs_print_notes(jobs, true);
	json_decref(jobs);
	return 0;
}

static int job_run(struct cli *cli, int argc, char **argv)
{
	static const struct verb verbs[] = {
		{ "show", job_show_run },
		{ "add", job_add_run },
		{ "del", job_del_run },
		{ "flows", job_flows_run },
		{},
	};

	return cli_verb(cli, argc, argv, verbs);
}

const struct command job_command = {
	.name = "job",
	.summary = "plan a job's traffic",
	.help = "Usage: rocemp job add NAME --hosts FILE [--pattern P] [OPTION...]\n"
		"       rocemp job add NAME --flows FILE [OPTION...]\n"
		"       rocemp job add NAME --nccl-log FILE... [--hosts FILE] [OPTION...]\n"
		"       rocemp job del NAME\n"
		"       rocemp job flows OPTION...\n"
		"       rocemp job [show [NAME]]\n\n"
		"Add the same job on each of its hosts, in any order, before its QPs connect.\n"
		"'add' returns once the plan is in force, and replaces a job of the same name.\n"
		"If a host is unreachable, it plans the others and exits 1.\n"
		"'flows' takes the options of 'add', and prints the job as a flows file. It needs\n"
		"no agent, and looks up no name.\n\n"
		"  --hosts FILE      one host a line, in rank order: its RoCE address, or a name for it;\n"
		"                    with several NICs, NAME rails=ADDRESS,ADDRESS,...\n"
		"  --pattern P       the collective; with none, the job only names its members,\n"
		"                    unless its scheme is oblivious\n"
		"  --qps N           busy QPs a peer, if that is known\n"
		"  --flows FILE      SRC DST [BYTES [PHASE]] a line\n"
		"  --nccl-log FILE   all ranks' output of an earlier run with NCCL_DEBUG=INFO; --hosts\n"
		"                    then gives each host's RoCE addresses: HOST rails=NIC,NIC,...\n"
		"  --scheme S        optimal, ecmp, or the oblivious random, s-mod-k, d-mod-k,\n"
		"                    nca-up or nca-down (default: the agent's)\n"
		"  --seed N          for the schemes that draw lots (default 0)\n"
		"  --ipv6            resolve names to IPv6 even if they have IPv4 too\n\n" PATTERN_HELP,
	.run = job_run,
};
