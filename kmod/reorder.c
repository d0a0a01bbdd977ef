// SPDX-License-Identifier: GPL-2.0-only
/*
 * Restores the order of one incoming stream.
 *
 *	stopped	Packets pass unseen. The first one after reordering is switched on syncs the stream.
 *	synced	The next PSN is known. An early packet makes the stream wait, if its sender has
 *		marked it as sprayed. A packet stops it if reordering is switched off.
 *	waiting	Early packets queue until the missing ones come. A timeout, a full budget or an
 *		early packet with no mark delivers them all, and it is synced again.
 *
 * Nothing is dropped, and nothing is done about loss: when the wait ends the QP sees the gap, and
 * recovers as it always does.
 *
 * Recovery is go-back-N, so a packet from the past rewinds the stream. What follows it is then put
 * in order again.
 *
 * Requests have consecutive PSNs, a READ taking one for each packet of its answer. Responses are
 * consecutive only within a READ. Senders keep the rest to one path, so those need wait only for
 * the READ before them to end.
 */
#include <net/dst.h>
#include <net/ipv6.h>
#include <rdma/ib_pack.h>

#include "budget.h"
#include "compat.h"
#include "reorder.h"

struct rocemp_reorder_cb {
	/* IP still needs its own control block. */
	union {
		struct inet_skb_parm ipv4;
		struct inet6_skb_parm ipv6;
	};
	u32 psn;
	u32 nr_psns;
	u8 opcode;
	bool response;
};

static_assert(sizeof(struct rocemp_reorder_cb) <= sizeof_field(struct sk_buff, cb));

static struct rocemp_reorder_cb *rocemp_reorder_cb(const struct sk_buff *skb)
{
	return (struct rocemp_reorder_cb *)skb->cb;
}

static bool rocemp_reorder_wanted(const struct rocemp_dev *dev)
{
	return rocemp_dev_enabled(dev) &&
	       (READ_ONCE(dev->tunables.reorder) || rocemp_lease_runs(&dev->reorder_lease));
}

/* A spray that is under way is served past the lease, or its QP would go back at every gap. */
static bool rocemp_reorder_serves(const struct rocemp_reorder *reorder)
{
	if (reorder->sprayed)
		return rocemp_dev_enabled(reorder->dev);
	return rocemp_reorder_wanted(reorder->dev);
}

static bool rocemp_reorder_is_old(const struct rocemp_reorder *reorder, u32 psn)
{
	return reorder->has_next_psn && rocemp_psn_diff(psn, reorder->next_psn) < 0;
}

static bool rocemp_reorder_ready(const struct rocemp_reorder *reorder, const struct sk_buff *skb)
{
	const struct rocemp_reorder_cb *cb = rocemp_reorder_cb(skb);

	if (!reorder->synced || rocemp_reorder_is_old(reorder, cb->psn))
		return true;
	if (!reorder->gap_allowed)
		return !rocemp_psn_diff(cb->psn, reorder->next_psn);
	return cb->opcode != IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE &&
	       cb->opcode != IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST;
}

static void rocemp_reorder_advance(struct rocemp_reorder *reorder,
				   const struct rocemp_reorder_cb *cb)
{
	/* An old ACK answers a duplicate. Unlike old data, it does not start a replay. */
	if (cb->opcode == IB_OPCODE_RC_ACKNOWLEDGE && rocemp_reorder_is_old(reorder, cb->psn))
		return;

	WRITE_ONCE(reorder->synced, true);
	reorder->has_next_psn = true;
	reorder->next_psn = cb->psn + cb->nr_psns;
	reorder->gap_allowed = cb->response &&
			       cb->opcode != IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST &&
			       cb->opcode != IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE;
}

static void rocemp_reorder_deliver(struct rocemp_reorder *reorder, struct sk_buff *skb)
{
	lockdep_assert_held(&reorder->lock);
	rocemp_reorder_advance(reorder, rocemp_reorder_cb(skb));
	rcu_read_lock();
	reorder->deliver(dev_net(skb->dev), NULL, skb);
	rcu_read_unlock();
}

static struct sk_buff *rocemp_reorder_peek(const struct rocemp_reorder *reorder)
{
	return rb_to_skb(rb_first_cached(&reorder->queue));
}

