// SPDX-License-Identifier: GPL-2.0-only
/* Asks the kernel whose a QP is. */
#include <errno.h>
#include <signal.h>

#include "actuators/verbs/verbs.h"
#include "linux/sys/netns.h"
#include "linux/sys/nldev.h"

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
	struct mnl_socket *socket = nldev_open();
	pid_t thread = 0;
	bool found;

	if (!socket)
		return -1;
	found = nldev_ask_qp(socket, verbs->rdma_index, verbs->config.nic->rdma_port, qpn,
			     take_thread, &thread);
	mnl_socket_close(socket);
	return found ? thread : -1;
}

enum verbs_owner verbs_owner(const struct verbs_client *client, uint32_t qpn)
{
	NETNS_SCOPE(client->verbs->config.nic->netns);
	struct verbs *verbs = client->verbs;
	pid_t thread;

	/* Without an RDMA device, there is nobody's QP to usurp. */
	if (!*verbs->config.nic->rdma_name)
		return OWNER_HIDDEN;
	thread = qp_thread(verbs, qpn);
	/* A driver that is loaded again gives its device a new index. */
	if (thread < 0) {
		verbs->rdma_index = nldev_index(verbs->config.nic->rdma_name);
		thread = qp_thread(verbs, qpn);
	}
	if (thread <= 0)
		return thread ? OWNER_OTHER : OWNER_HIDDEN;
	/*
	 * No signal is sent. The kernel matches the thread to the process before it checks rights.
	 */
	return !tgkill(client->cred.pid, thread, 0) || errno == EPERM ? OWNER_CLIENT : OWNER_OTHER;
}
