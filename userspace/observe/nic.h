/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_OBSERVE_NIC_H
#define ROCEMP_OBSERVE_NIC_H

#include "lib/error.h"
#include "model/nic.h"

/* Describes the network device @name. One that has no RDMA device gets its IP addresses. */
int nic_discover(struct nic *nic, const char *name, struct error *err);
/* Whether its RDMA device still has its addresses at their indices. This is cheap. */
bool nic_gids_hold(const struct nic *nic);
/* Fails, with the sysctl or route that is wanted, if another device may take its traffic. */
int nic_check_subnet(const struct nic *nic, struct error *why);

#endif
