// SPDX-License-Identifier: GPL-2.0-only
#include "linux/sock.h"
#include "linux/sys/random.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PORT_START_FILE "/proc/sys/net/ipv4/ip_unprivileged_port_start"

/* @reuse is SO_REUSEADDR, SO_REUSEPORT or 0. */
static int sock_bind(int type, int protocol, unsigned int ifindex, const union sockaddr_any *sa,
		     socklen_t len, int reuse)
{
	int fd = socket(sa->sa.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol), on = 1;

	if (fd < 0)
		return -1;
	if (setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &ifindex, sizeof(ifindex)) ||
	    (reuse && setsockopt(fd, SOL_SOCKET, reuse, &on, sizeof(on))) ||
	    bind(fd, &sa->sa, len)) {
		close(fd);
		return -1;
	}
	return fd;
}

int sock_open(int type, int protocol, unsigned int ifindex, const struct addr *local, uint16_t port)
{
	union sockaddr_any sa;
	socklen_t len = addr_to_sockaddr(local, port, &sa);

	return sock_bind(type, protocol, ifindex, &sa, len,
			 type == SOCK_STREAM && port ? SO_REUSEADDR : 0);
}

/* SO_REUSEPORT shares a port among the sockets of one user alone. */
static int sock_connect_from(unsigned int ifindex, const struct addr *local, uint16_t local_port,
			     const struct addr *remote, uint16_t port)
{
	union sockaddr_any sa;
	socklen_t len = addr_to_sockaddr(local, local_port, &sa);
	int fd = sock_bind(SOCK_STREAM, 0, ifindex, &sa, len, local_port ? SO_REUSEPORT : 0);

	if (fd < 0)
		return -1;
	len = addr_to_sockaddr(remote, port, &sa);
	if (!connect(fd, &sa.sa, len) || errno == EINPROGRESS)
		return fd;
	close(fd);
	/* Here it means that this port already has a connection to there. */
	if (errno == EADDRNOTAVAIL)
		errno = EAGAIN;
	return -1;
}

int sock_connect(unsigned int ifindex, const struct addr *local, const struct addr *remote,
		 uint16_t port)
{
	return sock_connect_from(ifindex, local, 0, remote, port);
}

int sock_connect_as_root(unsigned int ifindex, const struct addr *local, const struct addr *remote,
			 uint16_t port)
{
	/* A random port gives each try another chance of a live path. */
	uint32_t first = random_u64();
	bool busy = false;

	for (uint32_t i = 0; i < SOCK_ROOT_PORTS; i++) {
		uint16_t local_port = SOCK_ROOT_PORT_MIN + (first + i) % SOCK_ROOT_PORTS;
		int fd = sock_connect_from(ifindex, local, local_port, remote, port);

		if (fd >= 0 || (errno != EAGAIN && errno != EADDRINUSE))
			return fd;
		busy |= errno == EAGAIN;
	}
	errno = busy ? EAGAIN : EADDRINUSE;
	return -1;
}

bool sock_port_is_open_to_all(uint16_t port)
{
	FILE *file = fopen(PORT_START_FILE, "re");
	char text[sizeof("65535\n")];
	bool closed = file && fgets(text, sizeof(text), file) && strtoul(text, NULL, 10) > port;

	if (file)
		fclose(file);
	return !closed;
}

int sock_reserve(int family, uint16_t port)
{
	union sockaddr_any sa = { .in = { .sin_family = AF_INET, .sin_port = htons(port) } };

	if (family == AF_INET6)
		sa.in6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	return sock_bind(SOCK_STREAM, 0, 0, &sa, sizeof(sa), SO_REUSEPORT);
}
