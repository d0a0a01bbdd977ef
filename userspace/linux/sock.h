/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_SOCK_H
#define ROCEMP_LINUX_SOCK_H

#include "base/addr.h"

/* A non-blocking socket, bound to a device and an address. Gives -1 with errno set. */
int sock_open(int type, int protocol, unsigned int ifindex, const struct addr *local,
	      uint16_t port);

/* Privileged TCP ports that IANA has not assigned. Only root can call from one. */
#define SOCK_ROOT_PORT_MIN 956
#define SOCK_ROOT_PORTS 32

static inline bool sock_is_root_port(uint16_t port)
{
	return port >= SOCK_ROOT_PORT_MIN && port < SOCK_ROOT_PORT_MIN + SOCK_ROOT_PORTS;
}

/*
 * Starts a TCP connection from one of those ports, which connections to other hosts share. Gives -1
 * with errno set: EACCES without CAP_NET_BIND_SERVICE, and EAGAIN while all are in use to @remote.
 */
int sock_connect_as_root(unsigned int ifindex, const struct addr *local, const struct addr *remote,
			 uint16_t port);
/* Likewise from any port. */
int sock_connect(unsigned int ifindex, const struct addr *local, const struct addr *remote,
		 uint16_t port);

/* Whether net.ipv4.ip_unprivileged_port_start lets any user bind the port. */
bool sock_port_is_open_to_all(uint16_t port);
/*
 * A socket that keeps other users from binding the port, on any address. Gives -1 with errno set.
 */
int sock_reserve(int family, uint16_t port);

#endif
