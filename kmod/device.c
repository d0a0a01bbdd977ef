// SPDX-License-Identifier: GPL-2.0-only
/* The table of devices. netdev.c adds and removes them. */
#include <linux/rcupdate_wait.h>
#include <linux/sizes.h>

#include "device.h"

DEFINE_MUTEX(rocemp_dev_mutex);
struct workqueue_struct *rocemp_wq;

DEFINE_READ_MOSTLY_HASHTABLE(rocemp_devs, ROCEMP_DEV_HASH_BITS);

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
int rocemp_dev_create(struct net_device *ndev, const struct kobj_type *type)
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
	/* Before Linux 5.17 this takes a pointer that is not const. */
	kobject_init(&dev->kobj, (struct kobj_type *)type);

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

void rocemp_dev_unlink(struct rocemp_dev *dev)
{
	lockdep_assert_held(&rocemp_dev_mutex);
	hash_del_rcu(&dev->node);
}

void rocemp_dev_put_rcu(struct rocemp_dev *dev)
{
	queue_rcu_work(rocemp_wq, &dev->put_work);
}

int __init rocemp_dev_init(void)
{
	rocemp_wq = alloc_ordered_workqueue(KBUILD_MODNAME, 0);
	return rocemp_wq ? 0 : -ENOMEM;
}

void rocemp_dev_exit(void)
{
	rcu_barrier();
	destroy_workqueue(rocemp_wq);
}
