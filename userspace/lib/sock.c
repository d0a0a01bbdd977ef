// SPDX-License-Identifier: GPL-2.0-only
#include "lib/sock.h"

#include <unistd.h>

int sock_open(int type, int protocol, unsigned int ifindex, const struct addr *local, uint16_t port)
{
	int fd = socket(addr_family(local), type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
	int reuse = type == SOCK_STREAM && port;
	union sockaddr_any sa;
	socklen_t len = addr_to_sockaddr(local, port, &sa);

	if (fd < 0)
		return -1;
	if (setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &ifindex, sizeof(ifindex)) ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) ||
	    bind(fd, &sa.sa, len)) {
		close(fd);
		return -1;
	}
	return fd;
}
