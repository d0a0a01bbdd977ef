// SPDX-License-Identifier: GPL-2.0-only
/* The reflector alone, for a device that does not run the packet actuator. */
#include "bpf/reflect.h"

char licence[] SEC("license") = "GPL";

SEC("xdp.frags")
int rocemp_echo_xdp(struct xdp_md *ctx)
{
	struct roce_packet p = {};

	if (roce_parse(&p, ctx_data(ctx), ctx_end(ctx)) != PACKET_NOT_ROCE)
		return XDP_PASS;
	return reflect_xdp(ctx, &p);
}

SEC("tc")
int rocemp_echo_tc(struct __sk_buff *skb)
{
	struct roce_packet p = {};

	if (roce_parse_skb(&p, skb) != PACKET_NOT_ROCE)
		return TC_ACT_UNSPEC;
	return reflect_tc(skb, &p);
}
