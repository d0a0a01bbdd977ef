/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_OBSERVE_TRACE_PACKET_H
#define ROCEMP_OBSERVE_TRACE_PACKET_H

#include <stddef.h>

#include "lib/addr.h"

#define TRACE_PACKET_MAX 64

struct trace_packet {
	struct addr src, dst;
	uint16_t src_port, dst_port;
	uint16_t id; /* not 0 */
	uint8_t ttl;
};

enum trace_verdict {
	TRACE_EXPIRED,
	TRACE_ARRIVED,
	TRACE_REFUSED
};

struct trace_reply {
	enum trace_verdict verdict;
	struct trace_packet probe; /* as quoted: the TTL is what was left of it */
};

/* Builds a probe from its IP header on, and gives its length. */
size_t trace_packet_build(uint8_t buf[TRACE_PACKET_MAX], const struct trace_packet *packet);
/* Takes what a raw ICMP socket of @family read. False unless it is an error about a UDP packet. */
bool trace_packet_parse(struct trace_reply *reply, int family, const uint8_t *buf, size_t len);

#endif
