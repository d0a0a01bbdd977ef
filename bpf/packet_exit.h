/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sends some source ports out through another NIC, as a bond's hash would. A change of rail is then
 * a change of port, and keeps its order as any other does.
 */
#ifndef ROCEMP_BPF_PACKET_EXIT_H
#define ROCEMP_BPF_PACKET_EXIT_H

#include <linux/pkt_cls.h>

#include "bpf/packet_maps.h"
#include "bpf/reflect_abi.h"

/* In tc_index, from one NIC's program to the next. The module puts only ports there. */
#define PACKET_GUEST_MARK 4791

/* A guest has been steered by its own NIC's program. */
static __always_inline bool packet_take_guest(struct __sk_buff *skb)
{
	if (likely(skb->tc_index != PACKET_GUEST_MARK))
		return false;
	skb->tc_index = 0;
	count(PACKET_GUESTS);
	return true;
}

/* End-to-end probes go with the traffic. Traces, which lack the magic, must not. */
static __always_inline bool exit_takes_probe(struct __sk_buff *skb, struct roce_packet *p)
{
	struct {
		struct udphdr udp;
		__be32 magic;
	} probe;

	if (p->foreign_port != PROBE_PORT ||
	    bpf_skb_load_bytes(skb, p->offset, &probe, sizeof(probe)))
		return false;
	p->port = bpf_ntohs(probe.udp.source);
	return probe.magic == bpf_htonl(PROBE_MAGIC);
}

/* Returns the verdict for tc. */
static __noinline int packet_exit(struct __sk_buff *skb)
{
	struct packet_exit_key key = {};
	const struct packet_exit *exit;
	struct roce_packet p = {};

	if (roce_parse_skb(&p, skb) != PARSE_OK && !exit_takes_probe(skb, &p))
		return TC_ACT_UNSPEC;
	gid_copy(key.peer, p.to.addr);
	key.port = p.port;
	key.probe = !!p.foreign_port;
	exit = bpf_map_lookup_elem(&rocemp_exits, &key);
	/* Only what has been tried is known to arrive, and only while an agent watches. */
	if (!exit || !gid_equal(exit->local, p.from) || skb->vlan_present ||
	    p.offset > ETH_HLEN + (p.ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr)) ||
	    bpf_ktime_get_coarse_ns() >= state.lease_ns)
		return TC_ACT_UNSPEC;
	skb->tc_index = PACKET_GUEST_MARK;
	count(PACKET_DIVERTED);
	return bpf_redirect_neigh(exit->ifindex, NULL, 0, 0);
}

#endif
