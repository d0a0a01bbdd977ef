// SPDX-License-Identifier: GPL-2.0-only
#include "linux/stream.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "linux/sys/loop.h"
#include "base/util.h"

#define READ_CHUNK 16384
#define MAX_BACKLOG (1 << 20)

struct stream {
	const struct stream_config *config;
	void *context;
	sd_event_source *io, *timer;
	VEC(char) in;
	VEC(char) out;
	size_t sent;
	bool has_heard, finishing;
	bool timed; /* a deadline is running */
	int error;
	struct msg_auth auth;
};

static int stream_fd(const struct stream *stream)
{
	return sd_event_source_get_io_fd(stream->io);
}

void stream_close(struct stream *stream)
{
	if (!stream)
		return;
	sd_event_source_disable_unref(stream->io);
	sd_event_source_disable_unref(stream->timer);
	vec_free(&stream->in);
	vec_free(&stream->out);
	free(stream);
}

/* Progress does not move a deadline, or a peer could hold its place by a byte now and then. */
static void stream_wait(struct stream *stream)
{
	bool busy = stream->out.n || stream->finishing, waits = busy || !stream->has_heard;

	sd_event_source_set_io_events(stream->io, EPOLLIN | (busy ? EPOLLOUT : 0));
	if (stream->error)
		loop_arm(stream->timer, 0);
	else if (!waits)
		sd_event_source_set_enabled(stream->timer, SD_EVENT_OFF);
	else if (!stream->timed)
		loop_arm(stream->timer, stream->config->timeout);
	stream->timed = waits;
}

static int stream_append(const char *text, size_t len, void *context)
{
	struct stream *stream = context;

	while (len--)
		*vec_push(&stream->out) = *text++;
	return 0;
}

void stream_authenticate(struct stream *stream, const struct msg_auth *auth)
{
	stream->auth = *auth;
}

static void stream_append_line(struct stream *stream, const json_t *message)
{
	size_t start = stream->out.n;
	char tail[MSG_AUTH_LENGTH];

	json_dump_callback(message, stream_append, stream, JSON_COMPACT);
	if (stream->auth.key.present && stream->out.n > start) {
		msg_auth_make(&stream->auth, stream->out.at + start, --stream->out.n - start, tail);
		stream_append(tail, sizeof(tail), stream);
	}
	stream_append("\n", 1, stream);
}

void stream_send(struct stream *stream, json_t *message)
{
	if (stream->out.n > MAX_BACKLOG)
		stream->error = ENOBUFS;
	else
		stream_append_line(stream, message);
	json_decref(message);
	stream_wait(stream);
}

void stream_finish(struct stream *stream)
{
	stream->finishing = true;
	stream_wait(stream);
}

static int stream_write(struct stream *stream)
{
	ssize_t len = send(stream_fd(stream), stream->out.at + stream->sent,
			   stream->out.n - stream->sent, MSG_NOSIGNAL);

	if (len < 0)
		return errno == EAGAIN ? 0 : errno;
	stream->sent += len;
	if (stream->sent == stream->out.n)
		stream->sent = stream->out.n = 0;
	return 0;
}

/* The answer carries no proof: nothing is signed for a stranger. */
static int stream_refuse(struct stream *stream)
{
	if (!stream->config->refused)
		return EKEYREJECTED;
	stream->auth = (struct msg_auth){};
	stream->has_heard = true;
	stream->config->refused(stream->context, stream);
	return 0;
}

static int stream_read(struct stream *stream)
{
	char chunk[READ_CHUNK];
	ssize_t len = recv(stream_fd(stream), chunk, sizeof(chunk), 0);
	json_t *message;

	if (len < 0)
		return errno == EAGAIN ? 0 : errno;
	if (!len)
		return ECONNRESET;
	if (stream->has_heard)
		return EBADMSG;
	if (stream->in.n + len > stream->config->max_message)
		return EMSGSIZE;
	for (ssize_t i = 0; i < len; i++)
		*vec_push(&stream->in) = chunk[i];
	if (!memchr(chunk, '\n', len))
		return 0;
	if (stream->auth.key.present &&
	    !msg_auth_check(&stream->auth, stream->in.at, stream->in.n - 1))
		return stream_refuse(stream);
	message = json_loadb(stream->in.at, stream->in.n, 0, NULL);
	vec_free(&stream->in);
	if (!message)
		return EBADMSG;
	stream->has_heard = true;
	stream->timed = false;
	stream->config->heard(stream->context, stream, message);
	json_decref(message);
	return 0;
}

static void stream_end(struct stream *stream, int error)
{
	stream->config->ended(stream->context, stream, error);
	stream_close(stream);
}

static int stream_ready(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct stream *stream = context;
	int error = events & ~EPOLLOUT ? stream_read(stream) : 0;

	if (!error && stream->out.n)
		error = stream_write(stream);
	if (error || (stream->finishing && !stream->out.n))
		stream_end(stream, error);
	else
		stream_wait(stream);
	return 0;
}

static int stream_expired(sd_event_source *source, uint64_t usec, void *context)
{
	struct stream *stream = context;

	stream_end(stream, stream->error ?: stream->out.n ? ETIMEDOUT : ENODATA);
	return 0;
}

struct stream *stream_open(sd_event *loop, int fd, const struct stream_config *config,
			   void *context)
{
	struct stream *stream = xcalloc(1, sizeof(*stream));

	stream->config = config;
	stream->context = context;
	stream->io = loop_watch(loop, fd, stream_ready, stream);
	stream->timer = loop_timer(loop, stream_expired, stream);
	/* What arrived in time is read first, even if this process was too busy to read it then. */
	sd_event_source_set_priority(stream->timer, SD_EVENT_PRIORITY_NORMAL + 1);
	stream_wait(stream);
	return stream;
}
