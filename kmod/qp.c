// SPDX-License-Identifier: GPL-2.0-only
/*
 * The records of QPs.
 *
 *	unknown	   The QP has no record, only perhaps a note of its role. The call that takes it to
 *		   RTR makes it connecting.
 *	connecting It has its port, and only the calling task can find it. If the driver accepts,
 *		   it is connected; otherwise it is unknown again.
 *	connected  Packets and dumps find it. A reset, its destruction or the end of its device
 *		   makes it unknown.
 */
#include <linux/hashtable.h>
#include <linux/slab.h>
#include <net/ipv6.h>

#include "qp.h"

#define ROCEMP_QP_HASH_BITS 13

/* A QP shows its role at INIT, before it has a device, and the RDMA core keeps no trace of that. */
struct rocemp_receiver {
	struct hlist_node node;
	const struct ib_qp *ibqp; /* a key, never followed */
};

/* This lock guards all changes to records and port counts. No packet or interrupt takes it. */
static DEFINE_SPINLOCK(rocemp_qp_lock);
static DEFINE_HASHTABLE(rocemp_receivers, ROCEMP_QP_HASH_BITS);
static DEFINE_HASHTABLE(rocemp_qps_by_ibqp, ROCEMP_QP_HASH_BITS);
static struct hlist_head rocemp_qps_by_qpn[ROCEMP_NR_ENDS][1 << ROCEMP_QP_HASH_BITS];

static struct hlist_head *rocemp_qp_bucket(const struct rocemp_dev *dev,
					   const struct in6_addr *peer, enum rocemp_end end,
					   u32 qpn)
{
	u32 hash = jhash_3words(hash32_ptr(dev), ipv6_addr_hash(peer), qpn, 0);

	return &rocemp_qps_by_qpn[end][hash >> (32 - ROCEMP_QP_HASH_BITS)];
}

/* A peer may reuse a number while our old QP lingers. The newest record comes first. */
struct rocemp_qp *rocemp_qp_find(const struct rocemp_dev *dev, const struct in6_addr *peer,
				 enum rocemp_end end, u32 qpn)
{
	struct rocemp_qp *qp;

	hlist_for_each_entry_rcu(qp, rocemp_qp_bucket(dev, peer, end, qpn), by_qpn[end])
		if (qp->dev == dev && qp->info.qpn[end] == qpn &&
		    ipv6_addr_equal(&qp->info.addr[ROCEMP_PEER], peer))
			return qp;
	return NULL;
}

static struct rocemp_qp *rocemp_qp_find_ibqp(const struct ib_qp *ibqp,
					     const struct task_struct *connector)
{
	struct rocemp_qp *qp;

	lockdep_assert_held(&rocemp_qp_lock);
	hash_for_each_possible(rocemp_qps_by_ibqp, qp, by_ibqp, (unsigned long)ibqp)
		if (qp->ibqp == ibqp && qp->connector == connector)
			return qp;
	return NULL;
}

static struct rocemp_receiver *rocemp_receiver_find(const struct ib_qp *ibqp)
{
	struct rocemp_receiver *receiver;

	lockdep_assert_held(&rocemp_qp_lock);
	hash_for_each_possible(rocemp_receivers, receiver, node, (unsigned long)ibqp)
		if (receiver->ibqp == ibqp)
			return receiver;
	return NULL;
}

/* If memory is short, the QP counts as a sender. */
static void rocemp_receiver_add(const struct ib_qp *ibqp)
{
	struct rocemp_receiver *receiver = kmalloc(sizeof(*receiver), GFP_ATOMIC | __GFP_NOWARN);

	if (!receiver)
		return;
	receiver->ibqp = ibqp;
	hash_add(rocemp_receivers, &receiver->node, (unsigned long)ibqp);
}

static void rocemp_receiver_remove(struct rocemp_receiver *receiver)
{
	if (!receiver)
		return;
	hash_del(&receiver->node);
	kfree(receiver);
}

void rocemp_qp_set_role(const struct ib_qp *ibqp, enum rocemp_role role)
{
	spin_lock(&rocemp_qp_lock);
	rocemp_receiver_remove(rocemp_receiver_find(ibqp));
	if (role == ROCEMP_RECEIVER)
		rocemp_receiver_add(ibqp);
	spin_unlock(&rocemp_qp_lock);
}

void rocemp_qp_forget_roles(void)
{
	struct rocemp_receiver *receiver;
	struct hlist_node *next;
	unsigned int bucket;

	hash_for_each_safe(rocemp_receivers, bucket, next, receiver, node)
		rocemp_receiver_remove(receiver);
}

static void rocemp_qp_free_work(struct work_struct *work)
{
	struct rocemp_qp *qp = container_of(to_rcu_work(work), struct rocemp_qp, free_work);

	rocemp_streams_destroy(&qp->streams);
	kobject_put(&qp->dev->kobj);
	kfree(qp);
}

static void rocemp_qp_remove(struct rocemp_qp *qp)
{
	enum rocemp_end end;

	lockdep_assert_held(&rocemp_qp_lock);
	if (!qp)
		return;
	for (end = 0; end < ROCEMP_NR_ENDS; end++)
		hlist_del_init_rcu(&qp->by_qpn[end]);
	hash_del(&qp->by_ibqp);
	xa_erase(&qp->dev->qps, qp->id);
	WRITE_ONCE(qp->dev->nr_qps, qp->dev->nr_qps - 1);
	rocemp_port_put(qp->port);
	queue_rcu_work(rocemp_wq, &qp->free_work);
}

