// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fits the switches of a topology.conf to a fat-tree, level by level. Subtrees that share a parent
 * switch join to form one subtree of the next level.
 */
#include <string.h>

#include "cli/read.h"
#include "cli/read_lines.h"
#include "cli/read_switches.h"
#include "lib/number.h"

struct subtree {
	uint32_t joined; /* an earlier sibling, or itself */
	uint32_t parent, position; /* its subtree in the next level, and its place there */
	uint32_t nr_children, nr_switches;
};

struct fitting {
	struct switches graph;
	struct topo *topo;
	VEC(struct subtree) levels[TOPO_MAX_HEIGHT + 1];
	uint32_t *subtree_of; /* by switch */
};

static uint32_t subtree_eldest(struct subtree *level, uint32_t id)
{
	while (level[id].joined != id)
		id = level[id].joined = level[level[id].joined].joined;
	return id;
}

static void subtrees_join(struct subtree *level, uint32_t a, uint32_t b)
{
	a = subtree_eldest(level, a);
	b = subtree_eldest(level, b);
	level[MAX(a, b)].joined = MIN(a, b);
}

static uint32_t subtree_add(struct fitting *fit, unsigned int l)
{
	uint32_t id = fit->levels[l].n;

	vec_push(&fit->levels[l])->joined = id;
	return id;
}

static uint32_t child_subtree(const struct fitting *fit, const struct vertex *vertex, size_t i)
{
	uint32_t child = vertex->children.at[i];

	return vertex->level == 1 ? child : fit->subtree_of[child];
}

/* Makes level @l + 1. Above the file's highest switches, all subtrees join. */
static void level_raise(struct fitting *fit, unsigned int l)
{
	struct subtree *level = fit->levels[l].at;

	vec_for_each(vertex, &fit->graph.vertices[true])
		for (size_t i = 1; vertex->level == l + 1 && i < vertex->children.n; i++)
			subtrees_join(level, child_subtree(fit, vertex, 0),
				      child_subtree(fit, vertex, i));
	for (uint32_t id = 0; id < fit->levels[l].n; id++) {
		uint32_t eldest = l < fit->graph.height ? subtree_eldest(level, id) : 0;

		level[id].parent = eldest == id ? subtree_add(fit, l + 1) : level[eldest].parent;
		level[id].position = fit->levels[l + 1].at[level[id].parent].nr_children++;
		fit->topo->children[l] = MAX(fit->topo->children[l], level[id].position + 1);
	}
	for (size_t id = 0; id < fit->graph.vertices[true].n; id++) {
		const struct vertex *vertex = &fit->graph.vertices[true].at[id];

		if (vertex->level != l + 1)
			continue;
		fit->subtree_of[id] = level[child_subtree(fit, vertex, 0)].parent;
		fit->levels[l + 1].at[fit->subtree_of[id]].nr_switches++;
	}
}

static int tree_grow(struct fitting *fit, struct error *err)
{
	const struct switches *graph = &fit->graph;
	unsigned int l;

	vec_for_each(vertex, &graph->vertices[true])
		if (vertex->level < graph->height && !vertex->nr_parents)
			return vertex_error(graph, vertex, err,
					    "is below no switch, though others of its level are; "
					    "add it to a Switches= list, or leave it out");
	fit->subtree_of = xcalloc(graph->vertices[true].n, sizeof(*fit->subtree_of));
	while (fit->levels[0].n < graph->vertices[false].n)
		subtree_add(fit, 0);
	for (l = 0; l < graph->height || fit->levels[l].n > 1; l++) {
		if (l == TOPO_MAX_HEIGHT)
			return error_set(
				err, "%s: joining its top switches passes the limit of %u levels",
				graph->path, TOPO_MAX_HEIGHT);
		level_raise(fit, l);
	}
	fit->topo->height = l;
	return 0;
}

/* A host may have several leaves, if it shares all of them with its neighbours. */
static int leaves_count(struct fitting *fit, struct error *err)
{
	const struct vertex *hosts = fit->graph.vertices[false].at;

	fit->topo->parents[0] = hosts->nr_parents;
	for (size_t id = 0; id < fit->levels[0].n; id++)
		if (hosts[id].nr_parents != hosts->nr_parents)
			return vertex_error(
				&fit->graph, &hosts[id], err,
				"is in %u Nodes= lists, and %s in %u; put all in as many",
				hosts[id].nr_parents, hosts->name, hosts->nr_parents);
	for (size_t id = 0; id < fit->levels[0].n; id++)
		if (fit->levels[1].at[fit->levels[0].at[id].parent].nr_switches !=
		    hosts->nr_parents)
			return vertex_error(&fit->graph, &hosts[id], err,
					    "is under leaves whose hosts differ; give them the "
					    "same Nodes=, or keep one leaf for each host");
	return 0;
}

