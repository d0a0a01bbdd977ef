/* SPDX-License-Identifier: GPL-2.0-only */
/* Stands in for the kernel under kmod/packet.c. */
#ifndef ROCEMP_SELFTESTS_FUZZ_SKBUFF_H
#define ROCEMP_SELFTESTS_FUZZ_SKBUFF_H

#include <netinet/in.h>

#include <infiniband/opcode.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __s32 s32;

#define __packed __attribute__((packed))
#define GENMASK(high, low) ((2U << (high)) - (1U << (low)))
#define sign_extend32(value, bit) ((s32)((value) << (31 - (bit))) >> (31 - (bit)))
#define ip_is_fragment(ip) ((ip)->frag_off & htons(0x3fff))

#define ROCE_V2_UDP_DPORT 4791
#define IB_OPCODE_UC IBV_OPCODE_UC
#define IB_OPCODE_RC_ACKNOWLEDGE IBV_OPCODE_RC_ACKNOWLEDGE
#define IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE IBV_OPCODE_RC_ATOMIC_ACKNOWLEDGE
#define IB_OPCODE_RC_RDMA_READ_REQUEST IBV_OPCODE_RC_RDMA_READ_REQUEST
#define IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST IBV_OPCODE_RC_RDMA_READ_RESPONSE_FIRST

struct sk_buff {
	const u8 *data;
	size_t len, linear;
	int network_offset;
	__be16 protocol;
};

#define skb_network_offset(skb) ((skb)->network_offset)

static inline int skb_copy_bits(const struct sk_buff *skb, int offset, void *to, size_t len)
{
	if (offset + len > skb->len)
		return -1;
	memcpy(to, skb->data + offset, len);
	return 0;
}

static inline const void *skb_header_pointer(const struct sk_buff *skb, int offset, size_t len,
					     void *copy)
{
	if (offset + len <= skb->linear)
		return skb->data + offset;
	return skb_copy_bits(skb, offset, copy, len) ? NULL : copy;
}

static inline void ipv6_addr_set_v4mapped(__be32 addr, struct in6_addr *mapped)
{
	*mapped = (struct in6_addr){};
	mapped->s6_addr32[2] = htonl(0xffff);
	mapped->s6_addr32[3] = addr;
}

#endif
