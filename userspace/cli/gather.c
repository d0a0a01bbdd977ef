// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every host of a job runs this at about the same time, and all print the same hosts file. Each
 * takes its rails from its own agent. The first host leads, and the others call it until it answers
 * with the table. The leader's states are:
 *
 *   collecting  It notes each report, until all are in or its time is up.
 *   serving     It gives out the table, until all who reported have it or a short time has passed.
 *
 * Both ends use privileged ports, which proves that they are root as it does between agents.
 */
#include <errno.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/resolve.h"
#include "formats/hosts.h"
#include "formats/rail_table.h"
#include "linux/server.h"
#include "linux/sock.h"
#include "linux/sys/loop.h"

#define GATHER_PORT (SOCK_ROOT_PORT_MIN - 1)
#define GATHER_VERSION 1
#define MAX_HOSTS 4096
#define MAX_CLIENTS 128
#define MAX_REQUEST 8192
#define MAX_REPLY (4 << 20)
#define DEFAULT_WAIT_SEC 3
#define MAX_WAIT_SEC 3600
#define CALL_GAP (200 * USEC_PER_MSEC)
#define SERVING_TIME (2 * USEC_PER_SEC)

struct gather {
	const char *name, *self, *path;
	uint64_t wait_sec, deadline;
	struct names ranks;
	struct name_set hosts;
	sd_event *loop;
	json_t *report, *table;

	/* The leader's: */
	struct server *servers[2];
	json_t *reports;
	uint32_t nr_reported, nr_served;

	/* The others': */
	struct stream *call;
	struct error failure; /* of the latest call */
};

static const struct addr any4 = { { [10] = 0xff, 0xff } }, any6;

/* Gives false once the deadline has passed. */
static bool gather_wait(struct gather *gather, uint64_t until)
{
	uint64_t now = loop_now();

	until = MIN(until, gather->deadline);
	return now < until && sd_event_run(gather->loop, until - now) >= 0;
}

static bool gather_pause(struct gather *gather)
{
	uint64_t until = loop_now() + CALL_GAP;

	while (gather_wait(gather, until))
		;
	return loop_now() < gather->deadline;
}

static enum admission leader_admit(void *context, const struct addr *caller, uint16_t port)
{
	return sock_is_root_port(port) ? ADMIT_FULLY : ADMIT_NOT;
}

static int leader_note(struct gather *gather, uint32_t host, const struct addr *caller,
		       json_t *report, struct error *err)
{
	const char *name = gather->hosts.names.at[host];

	if (!resolve_names(name, caller))
		return error_set(err, "%s is no address of %s on the first host; mend its resolver",
				 addr_str(caller), name);
	if (gather->table)
		return error_set(err, "%s came after the first host had stopped waiting", name);
	if (rail_report_check(report, err))
		return -1;
	json_array_set(gather->reports, host, report);
	if (++gather->nr_reported == gather->hosts.names.n)
		gather->table = rail_table_make(gather->reports);
	return 0;
}

static json_t *leader_answer(void *context, struct stream *client, const struct addr *caller,
			     json_t *request, struct error *err)
{
	const char *name = "", *self = "";
	struct gather *gather = context;
	uint32_t host = INTERN_NONE;
	json_t *report = NULL;

	json_unpack(request, "{ss ss so}", "name", &name, "host", &self, "rails", &report);
	if (!strcmp(name, gather->name) && strlen(self) <= READ_MAX_NAME)
		host = name_set_find(&gather->hosts, self);
	if (host == INTERN_NONE) {
		error_set(err, "it is gathering other hosts, or another job");
		return NULL;
	}
	if (json_is_null(json_array_get(gather->reports, host)) &&
	    leader_note(gather, host, caller, report, err))
		return NULL;
	gather->nr_served += !!gather->table;
	return json_incref(gather->table) ?: json_false();
}

