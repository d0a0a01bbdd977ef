/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DEVICE_H
#define ROCEMP_DEVICE_H

#include <linux/hashtable.h>
#include <linux/kobject.h>
#include <linux/netdevice.h>
#include <linux/percpu_counter.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "compat.h"
#include "lease.h"
#include "uapi/rocemp.h"

#define ROCEMP_DEV_HASH_BITS 8

/* Each is a file in sysfs. */
struct rocemp_counters {
	unsigned long steered;
	unsigned long unsteered_disabled;
	unsigned long unsteered_no_rule;
	unsigned long unsteered_expired;
	unsigned long unsteered_not_rocev2;
	unsigned long unsteered_devx;
	unsigned long unsteered_max_qps;
	unsigned long unsteered_no_memory;
	unsigned long connect_errors;
	unsigned long moved;
	unsigned long hold_packets;
	unsigned long hold_moves;
	unsigned long hold_timeouts;
	unsigned long hold_overflows;
	unsigned long hold_retransmits;
	unsigned long hold_cancels;
	unsigned long hold_unknown_qp;
	unsigned long hold_malformed;
	unsigned long reorder_packets;
	unsigned long reorder_timeouts;
	unsigned long reorder_overflows;
	unsigned long reorder_unknown_qp;
};

/* Each is a file in sysfs, and can change at any time: use READ_ONCE(). */
struct rocemp_tunables {
	u32 enabled;
	u32 max_qps;
	u32 max_held_bytes;
	u32 hold_timeout_us;
	u32 reorder;
	u32 reorder_timeout_us;
};

/* The state of one Ethernet interface. It outlives the RCU readers that found it, and its QPs. */
struct rocemp_dev {
	struct hlist_node node;
	struct net_device *ndev;
	rocemp_netdev_tracker ndev_tracker;
	struct rocemp_tunables tunables;
	struct rocemp_counters __percpu *counters;
	struct rocemp_lease reorder_lease;
	bool dead;

	/* Written under rocemp_dev_mutex. An owner is a netlink port ID, or 0 for none. */
	struct rocemp_rules __rcu *rules;
	struct rocemp_rules *draft;
	u32 draft_owner;
	u32 hold_owner;
	bool holddev_down;

	/* Written under the lock in qp.c. */
	struct xarray qps;
	u32 nr_qps;

	struct percpu_counter held_bytes;
	struct kobject kobj;
	struct rcu_work put_work;
};

#define rocemp_count(dev, name) this_cpu_inc((dev)->counters->name)

/* This mutex guards changes to the table, and nests inside RTNL. */
extern struct mutex rocemp_dev_mutex;
extern DECLARE_HASHTABLE(rocemp_devs, ROCEMP_DEV_HASH_BITS);
/* This ordered queue frees what RCU readers may have found. */
extern struct workqueue_struct *rocemp_wq;

static inline bool rocemp_dev_enabled(const struct rocemp_dev *dev)
{
	return READ_ONCE(dev->tunables.enabled) && !READ_ONCE(dev->dead);
}

/* Under RCU. The result also stays valid for a caller that holds rocemp_dev_mutex. */
struct rocemp_dev *rocemp_dev_find(const struct net_device *ndev);
struct rocemp_dev *rocemp_dev_find_by_index(struct net *net, u32 ifindex);

/* Adds a device to the table and to sysfs. @type must release it with rocemp_dev_release(). */
int rocemp_dev_create(struct net_device *ndev, const struct kobj_type *type);
void rocemp_dev_unlink(struct rocemp_dev *dev);
/* Drops the table's reference once no reader can still be using the device. */
void rocemp_dev_put_rcu(struct rocemp_dev *dev);
void rocemp_dev_release(struct kobject *kobj);

int rocemp_dev_init(void);
void rocemp_dev_exit(void);

#endif
