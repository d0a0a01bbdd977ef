// SPDX-License-Identifier: GPL-2.0-only
#include "observe/psn.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

struct psn_reader {
	struct mnl_socket *socket;
	uint32_t device, port;
	char buffer[8192] __attribute__((aligned(MNL_ALIGNTO)));
};

/* The state is the kernel's enum ib_qp_state, which verbs numbers alike. */
struct answer {
	uint32_t state, peer_qpn;
	struct psns psns;
};

static int device_index(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int index = -1;

	if (!devices)
		return -1;
	for (struct ibv_device **device = devices; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			index = ibv_get_device_index(*device);
	ibv_free_device_list(devices);
	return index;
}

struct psn_reader *psn_open(const struct nic *nic, struct error *err)
{
	int index = device_index(nic->rdma_name);
	struct psn_reader *reader;

	if (index < 0) {
		error_set(err, "RDMA netlink has no device for %s", nic->name);
		return NULL;
	}
	reader = xcalloc(1, sizeof(*reader));
	reader->device = index;
	reader->port = nic->rdma_port;
	/* The kernel answers before the request's send returns. */
	reader->socket = mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (reader->socket)
		return reader;
	error_set(err, "cannot open an RDMA netlink socket: %s", strerror(errno));
	free(reader);
	return NULL;
}

void psn_close(struct psn_reader *reader)
{
	if (reader)
		mnl_socket_close(reader->socket);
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

enum meter_answer psn_read(void *context, uint32_t qpn, const struct qp_name *name,
			   struct psns *psns)
{
	struct psn_reader *reader = context;
	struct nlmsghdr *msg = mnl_nlmsg_put_header(reader->buffer);
	struct answer answer = {};

	msg->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_QP_GET);
	msg->nlmsg_flags = NLM_F_REQUEST;
	mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_DEV_INDEX, reader->device);
	mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_PORT_INDEX, reader->port);
	mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_RES_LQPN, qpn);
	if (mnl_socket_sendto(reader->socket, msg, msg->nlmsg_len) < 0 ||
	    mnl_socket_recvfrom(reader->socket, reader->buffer, sizeof(reader->buffer)) < 0 ||
	    msg->nlmsg_type == NLMSG_ERROR)
		return METER_GONE;
	mnl_attr_parse(msg, 0, answer_take, &answer);
	/* Its number may have passed to another QP. */
	if (answer.state == IBV_QPS_ERR || answer.peer_qpn != name->peer_qpn)
		return METER_GONE;
	*psns = answer.psns;
	return answer.state >= IBV_QPS_RTS ? METER_READ : METER_NOT_READY;
}
