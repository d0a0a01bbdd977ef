/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The work done for each packet that leaves. Flows share nothing that is written here, and take no
 * lock: a QP sends each stream from one CPU at a time. Its two streams may review the flow at once,
 * which counts a claim twice for an epoch. The module orders its releases against the sender.
 *
 * The common path calls nothing but the look-up and the clock: where the CPU's mitigations defeat
 * return prediction, one call costs as much as all the rest of this file.
 */
#ifndef ROCEMP_BPF_PACKET_EGRESS_H
#define ROCEMP_BPF_PACKET_EGRESS_H

#include "bpf/packet_move.h"
#include "bpf/packet_place.h"

/* No sender goes back this far, so the QP number must have been used again. */
#define PSN_RESTART (1 << 20)
/* Long enough for a probe's reply to say whether the peer still reorders. */
#define SPRAY_PAUSE_NS 2000000000ULL

static __always_inline bool flow_may_draw(struct packet_flow *flow, const struct roce_packet *p,
					  __u64 now)
{
	const struct packet_stream *stream = stream_of(flow, p);

	return stream_drained(flow, stream, p, now) && !stream->hold_id && !flow->ordered;
}

/* In a gap, draws the port for the next burst. */
__noinline int flow_draw(struct packet_flow *flow, const struct roce_packet *p, __u64 now)
{
	const struct packet_spread *spread;

	if (!flow || !p)
		return 0;
	spread = spread_find(p);
	if (!spread)
		return 0;
	flow->skew_ns = spread->skew_ns;
	if (flow_may_draw(flow, p, now)) {
		flow->chosen = spread_port(spread, bpf_get_prandom_u32());
		flow->want = flow->chosen;
	}
	return 0;
}

/* One look-up serves several packets. */
__noinline int flow_read_ahead(struct packet_flow *flow, const struct roce_packet *p)
{
	const struct packet_spread *spread;

	if (!flow || !p)
		return 0;
	spread = spread_find(p);
	if (!spread || spread->mode != PACKET_SPRAY)
		return 0;
#pragma unroll
	for (int i = PACKET_READ_AHEAD - 1; i >= 0; i--)
		flow->ahead[i] = spread_port(spread, flow->cursor++);
	flow->nr_ahead = PACKET_READ_AHEAD;
	return 0;
}

/* The port for a packet that is sent for the first time, or 0 if it must keep to the home path. */
static __always_inline __u32 flow_spray(struct packet_flow *flow, const struct roce_packet *p)
{
	if (p->op & OPS_RESPONSE & ~(OP(READ_MIDDLE) | OP(READ_LAST)))
		return 0;
	if (unlikely(!flow->nr_ahead))
		flow_read_ahead(flow, p);
	return flow->nr_ahead ? flow->ahead[--flow->nr_ahead % PACKET_READ_AHEAD] : 0;
}

/* The peer may have stopped restoring order, and then each sprayed window would be sent twice. */
static __always_inline void flow_pause_spray(struct packet_flow *flow, __u64 now)
{
	if (flow->has_sprayed && flow->mode == PACKET_SPRAY) {
		flow->mode = PACKET_STAY;
		flow->review_ns = now + SPRAY_PAUSE_NS;
	}
	flow->has_sprayed = false;
}

static __always_inline void flow_note_request(struct packet_flow *flow, const struct roce_packet *p,
					      bool fresh, __u64 now)
{
	struct packet_stream *stream = &flow->streams[PACKET_REQUESTS];
	bool asks = p->ack_request || p->op & OPS_ANSWERED;

	stream->asked = asks && fresh;
	/* The ACK of a packet that was sent twice times neither. */
	if (!fresh)
		flow->timed_ns = 0;
	/* The first request, or one that is not acknowledged after all: the QP may be a new one. */
	if (unlikely(!stream->sent_ns || psn_diff(p->psn, flow->acked_psn) <= 0))
		flow->acked_psn = (p->psn - 1) & ROCE_PSN_MASK;
	if (!asks || !fresh)
		return;
	if (!packet_flow_waits(flow))
		flow->asked_ns = now;
	flow->asked_psn = p->psn;
	if (!flow->timed_ns && !stream->hold_id) {
		flow->timed_psn = p->psn;
		flow->timed_ns = now;
	}
}

