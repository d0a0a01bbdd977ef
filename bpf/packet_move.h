/* SPDX-License-Identifier: GPL-2.0-only */
/* When a stream may take the port that its flow wants. kmod/uapi/rocemp.h describes holding. */
#ifndef ROCEMP_BPF_PACKET_MOVE_H
#define ROCEMP_BPF_PACKET_MOVE_H

#include "bpf/packet_maps.h"
#include "bpf/roce_rewrite.h"
#include "kmod/uapi/rocemp.h"

static __always_inline __u32 stream_index(const struct roce_packet *p)
{
	return p->op & OPS_RESPONSE ? PACKET_RESPONSES : PACKET_REQUESTS;
}

static __always_inline struct packet_stream *stream_of(struct packet_flow *flow,
						       const struct roce_packet *p)
{
	struct packet_stream *stream = &flow->streams[PACKET_REQUESTS];

	if (p->op & OPS_RESPONSE) {
		stream = &flow->streams[PACKET_RESPONSES];
		barrier_var(stream);
	}
	return stream;
}

static __always_inline bool stream_drained(const struct packet_flow *flow,
					   const struct packet_stream *stream,
					   const struct roce_packet *p, __u64 now)
{
	return packet_stream_drained(flow, stream, !(p->op & OPS_RESPONSE), now, state.drain_ns);
}

__noinline int stream_switch(struct packet_flow *flow, const struct roce_packet *p, __u32 port)
{
	struct packet_stream *stream;
	__u32 from, to;

	if (!flow || !p)
		return 0;
	stream = stream_of(flow, p);
	from = stream->port ?: flow->own_port;
	to = port ?: flow->own_port;
	stream->port = port;
	stream->forced = false;
	if (stream_index(p) != flow->main)
		return 0;

	if (from != to && (flow->packets || flow->ordered))
		flow->moves++;
	if (flow->ordered) {
		flow->ordered = port != flow->want;
		event_send(&p->to, PACKET_ORDER_ENDED, from, to);
	} else if (from != to && flow->packets) {
		if (!flow->chosen || !port)
			event_send(&p->to, PACKET_MOVED_BY_RULE, from, to);
		else if (state.report_flowlets)
			event_send(&p->to, PACKET_MOVED_IN_GAP, from, to);
	}
	return 0;
}

static __always_inline void hold_begin(struct packet_flow *flow, struct packet_stream *stream)
{
	stream->hold_id = ++flow->last_hold_id ?: ++flow->last_hold_id;
	stream->hold_psn = stream->psn;
	stream->hold_port = flow->want;
}

static __always_inline bool hold_may_begin(const struct packet_flow *flow,
					   const struct packet_stream *stream,
					   const struct roce_packet *p)
{
	if (!state.hold_ifindex || stream->hold_barred || psn_diff(p->psn, stream->psn) <= 0)
		return false;
	/*
	 * Nothing acknowledges READ responses. They must sit out a whole gap, so only on request.
	 */
	if (p->op & OPS_RESPONSE)
		return flow->ordered && flow->main == PACKET_RESPONSES && p->op != OP(ACK);
	return stream->asked && (flow->ordered || flow->mode == PACKET_STAY);
}

/* Returns whether the module has taken the packet. */
static __always_inline bool hold_packet(struct __sk_buff *skb, struct packet_flow *flow,
					struct packet_stream *stream, const struct roce_packet *p)
{
	__u64 wait_ns = packet_flow_safe_gap(flow, state.drain_ns);
	union {
		struct rocemp_hold_request request;
		__u32 cb[5];
	} u;
	int result;

	u.request.until = p->op & OPS_RESPONSE ? ROCEMP_HOLD_UNTIL_TIME : ROCEMP_HOLD_UNTIL_ACK;
	if (stream->forced) {
		hold_begin(flow, stream);
		u.request.until = ROCEMP_HOLD_UNTIL_TIME;
		wait_ns = 0;
	} else if (u.request.until == ROCEMP_HOLD_UNTIL_ACK) {
		wait_ns *= 2;
	}
	u.request.ifindex = skb->ifindex;
	u.request.id = stream->hold_id;
	u.request.psn = stream->hold_psn;
	u.request.wait_us = wait_ns / 1000;
	u.request.port = stream->hold_port ?: flow->own_port;
#pragma unroll
	for (int i = 0; i < 5; i++)
		skb->cb[i] = u.cb[i];

	result = bpf_clone_redirect(skb, state.hold_ifindex, 0);
	if (!result || result == -ENOMEM)
		return !result;

	stream->hold_id = 0;
	if (result == ROCEMP_HOLD_MOVED || stream->forced) {
		stream_switch(flow, p, stream->hold_port);
	} else {
		stream->hold_barred = true;
		count(PACKET_HOLDS_REFUSED);
	}
	return false;
}

/* For a stream that is being held or is not where it should be. Returns whether @skb was taken. */
static __noinline int stream_move(struct __sk_buff *skb, struct packet_flow *flow,
				  const struct roce_packet *p, __u64 now)
{
	struct packet_stream *stream;

	if (!flow || !p)
		return false;
	stream = stream_of(flow, p);
	if (!stream->hold_id) {
		/* Over IPv6 we would change the flow label, if not the port. */
		bool same = !p->ipv6 && (stream->port ?: p->port) == (flow->want ?: p->port);
		bool sprayed = flow->mode == PACKET_SPRAY && !(p->op & OPS_RESPONSE);

		if (same || sprayed || stream->forced || stream_drained(flow, stream, p, now)) {
			stream_switch(flow, p, flow->want);
			return false;
		}
		if (now >= state.lease_ns || !hold_may_begin(flow, stream, p))
			return false;
		hold_begin(flow, stream);
	}
	return hold_packet(skb, flow, stream, p);
}

/*
 * A packet that the module gives back. It tells us how the move ended, if no other comes. It was
 * held as the QP made it, so one that returns to the QP's own port has the QP's own flow label too.
 */
static __noinline int stream_release(struct __sk_buff *skb, struct packet_flow *flow,
				     const struct roce_packet *p)
{
	bool moved = skb->tc_index;
	struct packet_stream *stream;
	__u32 port;

	skb->tc_index = 0;
	if (!flow || !p)
		return 0;
	stream = stream_of(flow, p);
	port = moved ? stream->hold_port : stream->port;
	if (port && roce_rewrite(skb, p, port))
		count(PACKET_WRITE_FAILED);
	stream->sent_ns = bpf_ktime_get_ns();
	if (port != stream->port) {
		stream_switch(flow, p, port);
	} else if (!moved && flow->ordered && !stream->forced && flow->want == stream->hold_port) {
		flow->chosen = stream->port ?: flow->own_port;
		flow->want = stream->port;
		flow->ordered = false;
		event_send(&p->to, PACKET_ORDER_ENDED, 0, 0);
	}
	return 0;
}

#endif