/*
 * Gives how many parents each switch of level @l has, or 0 if the file does not show it. Slurm
 * needs only one parent, and so one commonly stands for them all.
 */
static uint32_t level_listed_parents(const struct fitting *fit, unsigned int l)
{
	uint32_t parents = 0;

	vec_for_each(vertex, &fit->graph.vertices[true]) {
		if (vertex->level != l)
			continue;
		if (vertex->nr_parents < 2 || (parents && parents != vertex->nr_parents))
			return 0;
		parents = vertex->nr_parents;
	}
	vec_for_each(subtree, &fit->levels[l])
		if (fit->levels[l + 1].at[subtree->parent].nr_switches !=
		    (uint64_t)subtree->nr_switches * parents)
			return 0;
	return parents;
}

static int spines_ask(const struct fitting *fit, const char *cause, struct error *err)
{
	unsigned int n = fit->topo->height - 1;

	if (!n)
		return error_set(err, "%s has one leaf, and so no spines; drop --spines",
				 fit->graph.path);
	return error_set(err, "%s %s; give --spines %.*s, the number of switches above each %s",
			 fit->graph.path, cause, (int)(2 * n - 1), "N,N,N,N,N",
			 n == 1 ? "leaf" : "switch of each level, leaves first");
}

static int spines_parse(struct fitting *fit, const char *spines, struct error *err)
{
	char *copy = xstrdup(spines), *rest = copy;
	unsigned int l;
	uint64_t value;
	int ret = 0;

	for (l = 1; !ret && rest && l < fit->topo->height; l++) {
		ret = number_parse(&value, text_trim(strsep(&rest, ",")), 1, TOPO_MAX_PARENTS,
				   "the number of spines", err);
		fit->topo->parents[l] = value;
	}
	if (!ret && (rest || l < fit->topo->height))
		ret = spines_ask(fit, "has another number of levels", err);
	free(copy);
	return ret;
}

static int spines_count(struct fitting *fit, struct error *err)
{
	for (unsigned int l = 1; l < fit->topo->height; l++) {
		fit->topo->parents[l] = level_listed_parents(fit, l);
		if (!fit->topo->parents[l])
			return spines_ask(fit, "does not list every spine with all its cables",
					  err);
	}
	return 0;
}

static void hosts_place(const struct fitting *fit, struct names *hosts)
{
	hosts->n = hosts->cap = fit->topo->nr_endpoints;
	hosts->at = xcalloc(hosts->n, sizeof(*hosts->at));
	for (uint32_t host = 0; host < fit->levels[0].n; host++) {
		uint32_t endpoint = 0;

		for (uint32_t l = 0, id = host; l < fit->topo->height; l++) {
			endpoint += fit->levels[l].at[id].position * fit->topo->span[l];
			id = fit->levels[l].at[id].parent;
		}
		hosts->at[endpoint] = xstrdup(fit->graph.vertices[false].at[host].name);
	}
}

static int tree_fit(struct fitting *fit, const char *spines, struct error *err)
{
	if (tree_grow(fit, err) || leaves_count(fit, err) ||
	    (spines ? spines_parse(fit, spines, err) : spines_count(fit, err)))
		return -1;
	if (topo_init(fit->topo, err))
		return error_prefix(
			err, "%s, with every subtree as large as the largest: ", fit->graph.path);
	return 0;
}

int read_slurm_topology(struct topo *topo, struct names *hosts, const char *path,
			const char *spines, struct error *err)
{
	struct fitting fit = { .topo = topo };
	int ret;

	*topo = (struct topo){};
	*hosts = (struct names){};
	ret = switches_read(&fit.graph, path, err) ?: tree_fit(&fit, spines, err);
	if (ret)
		*topo = (struct topo){};
	else
		hosts_place(&fit, hosts);
	for (size_t l = 0; l < ARRAY_SIZE(fit.levels); l++)
		vec_free(&fit.levels[l]);
	free(fit.subtree_of);
	switches_free(&fit.graph);
	return ret;
}
