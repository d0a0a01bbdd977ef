/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_HOLD_H
#define ROCEMP_HOLD_H

#include <linux/hrtimer.h>
#include <linux/skbuff.h>

#include "device.h"
#include "packet.h"

/* The outgoing packets of one stream that wait for their old path to drain. */
struct rocemp_hold {
	struct rocemp_dev *dev;
	/* Packets are sent under this lock, to keep their order. It nests inside a reorder's. */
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

void rocemp_hold_init(struct rocemp_hold *hold, struct rocemp_dev *dev);
void rocemp_hold_destroy(struct rocemp_hold *hold);
/* Calls off the move if the device no longer allows it. */
void rocemp_hold_settle(struct rocemp_hold *hold);

/* These two need bottom halves off. The result goes to BPF, and 0 means that @skb was taken. */
int rocemp_hold_submit(struct rocemp_hold *hold, const struct rocemp_packet *packet,
		       const struct rocemp_hold_request *request, struct sk_buff *skb);
void rocemp_hold_acknowledge(struct rocemp_hold *hold, u32 psn);

#endif
