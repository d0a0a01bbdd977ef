/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_RDEV_H
#define ROCEMP_RDEV_H

#include <linux/mutex.h>
#include <linux/rwsem.h>

#include "uapi/rocemp.h"

struct ib_device;
struct ib_qp;
struct rocemp_qp_info;

/* What the module can do with the QPs of one kind of RDMA device, beyond setting their labels. */
struct rocemp_driver {
	/*
	 * Optional. The owner has just set the QP's address. This returns the port that the QP now
	 * has, or 0 if that cannot be told. It runs under the lock of the records.
	 */
	u16 (*settle)(struct ib_qp *ibqp, const struct rocemp_qp_info *info);
	/*
	 * Changes the port, and has rocemp_qp_commit_move() record it. The owner may reset or
	 * destroy the QP at any time. It runs under the device's mutex.
	 */
	int (*move)(const struct rocemp_qp_info *info, u16 port);
};

extern const struct rocemp_driver rocemp_rxe_driver;

/* An RDMA device. It outlives the RCU readers that found it or a record of one of its QPs. */
struct rocemp_rdev {
	struct list_head node;
	struct ib_device *ibdev;
	bool dead;

	/* This mutex serialises calls into the driver, and nests inside rocemp_rdev_rwsem. */
	struct mutex mutex;
	const struct rocemp_driver *driver; /* NULL if there is none */
	enum rocemp_mobility mobility;
	struct rcu_head rcu;
};

/* While it is held for reading, no RDMA device goes away, and so no driver does. */
extern struct rw_semaphore rocemp_rdev_rwsem;

/* Under RCU. */
struct rocemp_rdev *rocemp_rdev_find(const struct ib_device *ibdev);

int rocemp_rdev_init(void);
void rocemp_rdev_exit(void);

#endif
