/* SPDX-License-Identifier: GPL-2.0-only */
/* A tree whose switches answer traces, from addresses that tell nothing. */
#ifndef ROCEMP_SELFTESTS_FABRIC_CASE_H
#define ROCEMP_SELFTESTS_FABRIC_CASE_H

#include "base/util.h"
#include "model/path.h"

/* Sets of levels whose switches answer from a loopback address. */
#define INBOUND 0U
#define LOOPBACK (~0U)

static inline struct addr fabric_addr(uint64_t name)
{
	uint64_t words[2] = { mix64(name + 1), name };

	return addr_from_raw(AF_INET6, words);
}

/* Gives the number of hops. */
static inline uint32_t fabric_hops(const struct topo *topo, unsigned int loopbacks, uint32_t src,
				   uint32_t dst, const struct route *route, struct addr *hops)
{
	uint32_t links[ROUTE_MAX_LINKS], n = topo_route_links(topo, src, dst, route, links) - 1;

	for (uint32_t i = 0; i < n; i++) {
		struct cable cable = topo_cable(topo, links[i] / 2);
		bool down = links[i] % 2;
		uint64_t level = cable.level + !down;

		if (loopbacks & 1U << level)
			hops[i] = fabric_addr(level << 32 | (down ? cable.lower : cable.upper));
		else /* Every leaf has the same gateway address. */
			hops[i] = fabric_addr(i ? links[i] : UINT32_MAX);
	}
	return n;
}

#endif
