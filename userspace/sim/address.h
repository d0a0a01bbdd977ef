/* SPDX-License-Identifier: GPL-2.0-only */
/* The addresses of a simulated tree. Those of its switches tell nothing about its shape. */
#ifndef ROCEMP_SIM_ADDRESS_H
#define ROCEMP_SIM_ADDRESS_H

#include "base/addr.h"
#include "model/topo.h"

#define ADDRESS_HOST_NET 0x0a000000 /* 10.0.0.0/8, with a /24 for each endpoint */
#define ADDRESS_GATEWAY 0x0a000001
#define ADDRESS_PORT_NET 0xac100000 /* 172.16.0.0/12 */
#define ADDRESS_LOOPBACK_NET 0x64400000 /* 100.64.0.0/10 */
#define ADDRESS_MASK 0xfffff

/* Sets of levels. */
#define ADDRESS_INBOUND 0U
#define ADDRESS_LOOPBACK (~0U)

struct address_plan {
	bool ipv6;
	/* A bit for each level whose switches answer from one address, not the inbound port's. */
	unsigned int loopbacks;
	bool one_gateway; /* all leaves' ports towards hosts have the same address */
};

/* Level 0 holds the endpoints. */
struct fabric_node {
	uint32_t level, number;
};

static inline struct fabric_node fabric_link_end(const struct topo *topo, uint32_t link)
{
	struct cable cable = topo_cable(topo, link / 2);

	if (link % 2)
		return (struct fabric_node){ cable.level, cable.lower };
	return (struct fabric_node){ cable.level + 1, cable.upper };
}

/* An IPv6 address ends in the same 32 bits. */
static inline struct addr address_make(const struct address_plan *plan, uint32_t number)
{
	struct addr addr = { { [10] = 0xff, 0xff } };

	if (plan->ipv6)
		addr = (struct addr){ { 0xfd } };
	number = htonl(number);
	memcpy(addr.bytes + 12, &number, sizeof(number));
	return addr;
}

static inline struct addr address_of_endpoint(const struct address_plan *plan, uint32_t endpoint)
{
	return address_make(plan, ADDRESS_HOST_NET | endpoint << 8 | 2);
}

/* The only endpoint that might have @addr. */
static inline uint32_t address_endpoint(const struct addr *addr)
{
	return addr->bytes[13] << 8 | addr->bytes[14];
}

/* No two numbers within the mask give the same. */
static inline uint32_t address_shuffle(uint32_t number)
{
	number = (number + 1) * 0x9e377 & ADDRESS_MASK;
	return (number ^ number >> 10) * 0x85ebd & ADDRESS_MASK;
}

/* The address from which the end of @link answers what came that way. */
static inline struct addr address_of_hop(const struct topo *topo, const struct address_plan *plan,
					 uint32_t link)
{
	struct fabric_node end = fabric_link_end(topo, link);

	if (!end.level)
		return address_of_endpoint(plan, end.number);
	if (plan->loopbacks & 1U << end.level) {
		for (unsigned int level = 1; level < end.level; level++)
			end.number += topo_nr_nodes(topo, level);
		return address_make(plan, ADDRESS_LOOPBACK_NET | address_shuffle(end.number));
	}
	if (plan->one_gateway && topo_is_host_link(topo, link))
		return address_make(plan, ADDRESS_GATEWAY);
	return address_make(plan, ADDRESS_PORT_NET | address_shuffle(link));
}

/* The switches' answers along @route. Gives their number. */
static inline uint32_t address_hops(const struct topo *topo, const struct address_plan *plan,
				    uint32_t src, uint32_t dst, const struct route *route,
				    struct addr *hops)
{
	uint32_t links[ROUTE_MAX_LINKS], n = topo_route_links(topo, src, dst, route, links) - 1;

	for (uint32_t i = 0; i < n; i++)
		hops[i] = address_of_hop(topo, plan, links[i]);
	return n;
}

/* The plan that tells a tracer least. */
#define ADDRESSES_HARDEST(levels) (&(struct address_plan){ true, levels, .one_gateway = true })

#endif
