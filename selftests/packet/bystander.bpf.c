// SPDX-License-Identifier: GPL-2.0-only
/* Somebody else's programs, which rocemp must leave alone. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_helpers.h>

SEC("tc")
int bystander_tc(struct __sk_buff *skb)
{
	return TC_ACT_UNSPEC;
}

SEC("xdp")
int bystander_xdp(struct xdp_md *ctx)
{
	return XDP_PASS;
}