/* Returns whether the packet is sent for the first time. */
static __always_inline bool flow_note_data(struct packet_flow *flow, struct packet_stream *stream,
					   const struct roce_packet *p, __u64 now)
{
	__s32 ahead = psn_diff(p->psn, stream->psn);
	bool fresh = ahead > 0 || ahead < -PSN_RESTART || !stream->sent_ns;

	if (p->op & OPS_RESPONSE)
		flow->answered_psn = p->psn;
	else
		flow_note_request(flow, p, fresh, now);
	if (likely(fresh))
		stream->psn = p->psn;
	else
		flow->retransmissions++;
	stream->sent_ns = now;
	stream->in_message = !!(p->op & OPS_NOT_LAST);
	flow->packets++;
	flow->bytes += p->length - ROCE_OVERHEAD;
	return fresh;
}

static __always_inline void flow_note_ack(struct packet_flow *flow, const struct roce_packet *p,
					  __u64 now)
{
	flow->answered_psn = (p->psn - !!(p->syndrome & AETH_NAK_MASK)) & ROCE_PSN_MASK;
	flow->ack_sent_ns = now;
	flow->acks_sent++;
}

static __always_inline int flow_why_unsteered(const struct packet_flow *flow)
{
	if (!state.enabled)
		return PACKET_DISABLED;
	if (flow->want)
		return PACKET_AWAITING_GAP;
	return flow->packets ? PACKET_NO_RULE : PACKET_ACK_ONLY;
}

/* Returns the packet's counter. */
static __always_inline int flow_send(struct __sk_buff *skb, struct packet_flow *flow,
				     const struct roce_packet *p)
{
	__u64 now = bpf_ktime_get_ns();
	struct packet_stream *stream;
	int counter = PACKET_STEERED;
	bool held = false;
	__u32 port = 0;

	flow->own_port = p->port;
	if (unlikely(flow_needs_review(flow, p, now)))
		flow_review(flow, p, now);
	if (p->op != OP(ACK)) {
		flow->main = stream_index(p);
		if (flow->mode == PACKET_FLOWLET && flow_may_draw(flow, p, now))
			flow_draw(flow, p, now);
	}
	if (flow->has_sprayed)
		roce_mark_sprayed(skb, p);
	stream = stream_of(flow, p);
	if (unlikely(stream->port != flow->want || stream->hold_id))
		held = stream_move(skb, flow, p, now);

	if (p->op == OP(ACK))
		flow_note_ack(flow, p, now);
	else if (!flow_note_data(flow, stream, p, now))
		flow_pause_spray(flow, now);
	else if (flow->mode == PACKET_SPRAY && !held)
		port = flow_spray(flow, p);
	if (held)
		return PACKET_HELD;
	if (port)
		counter = PACKET_SPRAYED;
	else
		port = stream->port;
	if (!port)
		return flow_why_unsteered(flow);
	return __roce_rewrite(skb, p, port) ? PACKET_WRITE_FAILED : counter;
}

/* Returns whether the packet is no longer ours to send. */
static __always_inline bool packet_egress(struct __sk_buff *skb)
{
	struct roce_packet p = {};
	struct packet_flow *flow;
	int result;

	result = roce_parse_skb(&p, skb);
	if (result != PARSE_OK) {
		count(result);
		return false;
	}
	flow = bpf_map_lookup_elem(&rocemp_flows, &p.to);
	if (unlikely(skb->ingress_ifindex == state.hold_ifindex && state.hold_ifindex)) {
		stream_release(skb, flow, &p);
		return false;
	}
	if (unlikely(!flow)) {
		flow_create(&p);
		flow = bpf_map_lookup_elem(&rocemp_flows, &p.to);
		if (!flow) {
			state.blind_ns = bpf_ktime_get_ns();
			count(PACKET_TABLE_FULL);
			return false;
		}
	}
	result = flow_send(skb, flow, &p);
	count(result);
	return result == PACKET_HELD;
}

#endif
