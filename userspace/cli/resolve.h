/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_RESOLVE_H
#define ROCEMP_CLI_RESOLVE_H

#include "base/addr.h"
#include "base/error.h"

/* Takes an address as it is. Of a name's routable addresses it gives the lowest, IPv4 first. */
int resolve_host(struct addr *addr, const char *host, int family, struct error *err);
/* Whether @addr is one of the addresses of @host. */
bool resolve_names(const char *host, const struct addr *addr);

#endif
