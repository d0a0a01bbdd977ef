/* SPDX-License-Identifier: GPL-2.0-only */
/* UDP packets for a raw socket, which alone lets each have a source port of its own. */
#ifndef ROCEMP_BASE_DATAGRAM_H
#define ROCEMP_BASE_DATAGRAM_H

#include <stddef.h>

#include "base/addr.h"

#define DATAGRAM_UDP_HEADER 8

struct datagram_header {
	struct addr src, dst;
	uint16_t src_port, dst_port;
	uint16_t id; /* IPv4 */
	uint32_t label; /* IPv6 */
	uint8_t ttl, traffic_class;
	uint8_t priority; /* for the socket to put in a VLAN tag */
};

/* The length of the IP and UDP headers. */
size_t datagram_headers(int family);
/* Writes the headers before the payload, which is in place. @len counts both, and is even. */
void datagram_seal(uint8_t *packet, size_t len, const struct datagram_header *header);

#endif
