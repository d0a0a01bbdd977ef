/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_HOLDDEV_H
#define ROCEMP_HOLDDEV_H

#include <linux/netdevice.h>

/* Creates the namespace's hold device unless it has one, and returns its ifindex. Takes RTNL. */
int rocemp_holddev_start(struct net *net);
bool rocemp_is_holddev(const struct net_device *ndev);

int rocemp_holddev_init(void);
void rocemp_holddev_exit(void);

#endif
