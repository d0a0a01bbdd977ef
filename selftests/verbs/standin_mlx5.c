// SPDX-License-Identifier: GPL-2.0-only
/*
 * Stands in for libmlx5, and claims every device. It changes a port by giving the QP a new address
 * in RTS, which the stand-in libibverbs allows, and so does rxe in Linux 6.12. STANDIN_MLX5_ACCEPTS
 * is how many calls succeed before it refuses all. Built with OLD, it lacks the call.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "model/roce.h"

bool mlx5dv_is_supported(struct ibv_device *device)
{
	return true;
}

#ifndef OLD
static atomic_long nr_calls;

/* A provider talks to its device directly, not through whatever stands before libibverbs. */
static void *verbs_symbol(const char *name)
{
	return dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), name);
}

int mlx5dv_modify_qp_udp_sport(struct ibv_qp *qp, uint16_t udp_sport)
{
	typeof(ibv_modify_qp) *modify = verbs_symbol("ibv_modify_qp");
	typeof(ibv_query_qp) *query = verbs_symbol("ibv_query_qp");
	const char *accepts = getenv("STANDIN_MLX5_ACCEPTS");
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (qp->state != IBV_QPS_RTS || (accepts && nr_calls++ >= strtol(accepts, NULL, 10)))
		return EOPNOTSUPP;
	if (query(qp, &attr, IBV_QP_AV, &init))
		return EIO;
	attr.ah_attr.grh.flow_label = roce_port_to_label(udp_sport);
	return modify(qp, &attr, IBV_QP_AV);
}
#endif
