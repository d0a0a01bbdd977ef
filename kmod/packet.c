// SPDX-License-Identifier: GPL-2.0-only
#ifdef __KERNEL__
#include <linux/udp.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <rdma/ib_pack.h>
#include <rdma/ib_verbs.h>
#endif

#include "packet.h"
#include "uapi/rocemp.h"

#define ROCEMP_QPN_MASK GENMASK(23, 0)
#define ROCEMP_RETH_LEN_OFFSET 12
/* In the AETH's first byte; 0 means ACK. */
#define ROCEMP_SYNDROME_KIND GENMASK(6, 5)

struct rocemp_transport {
	struct udphdr udp;
	u8 opcode;
	u8 flags;
	__be16 pkey;
	__be32 dest_qpn;
	__be32 psn;
	u8 syndrome; /* if an AETH follows; the ICRC at least does */
} __packed;

/* These two return the offset of the UDP header, or -1. */
static int rocemp_packet_parse_ipv4(struct rocemp_packet *packet, const struct sk_buff *skb)
{
	int offset = skb_network_offset(skb);
	struct iphdr copy;
	const struct iphdr *ip = skb_header_pointer(skb, offset, sizeof(copy), &copy);

	if (!ip || ip->protocol != IPPROTO_UDP || ip_is_fragment(ip))
		return -1;
	ipv6_addr_set_v4mapped(ip->saddr, &packet->saddr);
	ipv6_addr_set_v4mapped(ip->daddr, &packet->daddr);
	return offset + ip->ihl * 4;
}

static int rocemp_packet_parse_ipv6(struct rocemp_packet *packet, const struct sk_buff *skb)
{
	int offset = skb_network_offset(skb);
	struct ipv6hdr copy;
	const struct ipv6hdr *ip = skb_header_pointer(skb, offset, sizeof(copy), &copy);

	if (!ip || ip->nexthdr != IPPROTO_UDP)
		return -1;
	packet->saddr = ip->saddr;
	packet->daddr = ip->daddr;
	return offset + sizeof(*ip);
}

static bool rocemp_packet_parse_transport(struct rocemp_packet *packet, const struct sk_buff *skb,
					  int offset)
{
	struct rocemp_transport copy;
	const struct rocemp_transport *head = skb_header_pointer(skb, offset, sizeof(copy), &copy);
	__be32 read_len = 0;

	if (!head || head->udp.dest != htons(ROCE_V2_UDP_DPORT) || head->opcode >= IB_OPCODE_UC)
		return false;
	offset += offsetof(struct rocemp_transport, syndrome);
	if (head->opcode == IB_OPCODE_RC_RDMA_READ_REQUEST &&
	    skb_copy_bits(skb, offset + ROCEMP_RETH_LEN_OFFSET, &read_len, sizeof(read_len)))
		return false;

	packet->sprayed = ntohl(head->dest_qpn) >> 24 & ROCEMP_BTH_SPRAYED;
	packet->opcode = head->opcode;
	packet->stream = ROCEMP_REQUESTS;
	if (head->opcode >= IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST &&
	    head->opcode <= IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE)
		packet->stream = ROCEMP_RESPONSES;
	packet->dest_qpn = ntohl(head->dest_qpn) & ROCEMP_QPN_MASK;
	packet->psn = ntohl(head->psn) & GENMASK(ROCEMP_PSN_BITS - 1, 0);
	packet->read_len = ntohl(read_len);
	packet->nak =
		head->opcode == IB_OPCODE_RC_ACKNOWLEDGE && head->syndrome & ROCEMP_SYNDROME_KIND;
	return true;
}

bool rocemp_packet_parse(struct rocemp_packet *packet, const struct sk_buff *skb)
{
	int offset = -1;

	if (skb->protocol == htons(ETH_P_IP))
		offset = rocemp_packet_parse_ipv4(packet, skb);
	else if (skb->protocol == htons(ETH_P_IPV6))
		offset = rocemp_packet_parse_ipv6(packet, skb);
	return offset >= 0 && rocemp_packet_parse_transport(packet, skb, offset);
}
