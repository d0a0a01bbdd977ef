// SPDX-License-Identifier: GPL-2.0-only
#include "base/addr.h"

#include <arpa/inet.h>

static const uint8_t mapped_prefix[12] = { [10] = 0xff, 0xff };

int addr_family(const struct addr *addr)
{
	return memcmp(addr->bytes, mapped_prefix, sizeof(mapped_prefix)) ? AF_INET6 : AF_INET;
}

bool addr_is_routable(const struct addr *addr)
{
	const uint8_t *v4 = addr->bytes + sizeof(mapped_prefix);
	struct in6_addr v6;

	if (addr_family(addr) == AF_INET)
		return v4[0] && v4[0] != IN_LOOPBACKNET && v4[0] < 224 &&
		       (v4[0] != 169 || v4[1] != 254);
	memcpy(&v6, addr, sizeof(v6));
	return !IN6_IS_ADDR_UNSPECIFIED(&v6) && !IN6_IS_ADDR_LOOPBACK(&v6) &&
	       !IN6_IS_ADDR_LINKLOCAL(&v6) && !IN6_IS_ADDR_MULTICAST(&v6);
}

unsigned int addr_common_bits(const struct addr *a, const struct addr *b)
{
	unsigned int bits = 0;

	while (bits < GID_BITS && !((a->bytes[bits / 8] ^ b->bytes[bits / 8]) & 0x80 >> bits % 8))
		bits++;
	return bits;
}

struct addr addr_from_raw(int family, const void *raw)
{
	size_t skip = family == AF_INET ? sizeof(mapped_prefix) : 0;
	struct addr addr;

	memcpy(addr.bytes, mapped_prefix, skip);
	memcpy(addr.bytes + skip, raw, sizeof(addr) - skip);
	return addr;
}

static const void *addr_raw(const struct addr *addr)
{
	return addr->bytes + (addr_family(addr) == AF_INET ? sizeof(mapped_prefix) : 0);
}

bool addr_parse(struct addr *addr, const char *text)
{
	int family = strchr(text, ':') ? AF_INET6 : AF_INET;
	struct in6_addr raw;

	if (inet_pton(family, text, &raw) != 1)
		return false;
	*addr = addr_from_raw(family, &raw);
	return true;
}

struct addr_text addr_format(const struct addr *addr)
{
	struct addr_text out;

	inet_ntop(addr_family(addr), addr_raw(addr), out.text, sizeof(out.text));
	return out;
}

struct addr addr_from_sockaddr(const struct sockaddr *sa)
{
	if (sa->sa_family == AF_INET)
		return addr_from_raw(AF_INET, &((const struct sockaddr_in *)sa)->sin_addr);
	return addr_from_raw(AF_INET6, &((const struct sockaddr_in6 *)sa)->sin6_addr);
}

socklen_t addr_to_sockaddr(const struct addr *addr, uint16_t port, union sockaddr_any *sa)
{
	if (addr_family(addr) == AF_INET) {
		sa->in = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
		memcpy(&sa->in.sin_addr, addr_raw(addr), sizeof(sa->in.sin_addr));
		return sizeof(sa->in);
	}
	sa->in6 = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
	memcpy(&sa->in6.sin6_addr, addr, sizeof(*addr));
	return sizeof(sa->in6);
}
