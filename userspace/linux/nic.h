/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_NIC_H
#define ROCEMP_LINUX_NIC_H

#include <glob.h>

#include "base/error.h"
#include "base/intern.h"
#include "linux/sys/netns.h"
#include "model/nic.h"

/* A format, which takes netns_sysfs(). */
#define RDMA_CLASS "%s/class/infiniband/"

struct ibv_context;

struct nic_name {
	char text[NIC_NAME_MAX];
	const struct netns *netns;
};

struct nic_names {
	struct nic_name *at;
	size_t n, cap;
	struct intern gids; /* that have been read so far */
};

struct nic_name nic_name(const struct netns *netns, const char *ifname);
/*
 * Appends a namespace's network devices that have a routable RoCEv2 GID, in order of name. @names
 * starts zeroed, and our own namespace comes first.
 */
int nic_list_roce(struct nic_names *names, const struct netns *netns);
void nic_names_free(struct nic_names *names);
bool nic_names_have(const struct nic_names *names, const char *name);
/* It changes when an RDMA device comes or goes. This is cheap. */
uint64_t nic_rdma_stamp(const struct netns *netns);

/*
 * Describes the network device @name. One that has no RDMA device gets its IP addresses. If it
 * fails, @nic holds what was found.
 */
int nic_discover(struct nic *nic, const char *name, struct error *err);
/* Likewise in any namespace. Outside our own, it must have an RDMA device. */
int nic_discover_in(struct nic *nic, const struct netns *netns, const char *ifname,
		    struct error *err);
/* Whether its RDMA device still has its addresses at their indices. This is cheap. */
bool nic_gids_hold(const struct nic *nic);
/* The files of a namespace's GIDs. The caller frees them with globfree(). */
glob_t nic_gid_files(const struct netns *netns);
struct ibv_context *nic_open_rdma(const struct nic *nic, struct error *err);

/* Each check fails with "CAUSE; FIX". */

/* Fails if its RDMA device is of no use from here, as in many a container. */
int nic_check_usable(const struct nic *nic, struct error *why);

/* These fail if another device of its subnet may take what it receives, or what it sends. */
int nic_check_arp(const struct nic *nic, struct error *why);
int nic_check_way_out(const struct nic *nic, struct error *why);
int nic_check_rp_filter(const struct nic *nic, struct error *why);

#endif
