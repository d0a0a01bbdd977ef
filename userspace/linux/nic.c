// SPDX-License-Identifier: GPL-2.0-only
#include "linux/nic.h"

#include <errno.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <linux/if_packet.h>
#include <stdio.h>

#include "linux/sys/nldev.h"
#include "base/util.h"
#include "linux/sys/word.h"
#include "linux/nic_link.h"
#include "model/roce.h"

/* The kernel takes a buffer of less than 64 KiB. */
#define MAX_GIDS (UINT16_MAX / sizeof(struct ibv_gid_entry))

struct addrs {
	struct addr *at;
	size_t n, cap;
};

/* The link-local address that the kernel gives every port as its first GID, in use or not. */
static struct addr mac_to_gid(const uint8_t *mac)
{
	return (struct addr){ { 0xfe, 0x80, [8] = mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3],
				mac[4], mac[5] } };
}

static void nic_list_addrs(const struct nic *nic, struct addrs *own)
{
	size_t len = strlen(nic_ifname(nic));
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return;
	for (const struct ifaddrs *ifa = list; ifa; ifa = ifa->ifa_next) {
		/* An address may have a label, such as eth0:1. */
		if (!ifa->ifa_addr || strcspn(ifa->ifa_name, ":") != len ||
		    strncmp(ifa->ifa_name, nic_ifname(nic), len) != 0)
			continue;
		if (ifa->ifa_addr->sa_family == AF_PACKET)
			*vec_push(own) =
				mac_to_gid(((struct sockaddr_ll *)ifa->ifa_addr)->sll_addr);
		else
			*vec_push(own) = addr_from_sockaddr(ifa->ifa_addr);
	}
	freeifaddrs(list);
}

static bool addrs_have(const struct addrs *addrs, const struct addr *addr)
{
	vec_for_each(one, addrs)
		if (addr_equal(one, addr))
			return true;
	return false;
}

static char *rdma_path(const struct nic *nic, const char *file)
{
	return xasprintf(RDMA_CLASS "%s/%s", netns_sysfs(nic->netns), nic->rdma_name, file);
}

static char *port_path(const struct nic *nic, const char *file)
{
	return xasprintf("%s/class/net/%s/%s", netns_sysfs(nic->netns), nic_port_name(nic), file);
}

static void nic_read_driver(struct nic *nic)
{
	snprintf(nic->driver, sizeof(nic->driver), "%.*s", NIC_DRIVER_MAX - 1,
		 file_link(rdma_path(nic, "device/driver")).text);
}

/*
 * A GID names its network device, so this finds the RDMA device under a VLAN, a macvlan or a bond
 * too. But the table spans all namespaces, and in another one our index is another device's.
 */
static void nic_scan_gids(struct nic *nic, struct ibv_context *context, const struct addrs *own)
{
	struct ibv_gid_entry *gids = xcalloc(MAX_GIDS, sizeof(*gids));
	ssize_t n = ibv_query_gid_table(context, gids, MAX_GIDS, 0);
	struct ibv_device_attr attr;
	struct word name;

	for (ssize_t i = 0; i < n; i++) {
		struct addr addr = addr_from_raw(AF_INET6, gids[i].gid.raw);

		if (gids[i].ndev_ifindex != nic->ifindex ||
		    gids[i].gid_type != IBV_GID_TYPE_ROCE_V2 || !addrs_have(own, &addr))
			continue;
		nic->rdma_port = gids[i].port_num;
		nic_add_addr(nic, &addr, gids[i].gid_index);
	}
	free(gids);
	if (!nic->rdma_port)
		return;
	nic->offloaded = ibv_query_device(context, &attr) || attr.vendor_id != RXE_VENDOR_ID;
	name = nldev_name(context->device);
	snprintf(nic->rdma_name, sizeof(nic->rdma_name), "%s", name.text);
	nic_read_driver(nic);
}

static void nic_find_rdma(struct nic *nic, const struct addrs *own)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices)
		return;
	for (struct ibv_device **device = devices; *device && !nic->rdma_port; device++) {
		struct ibv_context *context = ibv_open_device(*device);

		if (context) {
			nic_scan_gids(nic, context, own);
			ibv_close_device(context);
		}
	}
	ibv_free_device_list(devices);
}

struct ibv_context *nic_open_rdma(const struct nic *nic, struct error *err)
{
	return nldev_open_verbs(nic->rdma_name, err);
}

static void nic_find_addrs(struct nic *nic)
{
	struct addrs own = {};

	nic_list_addrs(nic, &own);
	nic_find_rdma(nic, &own);
	vec_for_each(addr, &own)
		if (!nic->rdma_port)
			nic_add_addr(nic, addr, 0);
	vec_free(&own);
}

static void nic_read_numa_node(struct nic *nic)
{
	struct word node =
		file_word((nic->offloaded ? rdma_path : port_path)(nic, "device/numa_node"));

	nic->numa_node = *node.text ? (int)strtol(node.text, NULL, 10) : -1;
}

/* A port that is down gives -1, or an error. A virtual device's speed says nothing of its link. */
static void nic_read_speed(struct nic *nic)
{
	struct word speed = file_word(port_path(nic, "speed"));
	long mbit = strtol(speed.text, NULL, 10);

	nic->mbit = nic->offloaded && mbit > 0 ? mbit : 0;
}

/* An mlx5 LAG may tie each queue to a port, whatever the bond's policy says. Only debugfs tells. */
static void nic_read_lag_mode(struct nic *nic)
{
	struct word device = file_link(rdma_path(nic, "device"));
	struct word mode =
		file_word(xasprintf("/sys/kernel/debug/mlx5/%s/lag/port_sel_mode", device.text));

	if (!strcmp(mode.text, "queue_affinity"))
		nic->bond.choice = BOND_BY_QUEUE;
}

static bool gid_holds(const struct nic *nic, const struct nic_gid *gid)
{
	struct word word =
		file_word(xasprintf(RDMA_CLASS "%s/ports/%u/gids/%u", netns_sysfs(nic->netns),
				    nic->rdma_name, nic->rdma_port, gid->index));
	struct addr addr;

	return addr_parse(&addr, word.text) && addr_equal(&addr, &gid->addr);
}

bool nic_gids_hold(const struct nic *nic)
{
	for (unsigned int i = 0; nic->rdma_port && i < nic->nr_gids; i++)
		if (!gid_holds(nic, &nic->gids[i]))
			return false;
	return nic->rdma_port;
}

int nic_discover_in(struct nic *nic, const struct netns *netns, const char *ifname,
		    struct error *err)
{
	NETNS_SCOPE(netns);

	*nic = (struct nic){ .netns = netns, .ifindex = if_nametoindex(ifname) };
	if (!nic->ifindex)
		return error_set(err, "no network device '%.64s'; 'ip link' lists them", ifname);
	if (nic_read_link(nic, err))
		return -1;
	nic_find_addrs(nic);
	if (nic->offloaded && nic->bond.nr_members)
		nic_read_lag_mode(nic);
	nic_read_numa_node(nic);
	nic_read_speed(nic);
	if (addr_is_none(&nic->addr4) && addr_is_none(&nic->addr6))
		return error_set(err,
				 "%s has no routable address; give it one, or name the VLAN "
				 "device that has it",
				 nic->name);
	if (nic_check_usable(nic, err))
		return -1;
	return netns ? nic_check_rdma(nic, err) : 0;
}

int nic_discover(struct nic *nic, const char *name, struct error *err)
{
	return nic_discover_in(nic, NULL, name, err);
}
