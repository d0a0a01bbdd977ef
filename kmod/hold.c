// SPDX-License-Identifier: GPL-2.0-only
/*
 * Buffers one outgoing stream while its old path drains, so that a move keeps its order.
 *
 *	idle	A packet with a new request ID begins a move. A packet with the last move's ID is
 *		given that move's result.
 *	moving	Packets queue. The awaited ACK, or the end of a timed wait, sends them on the new
 *		port. A timeout, a retransmission, a full budget or the loss of permission
 *		sends them on the old one. Either way the stream is then idle. A new request ID
 *		takes them over.
 */
#include <linux/netfilter_netdev.h>

#include "budget.h"
#include "compat.h"
#include "hold.h"

static bool rocemp_hold_allowed(const struct rocemp_hold *hold)
{
	const struct rocemp_dev *dev = hold->dev;

	return rocemp_dev_enabled(dev) && READ_ONCE(dev->hold_owner) &&
	       !READ_ONCE(dev->holddev_down);
}

/* Ends the move, and sends its packets: to the new port only if it was made. */
static void rocemp_hold_end(struct rocemp_hold *hold, int result)
{
	struct sk_buff *skb;

	lockdep_assert_held(&hold->lock);
	hold->result = result;
	hrtimer_try_to_cancel(&hold->timer);
	while ((skb = __skb_dequeue(&hold->queue))) {
		rocemp_budget_uncharge(hold->dev, skb);
		skb->dev = hold->dev->ndev;
		skb->tc_index = result == ROCEMP_HOLD_MOVED ? hold->request.port : 0;
		/* The firewall saw it on its way here. */
		nf_skip_egress(skb, true);
		dev_queue_xmit(skb);
	}
}

static void rocemp_hold_move(struct rocemp_hold *hold)
{
	rocemp_count(hold->dev, hold_moves);
	rocemp_hold_end(hold, ROCEMP_HOLD_MOVED);
}

static void rocemp_hold_cancel(struct rocemp_hold *hold)
{
	rocemp_count(hold->dev, hold_cancels);
	rocemp_hold_end(hold, -ECANCELED);
}

static bool rocemp_hold_drained(const struct rocemp_hold *hold)
{
	if (hold->request.until == ROCEMP_HOLD_UNTIL_TIME)
		return !hold->request.wait_us;
	return hold->has_acked_psn && rocemp_psn_diff(hold->acked_psn, hold->request.psn) >= 0;
}

static enum hrtimer_restart rocemp_hold_expire(struct hrtimer *timer)
{
	struct rocemp_hold *hold = container_of(timer, struct rocemp_hold, timer);

	spin_lock(&hold->lock);
	/* While this waited for the lock, the move may have ended and another begun. */
	if (!hold->result && !ktime_before(ktime_get(), hold->deadline)) {
		if (hold->move_at_deadline) {
			rocemp_hold_move(hold);
		} else {
			rocemp_count(hold->dev, hold_timeouts);
			rocemp_hold_end(hold, -ETIMEDOUT);
		}
	}
	spin_unlock(&hold->lock);
	return HRTIMER_NORESTART;
}

static void rocemp_hold_begin(struct rocemp_hold *hold, const struct rocemp_hold_request *request)
{
	u32 wait_us = min(request->wait_us, READ_ONCE(hold->dev->tunables.hold_timeout_us));

	hold->request = *request;
	hold->result = 0;
	hold->move_at_deadline =
		request->until == ROCEMP_HOLD_UNTIL_TIME && wait_us == request->wait_us;
	hold->deadline = ktime_add_us(ktime_get(), wait_us);
}

static void rocemp_hold_enqueue(struct rocemp_hold *hold, const struct rocemp_packet *packet,
				struct sk_buff *skb)
{
	if (!rocemp_hold_allowed(hold)) {
		rocemp_hold_cancel(hold);
	} else if (rocemp_hold_drained(hold)) {
		rocemp_hold_move(hold);
	} else if (hold->request.until == ROCEMP_HOLD_UNTIL_ACK &&
		   rocemp_psn_diff(packet->psn, hold->request.psn) <= 0) {
		/* The ACK that would end the wait depends on this packet. */
		rocemp_count(hold->dev, hold_retransmits);
		rocemp_hold_end(hold, -EAGAIN);
	} else if (!rocemp_budget_charge(hold->dev, skb)) {
		rocemp_count(hold->dev, hold_overflows);
		rocemp_hold_end(hold, -ENOBUFS);
	} else {
		rocemp_count(hold->dev, hold_packets);
		__skb_queue_tail(&hold->queue, skb);
	}
}

int rocemp_hold_submit(struct rocemp_hold *hold, const struct rocemp_packet *packet,
		       const struct rocemp_hold_request *request, struct sk_buff *skb)
{
	bool first;
	int result;

	spin_lock(&hold->lock);
	first = request->id != hold->request.id;
	if (first)
		rocemp_hold_begin(hold, request);
	if (!hold->result)
		rocemp_hold_enqueue(hold, packet, skb);
	result = hold->result;
	if (first && !result)
		hrtimer_start(&hold->timer, hold->deadline, HRTIMER_MODE_ABS_SOFT);
	spin_unlock(&hold->lock);
	return result;
}

/* The PSN is noted even between moves, because the ACK can come before a move's first packet. */
void rocemp_hold_acknowledge(struct rocemp_hold *hold, u32 psn)
{
	spin_lock(&hold->lock);
	hold->acked_psn = psn;
	hold->has_acked_psn = true;
	if (!hold->result && rocemp_hold_drained(hold))
		rocemp_hold_move(hold);
	spin_unlock(&hold->lock);
}

void rocemp_hold_settle(struct rocemp_hold *hold)
{
	spin_lock_bh(&hold->lock);
	if (!hold->result && !rocemp_hold_allowed(hold))
		rocemp_hold_cancel(hold);
	spin_unlock_bh(&hold->lock);
}

void rocemp_hold_init(struct rocemp_hold *hold, struct rocemp_dev *dev)
{
	hold->dev = dev;
	hold->result = -ECANCELED;
	spin_lock_init(&hold->lock);
	__skb_queue_head_init(&hold->queue);
	rocemp_timer_setup(&hold->timer, rocemp_hold_expire);
}

void rocemp_hold_destroy(struct rocemp_hold *hold)
{
	hrtimer_cancel(&hold->timer);
	spin_lock_bh(&hold->lock);
	if (!hold->result)
		rocemp_hold_cancel(hold);
	spin_unlock_bh(&hold->lock);
}
