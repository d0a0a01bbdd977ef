// SPDX-License-Identifier: GPL-2.0-only
/*
 * Gives each Ethernet interface a device for as long as it is registered.
 *
 *	absent	NETDEV_REGISTER makes the device, which is then live.
 *	live	NETDEV_UNREGISTER, or unloading the module, makes it dead.
 *	dead	It steers and buffers nothing, and is freed after its last QP record.
 */
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>

#include "netdev.h"
#include "order.h"
#include "qp.h"
#include "rules.h"
#include "sysfs.h"

static void rocemp_netdev_add(struct net_device *ndev)
{
	int err = rocemp_dev_create(ndev, &rocemp_sysfs_type);

	/* The interface works without steering, so a failure does not stop its registration. */
	if (err)
		netdev_warn(ndev, "rocemp cannot serve it: %pe\n", ERR_PTR(err));
}

static void rocemp_netdev_remove(const struct net_device *ndev)
{
	struct rocemp_dev *dev;

	/* Only this function removes a device, so RTNL keeps the pointer valid. */
	ASSERT_RTNL();
	rcu_read_lock();
	dev = rocemp_dev_find(ndev);
	rcu_read_unlock();
	if (!dev)
		return;
	kobject_del(&dev->kobj);

	/*
	 * Packets that can no longer find the device pass, so the buffered ones must leave first.
	 */
	WRITE_ONCE(dev->dead, true);
	rocemp_order_settle(dev);

	mutex_lock(&rocemp_dev_mutex);
	rocemp_dev_unlink(dev);
	rocemp_rules_clear(dev);
	mutex_unlock(&rocemp_dev_mutex);

	rocemp_qp_forget_all(dev);
	rocemp_dev_put_rcu(dev);
}

static int rocemp_netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *ndev = netdev_notifier_info_to_dev(info);

	if (rocemp_order_netdev_event(ndev, event))
		return NOTIFY_DONE;
	if (event == NETDEV_REGISTER && ndev->type == ARPHRD_ETHER)
		rocemp_netdev_add(ndev);
	else if (event == NETDEV_UNREGISTER)
		rocemp_netdev_remove(ndev);
	return NOTIFY_DONE;
}

static struct notifier_block rocemp_netdev_notifier = {
	.notifier_call = rocemp_netdev_event,
};

int __init rocemp_netdev_init(void)
{
	return register_netdevice_notifier(&rocemp_netdev_notifier);
}

void rocemp_netdev_exit(void)
{
	/* This replays NETDEV_UNREGISTER for every interface. */
	unregister_netdevice_notifier(&rocemp_netdev_notifier);
}
