/* SPDX-License-Identifier: GPL-2.0-only */
/* Carries out a struct packet_command. Only egress ever changes a stream's port. */
#ifndef ROCEMP_BPF_PACKET_CONTROL_H
#define ROCEMP_BPF_PACKET_CONTROL_H

#include "bpf/packet_maps.h"

static __always_inline int flow_pair(struct packet_flow *flow, const struct packet_command *command)
{
	struct packet_key key = { .qpn = command->value };
	struct packet_inbound *in;

	if (flow->local_qpn == key.qpn)
		return 0;
	gid_copy(key.addr, flow->local);
	in = bpf_map_lookup_elem(&rocemp_inbound, &key);
	if (!in) {
		struct packet_inbound first = {};

		gid_copy(first.peer, command->flow.addr);
		bpf_map_update_elem(&rocemp_inbound, &key, &first, BPF_NOEXIST);
		in = bpf_map_lookup_elem(&rocemp_inbound, &key);
		if (!in)
			return 1;
	}
	/* What an earlier QP of this number was told acknowledges nothing of this one's. */
	if (!gid_equal(in->peer, command->flow.addr) ||
	    (in->peer_qpn && in->peer_qpn != command->flow.qpn)) {
		in->requests = 0;
		in->responses = 0;
	}
	gid_copy(in->peer, command->flow.addr);
	/* The ACK that would end the round trip being timed may have come already. */
	flow->timed_ns = 0;
	in->peer_qpn = command->flow.qpn;
	if (in->responses) {
		flow->acked_psn = in->acked_psn;
		flow->acked_ns = bpf_ktime_get_ns();
	}
	flow->local_qpn = key.qpn;
	return 0;
}

static __always_inline void flow_order(struct packet_flow *flow, __u16 port, bool dead)
{
	const struct packet_stream *main = &flow->streams[flow->main & 1];

	if (!port && flow->kept) {
		flow->kept = false;
		flow->planned = 0;
	}
	flow->chosen = port;
	flow->ordered = main->port != port || main->hold_id;
	for (int i = PACKET_REQUESTS; i <= PACKET_RESPONSES; i++) {
		flow->streams[i].forced = dead && flow->streams[i].port != port;
		flow->streams[i].hold_barred = false;
	}
	flow->want = port;
	flow->review_ns = 0;
}

static __always_inline int packet_control(const struct packet_command *command)
{
	struct packet_flow *flow = bpf_map_lookup_elem(&rocemp_flows, &command->flow);

	if (!flow)
		return 1;
	if (command->op == PACKET_PAIR)
		return flow_pair(flow, command);
	flow_order(flow, command->value, command->op == PACKET_MOVE_NOW);
	return 0;
}

#endif
