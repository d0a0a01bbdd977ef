/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the headers of a RoCEv2 packet, at tc and XDP alike. */
#ifndef ROCEMP_BPF_ROCE_PARSE_H
#define ROCEMP_BPF_ROCE_PARSE_H

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "bpf/compat.h"
#include "bpf/icrc_table.h"
#include "bpf/packet_abi.h"

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define ROCE_UDP_PORT 4791
#define ROCE_PSN_MASK 0xffffff
#define ROCE_ICRC_LEN 4
#define VLAN_LEN 4
#define VLAN_MAX_TAGS 2
#define IP_MF 0x2000
#define IP_OFFSET 0x1fff

enum roce_opcode {
	ROCE_SEND_FIRST = 0x00,
	ROCE_SEND_MIDDLE = 0x01,
	ROCE_SEND_LAST = 0x02,
	ROCE_SEND_LAST_IMM = 0x03,
	ROCE_WRITE_FIRST = 0x06,
	ROCE_WRITE_MIDDLE = 0x07,
	ROCE_WRITE_LAST = 0x08,
	ROCE_WRITE_LAST_IMM = 0x09,
	ROCE_READ_REQUEST = 0x0c,
	ROCE_READ_FIRST = 0x0d,
	ROCE_READ_MIDDLE = 0x0e,
	ROCE_READ_LAST = 0x0f,
	ROCE_READ_ONLY = 0x10,
	ROCE_ACK = 0x11,
	ROCE_ATOMIC_ACK = 0x12,
	ROCE_COMPARE_SWAP = 0x13,
	ROCE_FETCH_ADD = 0x14,
	ROCE_SEND_LAST_INV = 0x16,
	ROCE_RC_MAX = 0x1f,
	ROCE_CNP = 0x81,
};

/* Sets of RC opcodes. */
#define OP(name) (1U << ROCE_##name)
#define OPS_RESPONSE                                                                  \
	(OP(READ_FIRST) | OP(READ_MIDDLE) | OP(READ_LAST) | OP(READ_ONLY) | OP(ACK) | \
	 OP(ATOMIC_ACK))
#define OPS_ANSWERED (OP(READ_REQUEST) | OP(COMPARE_SWAP) | OP(FETCH_ADD))
#define OPS_MIDDLE (OP(SEND_MIDDLE) | OP(WRITE_MIDDLE) | OP(READ_MIDDLE))
#define OPS_NOT_LAST (OPS_MIDDLE | OP(SEND_FIRST) | OP(WRITE_FIRST) | OP(READ_FIRST))
#define OPS_NOT_FIRST                                                                          \
	(OPS_MIDDLE | OP(SEND_LAST) | OP(SEND_LAST_IMM) | OP(SEND_LAST_INV) | OP(WRITE_LAST) | \
	 OP(WRITE_LAST_IMM) | OP(READ_LAST))

/* An AETH's syndrome: its top bits are 0 for an ACK, and otherwise say what kind of NAK it is. */
#define AETH_NAK_MASK 0x60
#define AETH_NAK_SEQUENCE 0x60

struct roce_headers {
	struct udphdr udp;
	__u8 opcode;
	__u8 flags; /* the low four bits are the version */
	__be16 pkey;
	__be32 qpn;
	__be32 psn; /* the top bit asks for an ACK */
	__u8 next[4]; /* an AETH, if there is one; at least the ICRC */
};

#define ROCE_MAX_HEADERS \
	(ETH_HLEN + VLAN_MAX_TAGS * VLAN_LEN + sizeof(struct ipv6hdr) + sizeof(struct roce_headers))
/* All that is not payload in a packet with no extension header. */
#define ROCE_OVERHEAD sizeof(struct roce_headers)

struct roce_packet {
	struct packet_key to;
	__u32 from[4];
	__u32 psn;
	__u32 op; /* OP() of an RC opcode, otherwise 0 */
	__u32 offset, length; /* of the UDP datagram */
	__u16 port;
	__u16 foreign_port; /* the destination port, if it is not RoCE's */
	__u8 opcode;
	__u8 ack_request;
	__u8 syndrome;
	__u8 tclass;
	__u8 ipv6;
	__u8 checksummed;
};

/* Results besides the counters that say why a packet is not one to steer. */
enum {
	PARSE_OK = -1,
	PARSE_SHORT = -2
};

static __always_inline void gid_from_ipv4(__u32 *gid, __be32 addr)
{
	gid[0] = 0;
	gid[1] = 0;
	gid[2] = bpf_htonl(0xffff);
	gid[3] = addr;
}

static __always_inline void gid_copy(__u32 *to, const __u32 *from)
{
	to[0] = from[0];
	to[1] = from[1];
	to[2] = from[2];
	to[3] = from[3];
}

static __always_inline bool gid_equal(const __u32 *a, const __u32 *b)
{
	return !((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]));
}

