/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LIB_SOCK_H
#define ROCEMP_LIB_SOCK_H

#include "lib/addr.h"

/* A non-blocking socket, bound to a device and an address. Gives -1 with errno set. */
int sock_open(int type, int protocol, unsigned int ifindex, const struct addr *local,
	      uint16_t port);

#endif
