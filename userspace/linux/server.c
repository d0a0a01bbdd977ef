// SPDX-License-Identifier: GPL-2.0-only
#include "linux/server.h"

#include <sys/socket.h>
#include <unistd.h>

#include "linux/sys/loop.h"
#include "base/text.h"
#include "base/util.h"

#define CLIENT_TIMEOUT (10 * USEC_PER_SEC)

struct client {
	struct stream *stream;
	struct addr caller;
	enum admission admission;
	bool subscribed;
};

struct server {
	const struct server_config *config;
	struct stream_config stream_config;
	void *context;
	sd_event_source *listener;
	VEC(struct client) clients; /* the oldest first */
};

static struct client *server_client(struct server *server, const struct stream *stream)
{
	struct client *client = server->clients.at;

	while (client->stream != stream)
		client++;
	return client;
}

void server_subscribe(struct server *server, struct stream *client)
{
	server_client(server, client)->subscribed = true;
}

bool server_has_subscribers(const struct server *server)
{
	vec_for_each(client, &server->clients)
		if (client->subscribed)
			return true;
	return false;
}

void server_publish(struct server *server, json_t *message)
{
	vec_for_each(client, &server->clients)
		if (client->subscribed)
			stream_send(client->stream, json_incref(message));
	json_decref(message);
}

static void server_heard(void *context, struct stream *stream, json_t *request)
{
	struct server *server = context;
	unsigned int version = server->config->version;
	json_t *result = NULL;
	struct error err;

	if (json_integer_value(json_object_get(request, "version")) == version)
		result = server->config->answer(server->context, stream,
						&server_client(server, stream)->caller, request,
						&err);
	else
		error_set(&err, "the agent speaks version %u only; run one release throughout",
			  version);
	stream_send(stream, json_pack("{si so}", "version", version, result ? "result" : "error",
				      result ?: text_json(err.text)));
	if (!server_client(server, stream)->subscribed)
		stream_finish(stream);
}

static void server_refused(void *context, struct stream *stream)
{
	struct server *server = context;

	server->config->refused(server->context, &server_client(server, stream)->caller);
	stream_send(stream, json_pack("{si ss}", "version", server->config->version, "error",
				      "the request lacks this agent's key"));
	stream_finish(stream);
}

static void server_forget(struct server *server, struct client *client)
{
	server->clients.n--;
	memmove(client, client + 1,
		(server->clients.at + server->clients.n - client) * sizeof(*client));
}

static void server_ended(void *context, struct stream *stream, int error)
{
	struct server *server = context;

	server_forget(server, server_client(server, stream));
	sd_event_source_set_enabled(server->listener, SD_EVENT_ON);
}

static enum admission server_admit(struct server *server, int fd, struct addr *caller)
{
	union sockaddr_any sa = {};
	socklen_t len = sizeof(sa);
	enum admission admission;
	unsigned int n = 0;

	if (!server->config->admit)
		return ADMIT_FULLY;
	if (getpeername(fd, &sa.sa, &len))
		return ADMIT_NOT;
	*caller = addr_from_sockaddr(&sa.sa);
	admission = server->config->admit(
		server->context, caller,
		ntohs(sa.sa.sa_family == AF_INET ? sa.in.sin_port : sa.in6.sin6_port));
	vec_for_each(client, &server->clients)
		n += client->admission == admission && addr_equal(&client->caller, caller);
	return n < server->config->max_per_caller ? admission : ADMIT_NOT;
}

/* A place stays free for the next caller, unless clients that were fully admitted have them all. */
static void server_make_room(struct server *server)
{
	if (server->clients.n < server->config->max_clients)
		return;
	vec_for_each(client, &server->clients) {
		if (client->admission == ADMIT_IF_ROOM) {
			stream_close(client->stream);
			server_forget(server, client);
			return;
		}
	}
	sd_event_source_set_enabled(server->listener, SD_EVENT_OFF);
}

static int server_accept(sd_event_source *source, int listener, uint32_t events, void *context)
{
	struct server *server = context;
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct client client = {};

	if (fd < 0)
		return 0;
	client.admission = server_admit(server, fd, &client.caller);
	if (client.admission == ADMIT_NOT) {
		close(fd);
		return 0;
	}
	client.stream =
		stream_open(sd_event_source_get_event(source), fd, &server->stream_config, server);
	*vec_push(&server->clients) = client;
	if (server->config->accepted)
		server->config->accepted(server->context, client.stream, &client.caller);
	server_make_room(server);
	return 0;
}

struct server *server_open(sd_event *loop, int fd, const struct server_config *config,
			   void *context)
{
	struct server *server;

	if (listen(fd, SOMAXCONN)) {
		close(fd);
		return NULL;
	}
	server = xcalloc(1, sizeof(*server));
	*server = (struct server){
		.config = config,
		.stream_config = { config->max_request, CLIENT_TIMEOUT, server_heard,
				   config->refused ? server_refused : NULL, server_ended },
		.context = context,
		.listener = loop_watch(loop, fd, server_accept, server),
	};
	return server;
}

void server_close(struct server *server)
{
	if (!server)
		return;
	vec_for_each(client, &server->clients)
		stream_close(client->stream);
	vec_free(&server->clients);
	sd_event_source_disable_unref(server->listener);
	free(server);
}

bool server_is_idle(const struct server *server)
{
	return !server || !server->clients.n;
}
