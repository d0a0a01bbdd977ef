// SPDX-License-Identifier: GPL-2.0-only
/*
 * The five functions of libibverbs that we stand before. The loader finds all others in libibverbs
 * itself, for a program that links it and for one that asks dlvsym() of our handle.
 */
#include <errno.h>

#include "model/roce.h"
#include "preload/library.h"

#define CONNECT_MASK (IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN)

/* The program's errno and cancellation state. A cancelled thread would keep its claim for ever. */
struct caller {
	int error, cancel;
};

static struct caller enter(void)
{
	struct caller caller = { .error = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel);
	library();
	return caller;
}

static int leave(const struct caller *caller, int ret)
{
	pthread_setcancelstate(caller->cancel, NULL);
	errno = caller->error;
	return ret;
}

/* Makes a call for the program, which sees errno as that call alone leaves it. */
#define PASS(caller, call)               \
	({                               \
		int ret_;                \
		errno = (caller)->error; \
		ret_ = library()->call;  \
		(caller)->error = errno; \
		ret_;                    \
	})

/* Gives NULL unless this call connects a QP over RoCEv2. */
static struct tracked_qp *hold(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const struct ibv_ah_attr *av = &attr->ah_attr;
	struct ibv_gid_entry gid;
	struct addr local, peer;
	struct tracked_qp *tracked;

	if ((mask & CONNECT_MASK) != CONNECT_MASK || attr->qp_state != IBV_QPS_RTR ||
	    !av->is_global || (qp->qp_type != IBV_QPT_RC && qp->qp_type != IBV_QPT_UC) ||
	    !library()->query_gid ||
	    library()->query_gid(qp->context, av->port_num, av->grh.sgid_index, &gid, 0,
				 sizeof(gid)) ||
	    gid.gid_type != IBV_GID_TYPE_ROCE_V2)
		return NULL;
	local = addr_from_raw(AF_INET6, gid.gid.raw);
	peer = addr_from_raw(AF_INET6, av->grh.dgid.raw);
	tracked = addr_is_routable(&peer) && !addr_equal(&peer, &local) ? tracked_add(qp, &local) :
									  NULL;
	if (!tracked)
		return NULL;
	tracked->state.receiver = role_is_receiver(qp);
	tracked->state.peer = peer;
	tracked->state.peer_qpn = attr->dest_qp_num;
	tracked->state.traffic_class = av->grh.traffic_class;
	tracked->state.service_level = av->sl;
	return tracked;
}

static int connect_qp(struct caller *caller, struct tracked_qp *tracked,
		      const struct ibv_qp_attr *attr, int mask)
{
	uint16_t port = link_ask(tracked);
	struct ibv_qp_attr ours = {};
	int ret;

	/* A program with its own copy of the header may lack the last field. */
	memcpy(&ours, attr,
	       mask & IBV_QP_RATE_LIMIT ? sizeof(ours) : offsetof(struct ibv_qp_attr, rate_limit));
	driver_identify(tracked);
	if (port && driver_heeds_labels(tracked))
		ours.ah_attr.grh.flow_label = roce_port_to_label(port);
	ret = PASS(caller, modify_qp(tracked->qp, &ours, mask));
	if (ret) {
		tracked_drop(tracked);
		return ret;
	}
	move_note(tracked, &ours, mask);
	tracked->state.steered = port && driver_heeds_labels(tracked);
	if (!driver_heeds_labels(tracked) && tracked->set_port)
		tracked->first_port = port;
	if (!tracked->first_port)
		move_note_connected(tracked);
	shared_release(tracked);
	return 0;
}

static int change_qp(struct caller *caller, struct tracked_qp *tracked, struct ibv_qp_attr *attr,
		     int mask)
{
	bool ends = (mask & IBV_QP_STATE) &&
		    (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR);
	int ret;

	/* The program must find its QP in the state in which it left it. */
	if (!ends)
		move_call_off(tracked);
	ret = PASS(caller, modify_qp(tracked->qp, attr, mask));
	if (!ret && ends) {
		tracked_drop(tracked);
		return 0;
	}
	if (!ret)
		move_note(tracked, attr, mask);
	shared_release(tracked);
	return ret;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct caller caller = enter();
	struct tracked_qp *tracked = shared_claim(qp);

	if (tracked)
		return leave(&caller, change_qp(&caller, tracked, attr, attr_mask));
	tracked = hold(qp, attr, attr_mask);
	if (tracked)
		return leave(&caller, connect_qp(&caller, tracked, attr, attr_mask));
	return leave(&caller, PASS(&caller, modify_qp(qp, attr, attr_mask)));
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	struct caller caller = enter();
	struct tracked_qp *tracked = shared_claim(qp);
	int ret = PASS(&caller, query_qp(qp, attr, attr_mask, init_attr));

	if (!tracked)
		return leave(&caller, ret);
	if (!ret && tracked->ready && attr->qp_state != IBV_QPS_ERR) {
		if (attr->qp_state == IBV_QPS_SQD)
			attr->qp_state = attr->cur_qp_state = IBV_QPS_RTS;
		attr->sq_draining = 0;
	}
	shared_release(tracked);
	return leave(&caller, ret);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct caller caller = enter();
	struct tracked_qp *tracked = shared_claim(qp);

	/* Dropped first, since another thread may get the same address at once. */
	if (tracked)
		tracked_drop(tracked);
	role_forget(qp);
	return leave(&caller, PASS(&caller, destroy_qp(qp)));
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	struct caller caller = enter();

	role_note_ece(qp);
	if (!library()->query_ece)
		return leave(&caller, EOPNOTSUPP);
	return leave(&caller, PASS(&caller, query_ece(qp, ece)));
}

int ibv_close_device(struct ibv_context *context)
{
	struct caller caller = enter();
	struct tracked_qp *tracked;

	while ((tracked = shared_claim_any(context)))
		tracked_drop(tracked);
	return leave(&caller, PASS(&caller, close_device(context)));
}
