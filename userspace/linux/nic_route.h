/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_NIC_ROUTE_H
#define ROCEMP_LINUX_NIC_ROUTE_H

#include "base/error.h"
#include "model/nic.h"

/* The device by which a packet leaves, or 0 if it does not. @src may be NULL. */
unsigned int route_way_out(const struct addr *src, const struct addr *dst);
/* Describes @dev or, if that is NULL, the device that the route to @peer takes. */
int nic_discover_towards(struct nic *nic, const char *dev, const struct addr *peer,
			 struct error *err);
/* Fails unless some route, in any table, leads through it to a router. */
int nic_check_gateway(const struct nic *nic, struct error *why);
/* Fails unless packets from its address to @peer leave by it. */
int nic_check_route(const struct nic *nic, const struct addr *peer, struct error *why);

static inline const char *ip_command(const struct addr *addr)
{
	return addr_family(addr) == AF_INET ? "ip" : "ip -6";
}

#endif
