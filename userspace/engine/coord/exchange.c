// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/exchange.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "engine/coord/access.h"
#include "engine/state/rail.h"
#include "linux/server.h"
#include "engine/coord/traffic.h"
#include "linux/sock.h"
#include "base/text.h"
#include "model/roce.h"

#define MAX_CLIENTS (4 * SOCK_ROOT_PORTS)
/* What another agent may have this one trace, in all. It leaves room for local jobs. */
#define MAX_FOREIGN_PEERS (TRACER_MAX_PEERS / 2)
/* The most text that one hop and one record's frame can take. */
#define HOP_TEXT_MAX (INET6_ADDRSTRLEN + 3)
#define RECORD_TEXT_MAX 128

struct exchange {
	struct server *servers[2];
	struct access *access;
	VEC(int) reserved; /* sockets that keep other users off the ports that agents call from */
	size_t nr_refused; /* callers that lacked the key, or privilege */
};

/* A request, and the device that it came to. */
struct call {
	struct device *device;
	struct addr caller;
	bool has_key;
	json_t *request;
	struct error *err;
};

json_t *exchange_pack_paths(const struct paths *paths)
{
	json_t *list = json_array(), *members = paths->ends ? json_array() : NULL;
	json_t *speeds = paths->percents ? json_array() : NULL;

	for (uint32_t i = 0; i < paths->n; i++) {
		json_array_append_new(list, addrs_json(path_hops(paths, i), paths->nr_hops));
		if (members)
			json_array_append_new(members, json_pack("[ii]", paths->ends[i].near,
								 paths->ends[i].far));
		if (speeds)
			json_array_append_new(speeds, json_real(path_speed(paths, i)));
	}
	return json_pack("{so so* so* so* so*}", "paths", list, "members", members, "speeds",
			 speeds, "loose", paths->loose ? json_integer(paths->loose) : NULL,
			 "unseen", paths_are_partial(paths) ? json_real(paths->unseen) : NULL);
}

static json_t *exchange_pack_trace(const struct device *device, const struct trace *trace)
{
	struct paths paths;
	json_t *record;

	device_copy_paths(device, trace, &paths);
	record = exchange_pack_paths(&paths);
	paths_free(&paths);
	json_object_set_new(record, "peer", addr_json(&trace->peer));
	json_object_set_new(record, "failed", json_boolean(trace->failure));
	return record;
}

static bool exchange_unpack_hops(const json_t *list, struct paths *paths)
{
	for (uint32_t i = 0; i < paths->n; i++) {
		const json_t *hops = json_array_get(list, i);

		if (!json_is_array(hops) || json_array_size(hops) != paths->nr_hops)
			return false;
		for (uint32_t hop = 0; hop < paths->nr_hops; hop++)
			if (!addr_from_json(&paths->hops[i * paths->nr_hops + hop],
					    json_array_get(hops, hop)))
				return false;
	}
	return true;
}

static bool exchange_unpack_ends(json_t *list, struct paths *paths)
{
	if (!list)
		return true;
	paths->ends = xcalloc(paths->n, sizeof(*paths->ends));
	for (uint32_t i = 0; i < paths->n; i++) {
		json_int_t near, far;

		if (json_unpack(json_array_get(list, i), "[II]", &near, &far) ||
		    MAX((uint64_t)near, (uint64_t)far) > BOND_MAX_MEMBERS)
			return false;
		paths->ends[i] = (struct path_ends){ near, far };
	}
	return true;
}

bool exchange_unpack_paths(const json_t *record, struct paths *paths)
{
	const json_t *list = json_object_get(record, "paths");
	const json_t *speeds = json_object_get(record, "speeds");
	size_t n = json_array_size(list), nr_hops = json_array_size(json_array_get(list, 0));

	if (!json_is_array(list) || n > PATHS_MAX || nr_hops > PATH_MAX_HOPS)
		return false;
	*paths = (struct paths){ n, nr_hops, .hops = xcalloc(n * nr_hops, sizeof(*paths->hops)) };
	paths->loose = MIN((uint64_t)json_integer_value(json_object_get(record, "loose")),
			   PATHS_BY_CHANCE);
	paths->unseen = json_number_value(json_object_get(record, "unseen"));
	for (size_t i = 0; i < MIN(n, json_array_size(speeds)); i++)
		paths_set_speed(paths, i, json_number_value(json_array_get(speeds, i)));
	if (exchange_unpack_hops(list, paths) &&
	    exchange_unpack_ends(json_object_get(record, "members"), paths))
		return true;
	paths_free(paths);
	return false;
}

bool exchange_unpack_trace(const json_t *record, struct addr *peer, struct paths *paths,
			   bool *failed)
{
	if (!addr_from_json(peer, json_object_get(record, "peer")) ||
	    !exchange_unpack_paths(record, paths))
		return false;
	*failed = json_is_true(json_object_get(record, "failed")) || !paths->n;
	return true;
}

/* None if it has hung up. */
static struct addr exchange_caller(const struct stream *client)
{
	union sockaddr_any sa = {};
	socklen_t len = sizeof(sa);

