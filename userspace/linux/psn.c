// SPDX-License-Identifier: GPL-2.0-only
/* Asks RDMA netlink for one QP's PSNs, or the module for those of a QP that was made by DEVX. */
#include <errno.h>
#include <infiniband/verbs.h>

#include "actuators/label/module.h"
#include "linux/io.h"
#include "linux/sys/netns.h"
#include "linux/sys/nldev.h"

struct psn_reader {
	struct mnl_socket *socket;
	uint32_t device, port;
	struct nic nic;
	struct module *mod; /* NULL until RDMA netlink lacks a QP */
};

/* The state is the kernel's enum ib_qp_state, which verbs numbers alike. */
struct answer {
	uint32_t state, peer_qpn;
	struct psns psns;
};

struct psn_reader *linux_psn_open(struct io *io, const struct nic *nic, struct error *err)
{
	NETNS_SCOPE(nic->netns);
	int index = nldev_index(nic->rdma_name);
	struct psn_reader *reader;

	if (index < 0) {
		error_set(err, "RDMA netlink has no device for %s", nic->name);
		return NULL;
	}
	reader = xcalloc(1, sizeof(*reader));
	reader->nic = *nic;
	reader->device = index;
	reader->port = nic->rdma_port;
	reader->socket = nldev_open();
	if (reader->socket)
		return reader;
	error_set(err, "cannot open an RDMA netlink socket: %s", strerror(errno));
	free(reader);
	return NULL;
}

void linux_psn_close(struct psn_reader *reader)
{
	if (!reader)
		return;
	mnl_socket_close(reader->socket);
	module_close(reader->mod);
	free(reader);
}

static int answer_take(const struct nlattr *attr, void *data)
{
	uint16_t type = mnl_attr_get_type(attr);
	struct answer *answer = data;

	if (type == RDMA_NLDEV_ATTR_RES_STATE)
		answer->state = mnl_attr_get_u8(attr);
	else if (type == RDMA_NLDEV_ATTR_RES_RQPN)
		answer->peer_qpn = mnl_attr_get_u32(attr);
	else if (type == RDMA_NLDEV_ATTR_RES_SQ_PSN)
		answer->psns.send = mnl_attr_get_u32(attr);
	else if (type == RDMA_NLDEV_ATTR_RES_RQ_PSN)
		answer->psns.receive = mnl_attr_get_u32(attr);
	return MNL_CB_OK;
}

static enum meter_answer psn_ask_module(struct psn_reader *reader, const struct qp_name *name,
					struct psns *psns)
{
	struct actuator_config config = { .nic = &reader->nic };

	reader->mod = reader->mod ?: module_open(&config, &(struct error){});
	return reader->mod ? module_psns(reader->mod, name, psns) : METER_GONE;
}

enum meter_answer linux_psn_read(struct psn_reader *reader, uint32_t qpn,
				 const struct qp_name *name, struct psns *psns)
{
	struct answer answer = {};

	if (!nldev_ask_qp(reader->socket, reader->device, reader->port, qpn, answer_take, &answer))
		return psn_ask_module(reader, name, psns);
	/* Its number may have passed to another QP. */
	if (answer.state == IBV_QPS_ERR || answer.peer_qpn != name->peer_qpn)
		return METER_GONE;
	*psns = answer.psns;
	return answer.state >= IBV_QPS_RTS ? METER_READ : METER_NOT_READY;
}
