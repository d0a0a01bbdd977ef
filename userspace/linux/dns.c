// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reverse look-ups. The C library's resolver blocks, for as long as its servers are silent, so it
 * runs in a thread that nobody waits for. The thread shares no memory with the loop: it reads
 * questions from a socket, and ends when that is closed.
 */
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "linux/io.h"

struct dns {
	sd_event_source *source;
	dns_heard_t *heard;
	void *context;
};

struct dns_answer {
	bool failed;
	char name[NI_MAXHOST];
};

static void *dns_serve(void *context)
{
	int fd = *(int *)context;
	struct addr addr;

	free(context);
	for (;;) {
		ssize_t len = recv(fd, &addr, sizeof(addr), 0);
		struct dns_answer answer = {};
		union sockaddr_any sa;
		int ret;

		if (len < 0 && errno == EINTR)
			continue;
		if (len != sizeof(addr))
			break;
		ret = getnameinfo(&sa.sa, addr_to_sockaddr(&addr, 0, &sa), answer.name,
				  sizeof(answer.name), NULL, 0, NI_NAMEREQD);
		if (ret)
			answer = (struct dns_answer){ .failed = ret != EAI_NONAME };
		send(fd, &answer, sizeof(answer), MSG_NOSIGNAL);
	}
	close(fd);
	return NULL;
}

static int dns_read(sd_event_source *source, int fd, uint32_t events, void *context)
{
	const struct dns *dns = context;
	struct dns_answer answer;
	ssize_t len = recv(fd, &answer, sizeof(answer), MSG_DONTWAIT);

	if (len == sizeof(answer))
		dns->heard(dns->context, answer.failed ? NULL : answer.name);
	else if (!len)
		sd_event_source_set_enabled(source, SD_EVENT_OFF);
	return 0;
}

struct dns *linux_dns_open(struct io *io, dns_heard_t *heard, void *context)
{
	int fds[2], *far;
	pthread_t thread;
	struct dns *dns;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return NULL;
	far = xcalloc(1, sizeof(*far));
	*far = fds[1];
	if (pthread_create(&thread, NULL, dns_serve, far)) {
		free(far);
		close(fds[0]);
		close(fds[1]);
		return NULL;
	}
	pthread_detach(thread);
	dns = xcalloc(1, sizeof(*dns));
	*dns = (struct dns){ loop_watch(linux_of(io)->loop, fds[0], dns_read, dns), heard,
			     context };
	return dns;
}

void linux_dns_close(struct dns *dns)
{
	sd_event_source_disable_unref(dns->source);
	free(dns);
}

bool linux_dns_ask(struct dns *dns, const struct addr *addr)
{
	return send(sd_event_source_get_io_fd(dns->source), addr, sizeof(*addr),
		    MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}