	return getpeername(stream_fd(client), &sa.sa, &len) ? (struct addr){} :
							      addr_from_sockaddr(&sa.sa);
}

static void exchange_accepted(void *context, struct stream *client)
{
	const struct device *device = context;
	struct addr caller = exchange_caller(client);

	stream_seal(client, &(struct seal){ device->agent->config.key,
					    .bound = { caller, *device_addr(device, &caller) } });
}

/* Each doubling of the count is logged, so that a flood cannot fill the log. */
static void exchange_log_refusal(struct device *device, const struct addr *caller, const char *why)
{
	size_t n = ++device->exchange->nr_refused;

	if (!(n & (n - 1)))
		agent_log("%s: refused %s, which %s (%zu requests so far)", device->nic.name,
			  addr_str(caller), why, n);
}

static void exchange_refused(void *context, struct stream *client)
{
	struct addr caller = exchange_caller(client);

	exchange_log_refusal(context, &caller, "lacks our key");
}

/* With a key, anyone may try to prove it, but not in the place of a host that we know. */
static enum admission exchange_admit(void *context, const struct addr *caller, uint16_t port)
{
	struct device *device = context;

	if (sock_is_root_port(port) && access_knows(device->exchange->access, caller))
		return ADMIT_FULLY;
	if (device->agent->config.key.present)
		return ADMIT_IF_ROOM;
	/* An agent that was told of a job before we were is no news. */
	if (!sock_is_root_port(port))
		exchange_log_refusal(device, caller,
				     "did not call from an agent's privileged port");
	return ADMIT_NOT;
}

static bool call_may_know_job(const struct call *call, const struct job *job)
{
	return call->has_key || (job && access_job_has(job, &call->caller));
}

static bool call_may_trace(const struct call *call, const struct device *device,
			   const struct addr *peer)
{
	vec_for_each(job, &device->agent->jobs)
		if (access_job_has(*job, &call->caller) && job_member(*job, peer) &&
		    job_member(*job, device_addr(device, peer)))
			return true;
	return call->has_key;
}

/* Nothing is traced for a request that is refused in part. */
static bool call_may_trace_all(const struct call *call, const struct device *device,
			       const json_t *peers)
{
	struct addr peer;

	for (size_t i = 0; i < json_array_size(peers); i++)
		if (addr_from_json(&peer, json_array_get(peers, i)) &&
		    !call_may_trace(call, device, &peer))
			return false;
	return true;
}

static const struct trace *exchange_trace(struct device *device, const json_t *value,
					  struct error *err)
{
	struct addr peer;

	if (!addr_from_json(&peer, value)) {
		error_set(err, "a peer is not an address");
		return NULL;
	}
	if (!tracer_find(device->tracer, &peer) && tracer_nth(device->tracer, MAX_FOREIGN_PEERS)) {
		error_set(err, "this agent traces at most %d peers for others", MAX_FOREIGN_PEERS);
		return NULL;
	}
	return tracer_want_for_other(device->tracer, &peer, err);
}

/* Gives the traces that are ready, as far as they fit. The caller asks again for the rest. */
static json_t *exchange_pack_traces(struct device *device, const json_t *peers, struct error *err)
{
	size_t room = EXCHANGE_MAX_REPLY - RECORD_TEXT_MAX, i;
	json_t *records = json_array(), *value;

	json_array_foreach(peers, i, value) {
		const struct trace *trace = exchange_trace(device, value, err);
		size_t size;

		if (!trace) {
			json_decref(records);
			return NULL;
		}
		size = RECORD_TEXT_MAX +
		       (size_t)trace->paths.n * (trace->paths.nr_hops + 1) * HOP_TEXT_MAX;
		if ((!trace->running || trace->failure) && size <= room) {
			json_array_append_new(records, exchange_pack_trace(device, trace));
			room -= size;
		}
	}
	return records;
}

/* Gives false if we share no job that has those peers. */
static json_t *call_answer_traces(const struct call *call)
{
	json_t *peers = json_object_get(call->request, "peers");
	bool changed = json_is_true(json_object_get(call->request, "changed"));
	struct device *device = call->device;
	struct agent *agent = device->agent;
	struct addr source;

	/* To share its traces would promise that this host follows the plan. */
	if (agent_may_steer(agent, call->err))
		return NULL;
	if (addr_from_json(&source, json_object_get(call->request, "source")))
		device = agent_device(agent, &source);
	if (!device) {
		error_set(call->err, "this agent does not serve %s", addr_str(&source));
		return NULL;
	}
	if (!json_is_array(peers) || json_array_size(peers) > EXCHANGE_MAX_PEERS) {
		error_set(call->err, "a request lists up to %d peers", EXCHANGE_MAX_PEERS);
		return NULL;
	}
	if (!call_may_trace_all(call, device, peers))
		return json_false();
	vec_for_each(job, &agent->jobs)
		job_hear_from(*job, &call->caller, changed);
	return exchange_pack_traces(device, peers, call->err);
}

