// SPDX-License-Identifier: GPL-2.0-only
/*
 * A file calls only files in later rows. Those on the right hold and reorder packets, and are left
 * out of a build without CONFIG_ROCEMP_ORDER.
 *
 *	netdev
 *	sysfs
 *	mlx5_hook
 *	hook
 *	netlink
 *			order
 *			holddev, netfilter
 *	rdev
 *	mlx5, rxe
 *	qp
 *			streams
 *			hold, reorder
 *	ports, rules	budget, packet
 *	device
 */
#include <linux/module.h>

#include "hook.h"
#include "mlx5_hook.h"
#include "netdev.h"
#include "netlink.h"
#include "order.h"
#include "rdev.h"
#include "version.h"

static int __init rocemp_init(void)
{
	int err;

	err = rocemp_order_init();
	if (err)
		return err;
	err = rocemp_dev_init();
	if (err)
		goto err_order;
	err = rocemp_netdev_init();
	if (err)
		goto err_dev;
	err = rocemp_rdev_init();
	if (err)
		goto err_netdev;
	err = rocemp_netlink_init();
	if (err)
		goto err_rdev;
	err = rocemp_hook_init();
	if (err)
		goto err_netlink;
	err = rocemp_mlx5_hook_init();
	if (err)
		goto err_hook;
	return 0;

err_hook:
	rocemp_hook_exit();
err_netlink:
	rocemp_netlink_exit();
err_rdev:
	rocemp_rdev_exit();
err_netdev:
	rocemp_netdev_exit();
err_dev:
	rocemp_dev_exit();
err_order:
	rocemp_order_exit();
	return err;
}

/* Devices release their packets before the packet hooks go, so nothing overtakes a buffered one. */
static void __exit rocemp_exit(void)
{
	rocemp_order_wind_down();
	rocemp_mlx5_hook_exit();
	rocemp_hook_exit();
	rocemp_netlink_exit();
	rocemp_netdev_exit();
	rocemp_rdev_exit();
	rocemp_dev_exit();
	rocemp_order_exit();
}

module_init(rocemp_init);
module_exit(rocemp_exit);
MODULE_DESCRIPTION("Multipath steering for RoCEv2");
MODULE_LICENSE("GPL");
MODULE_VERSION(ROCEMP_VERSION);
#ifdef CONFIG_ROCEMP_ORDER
MODULE_INFO(features, "label,move,hold,reorder");
#else
MODULE_INFO(features, "label,move");
#endif
