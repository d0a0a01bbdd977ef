// SPDX-License-Identifier: GPL-2.0-only
#include "model/topo.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"

static int topo_level_check(const struct topo *topo, unsigned int l, struct error *err)
{
	if (!topo->children[l])
		return error_set(err, "switches of level %u have no children; give at least 1",
				 l + 1);
	if (!topo->parents[l] || topo->parents[l] > TOPO_MAX_PARENTS)
		return error_set(err, "nodes of level %u have %u parents; give 1 to %u", l,
				 topo->parents[l], TOPO_MAX_PARENTS);
	if (topo->lanes[l] > TOPO_MAX_LANES)
		return error_set(err, "nodes of level %u have %u lanes to a parent; give 1 to %u",
				 l, topo->lanes[l], TOPO_MAX_LANES);
	if ((uint64_t)topo->children[l] * topo->span[l] > TOPO_MAX_ENDPOINTS)
		return error_set(err, "level %u takes the tree past the limit of %u hosts", l + 1,
				 TOPO_MAX_ENDPOINTS);
	return 0;
}

int topo_init(struct topo *topo, struct error *err)
{
	uint64_t nr_cables = 0;

	if (!topo->height || topo->height > TOPO_MAX_HEIGHT)
		return error_set(err, "the tree has %u levels; give 1 to %u", topo->height,
				 TOPO_MAX_HEIGHT);
	topo->span[0] = topo->planes[0] = 1;
	topo->first_cable[0] = topo->first_subtree[0] = 0;
	for (unsigned int l = 0; l < topo->height; l++) {
		if (topo_level_check(topo, l, err))
			return -1;
		topo->lanes[l] = topo->lanes[l] ?: 1;
		topo->span[l + 1] = topo->span[l] * topo->children[l];
	}
	topo->nr_endpoints = topo->span[topo->height];
	/*
	 * No level has more nodes than the one below has cables, so the limit rules out overflow.
	 */
	for (unsigned int l = 0; l < topo->height; l++) {
		nr_cables += (uint64_t)topo_nr_nodes(topo, l) * topo_nr_uplinks(topo, l);
		if (nr_cables > TOPO_MAX_CABLES)
			return error_set(err, "level %u takes the tree past the limit of %u cables",
					 l + 1, TOPO_MAX_CABLES);
		topo->first_cable[l + 1] = nr_cables;
		topo->first_subtree[l + 1] =
			topo->first_subtree[l] + topo->nr_endpoints / topo->span[l];
		topo->planes[l + 1] = topo->planes[l] * topo->parents[l];
	}
	topo->nr_links = 2 * nr_cables;
	topo->nr_cuts = 2 * topo->first_subtree[topo->height];
	return 0;
}

void topo_free(struct topo *topo)
{
	free(topo->speeds);
	topo->speeds = NULL;
}

void topo_set_speed(struct topo *topo, uint32_t cable, double speed)
{
	if (!topo->speeds) {
		topo->speeds = xcalloc(topo->nr_links / 2, sizeof(*topo->speeds));
		for (uint32_t i = 0; i < topo->nr_links / 2; i++)
			topo->speeds[i] = 1;
	}
	topo->speeds[cable] = speed;
}

static int topo_split(struct topo *topo, uint32_t planes, struct error *err)
{
	unsigned int top = topo->height;

	if (top == TOPO_MAX_HEIGHT)
		return error_set(err, "planes have at most %u levels", TOPO_MAX_HEIGHT - 1);
	topo->children[top - 1] /= planes;
	topo->children[top] = planes;
	topo->parents[top] = topo->lanes[top] = 1;
	topo->height++;
	topo->split = true;
	if (topo_init(topo, err))
		return -1;
	for (uint32_t cable = topo->first_cable[top]; cable < topo->first_cable[top + 1]; cable++)
		topo_set_speed(topo, cable, 0);
	return 0;
}