static void rocemp_reorder_release(struct rocemp_reorder *reorder, struct sk_buff *skb)
{
	rb_erase_cached(&skb->rbnode, &reorder->queue);
	/* The node overlaid these. */
	skb->next = NULL;
	skb->prev = NULL;
	skb->dev = reorder->dev->ndev;
	rocemp_budget_uncharge(reorder->dev, skb);
	rocemp_reorder_deliver(reorder, skb);
}

static void rocemp_reorder_flush(struct rocemp_reorder *reorder)
{
	struct sk_buff *skb;

	while ((skb = rocemp_reorder_peek(reorder)))
		rocemp_reorder_release(reorder, skb);
}

static void rocemp_reorder_stop(struct rocemp_reorder *reorder)
{
	rocemp_reorder_flush(reorder);
	reorder->has_next_psn = false;
	reorder->sprayed = false;
	/* Pairs with rocemp_reorder_receive(): a packet that skips the lock overtakes nothing. */
	smp_store_release(&reorder->synced, false);
}

static void rocemp_reorder_arm(struct rocemp_reorder *reorder)
{
	reorder->timer_armed = true;
	hrtimer_start(&reorder->timer, reorder->deadline, HRTIMER_MODE_ABS_SOFT);
}

/* The deadline moves with most packets, so the timer is left to catch up when it fires. */
static void rocemp_reorder_wait(struct rocemp_reorder *reorder)
{
	reorder->deadline =
		ktime_add_us(ktime_get(), READ_ONCE(reorder->dev->tunables.reorder_timeout_us));
	if (!reorder->timer_armed ||
	    ktime_before(reorder->deadline, hrtimer_get_expires(&reorder->timer)))
		rocemp_reorder_arm(reorder);
}

static enum hrtimer_restart rocemp_reorder_expire(struct hrtimer *timer)
{
	struct rocemp_reorder *reorder = container_of(timer, struct rocemp_reorder, timer);

	spin_lock(&reorder->lock);
	reorder->timer_armed = false;
	if (rocemp_reorder_peek(reorder)) {
		if (ktime_before(ktime_get(), reorder->deadline)) {
			rocemp_reorder_arm(reorder);
		} else {
			rocemp_count(reorder->dev, reorder_timeouts);
			rocemp_reorder_flush(reorder);
		}
	}
	spin_unlock(&reorder->lock);
	return HRTIMER_NORESTART;
}

/* Makes @skb safe to keep beyond this RCU section. Unlike skb_dst_force(), failure spares it. */
static bool rocemp_reorder_pin(struct sk_buff *skb)
{
	if (skb_dst_is_noref(skb)) {
		if (!dst_hold_safe(skb_dst(skb)))
			return false;
		skb_dst_set(skb, skb_dst(skb));
	}
	skb_orphan(skb);
	return true;
}

static bool rocemp_reorder_less(struct rb_node *a, const struct rb_node *b)
{
	return rocemp_psn_diff(rocemp_reorder_cb(rb_entry(a, struct sk_buff, rbnode))->psn,
			       rocemp_reorder_cb(rb_entry(b, struct sk_buff, rbnode))->psn) < 0;
}

/* Delivers everything, and @skb in its place among the rest. */
static void rocemp_reorder_give_up(struct rocemp_reorder *reorder, struct sk_buff *skb)
{
	struct sk_buff *first;

	while ((first = rocemp_reorder_peek(reorder)) &&
	       rocemp_reorder_less(&first->rbnode, &skb->rbnode))
		rocemp_reorder_release(reorder, first);
	rocemp_reorder_deliver(reorder, skb);
	rocemp_reorder_flush(reorder);
}

