/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_SERVER_H
#define ROCEMP_LINUX_SERVER_H

#include <stdbool.h>

#include "linux/stream.h"
#include "base/error.h"

struct server;

enum admission {
	ADMIT_NOT, /* the connection is closed unread */
	ADMIT_IF_ROOM, /* it loses its place when the server is full */
	ADMIT_FULLY
};

struct server_config {
	unsigned int version; /* of requests and replies */
	unsigned int max_clients; /* more wait their turn */
	size_t max_request;
	/* Optional, for TCP. An address may have @max_per_caller clients of each admission. */
	enum admission (*admit)(void *context, const struct addr *caller, uint16_t port);
	unsigned int max_per_caller;
	/* Optional: called for each new client, and for each whose request lacks the key. */
	void (*accepted)(void *context, struct stream *client, const struct addr *caller);
	void (*refused)(void *context, const struct addr *caller);
	/* Gives the result, or NULL with @err set. */
	json_t *(*answer)(void *context, struct stream *client, const struct addr *caller,
			  json_t *request, struct error *err);
};

/*
 * Answers one request a connection, with {"version", "result"} or {"version", "error"}. Owns @fd,
 * which is bound. Gives NULL with errno set.
 */
struct server *server_open(sd_event *loop, int fd, const struct server_config *config,
			   void *context);
void server_close(struct server *server);
/* Whether every reply has been sent. @server may be NULL. */
bool server_is_idle(const struct server *server);

/* Called while answering: the client stays connected, and gets all that is published. */
void server_subscribe(struct server *server, struct stream *client);
bool server_has_subscribers(const struct server *server);
/* Takes the reference. */
void server_publish(struct server *server, json_t *message);

#endif
