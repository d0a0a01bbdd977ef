// SPDX-License-Identifier: GPL-2.0-only
#include "model/nic.h"

#include <string.h>

#include "base/util.h"

#define TO_FIRMWARE "passes the flow label to firmware, with unknown effect"

/* By the name of the driver that is bound to the card. See Documentation/reference/hardware.md. */
static const struct {
	const char *name, *doubt;
} drivers[] = {
	{ "mlx5_core", NULL },
	{ "mlx5_core.sf", NULL },
	{ "ice", NULL },
	{ "hns3", NULL },
	{ "mana", NULL },
	{ "erdma", NULL },
	{ "ionic", NULL },
	{ "bnxt_en", TO_FIRMWARE },
	{ "qede", TO_FIRMWARE },
	{ "mlx4_core", "takes the source port from the QP numbers, not from the flow label" },
};

void nic_add_addr(struct nic *nic, const struct addr *addr, unsigned int gid)
{
	bool first = addr_is_none(nic_addr(nic, addr));

	/* The last place is kept for a family that has none yet. */
	if (!addr_is_routable(addr) || nic->nr_gids + !first >= NIC_MAX_GIDS)
		return;
	nic->gids[nic->nr_gids++] = (struct nic_gid){ *addr, gid };
	if (first)
		nic_use_addr(nic, addr);
}

void nic_use_addr(struct nic *nic, const struct addr *addr)
{
	bool v4 = addr_family(addr) == AF_INET;

	for (unsigned int i = 0; i < nic->nr_gids; i++) {
		if (!addr_equal(&nic->gids[i].addr, addr))
			continue;
		*(v4 ? &nic->addr4 : &nic->addr6) = *addr;
		*(v4 ? &nic->gid4 : &nic->gid6) = nic->gids[i].index;
		return;
	}
}

bool nic_has_spare_addr(const struct nic *nic)
{
	for (unsigned int i = 0; i < nic->nr_gids; i++)
		if (!addr_equal(&nic->gids[i].addr, nic_addr(nic, &nic->gids[i].addr)))
			return true;
	return false;
}

uint8_t bond_member_number(const struct bond *bond, unsigned int ifindex)
{
	for (unsigned int i = 0; i < bond->nr_members; i++)
		if (bond->members[i].ifindex == ifindex)
			return i + 1;
	return 0;
}

uint8_t bond_members_up(const struct bond *bond)
{
	uint8_t up = 0;

	for (unsigned int i = 0; i < bond->nr_members; i++)
		up |= bond->members[i].up << i;
	return up;
}

int nic_check_bond(const struct nic *nic, struct error *why)
{
	const struct bond *bond = &nic->bond;

	if (bond->nr_members < 2)
		return 0;
	if (bond->choice == BOND_BY_PORT && !nic->offloaded)
		return 0;
	if (bond->choice == BOND_BY_MODE)
		error_set(why, "its mode is %s; use 802.3ad or balance-xor", bond->mode);
	else if (bond->choice == BOND_BY_OTHER_HASH)
		error_set(why, "its xmit_hash_policy is %s; set it to layer3+4", bond->hash);
	else if (bond->choice == BOND_BY_QUEUE)
		error_set(why, "it picks them by queue, not by hash; clear each member's queue_id, "
			       "or set the NIC's LAG port selection to hash");
	else if (bond->choice == BOND_TOO_WIDE)
		error_set(why, "it has over %d; split it", BOND_MAX_MEMBERS);
	else
		error_set(why,
			  "%s picks them in hardware, unseen; compare each member's "
			  "tx_bytes_phy in 'ethtool -S'",
			  nic->rdma_name);
	return error_prefix(why, "cannot balance the members of %s: ", nic->name);
}

/* mlx5 deals QPs with label 0 over a bond's members in turn, and hashes the port of any other. */
int nic_check_label(const struct nic *nic, struct error *why)
{
	if (!nic->offloaded || nic->bond.nr_members < 2 || !strcmp(nic->bond.mode, "active-backup"))
		return 0;
	return error_set(
		why,
		"%s is a bond over whose members the NIC spreads QPs, and a label would undo "
		"that; to steer, give each member its own address instead",
		nic->name);
}

bool nic_is_same(const struct nic *a, const struct nic *b)
{
	for (unsigned int i = 0; i < BOND_MAX_MEMBERS; i++)
		if (a->bond.members[i].ifindex != b->bond.members[i].ifindex)
			return false;
	return a->ifindex == b->ifindex && a->mtu == b->mtu && a->offloaded == b->offloaded &&
	       a->bond.choice == b->bond.choice && addr_equal(&a->addr4, &b->addr4) &&
	       addr_equal(&a->addr6, &b->addr6);
}

int nic_check_driver(const struct nic *nic, struct error *why)
{
	const char *doubt = "is not known to derive the source port from the flow label";

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		if (!strcmp(nic->driver, drivers[i].name))
			doubt = drivers[i].doubt;
	if (!nic->offloaded || !doubt)
		return 0;
	return error_set(why, "the driver of %s (%s) %s; test it with 'rocemp verify'",
			 nic->rdma_name, *nic->driver ? nic->driver : "unnamed", doubt);
}

bool nic_is_virtual(const struct nic *nic)
{
	return !strcmp(nic->kind, "macvlan") || !strcmp(nic->kind, "ipvlan");
}

int nic_check_rdma(const struct nic *nic, struct error *why)
{
	if (nic->rdma_port)
		return 0;
	if (nic_is_virtual(nic))
		return error_set(
			why,
			"no RDMA device that is seen here has a GID on the %s %s; run 'rdma "
			"system set netns shared' on the host, or use a VF",
			nic->kind, nic->name);
	return error_set(
		why,
		"no RDMA device has a RoCEv2 GID on %s; see 'rdma link', name the VLAN or "
		"bond that has the address, or move a VF's with 'rdma dev set DEV netns NS'",
		nic->name);
}
