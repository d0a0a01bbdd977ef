/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_NIC_H
#define ROCEMP_MODEL_NIC_H

#include <net/if.h>

#include "lib/addr.h"

#define NIC_RDMA_NAME_MAX 64

/* A local RoCE endpoint. */
struct nic {
	char name[IF_NAMESIZE];
	unsigned int ifindex;
	unsigned int mtu;
	char rdma_name[NIC_RDMA_NAME_MAX]; /* empty if it has no RDMA device */
	unsigned int rdma_port;
	bool offloaded; /* its RoCE packets bypass the kernel */
	struct addr addr4, addr6; /* its first routable RoCEv2 GID of each family, or none */
};

#endif
