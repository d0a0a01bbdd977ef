// SPDX-License-Identifier: GPL-2.0-only
/*
 * By default Linux answers ARP for any of its addresses on any device, and routes by destination
 * alone. With two NICs in one subnet, one of them then carries the traffic of both.
 */
#include <ifaddrs.h>

#include "lib/rtnl.h"
#include "lib/util.h"
#include "lib/word.h"
#include "observe/nic.h"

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

static long arp_setting(const struct nic *nic, const char *name)
{
	struct word all = file_word(xasprintf("/proc/sys/net/ipv4/conf/all/%s", name));
	struct word own = file_word(xasprintf("/proc/sys/net/ipv4/conf/%s/%s", nic->name, name));

	return MAX(strtol(all.text, NULL, 10), strtol(own.text, NULL, 10));
}

static int route_take(const struct nlmsghdr *nlh, void *context)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(nlh);
	unsigned int *ifindex = context;
	const struct nlattr *attr;

	mnl_attr_for_each(attr, nlh, sizeof(*route))
		if (mnl_attr_get_type(attr) == RTA_OIF && route->rtm_type != RTN_LOCAL)
			*ifindex = mnl_attr_get_u32(attr);
	return MNL_CB_OK;
}

/* The device by which a packet from our address leaves for another of the subnet, or 0. */
static unsigned int subnet_way_out(const struct subnet *subnet)
{
	int family = addr_family(&subnet->local);
	size_t skip = family == AF_INET ? 12 : 0, size = sizeof(struct addr) - skip;
	unsigned int ifindex = 0;

	/* Some of the addresses next to ours may be this host's too. */
	for (int flip = 1; !ifindex && flip < 32; flip++) {
		union rtnl_request request;
		struct rtmsg *route = rtnl_begin(&request, RTM_GETROUTE, NLM_F_ACK, sizeof(*route));
		struct addr dst = subnet->local;

		dst.bytes[15] ^= flip & ~subnet->mask.bytes[15];
		route->rtm_family = family;
		route->rtm_dst_len = route->rtm_src_len = 8 * size;
		mnl_attr_put(&request.header, RTA_DST, size, dst.bytes + skip);
		mnl_attr_put(&request.header, RTA_SRC, size, subnet->local.bytes + skip);
		rtnl_ask(&request, route_take, &ifindex);
	}
	return ifindex;
}

static int subnet_check(const struct nic *nic, const struct addr *local, const struct ifaddrs *list,
			struct error *why)
{
	const char *ip = addr_family(local) == AF_INET ? "ip" : "ip -6";
	struct subnet subnet = { .local = *local };
	unsigned int way_out;
	long ignore;

	if (!addr_is_none(local))
		subnet_find_rival(&subnet, nic, list);
	if (!*subnet.rival)
		return 0;
	ignore = arp_setting(nic, "arp_ignore");
	if (addr_family(local) == AF_INET && ignore != 1 && ignore != 2 &&
	    !arp_setting(nic, "arp_filter"))
		return error_set(why,
				 "%s shares a subnet with %s, and answers ARP for its address too; "
				 "set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2",
				 nic->name, subnet.rival);
	way_out = subnet_way_out(&subnet);
	if (way_out && way_out != nic->ifindex)
		return error_set(
			why,
			"%s shares a subnet with %s, and packets from %s leave by another "
			"device; give it routes in a table N, and run '%s rule add from %s table N'",
			nic->name, subnet.rival, addr_str(local), ip, addr_str(local));
	return 0;
}

int nic_check_subnet(const struct nic *nic, struct error *why)
{
	struct ifaddrs *list;
	int ret;

	if (getifaddrs(&list))
		return 0;
	ret = subnet_check(nic, &nic->addr4, list, why) ?:
							  subnet_check(nic, &nic->addr6, list, why);
	freeifaddrs(list);
	return ret;
}
