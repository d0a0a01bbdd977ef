// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded, this connects and resets a program's QPs through the stand-in for mlx5, past the RDMA
 * core, as DEVX does. Like NVSHMEM, it gives them all one port. With DEVX_PORT, it then changes
 * that in RTS, as mlx5dv_modify_qp_udp_sport() does.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "selftests/module/mlx5/standin.h"

#define FIRST_PORT 60000

static int devx_modify(struct ibv_qp *qp, const struct ibv_qp_attr *attr, enum standin_step step,
		       uint16_t port)
{
	const struct ibv_global_route *grh = &attr->ah_attr.grh;
	struct standin_request request = {
		.step = step,
		.qpn = qp->qp_num,
		.dest_qpn = attr->dest_qp_num,
		.rq_psn = attr->rq_psn,
		.port = port,
		.sgid_index = grh->sgid_index,
		.hop_limit = grh->hop_limit,
		.traffic_class = grh->traffic_class,
		.mtu = attr->path_mtu,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
		.min_rnr_timer = attr->min_rnr_timer,
	};
	int fd = open("/dev/" STANDIN_DEVICE, O_WRONLY | O_CLOEXEC), code;

	if (fd < 0)
		return errno;
	snprintf(request.device, sizeof(request.device), "%s", qp->context->device->name);
	memcpy(request.dgid, &grh->dgid, sizeof(request.dgid));
	code = write(fd, &request, sizeof(request)) < 0 ? errno : 0;
	close(fd);
	if (!code)
		qp->state = attr->qp_state;
	return code;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	typeof(ibv_modify_qp) *next = dlsym(RTLD_NEXT, "ibv_modify_qp");
	enum ibv_qp_state state = attr_mask & IBV_QP_STATE ? attr->qp_state : IBV_QPS_UNKNOWN;
	const char *port = getenv("DEVX_PORT");
	int code;

	if (state == IBV_QPS_RTR)
		return devx_modify(qp, attr, STANDIN_CONNECT, FIRST_PORT);
	if (state == IBV_QPS_RESET)
		return devx_modify(qp, attr, STANDIN_RESET, 0);
	code = next(qp, attr, attr_mask);
	if (!code && port && state == IBV_QPS_RTS)
		return devx_modify(qp, attr, STANDIN_SET_PORT, strtoul(port, NULL, 10));
	return code;
}
