// SPDX-License-Identifier: GPL-2.0-only
/*
 * A host's ICMP errors have no ports, so they all take one path, and that may be dead. The resets
 * with which it refuses TCP connections take any path. Once one has shown that the peer is there,
 * the TTL goes up from 1 until a connection is refused again.
 */
#include <errno.h>
#include <unistd.h>

#include "linux/io.h"
#include "linux/sock.h"
#include "linux/sys/netns.h"
#include "model/path.h"

#define TRY_GAP (250 * USEC_PER_MSEC)
#define MAX_TRIES 24
/* A switch's own errors may take that dead path too. The peer would have refused one of these. */
#define TRIES_A_HOP 12

struct knock {
	struct knock_config config;
	sd_event_source *timer; /* NULL once it has ended */
	sd_event_source *socket;
	uint8_t ttl; /* 0 until the peer has answered at all */
	uint32_t nr_tries; /* at that TTL */
};

static void knock_stop(struct knock *knock)
{
	knock->socket = sd_event_source_disable_unref(knock->socket);
	knock->timer = sd_event_source_disable_unref(knock->timer);
}

/* @error is the outcome of a connection. Any that says nothing is left to the timer. */
static void knock_hear(struct knock *knock, int error)
{
	bool arrived = !error || error == ECONNREFUSED;

	if (arrived && knock->ttl) {
		struct addr peer = knock->config.peer; /* found() may close the knock */

		knock_stop(knock);
		knock->config.found(knock->config.context, &peer, knock->ttl - 1);
	} else if (arrived || (error == EHOSTUNREACH && knock->ttl)) {
		knock->ttl++;
		knock->nr_tries = 0;
		loop_arm(knock->timer, 0);
	}
}

static int knock_ready(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct knock *knock = context;
	socklen_t len = sizeof(int);
	int error;

	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len))
		error = errno;
	knock->socket = sd_event_source_disable_unref(knock->socket);
	knock_hear(knock, error);
	return 0;
}

static int socket_set_ttl(int fd, int family, int ttl)
{
	if (family == AF_INET)
		return setsockopt(fd, SOL_IP, IP_TTL, &ttl, sizeof(ttl));
	return setsockopt(fd, SOL_IPV6, IPV6_UNICAST_HOPS, &ttl, sizeof(ttl));
}

/* Each try has a new source port. Gives -1 on failure. */
static int knock_connect(const struct knock *knock)
{
	NETNS_SCOPE(knock->config.nic->netns);
	const struct nic *nic = knock->config.nic;
	int fd = sock_open(SOCK_STREAM, 0, nic->ifindex, nic_addr(nic, &knock->config.peer), 0);
	union sockaddr_any sa;
	socklen_t len = addr_to_sockaddr(&knock->config.peer, knock->config.port, &sa);

	if (fd < 0)
		return -1;
	if ((!knock->ttl || !socket_set_ttl(fd, sa.sa.sa_family, knock->ttl)) &&
	    (!connect(fd, &sa.sa, len) || errno == EINPROGRESS))
		return fd;
	close(fd);
	return -1;
}

static int knock_try(sd_event_source *timer, uint64_t usec, void *context)
{
	struct knock *knock = context;
	int fd = -1;

	knock->socket = sd_event_source_disable_unref(knock->socket);
	if (knock->ttl && knock->nr_tries == TRIES_A_HOP) {
		knock->ttl++;
		knock->nr_tries = 0;
	}
	if (knock->nr_tries++ < MAX_TRIES && knock->ttl <= PATH_MAX_HOPS + 1)
		fd = knock_connect(knock);
	if (fd < 0) {
		knock_stop(knock);
		return 0;
	}
	/* A refusal is an error on the socket, which wakes any watcher. */
	knock->socket = loop_watch(sd_event_source_get_event(timer), fd, knock_ready, knock);
	loop_arm(timer, TRY_GAP);
	return 0;
}

struct knock *linux_knock_open(struct io *io, const struct knock_config *config)
{
	struct knock *knock = xcalloc(1, sizeof(*knock));

	knock->config = *config;
	knock->timer = loop_timer(linux_of(io)->loop, knock_try, knock);
	loop_arm(knock->timer, 0);
	return knock;
}

enum knock_state linux_knock_state(const struct knock *knock)
{
	if (!knock->timer)
		return KNOCK_ENDED;
	return knock->ttl ? KNOCK_ANSWERED : KNOCK_ASKING;
}

void linux_knock_close(struct knock *knock)
{
	if (knock)
		knock_stop(knock);
	free(knock);
}