static void rocemp_reorder_accept(struct rocemp_reorder *reorder, struct sk_buff *skb,
				  bool may_wait)
{
	if (rocemp_reorder_ready(reorder, skb)) {
		rocemp_reorder_deliver(reorder, skb);
		while ((skb = rocemp_reorder_peek(reorder)) && rocemp_reorder_ready(reorder, skb))
			rocemp_reorder_release(reorder, skb);
		if (skb)
			rocemp_reorder_wait(reorder);
	} else if (!may_wait) {
		rocemp_reorder_give_up(reorder, skb);
	} else if (rocemp_reorder_pin(skb) && rocemp_budget_charge(reorder->dev, skb)) {
		rocemp_count(reorder->dev, reorder_packets);
		if (!rocemp_reorder_peek(reorder))
			rocemp_reorder_wait(reorder);
		rb_add_cached(&skb->rbnode, &reorder->queue, rocemp_reorder_less);
	} else {
		rocemp_count(reorder->dev, reorder_overflows);
		rocemp_reorder_give_up(reorder, skb);
	}
}

/* On one path a gap means loss, and to wait would only delay the QP's recovery. */
static bool rocemp_reorder_take(struct rocemp_reorder *reorder, const struct rocemp_packet *packet,
				struct sk_buff *skb)
{
	bool may_wait = packet->sprayed || READ_ONCE(reorder->dev->tunables.reorder);
	struct rocemp_reorder_cb *cb = rocemp_reorder_cb(skb);

	cb->psn = packet->psn;
	cb->nr_psns = packet->read_len ? (packet->read_len - 1) / reorder->mtu + 1 : 1;
	cb->opcode = packet->opcode;
	cb->response = packet->stream == ROCEMP_RESPONSES;
	if (may_wait || rocemp_reorder_peek(reorder)) {
		rocemp_reorder_accept(reorder, skb, may_wait);
		return true;
	}
	/* The PSNs are still followed, because a spray may begin with any packet. */
	rocemp_reorder_advance(reorder, cb);
	return false;
}

bool rocemp_reorder_receive(struct rocemp_reorder *reorder, const struct rocemp_packet *packet,
			    struct sk_buff *skb, rocemp_deliver_fn *deliver)
{
	bool taken = false;

	/* Pairs with rocemp_reorder_stop(). */
	if (!rocemp_reorder_wanted(reorder->dev) && !smp_load_acquire(&reorder->synced))
		return false;

	spin_lock(&reorder->lock);
	/* A packet from before the spray may still come in among the marked ones. */
	if (!packet->sprayed && !rocemp_reorder_peek(reorder))
		reorder->sprayed = false;
	if (rocemp_reorder_serves(reorder)) {
		reorder->sprayed |= packet->sprayed;
		reorder->deliver = deliver;
		taken = rocemp_reorder_take(reorder, packet, skb);
	} else {
		rocemp_reorder_stop(reorder);
	}
	spin_unlock(&reorder->lock);
	return taken;
}

void rocemp_reorder_settle(struct rocemp_reorder *reorder)
{
	spin_lock_bh(&reorder->lock);
	/* The stream stays in sync until a packet goes by. */
	if (!rocemp_reorder_serves(reorder))
		rocemp_reorder_flush(reorder);
	spin_unlock_bh(&reorder->lock);
}

bool rocemp_reorder_sprayed(struct rocemp_reorder *reorder)
{
	bool sprayed;

	spin_lock_bh(&reorder->lock);
	sprayed = reorder->sprayed;
	spin_unlock_bh(&reorder->lock);
	return sprayed;
}

void rocemp_reorder_init(struct rocemp_reorder *reorder, struct rocemp_dev *dev,
			 enum rocemp_stream stream, u16 mtu, u32 first_psn)
{
	reorder->dev = dev;
	reorder->mtu = mtu;
	/*
	 * Reordering may be turned on before the QP's first packet, which need not be the first to
	 * arrive. With an owner of holds the hooks are in place, so no packet goes by unseen.
	 */
	reorder->synced = rocemp_reorder_wanted(dev) || READ_ONCE(dev->hold_owner);
	if (stream == ROCEMP_REQUESTS) {
		reorder->next_psn = first_psn;
		reorder->has_next_psn = true;
	} else {
		reorder->gap_allowed = true;
	}
	spin_lock_init(&reorder->lock);
	rocemp_timer_setup(&reorder->timer, rocemp_reorder_expire);
}

void rocemp_reorder_destroy(struct rocemp_reorder *reorder)
{
	spin_lock_bh(&reorder->lock);
	rocemp_reorder_stop(reorder);
	spin_unlock_bh(&reorder->lock);
	hrtimer_cancel(&reorder->timer);
}
