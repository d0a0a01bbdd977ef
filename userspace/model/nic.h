/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_NIC_H
#define ROCEMP_MODEL_NIC_H

#include <net/if.h>
#include <string.h>

#include "base/addr.h"
#include "base/error.h"

#define NIC_NAME_MAX 64
#define NIC_RDMA_NAME_MAX 64
#define NIC_DRIVER_MAX 32
#define NIC_MAX_GIDS 16
#define BOND_MAX_MEMBERS 8

/* What picks the member for a packet. */
enum bond_choice {
	BOND_BY_PORT,
	BOND_BY_MODE,
	BOND_BY_OTHER_HASH,
	BOND_BY_QUEUE,
	BOND_TOO_WIDE
};

/* What can give a QP its source port. */
enum port_source {
	PORT_FROM_LABEL,
	PORT_UNKNOWN,
	PORT_FROM_LIBRARY, /* only a call in the vendor's library */
	PORT_FIXED
};

struct bond_member {
	char name[IF_NAMESIZE];
	unsigned int ifindex;
	bool up; /* the bond sends through it */
};

struct bond {
	unsigned int ifindex; /* 0 if there is none */
	unsigned int nr_members;
	struct bond_member members[BOND_MAX_MEMBERS]; /* in order of name */
	enum bond_choice choice;
	const char *mode, *hash;
};

struct nic_gid {
	struct addr addr;
	unsigned int index;
};

/* A local RoCE endpoint. */
struct nic {
	char name[NIC_NAME_MAX]; /* IFNAME, or NAMESPACE:IFNAME */
	const struct netns *netns; /* NULL for the agent's own network namespace */
	unsigned int ifindex;
	unsigned int mtu;
	char kind[IF_NAMESIZE]; /* as 'ip link' names it; empty for a card */
	char rdma_name[NIC_RDMA_NAME_MAX]; /* empty if it has no RDMA device */
	unsigned int rdma_port;
	char driver[NIC_DRIVER_MAX]; /* bound to the RDMA device's card; may be empty */
	bool offloaded; /* its RoCE packets bypass the kernel */
	struct nic_gid gids[NIC_MAX_GIDS]; /* those of RoCEv2 that are routable */
	unsigned int nr_gids;
	struct addr addr4, addr6; /* the one of each family that it is served at, or none */
	unsigned int gid4, gid6; /* their indices */
	bool up; /* it has its carrier */
	uint32_t
		mbit; /* the speed of a hardware port, or of one member; 0 if it must be measured */
	int numa_node; /* -1 if it is not known */
	struct bond bond; /* that it is, or whose VLAN it is */
};

/* The kernel's name for it, which never has a colon. */
static inline const char *nic_ifname(const struct nic *nic)
{
	const char *colon = strchr(nic->name, ':');

	return colon ? colon + 1 : nic->name;
}

/* The device whose driver would run a native XDP program: a bond hands it to its members. */
static inline const char *nic_port_name(const struct nic *nic)
{
	return nic->bond.nr_members ? nic->bond.members[0].name : nic_ifname(nic);
}

/* Ignores one that is not routable. The first of a family becomes the one that it is served at. */
void nic_add_addr(struct nic *nic, const struct addr *addr, unsigned int gid);
/* Has it served at @addr, if that is one of its addresses. */
void nic_use_addr(struct nic *nic, const struct addr *addr);
/* Whether it has an address that it is not served at. */
bool nic_has_spare_addr(const struct nic *nic);

/* Counted from 1; 0 for a device that is no member. */
uint8_t bond_member_number(const struct bond *bond, unsigned int ifindex);
/* A bit for each. */
uint8_t bond_members_up(const struct bond *bond);
/* Fails, with the obstacle, for a bond whose members the source port is not known to pick. */
int nic_check_bond(const struct nic *nic, struct error *why);
/* Fails, with the reason, if no port can be set, or if one would undo the NIC's own spreading. */
int nic_check_label(const struct nic *nic, struct error *why);
/* Fails unless the NIC's driver is known to derive the source port from the flow label. */
int nic_check_driver(const struct nic *nic, struct error *why);
enum port_source nic_port_source(const struct nic *nic);
/* Fails if the PSNs that its driver reports do not follow the traffic. */
int nic_check_psns(const struct nic *nic, struct error *why);
/* Fails if it has no RDMA device. */
int nic_check_rdma(const struct nic *nic, struct error *why);
/* A macvlan or an ipvlan. */
bool nic_is_virtual(const struct nic *nic);
/* Whether sockets, programs and traces that were made for @a serve @b. */
bool nic_is_same(const struct nic *a, const struct nic *b);

/* Its address in the family of @peer, or none. */
static inline const struct addr *nic_addr(const struct nic *nic, const struct addr *peer)
{
	return addr_family(peer) == AF_INET ? &nic->addr4 : &nic->addr6;
}

static inline bool nic_ignores_labels(const struct nic *nic)
{
	return nic_port_source(nic) == PORT_FROM_LIBRARY || nic_port_source(nic) == PORT_FIXED;
}

static inline bool nic_port_picks_member(const struct nic *nic)
{
	return nic->bond.nr_members > 1 && nic->bond.choice == BOND_BY_PORT && !nic->offloaded;
}

#endif
