/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_TOPO_H
#define ROCEMP_MODEL_TOPO_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define TOPO_MAX_HEIGHT 6
#define TOPO_MAX_ENDPOINTS (1U << 20)
#define TOPO_MAX_CABLES (1U << 22)
#define TOPO_MAX_PARENTS 1024
#define TOPO_MAX_LANES 64
#define TOPO_MAX_RAILS 16
#define ROUTE_MAX_LINKS (2 * TOPO_MAX_HEIGHT)

/*
 * An extended generalized fat-tree. Level 0 holds the endpoints (NICs), numbered leaf by leaf,
 * and level 1 the leaves. Index l of each array describes the cables from level l to level l + 1.
 *
 * A node of level l serves one subtree, the span[l] endpoints from subtree * span[l] on, and lies
 * in one plane. Its number is subtree * planes[l] + plane. Parent u of a node in plane p lies in
 * plane p * parents[l] + u.
 */
struct topo {
	unsigned int height;
	uint32_t children[TOPO_MAX_HEIGHT]; /* m: of each node at level l + 1 */
	uint32_t parents[TOPO_MAX_HEIGHT]; /* w: of each node at level l */
	uint32_t lanes[TOPO_MAX_HEIGHT]; /* parallel cables between a child and a parent; 0 is 1 */
	uint32_t nr_endpoints;
	uint32_t nr_links; /* two a cable: 2 * cable leads up, and the next one down */
	uint32_t nr_cuts;
	uint32_t span[TOPO_MAX_HEIGHT + 1];
	uint32_t planes[TOPO_MAX_HEIGHT + 1];
	uint32_t first_cable[TOPO_MAX_HEIGHT + 1];
	uint32_t first_subtree[TOPO_MAX_HEIGHT + 1];
	double *speeds; /* a cable's share of line rate, 0 if it is missing; NULL if all are 1 */

	/*
	 * If hosts have several ports, each an endpoint: how many, and the level at which they
	 * meet.
	 */
	uint32_t rails;
	unsigned int rail_level;
	bool split; /* the rails are planes that never meet: the top level has no cables */
};

/* One way between two endpoints: up to a common ancestor, and down through the same planes. */
struct route {
	uint8_t height; /* the ancestor's level; the arrays are zero from there on */
	uint8_t up_lane[TOPO_MAX_HEIGHT];
	uint8_t down_lane[TOPO_MAX_HEIGHT];
	uint16_t up[TOPO_MAX_HEIGHT]; /* the parent chosen at each level */
};

/* Joins node @lower of @level to node @upper of the next. */
struct cable {
	unsigned int level;
	uint32_t lower, upper, lane;
};

struct node_text {
	char text[24];
};

/* Checks the limits and derives the rest, once the caller has set the height and the arrays. */
int topo_init(struct topo *topo, struct error *err);
int topo_parse(struct topo *topo, const char *spec, struct error *err);
void topo_free(struct topo *topo);
void topo_set_speed(struct topo *topo, uint32_t cable, double speed);

/* Groups a whole tree's endpoints into hosts. One @level above its top splits it into planes. */
int topo_set_rails(struct topo *topo, uint32_t rails, unsigned int level, struct error *err);
/* The whole tree that it was before that. */
struct topo topo_without_rails(const struct topo *topo);
/* The endpoint that is a host's port on a rail. */
uint32_t topo_rail_port(const struct topo *topo, uint32_t host, uint32_t rail);
/* Where a host's ports meet, as a SPEC spells it. */
const char *topo_rail_place(const struct topo *topo);
/* Whether a cable is missing, or of another speed. */
bool topo_is_damaged(const struct topo *topo);

struct cable topo_cable(const struct topo *topo, uint32_t cable);
/* "hN" for an endpoint and "sL.I" for a switch. */
struct node_text topo_node_format(unsigned int level, uint32_t node);
/* Valid until the end of the calling expression. */
#define topo_node_str(level, node) (topo_node_format(level, node).text)

/* The level of the nearest common ancestors, which is the height of every route between the two. */
unsigned int topo_route_height(const struct topo *topo, uint32_t src, uint32_t dst);
/* Gives the number of links, and stores them in the order crossed, with the hosts' own. */
unsigned int topo_route_links(const struct topo *topo, uint32_t src, uint32_t dst,
			      const struct route *route, uint32_t links[ROUTE_MAX_LINKS]);
bool route_equal(const struct route *a, const struct route *b);

static inline uint32_t topo_nr_hosts(const struct topo *topo)
{
	return topo->nr_endpoints / (topo->rails ?: 1);
}

static inline unsigned int topo_cabled_height(const struct topo *topo)
{
	return topo->height - topo->split;
}

static inline uint32_t topo_nr_nodes(const struct topo *topo, unsigned int level)
{
	return topo->nr_endpoints / topo->span[level] * topo->planes[level];
}

static inline uint32_t topo_ancestor(const struct topo *topo, unsigned int level, uint32_t endpoint,
				     uint32_t plane)
{
	return endpoint / topo->span[level] * topo->planes[level] + plane;
}

/* The cables that lead up from a node are its uplinks, numbered parent * lanes + lane. */
static inline uint32_t topo_nr_uplinks(const struct topo *topo, unsigned int level)
{
	return topo->parents[level] * topo->lanes[level];
}

static inline uint32_t topo_uplink(const struct topo *topo, unsigned int level, uint32_t node,
				   uint32_t uplink)
{
	return topo->first_cable[level] + node * topo_nr_uplinks(topo, level) + uplink;
}

/* A cut is all the links that leave one subtree of a level, or all that enter it. */
static inline uint32_t topo_cut(const struct topo *topo, unsigned int level, uint32_t endpoint,
				bool down)
{
	return 2 * (topo->first_subtree[level] + endpoint / topo->span[level]) + down;
}

/* Below this level no route has a choice to make. */
static inline unsigned int topo_first_choice(const struct topo *topo)
{
	return topo_nr_uplinks(topo, 0) == 1;
}

static inline bool topo_has_lanes(const struct topo *topo)
{
	for (unsigned int l = 0; l < topo->height; l++)
		if (topo->lanes[l] > 1)
			return true;
	return false;
}

static inline double topo_link_speed(const struct topo *topo, uint32_t link)
{
	return topo->speeds ? topo->speeds[link / 2] : 1;
}

static inline bool topo_is_host_link(const struct topo *topo, uint32_t link)
{
	return link / 2 < topo->first_cable[1];
}

#endif
