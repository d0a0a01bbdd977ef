// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hashtable.h>
#include <linux/if_arp.h>
#include <linux/rcupdate_wait.h>
#include <linux/sizes.h>

#include "device.h"
#include "holddev.h"
#include "qp.h"
#include "rules.h"
#include "sysfs.h"

DEFINE_MUTEX(rocemp_dev_mutex);
struct workqueue_struct *rocemp_wq;

static DEFINE_READ_MOSTLY_HASHTABLE(rocemp_devs, 8);

static const struct rocemp_tunables rocemp_defaults = {
	.enabled = 1,
	.max_qps = SZ_256K,
	.max_held_bytes = SZ_64M,
	.hold_timeout_us = 2 * USEC_PER_SEC,
	.reorder_timeout_us = 250 * USEC_PER_MSEC,
};

struct rocemp_dev *rocemp_dev_find(const struct net_device *ndev)
{
	struct rocemp_dev *dev;

	hash_for_each_possible_rcu(rocemp_devs, dev, node, (unsigned long)ndev)
		if (dev->ndev == ndev)
			return dev;
	return NULL;
}

struct rocemp_dev *rocemp_dev_find_by_index(struct net *net, u32 ifindex)
{
	return rocemp_dev_find(dev_get_by_index_rcu(net, ifindex));
}

/* CPUs share nothing until they have each moved this much, or three quarters are in use. */
static s32 rocemp_dev_batch(const struct rocemp_dev *dev)
{
	return READ_ONCE(dev->tunables.max_held_bytes) / 4 / num_online_cpus();
}

bool rocemp_dev_charge(struct rocemp_dev *dev, const struct sk_buff *skb)
{
	s64 room = (s64)READ_ONCE(dev->tunables.max_held_bytes) - skb->truesize;
	s32 batch = rocemp_dev_batch(dev);

	if (__percpu_counter_compare(&dev->held_bytes, room, batch) > 0)
		return false;
	percpu_counter_add_batch(&dev->held_bytes, skb->truesize, batch);
	return true;
}

void rocemp_dev_uncharge(struct rocemp_dev *dev, const struct sk_buff *skb)
{
	percpu_counter_add_batch(&dev->held_bytes, -(s64)skb->truesize, rocemp_dev_batch(dev));
}

static void rocemp_dev_sync_cpu(void *held_bytes)
{
	percpu_counter_sync(held_bytes);
}

/* What the CPUs kept under a larger batch could exceed the new limit, and refuse every packet. */
void rocemp_dev_limit_changed(struct rocemp_dev *dev)
{
	on_each_cpu(rocemp_dev_sync_cpu, &dev->held_bytes, true);
}

void rocemp_dev_settle(struct rocemp_dev *dev)
{
	struct rocemp_qp *qp;
	unsigned long id;

	rcu_read_lock();
	xa_for_each(&dev->qps, id, qp) {
		rocemp_hold_settle(qp);
		rocemp_reorder_settle(qp);
		cond_resched_rcu();
	}
	rcu_read_unlock();
}

void rocemp_dev_disown(const struct net *net, u32 portid)
{
	struct rocemp_dev *dev;
	unsigned int bucket;

	mutex_lock(&rocemp_dev_mutex);
	hash_for_each(rocemp_devs, bucket, dev, node) {
		if (!net_eq(dev_net(dev->ndev), net))
			continue;
		if (dev->draft_owner == portid)
			rocemp_rules_discard(dev);
		if (dev->hold_owner == portid) {
			WRITE_ONCE(dev->hold_owner, 0);
			rocemp_dev_settle(dev);
		}
	}
	mutex_unlock(&rocemp_dev_mutex);
}

/* Once the hold device is down, BPF sends packets itself. They must overtake no held one. */
static void rocemp_dev_follow_holddev(const struct net_device *holddev, bool down)
{
	struct rocemp_dev *dev;
	unsigned int bucket;

	mutex_lock(&rocemp_dev_mutex);
	hash_for_each(rocemp_devs, bucket, dev, node) {
		if (!net_eq(dev_net(dev->ndev), dev_net(holddev)))
			continue;
		WRITE_ONCE(dev->holddev_down, down);
		if (down)
			rocemp_dev_settle(dev);
	}
	mutex_unlock(&rocemp_dev_mutex);
}

