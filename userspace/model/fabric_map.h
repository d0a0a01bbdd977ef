/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The switches and links that many NICs' paths cross, with one verdict on each. Unlike a learned
 * tree it assumes no regular shape: two addresses are one switch only if paths or names prove it.
 */
#ifndef ROCEMP_MODEL_FABRIC_MAP_H
#define ROCEMP_MODEL_FABRIC_MAP_H

#include "model/findings.h"

#define MAP_NONE UINT32_MAX
#define MAP_SEVERAL (UINT32_MAX - 1)

/* A switch, or at level 0 a NIC. */
struct map_node {
	char *name;
	bool named; /* that is no mere address */
	uint32_t level;
	enum health_state state; /* dead or drained if all of it is; otherwise unknown */
};

/* One direction of a cable. */
struct map_link {
	uint32_t from, to; /* nodes */
	struct link_key key; /* as the first path to cross it showed it */
	bool own_address; /* no other link ends at key.to */
	char *port; /* of @to, or NULL */
	uint32_t reverse; /* MAP_NONE unless there is one link each way between its nodes */
	uint32_t nr_marked[NR_PATH_MARKS]; /* of the paths that cross it */
	uint32_t nr_flows;
	uint32_t sender; /* the NIC that they come from, or MAP_SEVERAL */
	struct link_health verdict;
	uint32_t nr_witnesses, last_witness; /* NICs that blame it */
	VEC(uint32_t) jobs; /* that have a path across it, if it is bad */
};

struct fabric_map {
	const struct findings *findings;
	VEC(struct map_node) nodes; /* the NICs first, in their order */
	VEC(struct map_link) links;
	/* For each pair, the nr_hops + 1 links of each path in turn; NULL if they fit no tree. */
	uint32_t **crossed;
	struct intern addrs; /* that switches answer from */
	VEC(uint32_t) owners; /* of each of those: a node, or MAP_SEVERAL */
};

/* Borrows @findings. */
void fabric_map_init(struct fabric_map *map, const struct findings *findings);
void fabric_map_free(struct fabric_map *map);
/* fabric_map_init() calls it, once the links are known. */
void fabric_map_judge(struct fabric_map *map);

static inline const uint32_t *map_path_links(const struct fabric_map *map,
					     const struct pair_findings *pair, uint32_t path)
{
	const uint32_t *links = map->crossed[pair - map->findings->pairs.at];

	return links ? links + (size_t)path * (pair->paths.nr_hops + 1) : NULL;
}

#define map_for_each_pair(pair, map)                \
	vec_for_each(pair, &(map)->findings->pairs) \
		if (map_path_links(map, pair, 0))

static inline bool map_link_is_up(const struct fabric_map *map, const struct map_link *link)
{
	return map->nodes.at[link->to].level > map->nodes.at[link->from].level;
}

/* That of its lower end, so 0 for a host's link. */
static inline uint32_t map_link_level(const struct fabric_map *map, const struct map_link *link)
{
	return MIN(map->nodes.at[link->to].level, map->nodes.at[link->from].level);
}

#endif
