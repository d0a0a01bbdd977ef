// SPDX-License-Identifier: GPL-2.0-only
#include "model/fabric_select.h"

#include <stdio.h>

#define MAX_HOSTS_NAMED 8

void selection_init(struct selection *selection, const struct fabric_map *map)
{
	*selection = (struct selection){
		.map = map,
		.links = xcalloc(map->links.n, sizeof(bool)),
		.nodes = xcalloc(map->nodes.n, sizeof(bool)),
		.keys = INTERN_INIT(struct link_key),
	};
}

void selection_free(struct selection *selection)
{
	free(selection->links);
	free(selection->nodes);
	intern_free(&selection->keys);
}

/* With @in_part, a name from DNS may lack its domain. */
static uint32_t map_find_name(const struct fabric_map *map, const char *name, bool in_part)
{
	size_t len = strlen(name);
	uint32_t found = MAP_NONE;

	vec_for_each(node, &map->nodes)
		if (node->level && !strncasecmp(node->name, name, len) &&
		    (in_part ? node->named && node->name[len] == '.' : !node->name[len]))
			found = found == MAP_NONE ? node - map->nodes.at : MAP_SEVERAL;
	return found;
}

static uint32_t map_find_switch(const struct fabric_map *map, const char *name)
{
	struct addr addr;
	uint32_t found;

	if (addr_parse(&addr, name)) {
		found = intern_find(&map->addrs, &addr);
		return found == INTERN_NONE ? MAP_NONE : map->owners.at[found];
	}
	found = map_find_name(map, name, false);
	return found == MAP_NONE ? map_find_name(map, name, true) : found;
}

/* The file also knows the ports that no path has crossed yet. Gives false if it has none. */
static bool selection_add_listed(struct selection *selection, const char *name)
{
	const struct switch_names *file = selection->map->findings->file;
	bool found = false;

	for (uint32_t i = 0; file && i < file->switches.keys.n; i++) {
		if (strcasecmp(file->switches.names.at[i], name) != 0)
			continue;
		intern_add(&selection->keys, intern_key(&file->switches.keys, i));
		found = true;
	}
	return found;
}

static void selection_add_switch(struct selection *selection, uint32_t node)
{
	const struct fabric_map *map = selection->map;

	selection->nodes[node] = true;
	vec_for_each(link, &map->links)
		selection->links[link - map->links.at] |= link->from == node || link->to == node;
	selection_add_listed(selection, map->nodes.at[node].name);
}

/* Gives false if there is none. */
static bool selection_add_links(struct selection *selection, uint32_t from, uint32_t to)
{
	bool found = false;

	vec_for_each(link, &selection->map->links) {
		if (link->from != from || link->to != to)
			continue;
		selection->links[link - selection->map->links.at] = true;
		found = true;
	}
	return found;
}

/* Nothing tells which of several parallel cables leads back, so all of those are taken. */
static bool selection_add_port(struct selection *selection, uint32_t node, const char *port)
{
	bool found = false;

	vec_for_each(link, &selection->map->links) {
		if (link->to != node || !link->port || strcasecmp(link->port, port) != 0)
			continue;
		selection->links[link - selection->map->links.at] = true;
		selection_add_links(selection, link->to, link->from);
		found = true;
	}
	return found;
}

/* Tries @name as two parts, of which the first ends at @mark. */
static bool selection_add_cable(struct selection *selection, const char *name, const char *mark)
{
	char *first = xasprintf("%.*s", (int)(mark - name), name);
	uint32_t node = map_find_switch(selection->map, first), other;
	bool found;

	free(first);
	if (*mark == ':')
		return selection_add_port(selection, node, mark + 1);
	other = map_find_switch(selection->map, mark + 1);
	found = selection_add_links(selection, node, other);
	return selection_add_links(selection, other, node) || found;
}

int selection_add(struct selection *selection, const char *name, struct error *err)
{
	uint32_t node = map_find_switch(selection->map, name);

	if (node == MAP_SEVERAL)
		return error_set(err,
				 "'%.253s' stands for several switches; give a whole name, or "
				 "an address that one has to itself",
				 name);
	if (node != MAP_NONE) {
		selection_add_switch(selection, node);
		return 0;
	}
	for (const char *mark = name; (mark = strpbrk(mark, ":,")); mark++)
		if (selection_add_cable(selection, name, mark))
			return 0;
	if (selection_add_listed(selection, name))
		return 0;
	return error_set(err,
			 "no traced path crosses '%.253s'; 'rocemp fabric show --all' lists the "
			 "switches and ports",
			 name);
}

