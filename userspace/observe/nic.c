// SPDX-License-Identifier: GPL-2.0-only
#include "observe/nic.h"

#include <errno.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/util.h"

#define RXE_VENDOR_ID 0xffffff
/* The kernel takes a buffer of less than 64 KiB. */
#define MAX_GIDS (UINT16_MAX / sizeof(struct ibv_gid_entry))

static void nic_offer_addr(struct nic *nic, struct addr addr)
{
	struct addr *slot = addr_family(&addr) == AF_INET ? &nic->addr4 : &nic->addr6;

	if (addr_is_none(slot) && addr_is_routable(&addr))
		*slot = addr;
}

/* A GID names its network device, so this finds the RDMA device under a VLAN or a bond too. */
static void nic_scan_gids(struct nic *nic, struct ibv_context *context)
{
	struct ibv_gid_entry *gids = xcalloc(MAX_GIDS, sizeof(*gids));
	ssize_t n = ibv_query_gid_table(context, gids, MAX_GIDS, 0);
	struct ibv_device_attr attr;

	for (ssize_t i = 0; i < n; i++) {
		if (gids[i].ndev_ifindex != nic->ifindex ||
		    gids[i].gid_type != IBV_GID_TYPE_ROCE_V2)
			continue;
		snprintf(nic->rdma_name, sizeof(nic->rdma_name), "%s",
			 ibv_get_device_name(context->device));
		nic->rdma_port = gids[i].port_num;
		nic_offer_addr(nic, addr_from_raw(AF_INET6, gids[i].gid.raw));
	}
	if (nic->rdma_port)
		nic->offloaded =
			ibv_query_device(context, &attr) || attr.vendor_id != RXE_VENDOR_ID;
	free(gids);
}

static void nic_find_rdma(struct nic *nic)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices)
		return;
	for (struct ibv_device **device = devices; *device && !nic->rdma_port; device++) {
		struct ibv_context *context = ibv_open_device(*device);

		if (context) {
			nic_scan_gids(nic, context);
			ibv_close_device(context);
		}
	}
	ibv_free_device_list(devices);
}

static void nic_find_addrs(struct nic *nic)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return;
	for (const struct ifaddrs *ifa = list; ifa; ifa = ifa->ifa_next)
		if (ifa->ifa_addr && !strcmp(ifa->ifa_name, nic->name) &&
		    (ifa->ifa_addr->sa_family == AF_INET || ifa->ifa_addr->sa_family == AF_INET6))
			nic_offer_addr(nic, addr_from_sockaddr(ifa->ifa_addr));
	freeifaddrs(list);
}

static int nic_read_mtu(struct nic *nic, struct error *err)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), ret = 0;
	struct ifreq request = {};

	memcpy(request.ifr_name, nic->name, sizeof(nic->name));
	if (fd < 0 || ioctl(fd, SIOCGIFMTU, &request))
		ret = error_set(err, "cannot read the MTU of %s: %s", nic->name, strerror(errno));
	nic->mtu = request.ifr_mtu;
	if (fd >= 0)
		close(fd);
	return ret;
}

int nic_discover(struct nic *nic, const char *name, struct error *err)
{
	*nic = (struct nic){ .ifindex = if_nametoindex(name) };
	if (!nic->ifindex || !if_indextoname(nic->ifindex, nic->name))
		return error_set(err, "no network device '%.64s'; 'ip link' lists them", name);
	if (nic_read_mtu(nic, err))
		return -1;
	nic_find_rdma(nic);
	if (!nic->rdma_port)
		nic_find_addrs(nic);
	if (addr_is_none(&nic->addr4) && addr_is_none(&nic->addr6))
		return error_set(err,
				 "%s has no routable address; give it one, or name the VLAN "
				 "device that has it",
				 nic->name);
	return 0;
}
