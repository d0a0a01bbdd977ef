/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_UPLINK_MAP_H
#define ROCEMP_MODEL_UPLINK_MAP_H

#include "model/linear.h"
#include "model/path.h"

/* Among fewer top switches, a test of a map would cost nearly as much as it saves. */
#define UPLINK_MAP_MIN 17

/*
 * The ways up from one leaf under a linear hash, with a port for each that holds for one pair of
 * hosts. For any other pair, all of those ports change by the XOR of one offset. It is empty when
 * zeroed.
 */
struct uplink_map {
	struct paths ways; /* each ends at its top switch */
	struct linear linear;
};

/* Whether its basis is well formed, and it has one way for each class of ports. */
bool uplink_map_is_whole(const struct uplink_map *map);
/*
 * @port has gone up by @hops. Gives the class of the offset that this implies, or -1 if the map has
 * no such way. The first hop is left aside, as it may differ among a leaf's NICs.
 */
int uplink_map_offset(const struct uplink_map *map, uint16_t port, const struct addr *hops);

#endif
