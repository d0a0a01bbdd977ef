/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_RDEV_H
#define ROCEMP_RDEV_H

#include <linux/mutex.h>
#include <linux/rculist.h>
#include <linux/rwsem.h>

#include "uapi/rocemp.h"

struct ib_device;
struct ib_qp;
struct mlx5_core_dev;
struct rocemp_qp_info;

struct rocemp_psns {
	u32 send, receive;
};

/* What the module can do with the QPs of one kind of RDMA device, beyond setting their labels. */
struct rocemp_driver {
	/*
	 * The owner has just set the QP's address. This returns the port that the QP now has, or 0
	 * if the driver cannot move it. It runs under the lock of the records. @ibqp is NULL for a
	 * QP that the RDMA core does not know.
	 */
	u16 (*settle)(struct ib_qp *ibqp, const struct rocemp_qp_info *info);

	/*
	 * The rest sleep, under rocemp_rdev_rwsem, and the owner may reset or destroy the QP at any
	 * time. move() has rocemp_qp_commit_move() record the port. It and try() hold the device's
	 * mutex.
	 */
	int (*move)(const struct rocemp_qp_info *info, u16 port);
	/* Optional. */
	int (*query)(const struct rocemp_qp_info *info, struct rocemp_psns *psns);
	/* Optional. Tries the driver on a QP that may be harmed. Returns a mobility or an error. */
	int (*try)(const struct rocemp_qp_info *info);
};

extern const struct rocemp_driver rocemp_mlx5_driver, rocemp_rxe_driver;
extern bool rocemp_mlx5_allowed;

/* An RDMA device. It outlives the RCU readers that found it or a record of one of its QPs. */
struct rocemp_rdev {
	struct list_head node;
	struct ib_device *ibdev;
	bool dead;

	/* A probe may change these three: use READ_ONCE(). */
	const struct rocemp_driver *driver; /* NULL if there is none */
	enum rocemp_mobility mobility;
	struct mlx5_core_dev *mdev; /* NULL until one of its commands has been seen */

	/* This mutex serialises moves and trials, and nests inside rocemp_rdev_rwsem. */
	struct mutex mutex;
	const struct task_struct *mover; /* whose firmware command is the module's own */
	struct rcu_head rcu;
};

/* While it is held for reading, no RDMA device goes away, and no driver does. */
extern struct rw_semaphore rocemp_rdev_rwsem;
extern struct list_head rocemp_rdevs;

#define rocemp_for_each_rdev(rdev) \
	list_for_each_entry_rcu(rdev, &rocemp_rdevs, node, lockdep_is_held(&rocemp_rdev_rwsem))

/* Whether a new RC QP gets its port in a firmware command, and not from a label. */
static inline bool rocemp_rdev_sets_ports(const struct rocemp_rdev *rdev)
{
	return READ_ONCE(rdev->mdev) && READ_ONCE(rdev->mobility) == ROCEMP_MOVABLE;
}

/* Under RCU or rocemp_rdev_rwsem. */
struct rocemp_rdev *rocemp_rdev_find(const struct ib_device *ibdev);
/* Gives the device the driver that its kind suggests, and forgets any trial. */
void rocemp_rdev_reset(struct rocemp_rdev *rdev);

int rocemp_rdev_init(void);
void rocemp_rdev_exit(void);

#endif
