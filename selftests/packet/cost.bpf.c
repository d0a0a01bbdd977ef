// SPDX-License-Identifier: GPL-2.0-only
/*
 * For scripts/bench packet. A test run passes one packet through a program again and again, so
 * after the first pass egress would find a retransmission that has the right port already. The
 * feed programs make it a new packet each time, and then jump to the program that is being timed.
 */
#include <linux/pkt_cls.h>

#include "bpf/roce_parse.h"
#include "selftests/packet/cost.h"

char licence[] SEC("license") = "GPL";

const volatile __u8 udp_offset;
const volatile __u32 flow_mask;
__u32 nr_fed;

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} timed SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, PACKET_MAX_FLOWS);
	__type(key, struct packet_key);
	__type(value, __u64);
} floor_flows SEC(".maps");

static __always_inline void feed(void *ctx, void *data, const void *end)
{
	struct roce_headers *h = data + udp_offset;
	__u32 n = ++nr_fed;

	if ((void *)(h + 1) > end)
		return;
	h->udp.source = bpf_htons(COST_OWN_PORT);
	/* Any odd stride visits every flow. A long one keeps prefetching from helping. */
	h->qpn = bpf_htonl(COST_FIRST_QPN + (n * 40503 & flow_mask));
	h->psn = bpf_htonl(1U << 31 | (n & ROCE_PSN_MASK));
	bpf_tail_call_static(ctx, &timed, 0);
}

static __always_inline void least_work(const void *data, const void *end)
{
	struct roce_packet p;
	struct packet_key key;
	__u64 *seen_ns;

	if (roce_parse(&p, data, end) != PARSE_OK)
		return;
	key = p.to;
	seen_ns = bpf_map_lookup_elem(&floor_flows, &key);
	if (seen_ns)
		*seen_ns = bpf_ktime_get_ns();
}

SEC("tc")
int tc_feed(struct __sk_buff *skb)
{
	feed(skb, ctx_data(skb), ctx_end(skb));
	return TC_ACT_SHOT;
}

SEC("tc")
int tc_empty(struct __sk_buff *skb)
{
	return TC_ACT_UNSPEC;
}

SEC("tc")
int tc_floor(struct __sk_buff *skb)
{
	least_work(ctx_data(skb), ctx_end(skb));
	return TC_ACT_UNSPEC;
}

SEC("xdp.frags")
int xdp_feed(struct xdp_md *ctx)
{
	feed(ctx, ctx_data(ctx), ctx_end(ctx));
	return XDP_DROP;
}

SEC("xdp.frags")
int xdp_empty(struct xdp_md *ctx)
{
	return XDP_PASS;
}

SEC("xdp.frags")
int xdp_floor(struct xdp_md *ctx)
{
	least_work(ctx_data(ctx), ctx_end(ctx));
	return XDP_PASS;
}
