/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_HOLD_H
#define ROCEMP_HOLD_H

#include <linux/hrtimer.h>
#include <linux/skbuff.h>

#include "packet.h"
#include "uapi/rocemp.h"

struct rocemp_qp;

/* The outgoing packets of one stream that wait for their old path to drain. */
struct rocemp_hold {
	struct rocemp_dev *dev;
	/* Kept while packets are sent, so that none overtakes. Nests inside a reorder's lock. */
	spinlock_t lock;
	struct sk_buff_head queue;
	struct rocemp_hold_request request; /* the latest move */
	int result; /* of that move; 0 while it lasts */
	u32 acked_psn;
	bool has_acked_psn;
	bool move_at_deadline;
	ktime_t deadline;
	struct hrtimer timer;
};

void rocemp_hold_init(struct rocemp_qp *qp);
/* Sleeps. No packet may be able to find the QP. */
void rocemp_hold_destroy(struct rocemp_qp *qp);
/* Calls off the QP's moves if its device no longer allows them. */
void rocemp_hold_settle(struct rocemp_qp *qp);
/* Under RCU. Held packets will leave as @sk's. */
void rocemp_hold_note_socket(struct rocemp_qp *qp, struct sock *sk);

/* These two need bottom halves off. The result is BPF's; only with 0 has @skb been taken. */
int rocemp_hold_submit(struct rocemp_qp *qp, const struct rocemp_packet *packet,
		       const struct rocemp_hold_request *request, struct sk_buff *skb);
void rocemp_hold_acknowledge(struct rocemp_qp *qp, u32 psn);

#endif
