/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ORDER_H
#define ROCEMP_ORDER_H

/*
 * Holding and reordering, as the rest of the module sees them. A build without
 * CONFIG_ROCEMP_ORDER has neither. All of these functions may sleep.
 */

#include "device.h"

#ifdef CONFIG_ROCEMP_ORDER

/* Lets BPF hold the device's packets while socket @portid is open. Needs rocemp_dev_mutex. */
int rocemp_order_own_holds(struct rocemp_dev *dev, u32 portid);
/* Returns the ifindex of the namespace's hold device, which it creates if need be. Takes RTNL. */
int rocemp_order_open_holddev(struct net *net);
/* Reorders sprayed QPs for the next @ms. Unless that is 0, it needs rocemp_dev_mutex. */
int rocemp_order_lease(struct rocemp_dev *dev, u32 ms);
/* Releases the packets that the device's settings no longer let it buffer. */
void rocemp_order_settle(struct rocemp_dev *dev);
/* Returns whether @ndev is a hold device, whose events concern nobody else. */
bool rocemp_order_netdev_event(const struct net_device *ndev, unsigned long event);
/* Refuses new holds and leases, and waits some seconds at most for the sprays under way to end. */
void rocemp_order_wind_down(void);

int rocemp_order_init(void);
void rocemp_order_exit(void);

#else

static inline int rocemp_order_own_holds(struct rocemp_dev *dev, u32 portid)
{
	return -EOPNOTSUPP;
}

static inline int rocemp_order_open_holddev(struct net *net)
{
	return -EOPNOTSUPP;
}

static inline int rocemp_order_lease(struct rocemp_dev *dev, u32 ms)
{
	return -EOPNOTSUPP;
}

static inline void rocemp_order_settle(struct rocemp_dev *dev)
{
}

static inline bool rocemp_order_netdev_event(const struct net_device *ndev, unsigned long event)
{
	return false;
}

static inline void rocemp_order_wind_down(void)
{
}

static inline int rocemp_order_init(void)
{
	return 0;
}

static inline void rocemp_order_exit(void)
{
}

#endif

#endif
