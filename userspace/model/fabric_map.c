// SPDX-License-Identifier: GPL-2.0-only
/* Finds the switches and the links in the paths, and names them. */
#include "model/fabric_map.h"

#include "model/aliases.h"

struct link_id {
	uint32_t from, to;
	uint32_t way; /* tells parallel cables apart: the far address, or a bond's member */
};

struct mapper {
	struct fabric_map *map;
	const struct findings *findings;
	struct aliases aliases;
	uint32_t *nodes; /* for each set of aliases: its node, or 0 */
	struct intern links;
};

static struct hop_name mapper_name(const struct mapper *mapper, const struct link_key *key)
{
	const struct findings *findings = mapper->findings;

	return hop_name(&(struct name_sources){ findings->file, &findings->ports, &findings->dns },
			key);
}

/* All leaves may share a first hop, and DNS may name that. Only the file is taken at its word. */
static const char *element_name(const struct mapper *mapper, const struct addr *addr, bool first,
				struct hop_name *name)
{
	const struct switch_names *file = mapper->findings->file;
	const struct link_key key = { .to = *addr };

	if (first)
		return file ? name_table_get(&file->switches, &key) : NULL;
	*name = mapper_name(mapper, &key);
	return name->named ? name->node : NULL;
}

static void mapper_join_namesakes(struct mapper *mapper)
{
	struct aliases *aliases = &mapper->aliases;
	bool *seen = xcalloc(aliases->nr_elements, sizeof(*seen));
	struct intern hashes = INTERN_INIT(uint64_t);
	VEC(uint32_t) firsts = {};

	vec_for_each(walk, &aliases->walks) {
		const struct paths *paths = &mapper->findings->pairs.at[walk->pair_paths].paths;

		for (uint32_t hop = 0; hop < paths->nr_hops; hop++) {
			uint32_t element = walk->elements[hop], id;
			struct hop_name name;
			const char *text;
			uint64_t hash;

			if (seen[element])
				continue;
			seen[element] = true;
			text = element_name(mapper, &path_hops(paths, walk->path)[hop], !hop,
					    &name);
			if (!text)
				continue;
			hash = hash_bytes(text, strlen(text), MIN(hop + 1, paths->nr_hops - hop));
			id = intern_add(&hashes, &hash);
			if (id == firsts.n)
				*vec_push(&firsts) = element;
			sets_join(&aliases->same, element, firsts.at[id]);
		}
	}
	vec_free(&firsts);
	intern_free(&hashes);
	free(seen);
}

static uint32_t mapper_node(struct mapper *mapper, uint32_t element, uint32_t level)
{
	uint32_t *node = &mapper->nodes[sets_find(&mapper->aliases.same, element)];

	if (!*node) {
		*node = mapper->map->nodes.n;
		vec_push(&mapper->map->nodes)->level = level;
	}
	return *node;
}

static void map_note_owner(struct fabric_map *map, const struct addr *addr, uint32_t node)
{
	uint32_t id = intern_add(&map->addrs, addr);

	if (id == map->owners.n)
		*vec_push(&map->owners) = node;
	else if (map->owners.at[id] != node)
		map->owners.at[id] = MAP_SEVERAL;
}

static uint32_t mapper_link(struct mapper *mapper, const struct link_id *id,
			    const struct pair_findings *pair, uint32_t path, uint32_t hop)
{
	const struct addr *hops = path_hops(&pair->paths, path), *nics = mapper->findings->nics.at;
	uint32_t number = intern_add(&mapper->links, id);
	struct fabric_map *map = mapper->map;
	struct link_key shared;
	struct map_link *link;
	struct hop_name name;

	if (number < map->links.n)
		return number;
	link = vec_push(&map->links);
	*link = (struct map_link){ id->from, id->to, .reverse = MAP_NONE, .last_witness = MAP_NONE,
				   .verdict.speed = 1 };
	if (hop == pair->paths.nr_hops) {
		link->key = (struct link_key){ hops[hop - 1], nics[pair->dst], id->way };
		return number;
	}
	link->key = hop ? hop_key(hops, hop) : (struct link_key){ nics[pair->src], *hops, id->way };
	map_note_owner(map, &hops[hop], id->to);
	shared = shared_hop_key(&nics[pair->src], hops, hop);
	name = mapper_name(mapper, &shared);
	link->port = *name.port ? xstrdup(name.port) : NULL;
	return number;
}

