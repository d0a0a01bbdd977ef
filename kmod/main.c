// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "device.h"
#include "holddev.h"
#include "hook.h"
#include "netfilter.h"
#include "netlink.h"
#include "version.h"

static int __init rocemp_init(void)
{
	int err;

	err = rocemp_holddev_init();
	if (err)
		return err;
	err = rocemp_netfilter_init();
	if (err)
		goto err_holddev;
	err = rocemp_dev_init();
	if (err)
		goto err_netfilter;
	err = rocemp_netlink_init();
	if (err)
		goto err_dev;
	err = rocemp_hook_init();
	if (err)
		goto err_netlink;
	return 0;

err_netlink:
	rocemp_netlink_exit();
err_dev:
	rocemp_dev_exit();
err_netfilter:
	rocemp_netfilter_exit();
err_holddev:
	rocemp_holddev_exit();
	return err;
}

/* Devices release their packets before the ways in close, so nothing overtakes a held packet. */
static void __exit rocemp_exit(void)
{
	rocemp_hook_exit();
	rocemp_netlink_exit();
	rocemp_dev_exit();
	rocemp_netfilter_exit();
	rocemp_holddev_exit();
}

module_init(rocemp_init);
module_exit(rocemp_exit);
MODULE_DESCRIPTION("Multipath steering for RoCEv2");
MODULE_LICENSE("GPL");
MODULE_VERSION(ROCEMP_VERSION);
