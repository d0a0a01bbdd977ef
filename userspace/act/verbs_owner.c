// SPDX-License-Identifier: GPL-2.0-only
/* Asks the kernel whose a QP is. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <signal.h>

#include "act/verbs.h"

#define REPLY_SIZE 4096

static int rdma_index(const char *name)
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

static int take_thread(const struct nlattr *attr, void *data)
{
	pid_t *thread = data;

	if (mnl_attr_get_type(attr) == RDMA_NLDEV_ATTR_RES_PID)
		*thread = (pid_t)mnl_attr_get_u32(attr);
	return mnl_attr_get_type(attr) == RDMA_NLDEV_ATTR_RES_KERN_NAME ? MNL_CB_ERROR : MNL_CB_OK;
}

/* Gives the thread that made a user's QP, 0 if that is hidden, or -1. */
static pid_t qp_thread(const struct verbs *verbs, uint32_t qpn)
{
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC | SOCK_NONBLOCK);
	char buffer[REPLY_SIZE] __attribute__((aligned(MNL_ALIGNTO)));
	struct nlmsghdr *msg = mnl_nlmsg_put_header(buffer);
	pid_t thread = 0;
	bool found;

	if (!socket)
		return -1;
	msg->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_QP_GET);
	msg->nlmsg_flags = NLM_F_REQUEST;
	mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_DEV_INDEX, verbs->rdma_index);
	mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_PORT_INDEX, verbs->nic.rdma_port);
	mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_RES_LQPN, qpn);
	/* The kernel has answered by the time that the request is sent. */
	found = mnl_socket_sendto(socket, msg, msg->nlmsg_len) > 0 &&
		mnl_socket_recvfrom(socket, buffer, sizeof(buffer)) > 0 &&
		msg->nlmsg_type != NLMSG_ERROR &&
		mnl_attr_parse(msg, 0, take_thread, &thread) == MNL_CB_OK;
	mnl_socket_close(socket);
	return found ? thread : -1;
}

enum verbs_owner verbs_owner(const struct verbs_client *client, uint32_t qpn)
{
	struct verbs *verbs = client->verbs;
	pid_t thread;

	/* Without an RDMA device, there is nobody's QP to usurp. */
	if (!*verbs->nic.rdma_name)
		return OWNER_HIDDEN;
	thread = qp_thread(verbs, qpn);
	/* A driver that is loaded again gives its device a new index. */
	if (thread < 0) {
		verbs->rdma_index = rdma_index(verbs->nic.rdma_name);
		thread = qp_thread(verbs, qpn);
	}
	if (thread <= 0)
		return thread ? OWNER_OTHER : OWNER_HIDDEN;
	/* No signal is sent. The kernel matches the thread to the process before it checks rights.
	 */
	return !tgkill(client->cred.pid, thread, 0) || errno == EPERM ? OWNER_CLIENT : OWNER_OTHER;
}
