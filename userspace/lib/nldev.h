/* SPDX-License-Identifier: GPL-2.0-only */
/* Asks RDMA netlink about single QPs. */
#ifndef ROCEMP_LIB_NLDEV_H
#define ROCEMP_LIB_NLDEV_H

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>
#include <stdbool.h>

/* The index of the RDMA device called @name, or -1. */
int nldev_index(const char *name);
/* Gives NULL with errno set. */
struct mnl_socket *nldev_open(void);
/* Calls @take for each of a QP's attributes. Gives false if there is no such QP, or @take fails. */
bool nldev_ask_qp(struct mnl_socket *socket, uint32_t device, uint32_t port, uint32_t qpn,
		  mnl_attr_cb_t take, void *context);

#endif
