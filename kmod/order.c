// SPDX-License-Identifier: GPL-2.0-only
/* Switches holding and reordering on and off for a device. */
#include <linux/delay.h>
#include <linux/rcupdate_wait.h>

#include "holddev.h"
#include "netfilter.h"
#include "order.h"
#include "qp.h"

/* Even a dead agent's peers have stopped spraying by then. */
#define ROCEMP_WIND_DOWN_MS 10000
#define ROCEMP_WIND_DOWN_POLL_MS 100

/* The module is being unloaded. rocemp_dev_mutex guards this. */
static bool rocemp_order_ending;

static int rocemp_order_start(const struct rocemp_dev *dev)
{
	lockdep_assert_held(&rocemp_dev_mutex);
	return rocemp_order_ending ? -ESHUTDOWN : rocemp_netfilter_start(dev_net(dev->ndev));
}

int rocemp_order_own_holds(struct rocemp_dev *dev, u32 portid)
{
	int err = rocemp_order_start(dev);

	if (!err)
		WRITE_ONCE(dev->hold_owner, portid);
	return err;
}

int rocemp_order_open_holddev(struct net *net)
{
	return rocemp_holddev_start(net);
}

int rocemp_order_lease(struct rocemp_dev *dev, u32 ms)
{
	int err = ms ? rocemp_order_start(dev) : 0;

	if (!err)
		rocemp_lease_set(&dev->reorder_lease, ms);
	return err;
}

void rocemp_order_settle(struct rocemp_dev *dev)
{
	struct rocemp_qp *qp;
	unsigned long id;

	rcu_read_lock();
	xa_for_each(&dev->qps, id, qp) {
		rocemp_streams_settle(&qp->streams);
		cond_resched_rcu();
	}
	rcu_read_unlock();
}

/* Once the hold device is down, BPF sends packets itself, and they must not overtake held ones. */
static void rocemp_order_follow_holddev(const struct net_device *holddev, bool down)
{
	struct rocemp_dev *dev;
	unsigned int bucket;

	mutex_lock(&rocemp_dev_mutex);
	hash_for_each(rocemp_devs, bucket, dev, node) {
		if (!net_eq(dev_net(dev->ndev), dev_net(holddev)))
			continue;
		WRITE_ONCE(dev->holddev_down, down);
		if (down)
			rocemp_order_settle(dev);
	}
	mutex_unlock(&rocemp_dev_mutex);
}

bool rocemp_order_netdev_event(const struct net_device *ndev, unsigned long event)
{
	if (!rocemp_is_holddev(ndev))
		return false;
	if (event == NETDEV_GOING_DOWN || event == NETDEV_UP)
		rocemp_order_follow_holddev(ndev, event == NETDEV_GOING_DOWN);
	return true;
}

static bool rocemp_order_serves_spray(struct rocemp_dev *dev)
{
	bool sprayed = false;
	struct rocemp_qp *qp;
	unsigned long id;

	rcu_read_lock();
	xa_for_each(&dev->qps, id, qp) {
		sprayed = rocemp_streams_sprayed(&qp->streams);
		if (sprayed)
			break;
		cond_resched_rcu();
	}
	rcu_read_unlock();
	return sprayed && rocemp_dev_enabled(dev);
}

static bool rocemp_order_serves_any_spray(void)
{
	struct rocemp_dev *dev;
	bool sprayed = false;
	unsigned int bucket;

	mutex_lock(&rocemp_dev_mutex);
	hash_for_each(rocemp_devs, bucket, dev, node)
		sprayed = sprayed || rocemp_order_serves_spray(dev);
	mutex_unlock(&rocemp_dev_mutex);
	return sprayed;
}

/* An agent that cannot renew its lease withdraws its offer, and its peers then stop spraying. */
void rocemp_order_wind_down(void)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(ROCEMP_WIND_DOWN_MS);

	mutex_lock(&rocemp_dev_mutex);
	rocemp_order_ending = true;
	mutex_unlock(&rocemp_dev_mutex);
	while (rocemp_order_serves_any_spray() && time_before(jiffies, deadline))
		msleep(ROCEMP_WIND_DOWN_POLL_MS);
}

int __init rocemp_order_init(void)
{
	int err;

	err = rocemp_holddev_init();
	if (err)
		return err;
	err = rocemp_netfilter_init();
	if (err)
		rocemp_holddev_exit();
	return err;
}

void rocemp_order_exit(void)
{
	rocemp_netfilter_exit();
	rocemp_holddev_exit();
}
