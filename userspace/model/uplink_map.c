// SPDX-License-Identifier: GPL-2.0-only
#include "model/uplink_map.h"

#include "base/intern.h"
#include "base/util.h"

bool uplink_map_is_whole(const struct uplink_map *map)
{
	struct intern classes = INTERN_INIT(uint16_t), tops = INTERN_INIT(struct addr);
	const struct paths *ways = &map->ways;
	uint32_t rank = 0;
	bool whole;

	for (int bit = 0; bit < LINEAR_BITS; bit++) {
		if (map->linear.basis[bit] && map->linear.basis[bit] >> bit != 1)
			return false;
		rank += map->linear.basis[bit] != 0;
	}
	if (rank != map->linear.rank || ways->n != linear_nr_classes(&map->linear) ||
	    ways->n < UPLINK_MAP_MIN || ways->nr_hops < 2)
		return false;
	for (uint32_t i = 0; i < ways->n; i++) {
		uint16_t class = linear_class(&map->linear, ways->ports[i][PORT_ROCE]);

		intern_add(&classes, &class);
		intern_add(&tops, &path_hops(ways, i)[ways->nr_hops - 1]);
	}
	whole = classes.n == ways->n && tops.n == ways->n;
	intern_free(&classes);
	intern_free(&tops);
	return whole;
}

int uplink_map_offset(const struct uplink_map *map, uint16_t port, const struct addr *hops)
{
	const struct paths *ways = &map->ways;

	for (uint32_t i = 0; i < ways->n; i++)
		if (!memcmp(path_hops(ways, i) + 1, hops + 1, (ways->nr_hops - 1) * sizeof(*hops)))
			return linear_class(&map->linear, ways->ports[i][PORT_ROCE] ^ port);
	return -1;
}
