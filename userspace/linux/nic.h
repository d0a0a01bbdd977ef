/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_NIC_H
#define ROCEMP_LINUX_NIC_H

#include "base/error.h"
#include "model/nic.h"

struct ibv_context;

/*
 * Describes the network device @name. One that has no RDMA device gets its IP addresses. If it
 * fails, @nic holds what was found.
 */
int nic_discover(struct nic *nic, const char *name, struct error *err);
/* Whether its RDMA device still has its addresses at their indices. This is cheap. */
bool nic_gids_hold(const struct nic *nic);
struct ibv_context *nic_open_rdma(const struct nic *nic, struct error *err);

/* Each check fails with "CAUSE; FIX". */

/* Fails if its RDMA device is of no use from here, as in many a container. */
int nic_check_usable(const struct nic *nic, struct error *why);

/* These fail if another device of its subnet may take what it receives, or what it sends. */
int nic_check_arp(const struct nic *nic, struct error *why);
int nic_check_way_out(const struct nic *nic, struct error *why);
int nic_check_rp_filter(const struct nic *nic, struct error *why);

#endif
