// SPDX-License-Identifier: GPL-2.0-only
/* The table of RDMA devices, which follows the RDMA core's as one of its clients. */
#include <rdma/ib_verbs.h>

#include "qp.h"
#include "rdev.h"

DECLARE_RWSEM(rocemp_rdev_rwsem);
LIST_HEAD(rocemp_rdevs);
static struct ib_client rocemp_rdev_client;

struct rocemp_rdev *rocemp_rdev_find(const struct ib_device *ibdev)
{
	struct rocemp_rdev *rdev;

	rocemp_for_each_rdev(rdev)
		if (rdev->ibdev == ibdev)
			return rdev;
	return NULL;
}

void rocemp_rdev_reset(struct rocemp_rdev *rdev)
{
	enum rocemp_mobility mobility = ROCEMP_FIXED_NO_DRIVER;
	enum rdma_driver_id id = rdev->ibdev->ops.driver_id;
	const struct rocemp_driver *driver = NULL;

	if (id == RDMA_DRIVER_RXE)
		driver = &rocemp_rxe_driver;
	else if (id == RDMA_DRIVER_MLX5 && rocemp_mlx5_allowed)
		driver = &rocemp_mlx5_driver;
	if (driver)
		mobility = driver->try ? ROCEMP_FIXED_UNTRIED : ROCEMP_MOVABLE;
	WRITE_ONCE(rdev->mdev, NULL);
	WRITE_ONCE(rdev->driver, driver);
	WRITE_ONCE(rdev->mobility, mobility);
}

static int rocemp_rdev_add(struct ib_device *ibdev)
{
	struct rocemp_rdev *rdev = kzalloc(sizeof(*rdev), GFP_KERNEL);

	/* The core carries on without a client that fails. */
	if (!rdev)
		return -ENOMEM;
	rdev->ibdev = ibdev;
	mutex_init(&rdev->mutex);
	rocemp_rdev_reset(rdev);
	ib_set_client_data(ibdev, &rocemp_rdev_client, rdev);

	down_write(&rocemp_rdev_rwsem);
	list_add_tail_rcu(&rdev->node, &rocemp_rdevs);
	up_write(&rocemp_rdev_rwsem);
	return 0;
}

static void rocemp_rdev_remove(struct ib_device *ibdev, void *data)
{
	struct rocemp_rdev *rdev = data;

	down_write(&rocemp_rdev_rwsem);
	list_del_rcu(&rdev->node);
	WRITE_ONCE(rdev->dead, true);
	rocemp_qp_forget_rdev(rdev);
	up_write(&rocemp_rdev_rwsem);
	kfree_rcu(rdev, rcu);
}

static struct ib_client rocemp_rdev_client = {
	.name = KBUILD_MODNAME,
	.add = rocemp_rdev_add,
	.remove = rocemp_rdev_remove,
	.no_kverbs_req = true,
};

int __init rocemp_rdev_init(void)
{
	return ib_register_client(&rocemp_rdev_client);
}

void rocemp_rdev_exit(void)
{
	ib_unregister_client(&rocemp_rdev_client);
}
