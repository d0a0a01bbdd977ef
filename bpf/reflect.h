/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Answers probes, at XDP and tc alike. A device has one XDP slot, so this is a header that any
 * ingress program can include. A reply is the probe itself, rewritten in place.
 */
#ifndef ROCEMP_BPF_REFLECT_H
#define ROCEMP_BPF_REFLECT_H

#include <linux/pkt_cls.h>

#include "bpf/reflect_abi.h"
#include "bpf/roce_parse.h"

/* A jump of the sequence number by more than this is a prober that has restarted. */
#define REFLECT_MAX_JUMP 0x10000
#define REFLECT_MAX_SPAN 0x40000000U

/*
 * No lock guards this. CPUs that race may let an extra reply through, or forget that a probe
 * arrived, which matters only if its own reply is lost too.
 */
struct reflect_sender {
	__u64 due_ns;
	__u32 first, last;
	__u64 blocks[REFLECT_BLOCKS]; /* a block's number, above its bits */
};

/* Whether the flags of struct reflect_config still hold. The including file may know better. */
#ifndef REFLECT_MAY_OFFER
#define REFLECT_MAY_OFFER(now) true
#endif

#define REFLECT_MAP(name, map_type, flags, key_type, value_type, size) \
	struct {                                                       \
		__uint(type, BPF_MAP_TYPE_##map_type);                 \
		__uint(map_flags, flags);                              \
		__uint(max_entries, size);                             \
		__type(key, key_type);                                 \
		__type(value, value_type);                             \
	} name SEC(".maps")

typedef __u32 reflect_gid[4];

REFLECT_MAP(reflect_config, ARRAY, 0, __u32, struct reflect_config, 1);
REFLECT_MAP(reflect_due, ARRAY, 0, __u32, __u64, 1);
REFLECT_MAP(reflect_counts, PERCPU_ARRAY, 0, __u32, __u64, REFLECT_NR_COUNTERS);
REFLECT_MAP(reflect_allowed, LPM_TRIE, BPF_F_NO_PREALLOC, struct reflect_prefix, __u32,
	    REFLECT_MAX_ALLOWED);
REFLECT_MAP(reflect_senders, LRU_HASH, 0, reflect_gid, struct reflect_sender, REFLECT_MAX_SENDERS);

struct reflect_datagram {
	struct udphdr udp;
	struct probe_message msg;
};

enum reflect_verdict {
	REFLECT_PASS,
	REFLECT_DROP,
	REFLECT_SEND
};

static __always_inline int reflect_count(__u32 counter)
{
	__u64 *value = bpf_map_lookup_elem(&reflect_counts, &counter);

	if (value)
		++*value;
	return counter == REFLECT_ANSWERED ? REFLECT_SEND : REFLECT_DROP;
}

/* A token bucket in one word: *@due_ns is when it will be full again. */
static __always_inline bool reflect_admit(__u64 *due_ns, __u64 now, __u64 interval, __u32 burst)
{
	__u64 due = *due_ns > now ? *due_ns : now;

	if (due - now >= burst * interval)
		return false;
	*due_ns = due + interval;
	return true;
}

static __always_inline struct reflect_sender *reflect_note(const __u32 *from, __u32 seq)
{
	struct reflect_sender *sender = bpf_map_lookup_elem(&reflect_senders, from);
	__u32 block = seq / PROBE_BLOCK;
	__u64 *word, bits;

	if (!sender) {
		struct reflect_sender fresh = { .first = seq, .last = seq };

		bpf_map_update_elem(&reflect_senders, from, &fresh, BPF_NOEXIST);
		sender = bpf_map_lookup_elem(&reflect_senders, from);
		if (!sender)
			return NULL;
	}
	if (seq - sender->last + REFLECT_MAX_JUMP > 2 * REFLECT_MAX_JUMP)
		sender->first = seq;
	else if ((__s32)(seq - sender->first) > (__s32)REFLECT_MAX_SPAN)
		sender->first = seq - REFLECT_MAX_JUMP;
	sender->last = seq;

	word = &sender->blocks[block % REFLECT_BLOCKS];
	bits = *word >> 32 == block ? *word : (__u64)block << 32;
	*word = bits | 1ULL << seq % PROBE_BLOCK;
	return sender;
}

static __always_inline __u32 reflect_seen(const struct reflect_sender *sender, __u32 ask)
{
	__u64 word = sender->blocks[ask / PROBE_BLOCK % REFLECT_BLOCKS];

	return word >> 32 == ask / PROBE_BLOCK ? word : 0;
}

/* Gives the counter that says what is wrong, or REFLECT_ANSWERED. */
static __always_inline __u32 reflect_check(const struct reflect_datagram *d, __u32 length)
{
	if (d->msg.version != PROBE_VERSION)
		return REFLECT_OTHER_VERSION;
	if (d->msg.type != PROBE_SMALL && d->msg.type != PROBE_LARGE)
		return REFLECT_NOT_PROBE;
	if (bpf_ntohs(d->udp.len) != length || length < sizeof(*d) ||
	    (d->msg.type == PROBE_SMALL && length != sizeof(*d)))
		return REFLECT_MALFORMED;
	return REFLECT_ANSWERED;
}

static __always_inline bool reflect_is_local(const struct reflect_config *config,
					     const struct roce_packet *p)
{
	const __u32 *local = config->local[p->ipv6 ? 1 : 0], *to = p->to.addr;

	return config->abi == REFLECT_ABI &&
	       !((to[0] ^ local[0]) | (to[1] ^ local[1]) | (to[2] ^ local[2]) | (to[3] ^ local[3]));
}

/* For REFLECT_SEND, turns d->msg into the reply. */
__noinline int reflect_answer(const struct roce_packet *p, struct reflect_datagram *d)
{
	struct reflect_prefix key = { .bits = 128 };
	__u64 now = bpf_ktime_get_ns(), *due_ns, pass;
	const struct reflect_config *config;
	struct reflect_sender *sender;
	__u32 zero = 0, fault, *flags;

	config = bpf_map_lookup_elem(&reflect_config, &zero);
	due_ns = bpf_map_lookup_elem(&reflect_due, &zero);
	if (!p || !d || !config || !due_ns || !reflect_is_local(config, p))
		return REFLECT_PASS;
	gid_copy(key.addr, p->from);
	flags = bpf_map_lookup_elem(&reflect_allowed, &key);
	if (!flags)
		return reflect_count(REFLECT_NOT_ALLOWED);
	fault = reflect_check(d, p->length);
	if (fault != REFLECT_ANSWERED)
		return reflect_count(fault);
	if (bpf_be64_to_cpu(d->msg.pass) != config->probe_pass[p->ipv6 ? 1 : 0])
		return reflect_count(REFLECT_OTHER_KEY);
	sender = reflect_note(key.addr, bpf_ntohl(d->msg.seq));
	if (!sender || d->msg.type == PROBE_LARGE)
		return reflect_count(sender ? REFLECT_NOTED : REFLECT_OVER_RATE);
	/* One sender's limit is the lower, so that it cannot take every reply. */
	if (!reflect_admit(&sender->due_ns, now, config->interval_ns * 5 / 4, REFLECT_BURST / 2))
		return reflect_count(REFLECT_OVER_SENDER_RATE);
	if (!reflect_admit(due_ns, now, config->interval_ns, REFLECT_BURST))
		return reflect_count(REFLECT_OVER_RATE);

	pass = config->reply_pass[p->ipv6 ? 1 : 0];
	d->msg.magic ^= bpf_htonl(pass >> 32);
	d->msg.seq ^= bpf_htonl((__u32)pass);
	d->msg.type = PROBE_REPLY;
	d->msg.flags = (REFLECT_MAY_OFFER(now) ? config->flags : 0) | *flags;
	d->msg.thin = config->thin;
	d->msg.seen = bpf_htonl(reflect_seen(sender, bpf_ntohl(d->msg.ask)));
	d->msg.first = bpf_htonl(sender->first);
	d->msg.arrived_ns = bpf_cpu_to_be64(now);
	return reflect_count(REFLECT_ANSWERED);
}

/* @xdp is a constant. */
static __always_inline long reflect_load(void *ctx, bool xdp, __u32 offset, void *to, __u32 size)
{
	return xdp ? bpf_xdp_load_bytes(ctx, offset, to, size) :
		     bpf_skb_load_bytes(ctx, offset, to, size);
}

static __always_inline long reflect_store(void *ctx, bool xdp, __u32 offset, void *from, __u32 size)
{
	return xdp ? bpf_xdp_store_bytes(ctx, offset, from, size) :
		     bpf_skb_store_bytes(ctx, offset, from, size, BPF_F_INVALIDATE_HASH);
}

static __always_inline __sum16 reflect_checksum(void *data, __u32 size, __u32 sum)
{
	sum = bpf_csum_diff(NULL, 0, data, size, sum);
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

static __always_inline long reflect_turn_ipv4(void *ctx, bool xdp, const struct roce_packet *p)
{
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tos = PROBE_TCLASS(p->tclass),
		.tot_len = bpf_htons(sizeof(ip) + sizeof(struct reflect_datagram)),
		.frag_off = bpf_htons(0x4000), /* do not fragment */
		.ttl = PROBE_TTL,
		.protocol = IPPROTO_UDP,
		.saddr = p->to.addr[3],
		.daddr = p->from[3],
	};

	ip.check = reflect_checksum(&ip, sizeof(ip), 0);
	return reflect_store(ctx, xdp, p->offset - sizeof(ip), &ip, sizeof(ip));
}

static __always_inline long reflect_turn_ipv6(void *ctx, bool xdp, const struct roce_packet *p,
					      struct reflect_datagram *d)
{
	struct ipv6hdr ip = {
		.payload_len = d->udp.len,
		.nexthdr = IPPROTO_UDP,
		.hop_limit = PROBE_TTL,
	};
	__u32 sum = bpf_htonl(sizeof(*d) + IPPROTO_UDP);

	/* Some switches hash the flow label in place of the ports. */
	*(__be32 *)&ip =
		bpf_htonl(6 << 28 | PROBE_TCLASS(p->tclass) << 20 | bpf_ntohs(d->udp.source));
	gid_copy(ip.saddr.s6_addr32, p->to.addr);
	gid_copy(ip.daddr.s6_addr32, p->from);
	sum = bpf_csum_diff(NULL, 0, (void *)&ip + 8, 2 * sizeof(ip.saddr), sum);
	d->udp.check = reflect_checksum(d, sizeof(*d), sum) ?: 0xffff;
	return reflect_store(ctx, xdp, p->offset - sizeof(ip), &ip, sizeof(ip));
}

static __always_inline long reflect_turn(void *ctx, bool xdp, const struct roce_packet *p,
					 struct reflect_datagram *d)
{
	__u8 macs[2 * ETH_ALEN];

	/* Each reply takes a return path of its own, so a dead one costs only its share. */
	d->udp.source = bpf_htons(0xc000 | (__u16)bpf_get_prandom_u32());
	d->udp.dest = bpf_htons(PROBE_REPLY_PORT);
	d->udp.check = 0;
	return reflect_load(ctx, xdp, 0, macs, sizeof(macs)) ||
	       reflect_store(ctx, xdp, 0, macs + ETH_ALEN, ETH_ALEN) ||
	       reflect_store(ctx, xdp, ETH_ALEN, macs, ETH_ALEN) ||
	       (p->ipv6 ? reflect_turn_ipv6(ctx, xdp, p, d) : reflect_turn_ipv4(ctx, xdp, p)) ||
	       reflect_store(ctx, xdp, p->offset, d, sizeof(*d));
}

/* @p was zeroed, and then found not to be RoCE. It has a foreign port only if it is UDP. */
static __always_inline int reflect(void *ctx, bool xdp, const struct roce_packet *p)
{
	struct reflect_datagram d;
	int verdict;

	if (p->foreign_port != PROBE_PORT || reflect_load(ctx, xdp, p->offset, &d, sizeof(d)) ||
	    d.msg.magic != bpf_htonl(PROBE_MAGIC))
		return REFLECT_PASS;
	verdict = reflect_answer(p, &d);
	return verdict == REFLECT_SEND && reflect_turn(ctx, xdp, p, &d) ? REFLECT_DROP : verdict;
}

static __always_inline int reflect_xdp(struct xdp_md *ctx, const struct roce_packet *p)
{
	int verdict = reflect(ctx, true, p);

	if (verdict == REFLECT_PASS)
		return XDP_PASS;
	return verdict == REFLECT_SEND ? XDP_TX : XDP_DROP;
}

static __always_inline int reflect_tc(struct __sk_buff *skb, const struct roce_packet *p)
{
	int verdict = reflect(skb, false, p);

	if (verdict == REFLECT_PASS)
		return TC_ACT_UNSPEC;
	return verdict == REFLECT_SEND ? (int)bpf_redirect(skb->ifindex, 0) : TC_ACT_STOLEN;
}

#endif
