/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_TRACE_PACKET_H
#define ROCEMP_FORMATS_TRACE_PACKET_H

#include <stddef.h>

#include "base/addr.h"

#define TRACE_PACKET_MAX 64
#define TRACE_REPLY_MAX (8 + TRACE_PACKET_MAX)
/* The longest ICMP error, with its extensions. */
#define TRACE_ERROR_MAX 1280
/* UD SEND Only, in the first byte after the UDP header. The next three are 0. */
#define TRACE_OPCODE 0x64

struct trace_packet {
	struct addr src, dst;
	uint16_t src_port, dst_port;
	uint16_t id; /* not 0 */
	uint8_t ttl;
	uint8_t traffic_class, priority; /* as in struct datagram_header; not read from a reply */
	bool no_label; /* in IPv6; otherwise it has the flow label that gives its source port */
	uint32_t qpn; /* 0 unless it is to expire on the way; not read from a reply */
};

enum trace_verdict {
	TRACE_EXPIRED,
	TRACE_ARRIVED,
	TRACE_REFUSED
};

/* What an agent on a bond puts in the last two bytes of the ICMP header, which are otherwise 0. */
struct trace_arrival {
	uint8_t member; /* by which the probe came, counted from 1 */
	uint8_t up; /* a bit for each member that has its carrier */
};

struct trace_reply {
	enum trace_verdict verdict;
	struct trace_packet probe; /* as quoted: the TTL is what was left of it */
	struct trace_arrival arrival;
	char interface[64]; /* by which the probe came in, if a switch tells that; any bytes */
};

/* Builds a probe from its IP header on, and gives its length. */
size_t trace_packet_build(uint8_t buf[TRACE_PACKET_MAX], const struct trace_packet *packet);
/*
 * If @probe is one, and for @local, builds the ICMP message that answers it, and gives its length
 * and @sender. Otherwise it gives 0.
 */
size_t trace_packet_answer(uint8_t buf[TRACE_REPLY_MAX], struct addr *sender,
			   const struct addr *local, struct trace_arrival arrival,
			   const uint8_t *probe, size_t len);
/* Takes what a raw ICMP socket of @family read. False unless it is an error about a UDP packet. */
bool trace_packet_parse(struct trace_reply *reply, int family, const uint8_t *buf, size_t len);

#endif