static void mapper_add_walk(struct mapper *mapper, const struct walk *walk)
{
	const struct pair_findings *pair = &mapper->findings->pairs.at[walk->pair_paths];
	uint32_t **crossed = &mapper->map->crossed[walk->pair_paths], n = pair->paths.nr_hops;
	struct path_ends ends = path_ends(&pair->paths, walk->path);
	struct link_id id = { .to = pair->src };

	*crossed = *crossed ?: xcalloc((size_t)pair->paths.n * (n + 1), sizeof(**crossed));
	for (uint32_t hop = 0; hop <= n; hop++) {
		id.from = id.to;
		if (hop == n) {
			id.to = pair->dst;
			id.way = ends.far;
		} else {
			id.to = mapper_node(mapper, walk->elements[hop], MIN(hop + 1, n - hop));
			id.way = hop ? walk->elements[hop] : ends.near;
		}
		(*crossed)[walk->path * (n + 1) + hop] =
			mapper_link(mapper, &id, pair, walk->path, hop);
	}
}

static void node_offer_name(struct map_node *node, const struct hop_name *name)
{
	if (!switch_name_precedes(name->node, node->name))
		return;
	free(node->name);
	node->name = xstrdup(name->node);
	node->named = name->named;
}

static void mapper_name_nodes(struct mapper *mapper)
{
	struct fabric_map *map = mapper->map;

	for (uint32_t i = 0; i < map->addrs.n; i++) {
		const struct link_key key = { .to = *(const struct addr *)intern_key(&map->addrs,
										     i) };
		struct hop_name name = mapper_name(mapper, &key);

		if (map->owners.at[i] != MAP_SEVERAL)
			node_offer_name(&map->nodes.at[map->owners.at[i]], &name);
	}
	/* Such a leaf has shown only the gateway address that all leaves share. */
	vec_for_each(link, &map->links)
		if (!map->nodes.at[link->to].name)
			map->nodes.at[link->to].name =
				xasprintf("after-%s", addr_str(&link->key.from));
}

/* Finds each link's reverse, and the links that have an address to themselves. */
static void map_pair_links(struct fabric_map *map)
{
	uint32_t *nr_ending = xcalloc(map->addrs.n, sizeof(*nr_ending));
	struct intern ends = INTERN_INIT(uint32_t[2]);
	VEC(uint32_t) only = {};

	vec_for_each(link, &map->links) {
		uint32_t id = intern_add(&ends, (uint32_t[]){ link->from, link->to });

		if (id < only.n)
			only.at[id] = MAP_NONE;
		else
			*vec_push(&only) = link - map->links.at;
		if (map->nodes.at[link->to].level)
			nr_ending[intern_find(&map->addrs, &link->key.to)]++;
	}
	vec_for_each(link, &map->links) {
		uint32_t there = intern_find(&ends, (uint32_t[]){ link->from, link->to });
		uint32_t back = intern_find(&ends, (uint32_t[]){ link->to, link->from });

		if (back < only.n && there < only.n && only.at[there] != MAP_NONE)
			link->reverse = only.at[back];
		link->own_address = map->nodes.at[link->to].level &&
				    nr_ending[intern_find(&map->addrs, &link->key.to)] == 1;
	}
	vec_free(&only);
	intern_free(&ends);
	free(nr_ending);
}

void fabric_map_init(struct fabric_map *map, const struct findings *findings)
{
	struct mapper mapper = { map, findings, .links = INTERN_INIT(struct link_id) };
	struct pair_paths *traced = xcalloc(findings->pairs.n, sizeof(*traced));

	*map = (struct fabric_map){ findings, .addrs = INTERN_INIT(struct addr) };
	map->crossed = xcalloc(findings->pairs.n, sizeof(*map->crossed));
	vec_for_each(nic, &findings->nics)
		vec_push(&map->nodes)->name = xstrdup(addr_str(nic));
	vec_for_each(pair, &findings->pairs)
		traced[pair - findings->pairs.at] =
			(struct pair_paths){ pair->src, pair->dst, .paths = &pair->paths };
	aliases_init(&mapper.aliases, traced, findings->pairs.n, findings->nics.n, 0);
	mapper_join_namesakes(&mapper);
	mapper.nodes = xcalloc(mapper.aliases.nr_elements, sizeof(*mapper.nodes));
	vec_for_each(walk, &mapper.aliases.walks)
		if (findings->pairs.at[walk->pair_paths].paths.nr_hops)
			mapper_add_walk(&mapper, walk);
	mapper_name_nodes(&mapper);
	intern_free(&mapper.links);
	aliases_free(&mapper.aliases);
	free(mapper.nodes);
	free(traced);
	map_pair_links(map);
	fabric_map_judge(map);
}

void fabric_map_free(struct fabric_map *map)
{
	vec_for_each(node, &map->nodes)
		free(node->name);
	vec_for_each(link, &map->links) {
		free(link->port);
		vec_free(&link->jobs);
	}
	for (size_t i = 0; map->crossed && i < map->findings->pairs.n; i++)
		free(map->crossed[i]);
	free(map->crossed);
	vec_free(&map->nodes);
	vec_free(&map->links);
	vec_free(&map->owners);
	intern_free(&map->addrs);
}
