// SPDX-License-Identifier: GPL-2.0-only
/* Somebody else's programs, which rocemp must leave alone. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/* IPv4 packets seen at tc egress, at tc ingress and at XDP. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 3);
	__type(key, __u32);
	__type(value, __u64);
} seen SEC(".maps");

static void count(__u32 hook, __be16 protocol)
{
	__u64 *n = bpf_map_lookup_elem(&seen, &hook);

	if (n && protocol == bpf_htons(ETH_P_IP))
		__sync_fetch_and_add(n, 1);
}

SEC("tc")
int bystander_tc(struct __sk_buff *skb)
{
	count(skb->ingress_ifindex ? 1 : 0, skb->protocol);
	return TC_ACT_UNSPEC;
}

SEC("xdp")
int bystander_xdp(struct xdp_md *ctx)
{
	__be16 protocol = 0;

	bpf_xdp_load_bytes(ctx, 2 * ETH_ALEN, &protocol, sizeof(protocol));
	count(2, protocol);
	return XDP_PASS;
}