/* p->length is what the IP header says. */
static __always_inline int roce_parse_udp(struct roce_packet *p, const struct roce_headers *h,
					  const void *end, bool fragment)
{
	if ((void *)(&h->udp + 1) > end)
		return PARSE_SHORT;
	if (h->udp.dest != bpf_htons(ROCE_UDP_PORT)) {
		p->foreign_port = bpf_ntohs(h->udp.dest);
		return PACKET_NOT_ROCE;
	}
	if (unlikely(fragment))
		return PACKET_FRAGMENT;
	if ((void *)(h + 1) > end)
		return PARSE_SHORT;
	if (unlikely(bpf_ntohs(h->udp.len) != p->length || p->length < ROCE_OVERHEAD ||
		     p->length > ICRC_MAX_LENGTH || p->length % 4 || h->flags & 0xf))
		return PACKET_MALFORMED;

	p->port = bpf_ntohs(h->udp.source);
	p->checksummed = !!h->udp.check;
	p->opcode = h->opcode;
	p->to.qpn = bpf_ntohl(h->qpn) & ROCE_PSN_MASK;
	p->psn = bpf_ntohl(h->psn) & ROCE_PSN_MASK;
	p->ack_request = bpf_ntohl(h->psn) >> 31;
	p->syndrome = h->next[0];
	if (unlikely(p->opcode > ROCE_RC_MAX)) {
		p->op = 0;
		return PACKET_NOT_RC;
	}
	p->op = 1U << p->opcode;
	return PARSE_OK;
}

static __always_inline int roce_parse_ipv4(struct roce_packet *p, const struct iphdr *ip,
					   const void *end)
{
	if ((void *)(ip + 1) > end)
		return PARSE_SHORT;
	/* RoCE allows no IP options. */
	if (ip->protocol != IPPROTO_UDP || ip->version != 4 || ip->ihl != 5)
		return PACKET_NOT_ROCE;
	if (unlikely(ip->frag_off & bpf_htons(IP_OFFSET)))
		return PACKET_FRAGMENT;
	gid_from_ipv4(p->to.addr, ip->daddr);
	gid_from_ipv4(p->from, ip->saddr);
	p->ipv6 = false;
	p->tclass = ip->tos;
	p->offset += sizeof(*ip);
	p->length = bpf_ntohs(ip->tot_len) - sizeof(*ip);
	return roce_parse_udp(p, (void *)(ip + 1), end, ip->frag_off & bpf_htons(IP_MF));
}

static __always_inline int roce_parse_ipv6(struct roce_packet *p, const struct ipv6hdr *ip,
					   const void *end)
{
	if ((void *)(ip + 1) > end)
		return PARSE_SHORT;
	if (ip->nexthdr != IPPROTO_UDP || ip->version != 6)
		return ip->nexthdr == IPPROTO_FRAGMENT ? PACKET_FRAGMENT : PACKET_NOT_ROCE;
	gid_copy(p->to.addr, ip->daddr.s6_addr32);
	gid_copy(p->from, ip->saddr.s6_addr32);
	p->ipv6 = true;
	p->tclass = ip->priority << 4 | ip->flow_lbl[0] >> 4;
	p->offset += sizeof(*ip);
	p->length = bpf_ntohs(ip->payload_len);
	return roce_parse_udp(p, (void *)(ip + 1), end, false);
}

/*
 * Fills all of @p for PARSE_OK and PACKET_NOT_RC, and what the IP header says for any other UDP
 * packet. It does not check that the payload is there.
 */
static __always_inline int roce_parse(struct roce_packet *p, const void *data, const void *end)
{
	const __be16 *type = data + ETH_HLEN - sizeof(*type);

	p->offset = ETH_HLEN;
#pragma unroll
	for (int tags = 0; tags <= VLAN_MAX_TAGS; tags++) {
		if ((void *)(type + 1) > end)
			return PARSE_SHORT;
		if (*type == bpf_htons(ETH_P_IP))
			return roce_parse_ipv4(p, (void *)(type + 1), end);
		if (*type == bpf_htons(ETH_P_IPV6))
			return roce_parse_ipv6(p, (void *)(type + 1), end);
		if (*type != bpf_htons(ETH_P_8021Q) && *type != bpf_htons(ETH_P_8021AD))
			break;
		type += VLAN_LEN / sizeof(*type);
		p->offset += VLAN_LEN;
	}
	return PACKET_NOT_ROCE;
}

#define ctx_data(ctx) ((void *)(long)(ctx)->data)
#define ctx_end(ctx) ((void *)(long)(ctx)->data_end)

/*
 * Functions that are not static, here and in the other headers, are verified once, whoever calls
 * them and from whatever state. That keeps loading quick. Their pointer arguments may be NULL as
 * far as the verifier knows. One that takes the skb stays static, or it would need the kernel's
 * BTF.
 */
static __noinline int roce_parse_pulled(struct __sk_buff *skb, struct roce_packet *p)
{
	int result;

	if (!p || bpf_skb_pull_data(skb, skb->len < ROCE_MAX_HEADERS ? skb->len : ROCE_MAX_HEADERS))
		return PACKET_WRITE_FAILED;
	result = roce_parse(p, ctx_data(skb), ctx_end(skb));
	return result == PARSE_SHORT ? PACKET_MALFORMED : result;
}

static __always_inline int roce_parse_skb(struct roce_packet *p, struct __sk_buff *skb)
{
	int result = roce_parse(p, ctx_data(skb), ctx_end(skb));

	if (unlikely(result == PARSE_SHORT))
		result = roce_parse_pulled(skb, p);
	if (result == PARSE_OK && unlikely(p->offset + p->length > skb->len || skb->gso_size))
		return PACKET_MALFORMED;
	return result;
}

#endif