static struct rocemp_qp *rocemp_qp_add(struct rocemp_dev *dev, const struct ib_qp *ibqp,
				       const struct rocemp_qp_info *info)
{
	struct rocemp_qp *qp = kzalloc(sizeof(*qp), GFP_ATOMIC | __GFP_NOWARN);

	lockdep_assert_held(&rocemp_qp_lock);
	if (!qp)
		return NULL;
	qp->dev = dev;
	qp->info = *info;
	qp->ibqp = ibqp;
	qp->connector = current;
	rocemp_streams_init(&qp->streams, dev, info->mtu, info->first_psn);
	INIT_RCU_WORK(&qp->free_work, rocemp_qp_free_work);

	qp->port = rocemp_port_get(dev, &info->addr[ROCEMP_PEER], info->role, info->port);
	if (!qp->port)
		goto err_free;
	if (xa_alloc(&dev->qps, &qp->id, qp, xa_limit_31b, GFP_ATOMIC | __GFP_NOWARN))
		goto err_port;
	hash_add(rocemp_qps_by_ibqp, &qp->by_ibqp, (unsigned long)ibqp);
	WRITE_ONCE(dev->nr_qps, dev->nr_qps + 1);
	kobject_get(&dev->kobj);
	return qp;

err_port:
	rocemp_port_put(qp->port);
err_free:
	kfree(qp);
	return NULL;
}

static u16 rocemp_qp_steer(struct rocemp_dev *dev, const struct ib_qp *ibqp,
			   struct rocemp_qp_info info)
{
	const struct rocemp_rule *rule = rocemp_rules_find(dev, &info.addr[ROCEMP_PEER]);
	bool enabled = rocemp_dev_enabled(dev);

	if (dev->nr_qps >= READ_ONCE(dev->tunables.max_qps)) {
		rocemp_count(dev, unsteered_max_qps);
		return 0;
	}
	info.role = rocemp_receiver_find(ibqp) ? ROCEMP_RECEIVER : ROCEMP_SENDER;
	info.steered = enabled && !IS_ERR(rule);
	if (info.steered)
		info.port = rocemp_port_least_used(dev, rule, info.role);

	if (!rocemp_qp_add(dev, ibqp, &info))
		rocemp_count(dev, unsteered_no_memory);
	else if (!enabled)
		rocemp_count(dev, unsteered_disabled);
	else if (rule == ERR_PTR(-ETIME))
		rocemp_count(dev, unsteered_expired);
	else if (IS_ERR(rule))
		rocemp_count(dev, unsteered_no_rule);
	else
		return info.port;
	return 0;
}

u16 rocemp_qp_prepare(struct rocemp_dev *dev, const struct ib_qp *ibqp,
		      const struct rocemp_qp_info *info)
{
	u16 port = 0;

	spin_lock(&rocemp_qp_lock);
	if (!READ_ONCE(dev->dead))
		port = rocemp_qp_steer(dev, ibqp, *info);
	spin_unlock(&rocemp_qp_lock);
	return port;
}

static void rocemp_qp_publish(struct rocemp_qp *qp)
{
	const struct in6_addr *peer = &qp->info.addr[ROCEMP_PEER];
	enum rocemp_end end;

	/* There is an older record only if a probe missed the QP's reset. */
	rocemp_qp_remove(rocemp_qp_find_ibqp(qp->ibqp, NULL));
	WRITE_ONCE(qp->connector, NULL);
	for (end = 0; end < ROCEMP_NR_ENDS; end++)
		hlist_add_head_rcu(&qp->by_qpn[end],
				   rocemp_qp_bucket(qp->dev, peer, end, qp->info.qpn[end]));
	if (qp->info.steered)
		rocemp_count(qp->dev, steered);
}

const struct rocemp_qp *rocemp_qp_finish(const struct ib_qp *ibqp, bool connected)
{
	struct rocemp_qp *qp;

	spin_lock(&rocemp_qp_lock);
	qp = rocemp_qp_find_ibqp(ibqp, current);
	if (qp && connected) {
		rocemp_qp_publish(qp);
	} else if (qp) {
		rocemp_count(qp->dev, connect_errors);
		rocemp_qp_remove(qp);
	}
	spin_unlock(&rocemp_qp_lock);
	return connected ? qp : NULL;
}

void rocemp_qp_forget(const struct ib_qp *ibqp)
{
	spin_lock(&rocemp_qp_lock);
	rocemp_receiver_remove(rocemp_receiver_find(ibqp));
	rocemp_qp_remove(rocemp_qp_find_ibqp(ibqp, NULL));
	spin_unlock(&rocemp_qp_lock);
}

void rocemp_qp_forget_all(struct rocemp_dev *dev)
{
	struct rocemp_qp *qp;
	unsigned long id;

	spin_lock(&rocemp_qp_lock);
	xa_for_each(&dev->qps, id, qp) {
		rocemp_qp_remove(qp);
		cond_resched_lock(&rocemp_qp_lock);
	}
	spin_unlock(&rocemp_qp_lock);
}