static json_t *call_answer_rails(const struct call *call, const char *job_name)
{
	const struct agent *agent = call->device->agent;
	const struct job *job = job_find(agent, job_name, call->err);

	return call_may_know_job(call, job) ? rails_pack(agent, job) : json_false();
}

static json_t *exchange_answer(void *context, struct stream *client, json_t *request,
			       struct error *err)
{
	const char *job_name = json_string_value(json_object_get(request, "rails"));
	struct device *device = context;
	struct access *access = device->exchange->access;
	const struct call call = {
		.device = device,
		.caller = exchange_caller(client),
		.has_key = device->agent->config.key.present,
		.request = request,
		.err = err,
	};
	struct addr host;

	if (job_name)
		return call_answer_rails(&call, job_name);
	if (json_is_true(json_object_get(request, "traffic")))
		return traffic_pack(device, true, err);
	if (addr_from_json(&host, json_object_get(request, "introduce")))
		return access_introduce(access, &call.caller, &host, err) ? NULL : json_true();
	if (addr_from_json(&host, json_object_get(request, "vouch")))
		return access_take_vouch(access, &host, &call.caller, err) ? NULL : json_true();
	return call_answer_traces(&call);
}

/* Where a sysctl has opened the ports to all users, one could otherwise pass for this agent. */
static void exchange_reserve_ports(struct device *device, int family)
{
	for (uint16_t port = SOCK_ROOT_PORT_MIN; sock_is_root_port(port); port++) {
		int fd;

		if (!sock_port_is_open_to_all(port))
			continue;
		fd = sock_reserve(family, port);
		if (fd >= 0)
			*vec_push(&device->exchange->reserved) = fd;
		else
			agent_log("%s: cannot keep other users off TCP port %u: %s; use a key",
				  device->nic.name, port, strerror(errno));
	}
}

int exchange_open(struct device *device, struct error *err)
{
	static const struct server_config config = {
		.version = EXCHANGE_VERSION,
		.max_clients = MAX_CLIENTS,
		.max_request = EXCHANGE_MAX_REQUEST,
		.admit = exchange_admit,
		.max_per_caller = SOCK_ROOT_PORTS,
		.accepted = exchange_accepted,
		.refused = exchange_refused,
		.answer = exchange_answer,
	};
	const struct addr *locals[] = { &device->nic.addr4, &device->nic.addr6 };
	struct exchange *exchange = xcalloc(1, sizeof(*exchange));

	device->exchange = exchange;
	exchange->access = access_new(device);
	for (size_t i = 0; i < ARRAY_SIZE(locals); i++) {
		int fd;

		if (addr_is_none(locals[i]))
			continue;
		fd = sock_open(SOCK_STREAM, 0, device->nic.ifindex, locals[i], ROCEMP_PORT);
		if (fd >= 0)
			exchange->servers[i] =
				server_open(device->agent->loop, fd, &config, device);
		if (!exchange->servers[i])
			return error_set(err,
					 "cannot listen on %s, TCP port %d: %s; only one agent can "
					 "serve %s",
					 addr_str(locals[i]), ROCEMP_PORT, strerror(errno),
					 device->nic.name);
		if (!device->agent->config.key.present)
			exchange_reserve_ports(device, addr_family(locals[i]));
	}
	return 0;
}

void exchange_close(struct device *device)
{
	struct exchange *exchange = device->exchange;

	if (!exchange)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(exchange->servers); i++)
		server_close(exchange->servers[i]);
	vec_for_each(fd, &exchange->reserved)
		close(*fd);
	vec_free(&exchange->reserved);
	access_free(exchange->access);
	free(exchange);
	device->exchange = NULL;
}

/* A reply is bound to its request, so this keeps an old reply from passing for a new one. */
static json_t *exchange_nonce(void)
{
	uint64_t words[2];

	arc4random_buf(words, sizeof(words));
	return json_sprintf("%016" PRIx64 "%016" PRIx64, words[0], words[1]);
}

struct stream *exchange_ask(struct device *device, const struct addr *host, json_t *request,
			    const struct stream_config *config, void *context)
{
	const struct addr *local = device_addr(device, host);
	struct seal seal = { device->agent->config.key, .bound = { *local, *host } };
	int fd = sock_connect_as_root(device->nic.ifindex, local, host, ROCEMP_PORT);
	struct stream *stream;

	/* The key is proof enough. */
	if (fd < 0 && seal.key.present && (errno == EACCES || errno == EADDRINUSE))
		fd = sock_connect(device->nic.ifindex, local, host, ROCEMP_PORT);
	if (fd < 0) {
		json_decref(request);
		return NULL;
	}
	stream = stream_open(device->agent->loop, fd, config, context);
	json_object_set_new(request, "version", json_integer(EXCHANGE_VERSION));
	if (seal.key.present)
		json_object_set_new(request, "nonce", exchange_nonce());
	stream_seal(stream, &seal);
	stream_send(stream, request);
	return stream;
}
