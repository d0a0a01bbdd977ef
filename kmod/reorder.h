/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_REORDER_H
#define ROCEMP_REORDER_H

#include <linux/hrtimer.h>
#include <linux/rbtree.h>

#include "packet.h"

struct rocemp_qp;

/* What netfilter would have called next. */
typedef int rocemp_deliver_fn(struct net *net, struct sock *sk, struct sk_buff *skb);

/* The incoming packets of one stream that wait for an earlier one. */
struct rocemp_reorder {
	struct rocemp_dev *dev;
	/* Kept while packets are delivered: a sprayed stream arrives on many CPUs. */
	spinlock_t lock;
	struct rb_root_cached queue; /* of skbs, by PSN */
	rocemp_deliver_fn *deliver;
	u32 next_psn; /* the one after the last packet delivered */
	bool has_next_psn;
	bool synced; /* the state is that of the stream; if not, the next packet sets it */
	bool gap_allowed; /* no READ is in progress, so the next response may skip PSNs */
	bool timer_armed;
	ktime_t deadline;
	struct hrtimer timer;
};

void rocemp_reorder_init(struct rocemp_qp *qp);
/* Sleeps. No packet may be able to find the QP. */
void rocemp_reorder_destroy(struct rocemp_qp *qp);
/* Delivers the QP's waiting packets if its device no longer reorders. */
void rocemp_reorder_settle(struct rocemp_qp *qp);

/* Needs bottom halves off. True if it has taken @skb. */
bool rocemp_reorder_receive(struct rocemp_qp *qp, const struct rocemp_packet *packet,
			    struct sk_buff *skb, rocemp_deliver_fn *deliver);

#endif
