// SPDX-License-Identifier: GPL-2.0-only
/* Has the module try a NIC's firmware on a QP that is connected to itself, and sends nothing. */
#include <errno.h>

#include "actuators/label/module.h"
#include "linux/sys/netns.h"
#include "linux/sys/nldev.h"
#include "linux/sys/qp.h"

static int trial_with_qp(struct module *mod, const struct nic *nic, struct ibv_qp *qp,
			 struct error *err)
{
	bool ipv6 = addr_is_none(&nic->addr4);
	struct qp_info name = { .peer = ipv6 ? nic->addr6 : nic->addr4, .peer_qpn = qp->qp_num };
	struct ibv_qp_attr attr = {
		.port_num = nic->rdma_port,
		.path_mtu = IBV_MTU_256,
		.dest_qp_num = qp->qp_num,
		.ah_attr.is_global = 1,
		.ah_attr.port_num = nic->rdma_port,
		.ah_attr.grh = { .sgid_index = ipv6 ? nic->gid6 : nic->gid4, .hop_limit = 1 },
	};
	int code;

	memcpy(&attr.ah_attr.grh.dgid, &name.peer, sizeof(attr.ah_attr.grh.dgid));
	code = qp_connect(qp, &attr);
	if (code)
		return error_set(err, "cannot connect a QP to itself: %s", strerror(code));
	return module_try_driver(mod, &name, err);
}

int trial_run(struct module *mod, const struct nic *nic, struct error *err)
{
	NETNS_SCOPE(nic->netns);
	struct ibv_context *context = nldev_open_verbs(nic->rdma_name, err);
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct ibv_cq *cq = pd ? ibv_create_cq(context, 1, NULL, NULL, 0) : NULL;
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;
	int ret;

	if (!context)
		return -1;
	if (qp) {
		ret = trial_with_qp(mod, nic, qp, err);
		ibv_destroy_qp(qp);
	} else {
		ret = error_set(err, "cannot create a QP: %s", strerror(errno));
	}
	if (cq)
		ibv_destroy_cq(cq);
	if (pd)
		ibv_dealloc_pd(pd);
	ibv_close_device(context);
	return ret;
}
