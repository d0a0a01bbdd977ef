// SPDX-License-Identifier: GPL-2.0-only
#include "linux/nic_link.h"

#include <errno.h>
#include <linux/if_bonding.h>
#include <stdio.h>

#include "linux/nic.h"
#include "linux/sys/rtnl.h"
#include "base/util.h"

/* What RTM_NEWLINK says of one device. */
struct link {
	unsigned int ifindex, flags, mtu, lower, master;
	char name[IF_NAMESIZE], kind[IF_NAMESIZE];
	bool lower_is_elsewhere; /* so its index means another device here */
	uint8_t mode, hash; /* of a bond */
	bool backup, down, has_queue; /* of a bond's member */
};

static void link_take_bond(struct link *link, const struct nlattr *data)
{
	const struct nlattr *attr;

	mnl_attr_for_each_nested(attr, data) {
		if (mnl_attr_get_type(attr) == IFLA_BOND_MODE)
			link->mode = mnl_attr_get_u8(attr);
		else if (mnl_attr_get_type(attr) == IFLA_BOND_XMIT_HASH_POLICY)
			link->hash = mnl_attr_get_u8(attr);
	}
}

static void link_take_member(struct link *link, const struct nlattr *data)
{
	const struct nlattr *attr;

	mnl_attr_for_each_nested(attr, data) {
		if (mnl_attr_get_type(attr) == IFLA_BOND_SLAVE_STATE)
			link->backup = mnl_attr_get_u8(attr) != BOND_STATE_ACTIVE;
		else if (mnl_attr_get_type(attr) == IFLA_BOND_SLAVE_MII_STATUS)
			link->down = mnl_attr_get_u8(attr) != BOND_LINK_UP;
		else if (mnl_attr_get_type(attr) == IFLA_BOND_SLAVE_QUEUE_ID)
			link->has_queue = mnl_attr_get_u16(attr);
	}
}

/* A kind comes before its data. */
static void link_take_info(struct link *link, const struct nlattr *info)
{
	const struct nlattr *attr;
	bool member = false;

	mnl_attr_for_each_nested(attr, info) {
		uint16_t type = mnl_attr_get_type(attr);

		if (type == IFLA_INFO_KIND)
			snprintf(link->kind, sizeof(link->kind), "%s", mnl_attr_get_str(attr));
		else if (type == IFLA_INFO_DATA && !strcmp(link->kind, "bond"))
			link_take_bond(link, attr);
		else if (type == IFLA_INFO_SLAVE_KIND)
			member = !strcmp(mnl_attr_get_str(attr), "bond");
		else if (type == IFLA_INFO_SLAVE_DATA && member)
			link_take_member(link, attr);
	}
}

static int link_take(const struct nlmsghdr *nlh, void *context)
{
	const struct ifinfomsg *msg = mnl_nlmsg_get_payload(nlh);
	struct link *link = context;
	const struct nlattr *attr;

	*link = (struct link){ .ifindex = msg->ifi_index, .flags = msg->ifi_flags };
	mnl_attr_for_each(attr, nlh, sizeof(*msg)) {
		uint16_t type = mnl_attr_get_type(attr);

		if (type == IFLA_IFNAME)
			snprintf(link->name, sizeof(link->name), "%s", mnl_attr_get_str(attr));
		else if (type == IFLA_MTU)
			link->mtu = mnl_attr_get_u32(attr);
		else if (type == IFLA_LINK)
			link->lower = mnl_attr_get_u32(attr);
		else if (type == IFLA_LINK_NETNSID)
			link->lower_is_elsewhere = true;
		else if (type == IFLA_LINKINFO)
			link_take_info(link, attr);
	}
	return MNL_CB_OK;
}

static int link_get(struct link *link, unsigned int ifindex)
{
	union rtnl_request request;
	struct ifinfomsg *msg = rtnl_begin(&request, RTM_GETLINK, NLM_F_ACK, sizeof(*msg));

	msg->ifi_index = (int)ifindex;
	return rtnl_ask(&request, link_take, link);
}

static int bond_take_member(const struct nlmsghdr *nlh, void *context)
{
	struct bond *bond = context;
	struct bond_member *member = &bond->members[bond->nr_members];
	struct link link;

	link_take(nlh, &link);
	if (bond->nr_members == BOND_MAX_MEMBERS) {
		bond->choice = BOND_TOO_WIDE;
		return MNL_CB_OK;
	}
	bond->nr_members++;
	memcpy(member->name, link.name, sizeof(link.name));
	member->ifindex = link.ifindex;
	member->up = link.flags & IFF_RUNNING && !link.down && !link.backup;
	if (link.has_queue)
		bond->choice = BOND_BY_QUEUE;
	return MNL_CB_OK;
}

static int member_compare(const void *a, const void *b)
{
	return strcmp(((const struct bond_member *)a)->name, ((const struct bond_member *)b)->name);
}

static int bond_read(struct bond *bond, const struct link *link)
{
	static const char *const modes[] = { "balance-rr", "active-backup", "balance-xor",
					     "broadcast",  "802.3ad",	    "balance-tlb",
					     "balance-alb" };
	static const char *const hashes[] = { "layer2",	  "layer3+4", "layer2+3",
					      "encap2+3", "encap3+4", "vlan+srcmac" };
	union rtnl_request request;
	int ret;

	*bond = (struct bond){
		.mode = link->mode < ARRAY_SIZE(modes) ? modes[link->mode] : "unknown",
		.hash = link->hash < ARRAY_SIZE(hashes) ? hashes[link->hash] : "unknown",
		.ifindex = link->ifindex,
	};
	if (link->mode != BOND_MODE_XOR && link->mode != BOND_MODE_8023AD)
		bond->choice = BOND_BY_MODE;
	else if (link->hash != BOND_XMIT_POLICY_LAYER34)
		bond->choice = BOND_BY_OTHER_HASH;
	rtnl_begin(&request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	mnl_attr_put_u32(&request.header, IFLA_MASTER, link->ifindex);
	ret = rtnl_ask(&request, bond_take_member, bond);
	qsort(bond->members, bond->nr_members, sizeof(*bond->members), member_compare);
	return ret;
}

int nic_read_link(struct nic *nic, struct error *err)
{
	struct link link = {};
	int ret = link_get(&link, nic->ifindex);

	memcpy(nic->name, nic_name(nic->netns, link.name).text, sizeof(nic->name));
	memcpy(nic->kind, link.kind, sizeof(link.kind));
	nic->mtu = link.mtu;
	nic->up = link.flags & IFF_RUNNING;
	/* A VLAN may lie on a device of another namespace, which then is nothing to us. */
	if (!ret && !strcmp(link.kind, "vlan") &&
	    (link.lower_is_elsewhere || link_get(&link, link.lower)))
		return 0;
	if (!ret && !strcmp(link.kind, "bond"))
		ret = bond_read(&nic->bond, &link);
	return ret ? error_set(err, "cannot read device %u: %s", nic->ifindex, strerror(-ret)) : 0;
}
