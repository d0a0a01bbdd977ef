/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_PACKET_H
#define ROCEMP_PACKET_H

/* The parser is also built for fuzzing, against a stand-in for these. */
#ifdef __KERNEL__
#include <linux/bitops.h>
#include <linux/in6.h>
#include <linux/skbuff.h>
#endif

#define ROCEMP_PSN_BITS 24

/* The two directions of work on an RC QP, each with its own PSNs. */
enum rocemp_stream {
	ROCEMP_REQUESTS,
	ROCEMP_RESPONSES,
	ROCEMP_NR_STREAMS,
};

/* The headers of a RoCEv2 RC packet. */
struct rocemp_packet {
	struct in6_addr saddr, daddr;
	enum rocemp_stream stream;
	u32 dest_qpn;
	u32 psn;
	u32 read_len; /* the bytes that a READ request asks for; otherwise 0 */
	u8 opcode;
	bool nak;
	bool sprayed; /* its sender says that it may have overtaken others */
};

/* Reads from the network header on. False for anything else than a whole RC packet. */
bool rocemp_packet_parse(struct rocemp_packet *packet, const struct sk_buff *skb);

/* How far PSN @a is after @b. Bits above the PSN's own are ignored. */
static inline s32 rocemp_psn_diff(u32 a, u32 b)
{
	return sign_extend32(a - b, ROCEMP_PSN_BITS - 1);
}

#endif
