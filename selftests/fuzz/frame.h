/* SPDX-License-Identifier: GPL-2.0-only */
/* Stands in for the kernel under the headers of bpf/, and is included before them. */
#ifndef ROCEMP_SELFTESTS_FUZZ_FRAME_H
#define ROCEMP_SELFTESTS_FUZZ_FRAME_H

#include <linux/bpf.h>
#include <netinet/in.h>
#include <stdint.h>
#include <string.h>
#include <bpf/bpf_helpers.h>

struct frame {
	uint8_t *data, *data_end;
	__u32 len, gso_size, hash, ifindex;
};

void *frame_map_lookup(const void *map, const void *key);

/* The ones' complement sum, in the order of the bytes. */
static inline __u32 frame_sum(const void *data, size_t len, uint64_t sum)
{
	for (size_t i = 0; i + 1 < len; i += 2) {
		__u16 word;

		memcpy(&word, data + i, sizeof(word));
		sum += word;
	}
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static inline long frame_pull(struct frame *frame, __u32 len)
{
	if (len > frame->len)
		return -1;
	if (frame->data + len > frame->data_end)
		frame->data_end = frame->data + len;
	return 0;
}

static inline long frame_load(const struct frame *frame, __u32 offset, void *to, __u32 size)
{
	if (offset + size > frame->len)
		return -1;
	memcpy(to, frame->data + offset, size);
	return 0;
}

static inline long frame_store(struct frame *frame, __u32 offset, const void *from, __u32 size)
{
	if (frame_pull(frame, offset + size))
		return -1;
	memcpy(frame->data + offset, from, size);
	return 0;
}

static inline void frame_resum(struct frame *frame, __u32 offset, __u32 from, __u32 to, __u32 flags)
{
	__u16 check;

	if (frame_load(frame, offset, &check, sizeof(check)))
		return;
	check = ~frame_sum(NULL, 0, (uint64_t)(__u16)~check + (__u32)~from + to);
	if (!check && flags & BPF_F_MARK_MANGLED_0)
		check = 0xffff;
	frame_store(frame, offset, &check, sizeof(check));
}

/* libbpf's own goes through a null pointer, which UBSan reports. */
#undef offsetof
#define offsetof __builtin_offsetof

#define __sk_buff frame
#define xdp_md frame

#define bpf_csum_diff(from, from_size, to, size, sum) frame_sum(to, size, sum)
#define bpf_get_prandom_u32() 0
#define bpf_ktime_get_ns() 0
#define bpf_l4_csum_replace frame_resum
#define bpf_map_lookup_elem frame_map_lookup
#define bpf_skb_load_bytes frame_load
#define bpf_skb_pull_data frame_pull
#define bpf_skb_store_bytes(frame, offset, from, size, flags) frame_store(frame, offset, from, size)

#endif
