// SPDX-License-Identifier: GPL-2.0-only
/* For a leaf's tc ingress. Each marks RoCE over IPv4 with 1 or 2, for a rule to pick the uplink. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define UDP_OFFSET (14 + 20)

struct roce {
	__be16 source, dest, len, check;
	__be32 opcode, qpn;
};

static int mark(struct __sk_buff *skb, __u32 qpn_mask, __u32 noise)
{
	struct roce roce;

	if (!bpf_skb_load_bytes(skb, UDP_OFFSET, &roce, sizeof(roce)) &&
	    roce.dest == bpf_htons(4791))
		skb->mark =
			1 + (((roce.source ^ (roce.qpn & qpn_mask) ^ noise) * 0x9e3779b1) >> 31);
	return TC_ACT_UNSPEC;
}

/* A switch that leaves the QP out has another hash. This one sends QP 0 the other way. */
SEC("tc/port")
int by_port(struct __sk_buff *skb)
{
	return mark(skb, 0, 1U << 31);
}

SEC("tc/qp")
int by_qp(struct __sk_buff *skb)
{
	return mark(skb, bpf_htonl(0xffffff), 0);
}

SEC("tc/chance")
int by_chance(struct __sk_buff *skb)
{
	return mark(skb, 0, bpf_get_prandom_u32());
}

char LICENSE[] SEC("license") = "GPL";