int topo_set_rails(struct topo *topo, uint32_t rails, unsigned int level, struct error *err)
{
	unsigned int l = MIN(level, topo->height) - 1;

	if (topo->children[l] % rails)
		return error_set(err,
				 "switches of level %u have %u children; give a multiple of %u",
				 l + 1, topo->children[l], rails);
	topo->rails = rails;
	topo->rail_level = level;
	return level > topo->height ? topo_split(topo, rails, err) : 0;
}

struct topo topo_without_rails(const struct topo *topo)
{
	struct topo whole = { .height = topo_cabled_height(topo) };
	struct error ignored;

	memcpy(whole.children, topo->children, sizeof(whole.children));
	memcpy(whole.parents, topo->parents, sizeof(whole.parents));
	memcpy(whole.lanes, topo->lanes, sizeof(whole.lanes));
	if (topo->split)
		whole.children[whole.height - 1] *= topo->rails;
	topo_init(&whole, &ignored);
	return whole;
}

uint32_t topo_rail_port(const struct topo *topo, uint32_t host, uint32_t rail)
{
	uint32_t stride = topo->span[topo->rail_level - 1];

	return (host / stride * topo->rails + rail) * stride + host % stride;
}

const char *topo_rail_place(const struct topo *topo)
{
	static const char *const places[TOPO_MAX_HEIGHT] = { "leaf", "pod", "core", "4", "5", "6" };

	return topo->split ? "planes" : places[topo->rail_level - 1];
}

bool topo_is_damaged(const struct topo *topo)
{
	for (uint32_t cable = 0; cable < topo->first_cable[topo_cabled_height(topo)]; cable++)
		if (topo_link_speed(topo, 2 * cable) != 1)
			return true;
	return false;
}

struct cable topo_cable(const struct topo *topo, uint32_t cable)
{
	uint32_t node, uplink, plane, subtree;
	unsigned int l = 0;

	while (cable >= topo->first_cable[l + 1])
		l++;
	node = (cable - topo->first_cable[l]) / topo_nr_uplinks(topo, l);
	uplink = (cable - topo->first_cable[l]) % topo_nr_uplinks(topo, l);
	plane = node % topo->planes[l] * topo->parents[l] + uplink / topo->lanes[l];
	subtree = node / topo->planes[l] / topo->children[l];
	return (struct cable){ l, node, subtree * topo->planes[l + 1] + plane,
			       uplink % topo->lanes[l] };
}

struct node_text topo_node_format(unsigned int level, uint32_t node)
{
	struct node_text out;

	if (level)
		snprintf(out.text, sizeof(out.text), "s%u.%u", level, node);
	else
		snprintf(out.text, sizeof(out.text), "h%u", node);
	return out;
}

unsigned int topo_route_height(const struct topo *topo, uint32_t src, uint32_t dst)
{
	unsigned int l = 0;

	while (src / topo->span[l] != dst / topo->span[l])
		l++;
	return l;
}

unsigned int topo_route_links(const struct topo *topo, uint32_t src, uint32_t dst,
			      const struct route *route, uint32_t links[ROUTE_MAX_LINKS])
{
	unsigned int n = 2 * route->height;
	uint32_t plane = 0;

	for (unsigned int l = 0; l < route->height; l++) {
		uint32_t from = topo_ancestor(topo, l, src, plane);
		uint32_t to = topo_ancestor(topo, l, dst, plane);
		uint32_t first = route->up[l] * topo->lanes[l];

		links[l] = 2 * topo_uplink(topo, l, from, first + route->up_lane[l]);
		links[n - 1 - l] = 2 * topo_uplink(topo, l, to, first + route->down_lane[l]) + 1;
		plane = plane * topo->parents[l] + route->up[l];
	}
	return n;
}

bool route_equal(const struct route *a, const struct route *b)
{
	return a->height == b->height && !memcmp(a->up, b->up, sizeof(a->up)) &&
	       !memcmp(a->up_lane, b->up_lane, sizeof(a->up_lane)) &&
	       !memcmp(a->down_lane, b->down_lane, sizeof(a->down_lane));
}
