// SPDX-License-Identifier: GPL-2.0-only
#include "agent/job.h"

#include "cli/client.h"
#include "cli/commands.h"
#include "formats/hosts.h"
#include "formats/nccl.h"
#include "cli/resolve.h"
#include "lib/number.h"
#include "lib/text.h"
#include "model/pattern.h"

struct job_options {
	const char *name, *hosts, *flows, *pattern, *scheme;
	VEC(const char *) logs;
	uint64_t seed;
	int family;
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

static int job_parse_options(struct cli *cli, int argc, char **argv, struct job_options *o)
{
	static const struct option options[] = {
		{ "hosts", required_argument, NULL, 'h' },
		{ "flows", required_argument, NULL, 'f' },
		{ "nccl-log", required_argument, NULL, 'l' },
		{ "pattern", required_argument, NULL, 'p' },
		{ "scheme", required_argument, NULL, 's' },
		{ "seed", required_argument, NULL, 'n' },
		{ "ipv6", no_argument, NULL, '6' },
		{},
	};

	for (int option; (option = cli_option(cli, argc, argv, options)) != -1;) {
		if (option == '?' || (option == 'n' && number_parse(&o->seed, optarg, 0, UINT32_MAX,
								    "--seed", &cli->err)))
			return -1;
		o->hosts = option == 'h' ? optarg : o->hosts;
		o->flows = option == 'f' ? optarg : o->flows;
		o->pattern = option == 'p' ? optarg : o->pattern;
		o->scheme = option == 's' ? optarg : o->scheme;
		o->family = option == '6' ? AF_INET6 : o->family;
		if (option == 'l')
			*vec_push(&o->logs) = optarg;
	}
	o->name = argv[optind];
	if (!o->name)
		return error_set(&cli->err, "name the job; see 'rocemp job help'");
	if (o->logs.n ? o->flows || o->pattern : !o->hosts == !o->flows || (o->flows && o->pattern))
		return error_set(&cli->err,
				 "give either --hosts and --pattern, or --flows, or --nccl-log");
	while (o->logs.n && optind + 1 < argc)
		*vec_push(&o->logs) = argv[++optind];
	return cli_no_more(cli, argc, argv, optind + 1);
}

static const char *job_source(const struct job_options *o)
{
	return o->hosts ?: o->flows ?: *o->logs.at;
}

/* Its address or, with several rails, a list that has an address or null for each. */
static json_t *job_pack_host(char *const *nics, uint32_t nr_rails, int family, struct error *err)
{
	json_t *list = json_array(), *host;

	for (uint32_t rail = 0; rail < nr_rails; rail++) {
		struct addr addr;

		if (nics[rail] && resolve_host(&addr, nics[rail], family, err)) {
			json_decref(list);
			return NULL;
		}
		json_array_append_new(list, nics[rail] ? addr_json(&addr) : json_null());
	}
	host = json_incref(nr_rails > 1 ? list : json_array_get(list, 0));
	json_decref(list);
	return host;
}

static json_t *job_pack_hosts(const struct names *names, const struct job_options *o,
			      struct error *err)
{
	json_t *hosts = json_array();
	struct names nics;
	uint32_t nr_rails = hosts_list_nics(&nics, names);

	for (size_t i = 0; hosts && i < names->n; i++) {
		/* The ranks of one host usually follow each other. */
		bool again = i && !strcmp(names->at[i], names->at[i - 1]) &&
			     !strcmp(names_rails(names, i), names_rails(names, i - 1));
		json_t *host =
			again ? json_incref(json_array_get(hosts, i - 1)) :
				job_pack_host(&nics.at[i * nr_rails], nr_rails, o->family, err);

		if (json_array_append_new(hosts, host)) {
			error_prefix(err, "%s: ", job_source(o));
			json_decref(hosts);
			hosts = NULL;
		}
	}
	names_free(&nics);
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
				  read_hosts(names, o->hosts, err);
	if (o->hosts && read_hosts(&hosts, o->hosts, err))
		return -1;
	ret = read_nccl(flows, names, o->logs.at, o->logs.n, &hosts, err);
	names_free(&hosts);
	return ret;
}

static json_t *job_pack(const struct job_options *o, struct error *err)
{
	json_t *hosts = NULL, *args = NULL;
	struct names names;
	struct flows flows = {};

	if (job_read(&flows, &names, o, err))
		return NULL;
	if (flows.n > JOB_MAX_FLOWS)
		error_set(err, "%s has %zu flows and a job's limit is %u; split it", job_source(o),
			  flows.n, JOB_MAX_FLOWS);
	else
		hosts = job_pack_hosts(&names, o, err);
	if (hosts)
		args = json_pack("{s{so so so* so* so* sI}}", "job", "name", text_json(o->name),
				 "hosts", hosts, "flows", flows.n ? job_pack_flows(&flows) : NULL,
				 "pattern", o->pattern ? text_json(o->pattern) : NULL, "scheme",
				 o->scheme ? text_json(o->scheme) : NULL, "seed",
				 (json_int_t)o->seed);
	names_free(&names);
	vec_free(&flows);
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
	vec_free(&options.logs);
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
		"       rocemp job [show [NAME]]\n\n"
		"Add the same job on each of its hosts, in any order, before its QPs connect.\n"
		"'add' returns once the plan is in force, and replaces a job of the same name.\n"
		"If a host is unreachable, it plans the others and exits 1.\n\n"
		"  --hosts FILE      one host a line, in rank order: its RoCE address, or a name for it;\n"
		"                    with several NICs, NAME rails=ADDRESS,ADDRESS,...\n"
		"  --pattern P       the collective; the oblivious schemes need none\n"
		"  --flows FILE      SRC DST [BYTES [PHASE]] a line\n"
		"  --nccl-log FILE   all ranks' output of an earlier run with NCCL_DEBUG=INFO; --hosts\n"
		"                    then gives each host's RoCE addresses: HOST rails=NIC,NIC,...\n"
		"  --scheme S        optimal, ecmp, or the oblivious random, s-mod-k, d-mod-k,\n"
		"                    nca-up or nca-down (default: the agent's)\n"
		"  --seed N          for the schemes that draw lots (default 0)\n"
		"  --ipv6            resolve names to IPv6 even if they have IPv4 too\n\n" PATTERN_HELP,
	.run = job_run,
};
