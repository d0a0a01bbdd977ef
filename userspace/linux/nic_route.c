// SPDX-License-Identifier: GPL-2.0-only
#include "linux/nic_route.h"

#include "linux/sys/rtnl.h"
#include "linux/nic.h"

struct gateway_search {
	unsigned int ifindex;
	bool found;
};

static int route_take_oif(const struct nlmsghdr *nlh, void *context)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(nlh);
	unsigned int *ifindex = context;
	const struct nlattr *attr;

	mnl_attr_for_each(attr, nlh, sizeof(*route))
		if (mnl_attr_get_type(attr) == RTA_OIF && route->rtm_type != RTN_LOCAL)
			*ifindex = mnl_attr_get_u32(attr);
	return MNL_CB_OK;
}

/* @vrf is the index of a VRF's device, or 0. */
static unsigned int route_look_up(const struct addr *src, const struct addr *dst, unsigned int vrf)
{
	size_t skip = addr_family(dst) == AF_INET ? 12 : 0, size = sizeof(*dst) - skip;
	union rtnl_request request;
	struct rtmsg *route = rtnl_begin(&request, RTM_GETROUTE, NLM_F_ACK, sizeof(*route));
	unsigned int ifindex = 0;

	route->rtm_family = addr_family(dst);
	route->rtm_dst_len = 8 * size;
	mnl_attr_put(&request.header, RTA_DST, size, dst->bytes + skip);
	if (src) {
		route->rtm_src_len = 8 * size;
		mnl_attr_put(&request.header, RTA_SRC, size, src->bytes + skip);
	}
	if (vrf)
		mnl_attr_put_u32(&request.header, RTA_OIF, vrf);
	rtnl_ask(&request, route_take_oif, &ifindex);
	return ifindex;
}

unsigned int route_way_out(const struct addr *src, const struct addr *dst)
{
	return route_look_up(src, dst, 0);
}

static int link_take_vrf(const struct nlmsghdr *nlh, void *context)
{
	const struct nlattr *attr, *info;
	unsigned int master = 0;
	bool in_vrf = false;

	mnl_attr_for_each(attr, nlh, sizeof(struct ifinfomsg)) {
		if (mnl_attr_get_type(attr) == IFLA_MASTER)
			master = mnl_attr_get_u32(attr);
		if (mnl_attr_get_type(attr) != IFLA_LINKINFO)
			continue;
		mnl_attr_for_each_nested(info, attr)
			in_vrf |= mnl_attr_get_type(info) == IFLA_INFO_SLAVE_KIND &&
				  !strcmp(mnl_attr_get_str(info), "vrf");
	}
	*(unsigned int *)context = in_vrf ? master : 0;
	return MNL_CB_OK;
}

/* The device by which packets from the NIC's address leave, under its own rules or in its VRF. */
static unsigned int nic_way_out(const struct nic *nic, const struct addr *peer)
{
	union rtnl_request request;
	struct ifinfomsg *link = rtnl_begin(&request, RTM_GETLINK, NLM_F_ACK, sizeof(*link));
	unsigned int vrf = 0;

	link->ifi_index = (int)nic->ifindex;
	rtnl_ask(&request, link_take_vrf, &vrf);
	return route_look_up(nic_addr(nic, peer), peer, vrf);
}

/*
 * Rails often have their routes to themselves, and the main table then leads to the management
 * network. If several RoCE NICs have a route, it takes the one whose address is likest the peer's.
 */
static bool nic_find_rail(struct nic *best, const struct addr *peer)
{
	struct if_nameindex *links = if_nameindex();
	bool found = false;

	for (const struct if_nameindex *link = links; link && link->if_index; link++) {
		struct error unfit;
		struct nic nic;

		if (nic_discover(&nic, link->if_name, &unfit) || !nic.rdma_port ||
		    nic_check_route(&nic, peer, &unfit) ||
		    (found && addr_common_bits(nic_addr(&nic, peer), peer) <=
				      addr_common_bits(nic_addr(best, peer), peer)))
			continue;
		*best = nic;
		found = true;
	}
	if (links)
		if_freenameindex(links);
	return found;
}

int nic_discover_towards(struct nic *nic, const char *dev, const struct addr *peer,
			 struct error *err)
{
	char name[IF_NAMESIZE];
	int ret;

	*nic = (struct nic){};
	if (dev)
		return nic_discover(nic, dev, err);
	if (if_indextoname(route_way_out(NULL, peer), name))
		ret = nic_discover(nic, name, err);
	else
		ret = error_set(err, "no route leads out to %s; add one, or give --dev",
				addr_str(peer));
	return (ret || !nic->rdma_port) && nic_find_rail(nic, peer) ? 0 : ret;
}

static bool nexthops_have(const struct nlattr *attr, unsigned int ifindex)
{
	const struct rtnexthop *hop = mnl_attr_get_payload(attr);

	for (int left = mnl_attr_get_payload_len(attr);
	     left >= (int)sizeof(*hop) && RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop))
		if ((unsigned int)hop->rtnh_ifindex == ifindex)
			return true;
	return false;
}

static int route_take_gateway(const struct nlmsghdr *nlh, void *context)
{
	struct gateway_search *search = context;
	bool ours = false, routed = false;
	const struct nlattr *attr;

	mnl_attr_for_each(attr, nlh, sizeof(struct rtmsg)) {
		uint16_t type = mnl_attr_get_type(attr);

		routed |= type == RTA_GATEWAY || type == RTA_VIA || type == RTA_MULTIPATH;
		ours |= type == RTA_OIF && mnl_attr_get_u32(attr) == search->ifindex;
		ours |= type == RTA_MULTIPATH && nexthops_have(attr, search->ifindex);
	}
	search->found |= ours && routed;
	return MNL_CB_OK;
}

int nic_check_gateway(const struct nic *nic, struct error *why)
{
	struct gateway_search search = { .ifindex = nic->ifindex };
	union rtnl_request request;

	rtnl_begin(&request, RTM_GETROUTE, NLM_F_DUMP, sizeof(struct rtmsg));
	rtnl_ask(&request, route_take_gateway, &search);
	if (search.found)
		return 0;
	return error_set(
		why,
		"no route leads through it to a router, and paths within a subnet cannot be "
		"traced; run 'ip route add PREFIX via LEAF dev %s'",
		nic->name);
}

int nic_check_route(const struct nic *nic, const struct addr *peer, struct error *why)
{
	const struct addr *local = nic_addr(nic, peer);
	char other[IF_NAMESIZE];
	unsigned int way_out;

	if (addr_is_none(local))
		return error_set(why,
				 "%s has no address of the family of %s; give it one, or name the "
				 "peer's other address",
				 nic->name, addr_str(peer));
	way_out = nic_way_out(nic, peer);
	if (way_out == nic->ifindex)
		return 0;
	if (!if_indextoname(way_out, other))
		return error_set(
			why, "no route leads out to %s; run '%s route add PREFIX via LEAF dev %s'",
			addr_str(peer), ip_command(peer), nic->name);
	return error_set(why,
			 "packets from %s to %s leave by %s; give %s routes in a table N, and run "
			 "'%s rule add from %s table N'",
			 addr_str(local), addr_str(peer), other, nic->name, ip_command(peer),
			 addr_str(local));
}
