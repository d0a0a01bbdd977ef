// SPDX-License-Identifier: GPL-2.0-only
/*
 * The packet actuator's entry points. None keeps a packet from a later filter, unless it is a probe
 * or leaves through another NIC.
 */
#include <linux/pkt_cls.h>

#include "bpf/packet_control.h"
#include "bpf/packet_egress.h"
#include "bpf/packet_exit.h"
#include "bpf/packet_ingress.h"

/* The module's lease is the longer one, so peers stop spraying before it stops reordering. */
#define REFLECT_MAY_OFFER(now) (state.enabled && (now) < state.lease_ns)
#include "bpf/reflect.h"

char licence[] SEC("license") = "GPL";

SEC("tc")
int rocemp_egress(struct __sk_buff *skb)
{
	if (packet_take_guest(skb))
		return TC_ACT_UNSPEC;
	if (packet_egress(skb))
		return TC_ACT_STOLEN;
	return unlikely(state.nr_exits) ? packet_exit(skb) : TC_ACT_UNSPEC;
}

/* Returns whether the packet is something other than RoCE. */
static __always_inline bool ingress(const struct roce_packet *p, int parsed)
{
	if (parsed == PARSE_OK || (parsed == PACKET_NOT_RC && p->opcode == ROCE_CNP))
		packet_ingress(p);
	return parsed == PACKET_NOT_ROCE;
}

SEC("xdp.frags")
int rocemp_xdp(struct xdp_md *ctx)
{
	struct roce_packet p = {};

	if (ingress(&p, roce_parse(&p, ctx_data(ctx), ctx_end(ctx))))
		return reflect_xdp(ctx, &p);
	return XDP_PASS;
}

SEC("tc")
int rocemp_ingress(struct __sk_buff *skb)
{
	struct roce_packet p = {};

	if (ingress(&p, roce_parse_skb(&p, skb)))
		return reflect_tc(skb, &p);
	return TC_ACT_UNSPEC;
}

/* Never attached. */
SEC("tc")
int rocemp_control(struct __sk_buff *skb)
{
	struct packet_command command;

	if (bpf_skb_load_bytes(skb, 0, &command, sizeof(command)))
		return 1;
	return packet_control(&command);
}
