/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_STREAM_H
#define ROCEMP_LINUX_STREAM_H

#include <jansson.h>
#include <stddef.h>
#include <systemd/sd-event.h>

#include "linux/msg_auth.h"

/* A connection that hears one line of JSON and sends any number, and never blocks. */
struct stream;

struct stream_config {
	size_t max_message;
	/*
	 * In microseconds: until the whole line is heard, and again until all that waits is sent.
	 */
	uint64_t timeout;
	/* @message is borrowed. */
	void (*heard)(void *context, struct stream *stream, json_t *message);
	/* In place of heard(), for a line that lacks the key. Without it, that ends the stream. */
	void (*refused)(void *context, struct stream *stream);
	/*
	 * The stream is gone on return. @error is an errno, or 0 after stream_finish(). A deadline
	 * gives ENODATA if all was sent, which shows that the connection was made, or else
	 * ETIMEDOUT.
	 */
	void (*ended)(void *context, struct stream *stream, int error);
};

/* Owns @fd, which may still be connecting. The callbacks come from the loop alone. */
struct stream *stream_open(sd_event *loop, int fd, const struct stream_config *config,
			   void *context);
/*
 * Authenticates the one line each way, if @auth has a key. A bad line from the peer is
 * EKEYREJECTED.
 */
void stream_authenticate(struct stream *stream, const struct msg_auth *auth);
/* Takes the reference. A reader that falls far behind is cut off. */
void stream_send(struct stream *stream, json_t *message);
/* Ends it once all has been sent. */
void stream_finish(struct stream *stream);
/* Ends it now, with no callback. Not for use within one. */
void stream_close(struct stream *stream);

#endif
