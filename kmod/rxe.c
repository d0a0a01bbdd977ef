// SPDX-License-Identifier: GPL-2.0-only
/*
 * Moves the QPs of Soft-RoCE.
 *
 * Its modify verb cannot do that for a busy QP. The verb clears the address vector before it fills
 * it again, and a packet that another CPU builds meanwhile fails the QP. Linux 6.1 also refuses the
 * verb in RTS. So this driver stores the port itself, which each packet reads once.
 *
 * The port has no header, but it lies just before the address vector, which has one. That layout is
 * checked on each QP at each use, and a QP that fails the check is never written to.
 */
#include <linux/hash.h>
#include <net/ipv6.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "compat.h"
#include "qp.h"

struct rocemp_rxe_path {
	struct socket *socket;
	u32 dst_cookie;
	u16 port;
	struct rxe_av av;
};

/* A new QP has this port. Before Linux 5.17 it keeps it, whatever its label. */
static u16 rocemp_rxe_first_port(const struct rocemp_qp_info *info)
{
	return ROCEMP_MIN_PORT + hash_32(info->qpn[ROCEMP_LOCAL], 14);
}

static u16 rocemp_rxe_label_port(const struct rocemp_rxe_path *path,
				 const struct rocemp_qp_info *info)
{
	return rdma_get_udp_sport(path->av.grh.flow_label, info->qpn[ROCEMP_LOCAL],
				  info->qpn[ROCEMP_PEER]);
}

static bool rocemp_rxe_is_address(const void *sockaddr, const struct in6_addr *addr)
{
	struct sockaddr_in6 wanted = {};

	rdma_gid2ip((struct sockaddr *)&wanted, (const union ib_gid *)addr);
	return !memcmp(sockaddr, &wanted, rdma_addr_size_in6(&wanted));
}

/* The owner chooses the peer's address and the port, so those alone could match other memory. */
static bool rocemp_rxe_is_path(const struct rocemp_rxe_path *path,
			       const struct rocemp_qp_info *info)
{
	u16 port = READ_ONCE(path->port);

	if (memcmp(&path->av.grh.dgid, &info->addr[ROCEMP_PEER], sizeof(path->av.grh.dgid)) ||
	    !rocemp_rxe_is_address(&path->av.sgid_addr, &info->addr[ROCEMP_LOCAL]) ||
	    !rocemp_rxe_is_address(&path->av.dgid_addr, &info->addr[ROCEMP_PEER]))
		return false;
	return port == info->port || port == rocemp_rxe_label_port(path, info) ||
	       port == rocemp_rxe_first_port(info);
}

static struct rocemp_rxe_path *rocemp_rxe_find_path(struct ib_qp *ibqp,
						    const struct rocemp_qp_info *info)
{
	void *last = (void *)ibqp + rocemp_rxe_qp_size(ibqp) - sizeof(struct rocemp_rxe_path);
	void *at;

	for (at = ibqp + 1; at <= last; at += __alignof__(struct rocemp_rxe_path))
		if (rocemp_rxe_is_path(at, info))
			return at;
	return NULL;
}

static u16 rocemp_rxe_settle(struct ib_qp *ibqp, const struct rocemp_qp_info *info)
{
	struct rocemp_rxe_path *path = ibqp ? rocemp_rxe_find_path(ibqp, info) : NULL;

	if (!path)
		return 0;
	/* This gives the module's label its effect on a kernel that ignores labels. */
	if (info->steered && rocemp_rxe_label_port(path, info) == info->port)
		WRITE_ONCE(path->port, info->port);
	return READ_ONCE(path->port);
}

/* The core does not free a QP while its tracker has a reference, even if the probes missed it. */
static int rocemp_rxe_move(const struct rocemp_qp_info *info, u16 port)
{
	struct rdma_restrack_entry *res;
	struct rocemp_rxe_path *path;
	int err = -ESRCH;

	res = rdma_restrack_get_byid(info->rdev->ibdev, RDMA_RESTRACK_QP, info->qpn[ROCEMP_LOCAL]);
	if (IS_ERR(res))
		return err;
	path = rocemp_rxe_find_path(container_of(res, struct ib_qp, res), info);
	if (path)
		err = rocemp_qp_commit_move(info, port, &path->port);
	rdma_restrack_put(res);
	return err;
}

const struct rocemp_driver rocemp_rxe_driver = {
	.settle = rocemp_rxe_settle,
	.move = rocemp_rxe_move,
};
