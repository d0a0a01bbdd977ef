/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_REORDER_H
#define ROCEMP_REORDER_H

#include <linux/hrtimer.h>
#include <linux/rbtree.h>

#include "device.h"
#include "packet.h"

/* What netfilter would have called next. */
typedef int rocemp_deliver_fn(struct net *net, struct sock *sk, struct sk_buff *skb);

/* The incoming packets of one stream that wait for an earlier one. */
struct rocemp_reorder {
	struct rocemp_dev *dev;
	/* Packets are delivered under this lock, because a sprayed stream arrives on many CPUs. */
	spinlock_t lock;
	struct rb_root_cached queue; /* of skbs, by PSN */
	rocemp_deliver_fn *deliver;
	u16 mtu;
	u32 next_psn; /* the one after the last packet delivered */
	bool has_next_psn;
	bool synced; /* the state is that of the stream; if not, the next packet sets it */
	bool gap_allowed; /* no READ is in progress, so the next response may skip PSNs */
	bool sprayed; /* its last packet was marked, or marked ones were waiting */
	bool timer_armed;
	ktime_t deadline;
	struct hrtimer timer;
};

/* @first_psn is that of the peer's first request. */
void rocemp_reorder_init(struct rocemp_reorder *reorder, struct rocemp_dev *dev,
			 enum rocemp_stream stream, u16 mtu, u32 first_psn);
void rocemp_reorder_destroy(struct rocemp_reorder *reorder);
/* Delivers the waiting packets if the device no longer reorders the stream. */
void rocemp_reorder_settle(struct rocemp_reorder *reorder);
bool rocemp_reorder_sprayed(struct rocemp_reorder *reorder);

/* Needs bottom halves off. Returns whether it has taken @skb. */
bool rocemp_reorder_receive(struct rocemp_reorder *reorder, const struct rocemp_packet *packet,
			    struct sk_buff *skb, rocemp_deliver_fn *deliver);

#endif