void rocemp_dev_release(struct kobject *kobj)
{
	struct rocemp_dev *dev = container_of(kobj, struct rocemp_dev, kobj);

	xa_destroy(&dev->qps);
	percpu_counter_destroy(&dev->held_bytes);
	free_percpu(dev->counters);
	netdev_put(dev->ndev, &dev->ndev_tracker);
	kfree(dev);
}

static void rocemp_dev_put_work(struct work_struct *work)
{
	kobject_put(&container_of(to_rcu_work(work), struct rocemp_dev, put_work)->kobj);
}

/* Any user can make interfaces in a namespace of their own, so the memory is charged to them. */
static int rocemp_dev_create(struct net_device *ndev)
{
	struct rocemp_dev *dev = kzalloc(sizeof(*dev), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!dev)
		return err;
	netdev_hold(ndev, &dev->ndev_tracker, GFP_KERNEL);
	dev->ndev = ndev;
	dev->tunables = rocemp_defaults;
	xa_init_flags(&dev->qps, XA_FLAGS_ALLOC);
	INIT_RCU_WORK(&dev->put_work, rocemp_dev_put_work);
	kobject_init(&dev->kobj, &rocemp_sysfs_type);

	dev->counters = alloc_percpu_gfp(struct rocemp_counters, GFP_KERNEL_ACCOUNT);
	if (!dev->counters)
		goto err_put;
	err = percpu_counter_init(&dev->held_bytes, 0, GFP_KERNEL);
	if (err)
		goto err_put;
	err = kobject_add(&dev->kobj, &ndev->dev.kobj, KBUILD_MODNAME);
	if (err)
		goto err_put;

	mutex_lock(&rocemp_dev_mutex);
	hash_add_rcu(rocemp_devs, &dev->node, (unsigned long)ndev);
	mutex_unlock(&rocemp_dev_mutex);
	return 0;

err_put:
	kobject_put(&dev->kobj);
	return err;
}

static void rocemp_dev_destroy(struct rocemp_dev *dev)
{
	kobject_del(&dev->kobj);

	/* Packets that can no longer find the device pass, so the held ones must leave first. */
	WRITE_ONCE(dev->dead, true);
	rocemp_dev_settle(dev);

	mutex_lock(&rocemp_dev_mutex);
	hash_del_rcu(&dev->node);
	rocemp_rules_discard(dev);
	rocemp_rules_commit(dev);
	mutex_unlock(&rocemp_dev_mutex);

	rocemp_qp_forget_all(dev);
	queue_rcu_work(rocemp_wq, &dev->put_work);
}

static int rocemp_dev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *ndev = netdev_notifier_info_to_dev(info);
	struct rocemp_dev *dev;

	if (rocemp_is_holddev(ndev)) {
		if (event == NETDEV_GOING_DOWN || event == NETDEV_UP)
			rocemp_dev_follow_holddev(ndev, event == NETDEV_GOING_DOWN);
	} else if (event == NETDEV_REGISTER && ndev->type == ARPHRD_ETHER) {
		int err = rocemp_dev_create(ndev);

		/* The interface is worth more than its steering, so this is no veto. */
		if (err)
			netdev_warn(ndev, "rocemp cannot serve it: %pe\n", ERR_PTR(err));
	} else if (event == NETDEV_UNREGISTER) {
		/* Only this function, under RTNL, removes a device. */
		rcu_read_lock();
		dev = rocemp_dev_find(ndev);
		rcu_read_unlock();
		if (dev)
			rocemp_dev_destroy(dev);
	}
	return NOTIFY_DONE;
}

static struct notifier_block rocemp_dev_notifier = {
	.notifier_call = rocemp_dev_event,
};

int __init rocemp_dev_init(void)
{
	int err;

	rocemp_wq = alloc_ordered_workqueue(KBUILD_MODNAME, 0);
	if (!rocemp_wq)
		return -ENOMEM;
	err = register_netdevice_notifier(&rocemp_dev_notifier);
	if (err)
		destroy_workqueue(rocemp_wq);
	return err;
}

void rocemp_dev_exit(void)
{
	/* This replays NETDEV_UNREGISTER for every interface. */
	unregister_netdevice_notifier(&rocemp_dev_notifier);
	rcu_barrier();
	destroy_workqueue(rocemp_wq);
}
