// SPDX-License-Identifier: GPL-2.0-only
/*
 * Stands in for Broadcom's libbnxt_re, over the stand-in libibverbs. Its device takes no port from
 * a flow label, and its call works only in RTS. STANDIN_BNXT_REFUSES makes the call fail. Built
 * with OLD, it lacks the call, as rdma-core's own provider does.
 */
#include <errno.h>
#include <stdlib.h>

#include "model/roce.h"
#include "selftests/verbs/standin.h"

int bnxt_re_dv_modify_qp_udp_sport(struct ibv_qp *qp, uint16_t udp_sport);

static int bnxt_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	return EOPNOTSUPP;
}

void standin_open(struct standin_context *context)
{
	context->verbs.ops.post_send = bnxt_post_send;
	context->vendor_id = BROADCOM_VENDOR_ID;
	context->ignores_labels = true;
}

#ifndef OLD
int bnxt_re_dv_modify_qp_udp_sport(struct ibv_qp *qp, uint16_t udp_sport)
{
	if (qp->state != IBV_QPS_RTS || udp_sport < ROCE_PORT_MIN)
		return -EINVAL;
	if (getenv("STANDIN_BNXT_REFUSES"))
		return EPROTONOSUPPORT;
	((struct standin_qp *)qp)->port = udp_sport;
	return 0;
}
#endif
