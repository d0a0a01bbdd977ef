// SPDX-License-Identifier: GPL-2.0-only
/*
 * A NIC takes a QP's VLAN priority from its service level, and a switch that trusts the tag takes
 * the queue from that. A socket can choose its tag only through the VLAN device's egress map, which
 * is empty by default. So we add entries there, for socket priorities that nothing else has.
 */
#include "linux/vlan_priority.h"

#include <linux/if_link.h>
#include <sys/socket.h>

#include "linux/sys/netns.h"
#include "linux/sys/rtnl.h"
#include "model/roce.h"

#define SOCKET_PRIORITY(priority) (ROCE_UDP_PORT << 16 | (priority))

static void vlan_map(const struct nic *nic, uint8_t priority)
{
	NETNS_SCOPE(nic->netns);
	struct ifla_vlan_qos_mapping mapping = { SOCKET_PRIORITY(priority), priority };
	union rtnl_request request;
	struct ifinfomsg *link = rtnl_begin(&request, RTM_NEWLINK, NLM_F_ACK, sizeof(*link));
	struct nlmsghdr *msg = &request.header;
	struct nlattr *info, *data, *egress;

	link->ifi_index = (int)nic->ifindex;
	info = mnl_attr_nest_start(msg, IFLA_LINKINFO);
	mnl_attr_put_strz(msg, IFLA_INFO_KIND, "vlan");
	data = mnl_attr_nest_start(msg, IFLA_INFO_DATA);
	egress = mnl_attr_nest_start(msg, IFLA_VLAN_EGRESS_QOS);
	mnl_attr_put(msg, IFLA_VLAN_QOS_MAPPING, sizeof(mapping), &mapping);
	mnl_attr_nest_end(msg, egress);
	mnl_attr_nest_end(msg, data);
	mnl_attr_nest_end(msg, info);
	rtnl_ask(&request, NULL, NULL);
}

/* Soft-RoCE ignores the service level. If anything fails, the packets still leave, with priority 0.
 */
void vlan_priority_set(struct vlan_priority *state, int fd, const struct nic *nic, uint8_t priority)
{
	int value = priority ? SOCKET_PRIORITY(priority) : 0;

	if (priority == state->priority || !nic->offloaded || strcmp(nic->kind, "vlan") != 0)
		return;
	if (priority && !(state->mapped & 1 << priority))
		vlan_map(nic, priority);
	state->mapped |= 1 << priority;
	state->priority = priority;
	setsockopt(fd, SOL_SOCKET, SO_PRIORITY, &value, sizeof(value));
}
