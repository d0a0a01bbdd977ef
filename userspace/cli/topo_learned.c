// SPDX-License-Identifier: GPL-2.0-only
#include "cli/topo_learned.h"

#include "cli/scan.h"
#include "model/hop_names.h"

static int fabric_read_shape(struct topo *topo, const json_t *levels, struct error *err)
{
	topo->height = json_array_size(levels);
	for (unsigned int l = 0; l < MIN(topo->height, TOPO_MAX_HEIGHT); l++)
		json_unpack(json_array_get(levels, l), "[iii]", &topo->children[l],
			    &topo->parents[l], &topo->lanes[l]);
	return topo_init(topo, err);
}

static void fabric_read_hosts(struct tree *tree, const json_t *hosts)
{
	const char *name;
	uint32_t endpoint;
	json_t *host;
	size_t i;

	while (tree->names.n < tree->topo.nr_endpoints)
		*vec_push(&tree->names) = NULL;
	json_array_foreach(hosts, i, host)
		if (!json_unpack(host, "[is]", &endpoint, &name) && endpoint < tree->names.n)
			tree->names.at[endpoint] = xstrdup(name);
}

static void fabric_read_switches(struct tree *tree, const json_t *switches)
{
	uint32_t level, node;
	const char *name;
	json_t *item;
	size_t i;

	json_array_foreach(switches, i, item) {
		struct names *names;

		if (json_unpack(item, "[iis]", &level, &node, &name) || !level ||
		    level > tree->topo.height || node >= topo_nr_nodes(&tree->topo, level))
			continue;
		names = &tree->details.switches[level];
		while (names->n <= node)
			*vec_push(names) = NULL;
		if (!switch_name_precedes(name, names->at[node]))
			continue;
		free(names->at[node]);
		names->at[node] = xstrdup(name);
	}
}

static double *fabric_read_links(struct topo *topo, const json_t *links)
{
	double *loads = xcalloc(topo->nr_links, sizeof(*loads)), load;
	uint32_t link;
	json_t *item;
	size_t i;

	for (uint32_t cable = 0; cable < topo->nr_links / 2; cable++)
		topo_set_speed(topo, cable, 0);
	json_array_foreach(links, i, item) {
		if (!json_unpack(item, "[iF]", &link, &load) && link < topo->nr_links) {
			topo_set_speed(topo, link / 2, 1);
			loads[link] = load;
		}
	}
	return loads;
}

double *topo_learned_load(struct cli *cli, struct tree *tree)
{
	json_t *fabric = scan_whole(cli, "topo-show", json_object());
	double *loads = NULL;

	if (fabric &&
	    !fabric_read_shape(&tree->topo, json_object_get(fabric, "levels"), &cli->err)) {
		fabric_read_hosts(tree, json_object_get(fabric, "hosts"));
		fabric_read_switches(tree, json_object_get(fabric, "switches"));
		loads = fabric_read_links(&tree->topo, json_object_get(fabric, "links"));
	}
	json_decref(fabric);
	return loads;
}
