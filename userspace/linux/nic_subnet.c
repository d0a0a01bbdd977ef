// SPDX-License-Identifier: GPL-2.0-only
/*
 * By default Linux answers ARP for any of its addresses on any device, and routes by destination
 * alone. With two NICs in one subnet, one of them then carries the traffic of both.
 */
#include <ifaddrs.h>

#include "base/util.h"
#include "linux/sys/word.h"
#include "linux/io.h"
#include "linux/nic.h"
#include "linux/nic_route.h"
#include "linux/sys/netns.h"

struct subnet {
	struct addr local, mask;
	char rival[IF_NAMESIZE]; /* another device that is in it */
};

static bool ifaddr_is_ip(const struct ifaddrs *ifa)
{
	return ifa->ifa_addr && ifa->ifa_netmask && ifa->ifa_flags & IFF_UP &&
	       (ifa->ifa_addr->sa_family == AF_INET || ifa->ifa_addr->sa_family == AF_INET6);
}

static struct addr subnet_of(const struct subnet *subnet, struct addr addr)
{
	for (size_t i = addr_family(&addr) == AF_INET ? 12 : 0; i < sizeof(addr.bytes); i++)
		addr.bytes[i] &= subnet->mask.bytes[i];
	return addr;
}

static void subnet_find_rival(struct subnet *subnet, const struct nic *nic,
			      const struct ifaddrs *list)
{
	for (const struct ifaddrs *ifa = list; ifa; ifa = ifa->ifa_next) {
		struct addr addr =
			ifaddr_is_ip(ifa) ? addr_from_sockaddr(ifa->ifa_addr) : (struct addr){};

		if (addr_equal(&addr, &subnet->local))
			subnet->mask = addr_from_sockaddr(ifa->ifa_netmask);
	}
	for (const struct ifaddrs *ifa = list; ifa; ifa = ifa->ifa_next) {
		struct addr ours = subnet_of(subnet, subnet->local), theirs;

		if (addr_is_none(&subnet->mask) || !ifaddr_is_ip(ifa) ||
		    if_nametoindex(ifa->ifa_name) == nic->ifindex)
			continue;
		theirs = subnet_of(subnet, addr_from_sockaddr(ifa->ifa_addr));
		if (addr_equal(&ours, &theirs))
			strncpy(subnet->rival, ifa->ifa_name, sizeof(subnet->rival) - 1);
	}
}

static long ipv4_setting(const struct nic *nic, const char *name)
{
	struct word all = file_word(xasprintf("/proc/sys/net/ipv4/conf/all/%s", name));
	struct word own =
		file_word(xasprintf("/proc/sys/net/ipv4/conf/%s/%s", nic_ifname(nic), name));

	return MAX(strtol(all.text, NULL, 10), strtol(own.text, NULL, 10));
}

/* The device by which a packet from our address leaves for another of the subnet, or 0. */
static unsigned int subnet_way_out(const struct subnet *subnet)
{
	unsigned int ifindex = 0;

	/* Some of the addresses next to ours may be this host's too. */
	for (int flip = 1; !ifindex && flip < 32; flip++) {
		struct addr dst = subnet->local;

		dst.bytes[15] ^= flip & ~subnet->mask.bytes[15];
		ifindex = route_way_out(&subnet->local, &dst);
	}
	return ifindex;
}

/* Gives false unless another device is in the subnet of @local. */
static bool subnet_is_shared(struct subnet *subnet, const struct nic *nic, const struct addr *local)
{
	struct ifaddrs *list;

	*subnet = (struct subnet){ .local = *local };
	if (addr_is_none(local) || getifaddrs(&list))
		return false;
	subnet_find_rival(subnet, nic, list);
	freeifaddrs(list);
	return *subnet->rival;
}

int nic_check_arp(const struct nic *nic, struct error *why)
{
	long ignore = ipv4_setting(nic, "arp_ignore");
	struct subnet subnet;

	if (ignore == 1 || ignore == 2 || ipv4_setting(nic, "arp_filter") ||
	    !subnet_is_shared(&subnet, nic, &nic->addr4))
		return 0;
	return error_set(why,
			 "%s shares a subnet with %s, and answers ARP for its address too; "
			 "set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2",
			 nic->name, subnet.rival);
}

static int subnet_check_way_out(const struct nic *nic, const struct addr *local, struct error *why)
{
	struct subnet subnet;
	unsigned int way_out = subnet_is_shared(&subnet, nic, local) ? subnet_way_out(&subnet) : 0;

	if (!way_out || way_out == nic->ifindex)
		return 0;
	return error_set(
		why,
		"%s shares a subnet with %s, and packets from %s leave by another "
		"device; give it routes in a table N, and run '%s rule add from %s table N'",
		nic->name, subnet.rival, addr_str(local), ip_command(local), addr_str(local));
}

int nic_check_way_out(const struct nic *nic, struct error *why)
{
	if (subnet_check_way_out(nic, &nic->addr4, why))
		return -1;
	return subnet_check_way_out(nic, &nic->addr6, why);
}

int linux_nic_check_subnet(struct io *io, const struct nic *nic, struct error *why)
{
	NETNS_SCOPE(nic->netns);

	return nic_check_arp(nic, why) ?: nic_check_way_out(nic, why);
}

int nic_check_rp_filter(const struct nic *nic, struct error *why)
{
	if (addr_is_none(&nic->addr4) || ipv4_setting(nic, "rp_filter") != 1)
		return 0;
	return error_set(why,
			 "strict rp_filter drops the replies of switches whose addresses are not "
			 "routed through it; set net.ipv4.conf.%s.rp_filter=2",
			 nic->name);
}
