// SPDX-License-Identifier: GPL-2.0-only
#include "model/nic.h"

#include <string.h>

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
