/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads ACKs, NAKs and signs of congestion. It changes no packet. */
#ifndef ROCEMP_BPF_PACKET_INGRESS_H
#define ROCEMP_BPF_PACKET_INGRESS_H

#include "bpf/packet_maps.h"

#define ECN_CE 3

static __always_inline struct packet_flow *inbound_flow(const struct packet_inbound *in)
{
	struct packet_key key = { .qpn = in->peer_qpn };

	gid_copy(key.addr, in->peer);
	return key.qpn ? bpf_map_lookup_elem(&rocemp_flows, &key) : NULL;
}

static __always_inline void flow_acknowledge(struct packet_flow *flow, __u32 psn)
{
	__u64 now, sent = flow->timed_ns;

	if (psn_diff(psn, flow->acked_psn) <= 0)
		return;
	now = bpf_ktime_get_ns();
	flow->acked_psn = psn;
	flow->acked_ns = now;
	if (!sent || psn_diff(psn, flow->timed_psn) < 0)
		return;
	flow->timed_ns = 0;
	/* Timeouts follow from it, so it rises at once and falls slowly. */
	if (now - sent > flow->rtt_ns)
		flow->rtt_ns = now - sent;
	else
		flow->rtt_ns -= (flow->rtt_ns - (now - sent)) / 4;
}

static __always_inline __u64 inbound_response(struct packet_inbound *in,
					      const struct roce_packet *p)
{
	bool nak = p->op == OP(ACK) && p->syndrome & AETH_NAK_MASK;
	struct packet_flow *flow = inbound_flow(in);

	/* A NAK names the first packet that is still wanted. */
	in->acked_psn = (p->psn - nak) & ROCE_PSN_MASK;
	if (nak && p->syndrome == AETH_NAK_SEQUENCE)
		in->naks++;
	if (flow)
		flow_acknowledge(flow, in->acked_psn);
	return ++in->responses;
}

static __always_inline __u64 inbound_request(struct packet_inbound *in, const struct roce_packet *p)
{
	if (!in->requests || psn_diff(p->psn, in->request_psn) > 0) {
		in->request_psn = p->psn;
	} else {
		const struct packet_flow *flow = inbound_flow(in);

		/* Not merely late: we have answered it, so our answer was lost or slow. */
		if (flow && psn_diff(p->psn, flow->answered_psn) <= 0)
			in->duplicates++;
	}
	return ++in->requests;
}

static __always_inline struct packet_inbound *inbound_get(const struct roce_packet *p)
{
	struct packet_key key = p->to;
	struct packet_inbound *in = bpf_map_lookup_elem(&rocemp_inbound, &key);

	if (unlikely(!in)) {
		struct packet_inbound first = {};

		gid_copy(first.peer, p->from);
		bpf_map_update_elem(&rocemp_inbound, &key, &first, BPF_NOEXIST);
		in = bpf_map_lookup_elem(&rocemp_inbound, &key);
	}
	return in;
}

/* For an RC packet or a CNP. */
__noinline int packet_ingress(const struct roce_packet *p)
{
	struct packet_inbound *in;
	__u64 n;

	if (!p)
		return 0;
	in = inbound_get(p);
	/* A packet from another host says nothing about this QP. */
	if (!in || !gid_equal(in->peer, p->from)) {
		count(PACKET_RECEIVED_UNTRACKED);
		return 0;
	}
	count(PACKET_RECEIVED);
	if ((p->tclass & ECN_CE) == ECN_CE)
		in->ecn_marks++;
	if (!p->op)
		n = ++in->cnps;
	else if (p->op & OPS_RESPONSE)
		n = inbound_response(in, p);
	else
		n = inbound_request(in, p);
	if (likely(in->peer_qpn))
		return 0;
	in->seen_ns = bpf_ktime_get_coarse_ns();
	if (!(n & (n - 1)))
		event_send(&p->to, PACKET_UNPAIRED, 0, 0);
	return 0;
}

#endif
