// SPDX-License-Identifier: GPL-2.0-only
/*
 * Stands in for libibverbs: a device with no traffic, whose QPs keep to the states of the standard.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/addr.h"
#include "selftests/verbs/standin.h"

#define DRAIN_QUERIES 3
/* Each call takes a while, as a firmware command does, so that threads meet. */
#define CALL_US 100

static struct standin_qp *standin_of(struct ibv_qp *qp)
{
	usleep(CALL_US);
	return (struct standin_qp *)qp;
}

static bool may_modify(const struct standin_qp *qp, enum ibv_qp_state to, int mask)
{
	enum ibv_qp_state from = qp->attr.qp_state;

	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return true;
	if (from == IBV_QPS_SQD)
		return !qp->nr_draining && (to == IBV_QPS_SQD || to == IBV_QPS_RTS);
	/* An address alone is how the stand-in libmlx5 changes a port. */
	if (from == IBV_QPS_RTS)
		return to == IBV_QPS_RTS || (to == IBV_QPS_SQD && !getenv("STANDIN_NO_SQD"));
	return to == from + 1;
}

int ibv_modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct standin_qp *qp = standin_of(ibqp);
	enum ibv_qp_state to = attr_mask & IBV_QP_STATE ? attr->qp_state : qp->attr.qp_state;

	if (!may_modify(qp, to, attr_mask))
		return errno = EINVAL;
	if (qp->attr.qp_state == IBV_QPS_RTS && to == IBV_QPS_SQD) {
		qp->nr_pauses++;
		qp->nr_draining = DRAIN_QUERIES;
	}
	if (attr_mask & IBV_QP_AV)
		qp->attr.ah_attr = attr->ah_attr;
	if (attr_mask & IBV_QP_ACCESS_FLAGS)
		qp->attr.qp_access_flags = attr->qp_access_flags;
	qp->attr.qp_state = ibqp->state = to;
	return 0;
}

int ibv_query_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	struct standin_qp *qp = standin_of(ibqp);

	qp->nr_queries++;
	qp->nr_draining -= qp->nr_draining && !qp->stuck;
	qp->attr.sq_draining = qp->nr_draining != 0;
	qp->attr.sq_psn += qp->sending;
	qp->attr.rq_psn += qp->receiving;
	*attr = qp->attr;
	return 0;
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	ece->vendor_id = qp->qp_num;
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	free(standin_of(qp));
	return 0;
}

int ibv_close_device(struct ibv_context *context)
{
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	*device_attr = (struct ibv_device_attr){
		.vendor_id = ((struct standin_context *)context)->vendor_id,
	};
	return 0;
}

/* Index 0 is a RoCEv1 GID. */
int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	*entry = (struct ibv_gid_entry){ .gid_type = gid_index ? IBV_GID_TYPE_ROCE_V2 :
								 IBV_GID_TYPE_ROCE_V1 };
	return !addr_parse((struct addr *)&entry->gid, STANDIN_LOCAL);
}
