// SPDX-License-Identifier: GPL-2.0-only
#include "cli/resolve.h"

#include <netdb.h>

int resolve_host(struct addr *addr, const char *host, int family, struct error *err)
{
	struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_DGRAM }, *list;
	int ret;

	if (addr_parse(addr, host))
		return 0;
	/* The resolver would read "17" as 0.0.0.17, and "10.1" as 10.0.0.1. */
	if (!host[strspn(host, "0123456789.")])
		return error_set(err, "'%.64s' is no host name or address; give its RoCE address",
				 host);
	ret = getaddrinfo(host, NULL, &hints, &list);
	if (ret)
		return error_set(err, "cannot resolve '%.253s': %s; give its RoCE address", host,
				 gai_strerror(ret));
	*addr = (struct addr){};
	/* The resolver's order differs from host to host, and all must agree. */
	for (const struct addrinfo *info = list; info; info = info->ai_next) {
		struct addr found = addr_from_sockaddr(info->ai_addr);

		if (addr_is_routable(&found) &&
		    (addr_is_none(addr) || addr_compare(&found, addr) < 0))
			*addr = found;
	}
	freeaddrinfo(list);
	if (addr_is_none(addr))
		return error_set(err, "'%.253s' has no routable address; give its RoCE address",
				 host);
	return 0;
}

bool resolve_names(const char *host, const struct addr *addr)
{
	struct addrinfo hints = { .ai_socktype = SOCK_DGRAM }, *list;
	bool named = false;

	if (getaddrinfo(host, NULL, &hints, &list))
		return false;
	for (const struct addrinfo *info = list; info; info = info->ai_next) {
		struct addr found = addr_from_sockaddr(info->ai_addr);

		named |= addr_equal(&found, addr);
	}
	freeaddrinfo(list);
	return named;
}