/* An IPv6 socket usually takes IPv4 too, and then the second one cannot be had. */
static bool leader_listen(struct gather *gather)
{
	static const struct server_config config = {
		.version = GATHER_VERSION,
		.max_clients = MAX_CLIENTS,
		.max_request = MAX_REQUEST,
		.admit = leader_admit,
		.max_per_caller = SOCK_ROOT_PORTS,
		.answer = leader_answer,
	};

	for (size_t i = 0; i < ARRAY_SIZE(gather->servers); i++) {
		int fd = sock_open(SOCK_STREAM, 0, 0, i ? &any4 : &any6, GATHER_PORT);

		if (fd >= 0)
			gather->servers[i] = server_open(gather->loop, fd, &config, gather);
	}
	return gather->servers[0] || gather->servers[1];
}

static bool leader_is_done(const struct gather *gather)
{
	return gather->nr_served >= gather->nr_reported && server_is_idle(gather->servers[0]) &&
	       server_is_idle(gather->servers[1]);
}

static int gather_lead(struct gather *gather, struct error *err)
{
	gather->reports = json_array();
	for (size_t i = 0; i < gather->hosts.names.n; i++)
		json_array_append(gather->reports, i ? json_null() : gather->report);
	gather->nr_reported = gather->nr_served = 1;
	/* Another job that this host leads may have the port for a moment. */
	while (gather->hosts.names.n > 1 && !leader_listen(gather)) {
		int error = errno;

		if (error != EADDRINUSE || !gather_pause(gather))
			return error_set(err, "cannot listen on TCP port %d: %s", GATHER_PORT,
					 strerror(error));
	}
	while (gather->nr_reported < gather->hosts.names.n && gather_wait(gather, UINT64_MAX))
		;
	gather->table = gather->table ?: rail_table_make(gather->reports);
	gather->deadline = loop_now() + SERVING_TIME;
	while (!leader_is_done(gather) && gather_wait(gather, UINT64_MAX))
		;
	return 0;
}

static void call_heard(void *context, struct stream *stream, json_t *reply)
{
	json_t *result = json_object_get(reply, "result");
	struct gather *gather = context;

	error_set(&gather->failure, "%s",
		  json_string_value(json_object_get(reply, "error")) ?: "it is still waiting");
	if (json_array_size(result) == gather->hosts.names.n)
		gather->table = json_incref(result);
	stream_finish(stream);
}

static void call_ended(void *context, struct stream *stream, int error)
{
	struct gather *gather = context;

	/* A leader that has ended says less than its last answer did. */
	if (error && !*gather->failure.text)
		error_set(&gather->failure, "%s", strerror(error));
	gather->call = NULL;
}

static void gather_call(struct gather *gather, const struct addr *local, const struct addr *leader)
{
	static const struct stream_config config = { MAX_REPLY, SERVING_TIME, call_heard,
						     .ended = call_ended };
	int fd = sock_connect_as_root(0, local, leader, GATHER_PORT);

	if (fd < 0) {
		call_ended(gather, NULL, errno);
		return;
	}
	gather->call = stream_open(gather->loop, fd, &config, gather);
	stream_send(gather->call, json_pack("{si so so sO}", "version", GATHER_VERSION, "name",
					    text_json(gather->name), "host",
					    text_json(gather->self), "rails", gather->report));
	while (gather->call && gather_wait(gather, UINT64_MAX))
		;
}

static int gather_follow(struct gather *gather, struct error *err)
{
	const char *first = gather->hosts.names.at[0];
	struct addr leader, local;

	if (resolve_host(&leader, first, AF_UNSPEC, err))
		return -1;
	/* Debian gives a host's own name a loopback address, and then the route decides. */
	if (resolve_host(&local, gather->self, addr_family(&leader), err))
		local = addr_family(&leader) == AF_INET ? any4 : any6;
	gather->deadline += SERVING_TIME;
	do
		gather_call(gather, &local, &leader);
	while (!gather->table && gather_pause(gather));
	if (gather->table)
		return 0;
	return error_set(err, "no rails came from the first host, %s, at TCP port %d: %s", first,
			 GATHER_PORT, *gather->failure.text ? gather->failure.text : "no answer");
}

static int gather_print(const struct gather *gather, struct error *err)
{
	const char *missing = NULL;

	vec_for_each(rank, &gather->ranks) {
		uint32_t host = name_set_find(&gather->hosts, *rank);
		char *line = rail_table_line(*rank, json_array_get(gather->table, host));

		if (line)
			puts(line);
		else
			missing = missing ?: *rank;
		free(line);
	}
	if (!missing)
		return 0;
	return error_set(
		err, "hosts that told of no RoCE device are left out, first %s; check its agent",
		missing);
}

