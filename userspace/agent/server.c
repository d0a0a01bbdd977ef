// SPDX-License-Identifier: GPL-2.0-only
#include "agent/server.h"

#include <sys/socket.h>
#include <unistd.h>

#include "lib/loop.h"
#include "lib/text.h"
#include "lib/util.h"

#define CLIENT_TIMEOUT (10 * USEC_PER_SEC)

struct client {
	struct stream *stream;
	bool subscribed;
};

struct server {
	const struct server_config *config;
	struct stream_config stream_config;
	void *context;
	sd_event_source *listener;
	VEC(struct client) clients;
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
		result = server->config->answer(server->context, stream, request, &err);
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

	server->config->refused(server->context, stream);
	stream_send(stream, json_pack("{si ss}", "version", server->config->version, "error",
				      "the request lacks this agent's key"));
	stream_finish(stream);
}

static void server_ended(void *context, struct stream *stream, int error)
{
	struct server *server = context;
	struct client *client = server_client(server, stream);

	*client = server->clients.at[--server->clients.n];
	sd_event_source_set_enabled(server->listener, SD_EVENT_ON);
}

static int server_accept(sd_event_source *source, int listener, uint32_t events, void *context)
{
	struct server *server = context;
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct stream *stream;

	if (fd < 0)
		return 0;
	stream = stream_open(sd_event_source_get_event(source), fd, &server->stream_config, server);
	vec_push(&server->clients)->stream = stream;
	if (server->config->accepted)
		server->config->accepted(server->context, stream);
	if (server->clients.n == server->config->max_clients)
		sd_event_source_set_enabled(source, SD_EVENT_OFF);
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