/* Adds the keys of the path's selected links, and gives whether it has any. */
static bool selection_take_path(struct selection *selection, const struct pair_findings *pair,
				uint32_t path)
{
	const struct fabric_map *map = selection->map;
	const uint32_t *links = map_path_links(map, pair, path);
	bool crosses = false;

	for (uint32_t hop = 0; hop <= pair->paths.nr_hops; hop++) {
		const struct map_link *link = &map->links.at[links[hop]];
		struct link_key key;

		crosses |= selection->links[links[hop]];
		if (!selection->links[links[hop]] || !map_link_level(map, link))
			continue;
		key = shared_hop_key(&map->findings->nics.at[pair->src],
				     path_hops(&pair->paths, path), hop);
		if (link->own_address || selection->nodes[link->to])
			key.from = (struct addr){};
		intern_add(&selection->keys, &key);
	}
	return crosses;
}

/* Gives true if the pair would lose the last of its paths that work. */
static bool selection_take_pair(struct selection *selection, const struct pair_findings *pair)
{
	bool loses = false, keeps = false;

	for (uint32_t path = 0; path < pair->paths.n; path++) {
		bool works = !(pair->marks[path] & (1 << MARK_DEAD | 1 << MARK_DRAINED));

		if (selection_take_path(selection, pair, path))
			loses |= works;
		else
			keeps |= works;
	}
	return loses && !keeps;
}

/* A host that is cut off from many has most to lose, so those come first. */
static int cut_off_compare(const void *a, const void *b, void *nr_lost)
{
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;

	return COMPARE(((uint32_t *)nr_lost)[y], ((uint32_t *)nr_lost)[x]) ?: COMPARE(x, y);
}

static int selection_take_pairs(struct selection *selection, struct error *err)
{
	const struct fabric_map *map = selection->map;
	uint32_t *nr_lost = xcalloc(map->findings->nics.n, sizeof(*nr_lost));
	char names[MAX_HOSTS_NAMED * (INET6_ADDRSTRLEN + 1)] = "";
	VEC(uint32_t) hosts = {};
	size_t n, len = 0;

	map_for_each_pair(pair, map)
	{
		if (!selection_take_pair(selection, pair))
			continue;
		if (!nr_lost[pair->src]++)
			*vec_push(&hosts) = pair->src;
		if (!nr_lost[pair->dst]++)
			*vec_push(&hosts) = pair->dst;
	}
	n = hosts.n;
	if (n)
		qsort_r(hosts.at, n, sizeof(*hosts.at), cut_off_compare, nr_lost);
	for (size_t i = 0; i < MIN(n, MAX_HOSTS_NAMED); i++)
		len += snprintf(names + len, sizeof(names) - len, " %s",
				map->nodes.at[hosts.at[i]].name);
	vec_free(&hosts);
	free(nr_lost);
	if (!n)
		return 0;
	return error_set(err,
			 "that would leave %zu hosts with no path to a peer:%s%s; mend or "
			 "undrain another path first",
			 n, names, n > MAX_HOSTS_NAMED ? " ..." : "");
}

/*
 * Where a switch answers from each port's own address, paths may not prove that the port which
 * takes a leaf's packets is on the same switch as those whose packets go to that leaf.
 */
static int selection_check_directions(const struct selection *selection, struct error *err)
{
	const struct fabric_map *map = selection->map;
	struct {
		bool seen[2], selected[2], unnamed; /* down, and up */
	} *lower = xcalloc(map->nodes.n, sizeof(*lower));
	int ret = 0;

	vec_for_each(link, &map->links) {
		bool up = map_link_is_up(map, link),
		     selected = selection->links[link - map->links.at];
		uint32_t node = up ? link->from : link->to;

		lower[node].seen[up] = true;
		lower[node].selected[up] |= selected;
		lower[node].unnamed |= selected && !map->nodes.at[up ? link->to : link->from].named;
	}
	for (size_t i = 0; i < map->nodes.n && !ret; i++)
		if (lower[i].unnamed && lower[i].seen[0] && lower[i].seen[1] &&
		    lower[i].selected[0] != lower[i].selected[1])
			ret = error_set(
				err,
				"the traces do not show which link leads the other way, %s "
				"%.128s; name that too, as 'rocemp fabric show --all' lists "
				"it, or give the agent --switch-names",
				lower[i].selected[0] ? "from" : "to", map->nodes.at[i].name);
	free(lower);
	return ret;
}

int selection_finish(struct selection *selection, struct error *err)
{
	if (selection_take_pairs(selection, err) || selection_check_directions(selection, err))
		return -1;
	if (!selection->keys.n)
		return error_set(err,
				 "only links between switches can be drained; set a host's own "
				 "link down");
	return 0;
}
