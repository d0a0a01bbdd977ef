// SPDX-License-Identifier: GPL-2.0-only
/*
 * The least BPF that uses the module's hold and reorder, so that they are tested apart from any
 * policy. It rewrites nothing: a "port" selects a band of the prio qdisc 1:, whose delay the test
 * sets. A stream starts on band 0.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "kmod/uapi/rocemp.h"
#include "selftests/module/sender.h"

#define NR_BANDS 3
#define PACKETS_PER_MOVE 24
#define PACKETS_PER_FAILOVER 8

enum {
	READ_REQUEST = 0x0c,
	READ_FIRST,
	READ_MIDDLE,
	READ_LAST,
	READ_ONLY,
	ACK,
	ATOMIC_ACK
};

struct headers {
	__be16 sport, dport, len, check;
	__u8 opcode, flags;
	__be16 pkey;
	__be32 qpn, psn;
};

struct stream {
	struct rocemp_hold_request move;
	__u32 highest_psn, packets, band;
	bool started, moving;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u64);
	__type(value, struct stream);
} streams SEC(".maps");

const volatile __u32 mode, hold_ifindex, wait_us;

static int send(struct __sk_buff *skb, __u32 band)
{
	skb->priority = 0x10001 + band;
	return TC_ACT_UNSPEC;
}

/* A NIC with many queues would give a packet that has lost its socket a different one. */
static int send_released(struct __sk_buff *skb)
{
	if (!skb->sk)
		return send(skb, NR_BANDS - 1);
	return skb->tc_index ? send(skb, skb->tc_index - ROCEMP_MIN_PORT) : TC_ACT_UNSPEC;
}

static __u32 spray(struct stream *stream, __u8 opcode, __u32 psn)
{
	if (stream->started && (__s32)((psn - stream->highest_psn) << 8) <= 0)
		return 0;
	stream->started = true;
	stream->highest_psn = psn;
	if (opcode == READ_FIRST || (opcode >= READ_ONLY && opcode <= ATOMIC_ACK))
		return 0;
	/* The first request takes the slowest band, so that it is overtaken. */
	return stream->packets++ % NR_BANDS;
}

static void begin_move(struct __sk_buff *skb, struct stream *stream, __u32 psn)
{
	stream->move = (struct rocemp_hold_request){
		.ifindex = skb->ifindex,
		.id = stream->move.id + 1,
		.psn = psn,
		.wait_us = wait_us,
		.port = mode == SENDER_BAD ? 1 : ROCEMP_MIN_PORT + !stream->band,
		.until = mode == SENDER_TIME ? ROCEMP_HOLD_UNTIL_TIME : ROCEMP_HOLD_UNTIL_ACK,
	};
	stream->moving = true;
	stream->packets = 0;
}

/* True if the module has taken the packet. */
static bool hand_over(struct __sk_buff *skb, struct stream *stream)
{
	const volatile __u32 *words = (__u32 *)&stream->move;
	long result = ROCEMP_HOLD_MOVED;

	if (mode == SENDER_FAILOVER && ++stream->packets == PACKETS_PER_FAILOVER) {
		stream->move.id++;
		stream->move.until = ROCEMP_HOLD_UNTIL_TIME;
		stream->move.wait_us = 0;
	}
	skb->cb[0] = words[0];
	skb->cb[1] = words[1];
	skb->cb[2] = words[2];
	skb->cb[3] = words[3];
	skb->cb[4] = words[4];
	if (mode != SENDER_BLIND)
		result = bpf_clone_redirect(skb, hold_ifindex, 0);
	if (result == ROCEMP_HOLD_MOVED)
		stream->band = stream->move.port - ROCEMP_MIN_PORT;
	stream->moving = !result;
	return !result;
}

SEC("tc")
int sender(struct __sk_buff *skb)
{
	__u32 offset = ETH_HLEN + (skb->protocol == bpf_htons(ETH_P_IP) ? 20 : 40), psn;
	struct stream *stream, fresh = {};
	struct headers head;
	__u64 key;

	if (skb->ingress_ifindex == hold_ifindex)
		return send_released(skb);
	if (bpf_skb_load_bytes(skb, offset, &head, sizeof(head)) || head.dport != bpf_htons(4791))
		return send(skb, 0);

	key = (__u64)head.qpn << 1 | (head.opcode >= READ_FIRST && head.opcode <= ATOMIC_ACK);
	bpf_map_update_elem(&streams, &key, &fresh, BPF_NOEXIST);
	stream = bpf_map_lookup_elem(&streams, &key);
	if (!stream)
		return send(skb, 0);
	psn = bpf_ntohl(head.psn);
	if (mode == SENDER_SPRAY)
		return send(skb, spray(stream, head.opcode, psn));

	send(skb, stream->band);
	if (stream->moving)
		return hand_over(skb, stream) ? TC_ACT_STOLEN : send(skb, stream->band);
	/* The PSN's top bit asks for an ACK. */
	if (++stream->packets >= PACKETS_PER_MOVE && (mode == SENDER_TIME || psn >> 31))
		begin_move(skb, stream, psn & 0xffffff);
	return TC_ACT_UNSPEC;
}

char LICENSE[] SEC("license") = "GPL";
