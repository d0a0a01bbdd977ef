// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calls between agents: one line of JSON each way, on a TCP connection of its own. A caller proves
 * that it is an agent by the key, or else by a port that only root can bind.
 */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "linux/io.h"
#include "linux/server.h"
#include "linux/sock.h"
#include "linux/sys/netns.h"
#include "model/roce.h"

#define CALL_VERSION 1
#define MAX_CLIENTS (4 * SOCK_ROOT_PORTS)

struct call {
	struct call_config config;
	struct stream_config stream_config;
	struct stream *stream;
	json_t *reply; /* NULL until it has come */
};

struct listener {
	struct linux_io *host;
	struct listen_config config;
	struct server_config server_config;
	struct server *servers[2];
	VEC(int) reserved; /* sockets that keep other users off the ports that agents call from */
	size_t nr_refused; /* callers that lacked the key, or privilege */
};

static void call_heard(void *context, struct stream *stream, json_t *reply)
{
	struct call *call = context;

	call->reply = json_incref(reply);
	stream_finish(stream);
}

static void call_ended(void *context, struct stream *stream, int error)
{
	struct call *call = context;

	if (call->reply)
		error = json_integer_value(json_object_get(call->reply, "version")) ==
					CALL_VERSION ?
				0 :
				EPROTO;
	else if (error == EPIPE)
		error = ECONNRESET;
	else if (error == EMSGSIZE)
		error = EBADMSG;
	call->config.ended(call->config.context,
			   error ? NULL : json_object_get(call->reply, "result"), error);
	json_decref(call->reply);
	free(call);
}

struct call *linux_call_open(struct io *io, const struct call_config *config, json_t *request,
			     int *error)
{
	NETNS_SCOPE(config->nic->netns);
	const struct addr *host = &config->host, *local = nic_addr(config->nic, host);
	struct msg_auth auth = { linux_of(io)->key, .bound = { *local, *host } };
	int fd = sock_connect_as_root(config->nic->ifindex, local, host, ROCEMP_PORT);
	struct call *call;

	/* The key is proof enough. */
	if (fd < 0 && auth.key.present && (errno == EACCES || errno == EADDRINUSE))
		fd = sock_connect(config->nic->ifindex, local, host, ROCEMP_PORT);
	if (fd < 0) {
		*error = errno;
		json_decref(request);
		return NULL;
	}
	call = xcalloc(1, sizeof(*call));
	call->config = *config;
	call->stream_config = (struct stream_config){ config->max_reply, config->timeout,
						      call_heard, .ended = call_ended };
	call->stream = stream_open(linux_of(io)->loop, fd, &call->stream_config, call);
	json_object_set_new(request, "version", json_integer(CALL_VERSION));
	/*
	 * A reply is bound to its request, so this keeps an old reply from passing for a new one.
	 */
	if (auth.key.present)
		json_object_set_new(
			request, "nonce",
			json_sprintf("%016" PRIx64 "%016" PRIx64, io_random(io), io_random(io)));
	stream_authenticate(call->stream, &auth);
	stream_send(call->stream, request);
	return call;
}

void linux_call_cancel(struct call *call)
{
	if (!call)
		return;
	stream_close(call->stream);
	json_decref(call->reply);
	free(call);
}

static void listener_accepted(void *context, struct stream *client, const struct addr *caller)
{
	const struct listener *listener = context;
	const struct addr *local = nic_addr(listener->config.nic, caller);

	stream_authenticate(
		client, &(struct msg_auth){ listener->host->key, .bound = { *caller, *local } });
}

/* Each doubling of the count is logged, so that a flood cannot fill the log. */
static void listener_log_refusal(struct listener *listener, const struct addr *caller,
				 const char *why)
{
	size_t n = ++listener->nr_refused;

	if (!(n & (n - 1)))
		io_log(&listener->host->io, "%s: refused %s, which %s (%zu requests so far)",
		       listener->config.nic->name, addr_str(caller), why, n);
}

static void listener_refused(void *context, const struct addr *caller)
{
	listener_log_refusal(context, caller, "lacks our key");
}

/* With a key, anyone may try to prove it, but not in the place of a host that we know. */
static enum admission listener_admit(void *context, const struct addr *caller, uint16_t port)
{
	struct listener *listener = context;

	if (sock_is_root_port(port) && listener->config.knows(listener->config.context, caller))
		return ADMIT_FULLY;
	if (listener->host->key.present)
		return ADMIT_IF_ROOM;
	/* An agent that was told of a job before we were is no news. */
	if (!sock_is_root_port(port))
		listener_log_refusal(listener, caller,
				     "did not call from an agent's privileged port");
	return ADMIT_NOT;
}

static json_t *listener_answer(void *context, struct stream *client, const struct addr *caller,
			       json_t *request, struct error *err)
{
	const struct listener *listener = context;

	return listener->config.answer(listener->config.context, caller, request, err);
}

/* Where a sysctl has opened the ports to all users, one could otherwise pass for this agent. */
static void listener_reserve_ports(struct listener *listener, int family)
{
	for (uint16_t port = SOCK_ROOT_PORT_MIN; sock_is_root_port(port); port++) {
		int fd;

		if (!sock_port_is_open_to_all(port))
			continue;
		fd = sock_reserve(family, port);
		if (fd >= 0)
			*vec_push(&listener->reserved) = fd;
		else
			io_log(&listener->host->io,
			       "%s: cannot keep other users off TCP port %u: %s; use a key",
			       listener->config.nic->name, port, strerror(errno));
	}
}

struct listener *linux_listen_open(struct io *io, const struct listen_config *config,
				   struct error *err)
{
	NETNS_SCOPE(config->nic->netns);
	const struct addr *locals[] = { &config->nic->addr4, &config->nic->addr6 };
	struct listener *listener = xcalloc(1, sizeof(*listener));

	listener->host = linux_of(io);
	listener->config = *config;
	listener->server_config = (struct server_config){
		.version = CALL_VERSION,
		.max_clients = MAX_CLIENTS,
		.max_request = config->max_request,
		.admit = listener_admit,
		.max_per_caller = SOCK_ROOT_PORTS,
		.accepted = listener_accepted,
		.refused = listener_refused,
		.answer = listener_answer,
	};
	for (size_t i = 0; i < ARRAY_SIZE(locals); i++) {
		int fd;

		if (addr_is_none(locals[i]))
			continue;
		fd = sock_open(SOCK_STREAM, 0, config->nic->ifindex, locals[i], ROCEMP_PORT);
		if (fd >= 0)
			listener->servers[i] = server_open(listener->host->loop, fd,
							   &listener->server_config, listener);
		if (!listener->servers[i]) {
			error_set(
				err,
				"cannot listen on %s, TCP port %d: %s; only one agent can serve %s",
				addr_str(locals[i]), ROCEMP_PORT, strerror(errno),
				config->nic->name);
			linux_listen_close(listener);
			return NULL;
		}
		if (!listener->host->key.present)
			listener_reserve_ports(listener, addr_family(locals[i]));
	}
	return listener;
}

void linux_listen_close(struct listener *listener)
{
	if (!listener)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(listener->servers); i++)
		server_close(listener->servers[i]);
	vec_for_each(fd, &listener->reserved)
		close(*fd);
	vec_free(&listener->reserved);
	free(listener);
}