static int gather_parse(struct gather *gather, struct cli *cli, int argc, char **argv)
{
	static const struct option options[] = {
		{ "hosts", required_argument, NULL, 'h' },
		{ "self", required_argument, NULL, 's' },
		{ "wait", required_argument, NULL, 'w' },
		{},
	};
	struct error *err = &cli->err;
	int ret = 0;

	for (int option; !ret && (option = cli_option(cli, argc, argv, options)) != -1;) {
		if (option == 'h')
			ret = cli_take_path(&gather->path, "--hosts", err);
		else if (option == 's')
			ret = name_check(gather->self = optarg, err);
		else if (option == 'w')
			ret = number_parse(&gather->wait_sec, optarg, 1, MAX_WAIT_SEC, "--wait",
					   err);
		else
			ret = -1;
	}
	if (ret || cli_no_more(cli, argc, argv, optind + 1))
		return -1;
	gather->name = argv[optind];
	if (!gather->name || !gather->path || !gather->self || cli->json)
		return error_set(
			err, "give NAME, --hosts and --self, and no -j; see 'rocemp gather help'");
	if (read_hosts_within(&gather->ranks, gather->path, MAX_HOSTS, err))
		return -1;
	vec_for_each(rank, &gather->ranks)
		name_set_add(&gather->hosts, *rank);
	if (gather->hosts.names.n > MAX_HOSTS)
		return error_set(err, "%s has over %d hosts; give their rails yourself",
				 gather->path, MAX_HOSTS);
	if (name_set_find(&gather->hosts, gather->self) == INTERN_NONE)
		return error_set(err, "%s does not list %s; give --self as it stands there",
				 gather->path, gather->self);
	return 0;
}

/* A host whose agent tells nothing still takes part, so that the others need not wait for it. */
static int gather_take_part(struct gather *gather, struct cli *cli)
{
	json_t *rows = client_call(cli, "rail-show", json_object());
	bool told = rows;
	struct error err;

	gather->report = rail_report_make(rows);
	json_decref(rows);
	if (rail_report_check(gather->report, &cli->err)) {
		json_array_clear(gather->report);
		told = false;
	}
	gather->deadline = loop_now() + gather->wait_sec * USEC_PER_SEC;
	if (name_set_find(&gather->hosts, gather->self) ? gather_follow(gather, &err) :
							  gather_lead(gather, &err))
		return told ? error_set(&cli->err, "%s", err.text) : -1;
	return told ? gather_print(gather, &cli->err) : -1;
}

static int gather_run(struct cli *cli, int argc, char **argv)
{
	struct gather gather = { .wait_sec = DEFAULT_WAIT_SEC };
	int ret = gather_parse(&gather, cli, argc, argv);

	if (!ret && sd_event_new(&gather.loop) < 0)
		ret = error_set(&cli->err, "cannot start the event loop");
	ret = ret ?: gather_take_part(&gather, cli);
	stream_close(gather.call);
	for (size_t i = 0; i < ARRAY_SIZE(gather.servers); i++)
		server_close(gather.servers[i]);
	sd_event_unref(gather.loop);
	json_decref(gather.report);
	json_decref(gather.reports);
	json_decref(gather.table);
	name_set_free(&gather.hosts);
	names_free(&gather.ranks);
	return ret;
}

const struct command gather_command = {
	.name = "gather",
	.summary = "make a hosts file from the agents of a job's hosts",
	.help = "Usage: rocemp gather NAME --hosts FILE --self HOST [--wait SECONDS]\n\n"
		"Run it as root on all of a job's hosts at once. Each prints the same hosts file,\n"
		"with the rails that every host's agent serves. It exits 1 if a host is left out.\n\n"
		"  --hosts FILE    the hosts' names, on any network; the first listens on TCP port 955\n"
		"  --self HOST     this host's name in that file\n"
		"  --wait SECONDS  for hosts that are late (default 3)\n",
	.run = gather_run,
};
