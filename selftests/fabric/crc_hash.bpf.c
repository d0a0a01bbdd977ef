// SPDX-License-Identifier: GPL-2.0-only
/*
 * A switch ASIC's hash, as a tc action on each of a switch's ports: 16 bits of a CRC-32 over the
 * addresses, the protocol and the ports. A Linux router that hashes at layer 4 takes a packet's own
 * hash if it has one, and a resilient group picks its bucket by that hash modulo its size.
 *
 * The action before this one puts the switch's settings in the packet's priority, so that there is
 * no map to fill. crc_word() in scripts/lib/fabric.awk makes them.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define SEED_MASK 0xffff
#define OFFSET_SHIFT 16
#define WITH_PORT (1 << 24)
#define WITH_TTL (1 << 25)
#define WITH_QP (1 << 26)

#define CRC32_POLYNOMIAL 0xedb88320
#define ROCE_PORT 4791

struct key {
	__u32 addresses[8];
	__be16 ports[2];
	__u8 protocol, ttl;
	__u16 ingress;
	__be32 qp;
};

/* Gives the offset of the next header, or 0 if the packet is not IP. */
static __u32 key_read_ip(struct __sk_buff *skb, struct key *key)
{
	struct ipv6hdr v6;
	struct iphdr v4;

	if (skb->protocol == bpf_htons(ETH_P_IP) &&
	    !bpf_skb_load_bytes(skb, ETH_HLEN, &v4, sizeof(v4))) {
		*key = (struct key){ { v4.saddr, v4.daddr },
				     .protocol = v4.protocol,
				     .ttl = v4.ttl };
		return ETH_HLEN + 4 * v4.ihl;
	}
	if (skb->protocol != bpf_htons(ETH_P_IPV6) ||
	    bpf_skb_load_bytes(skb, ETH_HLEN, &v6, sizeof(v6)))
		return 0;
	*key = (struct key){ .protocol = v6.nexthdr, .ttl = v6.hop_limit };
	__builtin_memcpy(key->addresses, &v6.saddr, sizeof(v6.saddr));
	__builtin_memcpy(key->addresses + 4, &v6.daddr, sizeof(v6.daddr));
	return ETH_HLEN + sizeof(v6);
}

static __u32 key_crc(const struct key *key, __u32 crc)
{
	const __u32 *words = (const __u32 *)key;

	for (unsigned int i = 0; i < sizeof(*key) / sizeof(*words); i++) {
		crc ^= words[i];
		for (int bit = 0; bit < 32; bit++)
			crc = crc >> 1 ^ (-(crc & 1) & CRC32_POLYNOMIAL);
	}
	return crc;
}

SEC("action")
int crc_hash(struct __sk_buff *skb)
{
	__u32 settings = skb->priority, offset = settings >> OFFSET_SHIFT & 31, next, crc;
	struct key key;

	skb->priority = 0;
	next = key_read_ip(skb, &key);
	if (!next)
		return TC_ACT_PIPE;
	/* A load that fails leaves zeros. The destination QP ends the second word after UDP's
	 * header. */
	if (key.protocol == IPPROTO_UDP || key.protocol == IPPROTO_TCP)
		bpf_skb_load_bytes(skb, next, key.ports, sizeof(key.ports));
	if (settings & WITH_QP && key.protocol == IPPROTO_UDP &&
	    key.ports[1] == bpf_htons(ROCE_PORT))
		bpf_skb_load_bytes(skb, next + 12, &key.qp, sizeof(key.qp));
	key.qp &= bpf_htonl(0xffffff);
	key.ttl = settings & WITH_TTL ? key.ttl : 0;
	key.ingress = settings & WITH_PORT ? skb->ifindex : 0;
	crc = key_crc(&key, settings & SEED_MASK);
	crc = crc >> offset | crc << (-offset & 31);
	/* The kernel drops the lowest bit. */
	bpf_set_hash(skb, (crc & 0xffff) << 1);
	return TC_ACT_PIPE;
}

char LICENSE[] SEC("license") = "GPL";
