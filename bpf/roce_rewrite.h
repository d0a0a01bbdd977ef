/* SPDX-License-Identifier: GPL-2.0-only */
/* Changes a packet's source port, in the same time whatever its length. */
#ifndef ROCEMP_BPF_ROCE_REWRITE_H
#define ROCEMP_BPF_ROCE_REWRITE_H

#include "bpf/roce_parse.h"
#include "kmod/uapi/rocemp.h"

static const __u32 icrc_table[ICRC_NR_ROWS][4][16] = {
#include "icrc_table.inc"
};

/* As it lies in the packet, where the ICRC is little-endian. */
static __always_inline __u32 icrc_change(__u64 length, __u64 flipped)
{
	const __u32(*row)[16] = icrc_table[length / 4];
	__u32 change;

	/* Else the compiler drops the last mask, which older verifiers need. */
	barrier_var(flipped);
	change = row[0][flipped & 15] ^ row[1][flipped >> 4 & 15] ^ row[2][flipped >> 8 & 15] ^
		 row[3][flipped >> 12 & 15];
	return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? change : __builtin_bswap32(change);
}

/*
 * Sets the label from which a driver would derive @port, so that a switch may hash either. The
 * ICRC does not cover the label.
 */
static __always_inline void ipv6_set_label(struct __sk_buff *skb, __u64 udp_offset, __u32 port)
{
	__be32 *word = ctx_data(skb) + (__u8)(udp_offset - sizeof(struct ipv6hdr));

	if ((void *)(word + 1) <= ctx_end(skb))
		*word = (*word & bpf_htonl(0xfff00000)) | bpf_htonl((port & 0x3fff) ?: 0x4001);
}

/* Either changes all that must change, or returns -1 and changes nothing. */
static __always_inline int __roce_rewrite(struct __sk_buff *skb, const struct roce_packet *p,
					  __u32 port)
{
	__u32 old_icrc, new_icrc, *icrc;
	__u64 offset, length;
	struct udphdr *udp;
	__be16 old_port;

	if (unlikely(ctx_end(skb) - ctx_data(skb) < p->offset + p->length) &&
	    bpf_skb_pull_data(skb, p->offset + p->length))
		return -1;
	offset = (__u8)p->offset;
	length = p->length;
	barrier_var(length);
	if (length > ICRC_MAX_LENGTH)
		return -1;
	udp = ctx_data(skb) + offset;
	icrc = (void *)udp + ((length - ROCE_ICRC_LEN) & 0x1fff);
	if ((void *)(udp + 1) > ctx_end(skb) || (void *)(icrc + 1) > ctx_end(skb))
		return -1;

	old_port = udp->source;
	old_icrc = *icrc;
	new_icrc = old_icrc ^ icrc_change(length, bpf_ntohs(old_port) ^ port);
	udp->source = bpf_htons(port);
	*icrc = new_icrc;

	/* The helper knows about checksum offload. It cannot fail on bytes that are writable. */
	if (unlikely(p->checksummed)) {
		offset += offsetof(struct udphdr, check);
		bpf_l4_csum_replace(skb, offset, old_port, bpf_htons(port),
				    BPF_F_MARK_MANGLED_0 | sizeof(old_port));
		bpf_l4_csum_replace(skb, offset, old_icrc, new_icrc,
				    BPF_F_MARK_MANGLED_0 | sizeof(old_icrc));
	}
	if (p->ipv6)
		ipv6_set_label(skb, p->offset, port);
	if (skb->hash)
		bpf_set_hash_invalid(skb);
	return 0;
}

/* The same, for all but the common path. */
static __noinline int roce_rewrite(struct __sk_buff *skb, const struct roce_packet *p, __u32 port)
{
	return p ? __roce_rewrite(skb, p, port) : -1;
}

/* Tells the peer's module that the packet may overtake earlier ones. */
static __always_inline void roce_mark_sprayed(struct __sk_buff *skb, const struct roce_packet *p)
{
	__u64 offset = (__u8)p->offset;
	struct roce_headers *h = ctx_data(skb) + offset;
	__be32 old, marked;

	if ((void *)(h + 1) > ctx_end(skb))
		return;
	old = h->qpn;
	marked = old | bpf_htonl(ROCEMP_BTH_SPRAYED << 24);
	h->qpn = marked;
	if (unlikely(p->checksummed))
		bpf_l4_csum_replace(skb, offset + offsetof(struct udphdr, check), old, marked,
				    BPF_F_MARK_MANGLED_0 | sizeof(old));
}

#endif
