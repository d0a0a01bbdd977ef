/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_BASE_ADDR_H
#define ROCEMP_BASE_ADDR_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define GID_BITS 128

/* An IP address in the form of a RoCEv2 GID: IPv4 is mapped to ::ffff:a.b.c.d. Zero is none. */
struct addr {
	uint8_t bytes[16];
};

union sockaddr_any {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

struct addr_text {
	char text[INET6_ADDRSTRLEN];
};

bool addr_parse(struct addr *addr, const char *text);
struct addr_text addr_format(const struct addr *addr);
/* Valid until the end of the calling expression. */
#define addr_str(addr) (addr_format(addr).text)

int addr_family(const struct addr *addr);
/* Whether it can name one host beyond the local link. */
bool addr_is_routable(const struct addr *addr);
/* The length of the prefix that they share. */
unsigned int addr_common_bits(const struct addr *a, const struct addr *b);
/* @raw is 4 bytes for AF_INET and 16 for AF_INET6. */
struct addr addr_from_raw(int family, const void *raw);
struct addr addr_from_sockaddr(const struct sockaddr *sa);
socklen_t addr_to_sockaddr(const struct addr *addr, uint16_t port, union sockaddr_any *sa);

static inline int addr_compare(const struct addr *a, const struct addr *b)
{
	return memcmp(a, b, sizeof(*a));
}

static inline bool addr_equal(const struct addr *a, const struct addr *b)
{
	return !addr_compare(a, b);
}

static inline bool addr_is_none(const struct addr *addr)
{
	return addr_equal(addr, &(struct addr){});
}

#endif
