// SPDX-License-Identifier: GPL-2.0-only
/*
 * Slurm takes any graph of switches that has no cycle, and a plan needs a fat-tree. Fitting one to
 * the other has three steps.
 *
 * 1. Select. Switches with no wanted host below them are dropped, and so are those that are not
 *    under a highest switch. A cable that skips a level gets an unnamed switch there. A host whose
 *    leaves share their spines becomes a port on each leaf.
 * 2. Grow. Level by level, subtrees that share a parent switch join to form one of the next level.
 * 3. Name. Each switch of the file is found among the nodes of the tree, by its plane.
 */
#include "formats/switch_graph.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "formats/hostlist.h"
#include "formats/lines.h"
#include "base/number.h"

#define NONE UINT32_MAX
#define LEVEL_UNKNOWN UINT_MAX
#define LEVEL_VISITING (UINT_MAX - 1)
#define MAX_DEPTH 1024 /* of the search: far enough to tell a cycle from a tall tree */
#define PORT_INFIX ".rail"

/* A switch of the file, with the same number, or an inserted one after those. */
struct node {
	unsigned int level; /* 0 if it is dropped */
	bool attached; /* it is a highest switch, or under one */
	VEC(uint32_t) children; /* nodes, or ports at level 1 */
	uint32_t nr_parents;
	uint32_t inserted; /* the unnamed switch above it, or 0 */
	uint32_t group; /* an earlier node that cables join it to, or itself */
	uint32_t visit; /* the last count that reached it */
	uint32_t rail; /* of a leaf, plus one */
	uint32_t subtree, plane;
};

struct host {
	bool wanted;
	uint32_t visit; /* as in struct node */
	VEC(uint32_t) leaves;
};

/* An endpoint of the tree. */
struct port {
	uint32_t host, rail;
};

struct subtree {
	uint32_t joined; /* an earlier sibling, or itself */
	uint32_t parent, position; /* its subtree in the next level, and its place there */
	uint32_t nr_children, nr_switches;
};

struct fitting {
	const struct switch_graph *graph;
	const struct fit_request *request;
	bool job_only;
	struct host *hosts;
	VEC(struct node) nodes;
	VEC(struct port) ports;
	unsigned int height; /* of the highest node */
	uint32_t nr_rails; /* 0 if each host is one port */
	uint32_t nr_loose;
	struct topo topo;
	VEC(struct subtree) levels[TOPO_MAX_HEIGHT + 1];
};

void graph_init(struct switch_graph *graph, const char *path)
{
	*graph = (struct switch_graph){ .path = path };
	graph->names[true].exact = true;
}

static uint32_t vertex_add(struct switch_graph *graph, bool is_switch, const char *name,
			   const struct switch_entry *entry)
{
	uint32_t id = name_set_add(&graph->names[is_switch], name);

	if (id == graph->vertices[is_switch].n)
		*vec_push(&graph->vertices[is_switch]) = (struct vertex){
			.name = graph->names[is_switch].names.at[id],
			.path = entry->path,
			.line = entry->line,
		};
	return id;
}

static int id_compare(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void vertex_drop_repeats(struct vertex *vertex)
{
	size_t n = 0;

	if (vertex->children.n)
		qsort(vertex->children.at, vertex->children.n, sizeof(uint32_t), id_compare);
	vec_for_each(child, &vertex->children)
		if (!n || *child != vertex->children.at[n - 1])
			vertex->children.at[n++] = *child;
	vertex->children.n = n;
}

static int graph_adopt(struct switch_graph *graph, uint32_t id, const struct names *children,
		       const struct switch_entry *entry, struct error *err)
{
	graph->nr_cables += children->n;
	if (graph->nr_cables > TOPO_MAX_CABLES || graph->vertices[false].n > READ_MAX_HOSTS ||
	    graph->vertices[true].n > READ_MAX_HOSTS)
		return error_set(err, "the file passes the limit of %u names or %u cables",
				 READ_MAX_HOSTS, TOPO_MAX_CABLES);
	vec_for_each(name, children) {
		uint32_t child = vertex_add(graph, !entry->is_leaf, *name, entry);

		*vec_push(&graph->vertices[true].at[id].children) = child;
	}
	vertex_drop_repeats(&graph->vertices[true].at[id]);
	return 0;
}

/* In Slurm's own files, a blank outside brackets separates names as a comma does. */
static int list_expand(struct names *names, const char *list, struct error *err)
{
	char *copy = xstrdup(list);
	bool inside = false;
	int ret;

	for (char *c = copy; *c; c++) {
		inside = *c == '[' || (inside && *c != ']');
		if (!inside && isspace((unsigned char)*c))
			*c = ',';
	}
	ret = hostlist_expand(names, copy, READ_MAX_HOSTS, err);
	free(copy);
	return ret;
}

int graph_define(struct switch_graph *graph, const struct switch_entry *entry, struct error *err)
{
	struct names children = {};
	struct vertex *vertex;
	uint32_t id;
	int ret;

	if (!*entry->name || strlen(entry->name) > READ_MAX_NAME)
		return error_set(err, "a switch needs a name of 1 to %u characters", READ_MAX_NAME);
	id = vertex_add(graph, true, entry->name, entry);
	vertex = &graph->vertices[true].at[id];
	if (vertex->defined)
		return error_set(err, "switch %s is defined at %s:%u too; join the two",
				 entry->name, vertex->path, vertex->line);
	vertex->defined = true;
	vertex->is_leaf = entry->is_leaf;
	vertex->path = entry->path;
	vertex->line = entry->line;
	ret = list_expand(&children, entry->children ?: "", err);
	ret = ret ?: graph_adopt(graph, id, &children, entry, err);
	names_free(&children);
	return ret;
}

uint32_t graph_find_host(const struct switch_graph *graph, const char *name)
{
	uint32_t id = name_set_find(&graph->names[false], name);
	const char *dot = strrchr(name, '.');
	char *host;

	if (id != INTERN_NONE || !dot || strncmp(dot, PORT_INFIX, strlen(PORT_INFIX)) != 0)
		return id;
	host = xasprintf("%.*s", (int)(dot - name), name);
	id = name_set_find(&graph->names[false], host);
	free(host);
	return id;
}

void graph_free(struct switch_graph *graph)
{
	for (size_t i = 0; i < ARRAY_SIZE(graph->vertices); i++) {
		vec_for_each(vertex, &graph->vertices[i])
			vec_free(&vertex->children);
		vec_free(&graph->vertices[i]);
		name_set_free(&graph->names[i]);
	}
}

/* Fails with the place and the name of @vertex, and then the rest of the sentence. */
static int vertex_error(const struct vertex *vertex, struct error *err, const char *fmt, ...)
	__attribute__((format(printf, 3, 4)));

static int vertex_error(const struct vertex *vertex, struct error *err, const char *fmt, ...)
{
	struct error cause;
	va_list args;

	va_start(args, fmt);
	vsnprintf(cause.text, sizeof(cause.text), fmt, args);
	va_end(args);
	return error_set(err, "%s:%u: %s %s", vertex->path, vertex->line, vertex->name, cause.text);
}

/* A switch is one level above its highest child that has a wanted host below it. */
static int node_set_level(struct fitting *fit, uint32_t id, unsigned int depth, struct error *err)
{
	const struct vertex *vertex = &fit->graph->vertices[true].at[id];
	struct node *node = &fit->nodes.at[id];
	unsigned int level = 0;

	if (!vertex->defined)
		return vertex_error(vertex, err,
				    "is listed as a child and never defined; define it");
	if (node->level == LEVEL_VISITING)
		return vertex_error(vertex, err, "is below itself, in a cycle; list only children");
	if (node->level != LEVEL_UNKNOWN)
		return 0;
	node->level = LEVEL_VISITING;
	vec_for_each(child, &vertex->children) {
		if (vertex->is_leaf) {
			level |= fit->hosts[*child].wanted;
			continue;
		}
		if (depth < MAX_DEPTH && node_set_level(fit, *child, depth + 1, err))
			return -1;
		if (fit->nodes.at[*child].level >= GRAPH_MAX_HEIGHT)
			return vertex_error(vertex, err,
					    "takes the file past the limit of %u levels",
					    GRAPH_MAX_HEIGHT);
		if (fit->nodes.at[*child].level)
			level = MAX(level, fit->nodes.at[*child].level + 1);
	}
	node->level = level;
	fit->height = MAX(fit->height, level);
	return 0;
}

static uint32_t node_group(struct fitting *fit, uint32_t id)
{
	struct node *nodes = fit->nodes.at;

	while (nodes[id].group != id)
		id = nodes[id].group = nodes[nodes[id].group].group;
	return id;
}

static void node_adopt(struct fitting *fit, uint32_t parent, uint32_t child)
{
	uint32_t a = node_group(fit, parent), b = node_group(fit, child);

	*vec_push(&fit->nodes.at[parent].children) = child;
	fit->nodes.at[child].nr_parents++;
	fit->nodes.at[MAX(a, b)].group = MIN(a, b);
}

/* Gives the node of @level that stands above @id, and inserts those that the file skips. */
static uint32_t node_lift(struct fitting *fit, uint32_t id, unsigned int level)
{
	for (; fit->nodes.at[id].level < level; id = fit->nodes.at[id].inserted) {
		struct node above = { .level = fit->nodes.at[id].level + 1, .group = fit->nodes.n };

		if (fit->nodes.at[id].inserted)
			continue;
		fit->nodes.at[id].inserted = fit->nodes.n;
		*vec_push(&fit->nodes) = above;
		node_adopt(fit, above.group, id);
	}
	return id;
}

static void node_attach(struct fitting *fit, uint32_t id)
{
	const struct vertex *vertex = &fit->graph->vertices[true].at[id];

	if (fit->nodes.at[id].attached)
		return;
	fit->nodes.at[id].attached = true;
	vec_for_each(child, &vertex->children) {
		if (vertex->is_leaf || !fit->nodes.at[*child].level)
			continue;
		node_attach(fit, *child);
		node_adopt(fit, id, node_lift(fit, *child, fit->nodes.at[id].level - 1));
	}
}

static int fit_want_hosts(struct fitting *fit, struct error *err)
{
	const struct switch_graph *graph = fit->graph;

	fit->hosts = xcalloc(graph->vertices[false].n, sizeof(*fit->hosts));
	for (size_t id = 0; !fit->job_only && id < graph->vertices[false].n; id++)
		fit->hosts[id].wanted = true;
	for (size_t i = 0; fit->job_only && i < fit->request->job->n; i++) {
		const char *name = fit->request->job->at[i];
		uint32_t id = graph_find_host(graph, name);

		if (id == INTERN_NONE)
			return error_set(err,
					 "host '%.64s' is not in %s; spell it as it stands there",
					 name, graph->path);
		fit->hosts[id].wanted = true;
	}
	return 0;
}

/* Counts the wanted hosts below a switch, but for those that this @visit has already reached. */
static uint32_t node_count_hosts(struct fitting *fit, uint32_t id, uint32_t visit)
{
	const struct vertex *vertex = &fit->graph->vertices[true].at[id];
	uint32_t n = 0;

	if (!fit->nodes.at[id].level || fit->nodes.at[id].visit == visit)
		return 0;
	fit->nodes.at[id].visit = visit;
	vec_for_each(child, &vertex->children) {
		if (!vertex->is_leaf) {
			n += node_count_hosts(fit, *child, visit);
		} else if (fit->hosts[*child].visit != visit) {
			fit->hosts[*child].visit = visit;
			n += fit->hosts[*child].wanted;
		}
	}
	return n;
}

/* The level of the highest switch that has all of the job below it, or 0. */
static unsigned int fit_common_level(struct fitting *fit)
{
	uint32_t nr_wanted = 0;

	for (size_t id = 0; id < fit->graph->vertices[false].n; id++)
		nr_wanted += fit->hosts[id].wanted;
	for (unsigned int level = fit->height; level; level--)
		for (uint32_t id = 0; id < fit->nodes.n; id++)
			if (fit->nodes.at[id].level == level &&
			    node_count_hosts(fit, id, id + 1) == nr_wanted)
				return level;
	return 0;
}

static int fit_select_switches(struct fitting *fit, struct error *err)
{
	const struct switch_graph *graph = fit->graph;
	uint32_t n = graph->vertices[true].n;

	for (uint32_t id = 0; id < n; id++)
		*vec_push(&fit->nodes) = (struct node){ .level = LEVEL_UNKNOWN, .group = id };
	for (uint32_t id = 0; id < n; id++)
		if (node_set_level(fit, id, 0, err))
			return -1;
	if (!fit->height)
		return error_set(err,
				 "%s names no switch with hosts; write SwitchName=NAME Nodes=LIST",
				 graph->path);
	if (fit->job_only)
		fit->height = fit_common_level(fit) ?: fit->height;
	for (uint32_t id = 0; id < n; id++)
		if (fit->nodes.at[id].level == fit->height)
			node_attach(fit, id);
	for (uint32_t id = 0; id < n; id++) {
		struct node *node = &fit->nodes.at[id];

		node->level = node->attached ? node->level : 0;
		vec_for_each(host, &graph->vertices[true].at[id].children)
			if (node->level == 1 && fit->hosts[*host].wanted)
				*vec_push(&fit->hosts[*host].leaves) = id;
	}
	return 0;
}

static int fit_check_hosts(struct fitting *fit, struct error *err)
{
	for (size_t id = 0; id < fit->graph->vertices[false].n; id++) {
		const struct host *host = &fit->hosts[id];

		if (!host->wanted || host->leaves.n)
			continue;
		if (!fit->request->skip_loose)
			return vertex_error(
				&fit->graph->vertices[false].at[id], err,
				"shares no switch with the job's other hosts; give --hosts "
				"without it, or list its leaf under a switch");
		fit->nr_loose++;
	}
	return 0;
}

/*
 * Whether each host has a leaf in each of several fabrics that no cable joins, and shares all its
 * leaves with its neighbours. One endpoint with several parents describes such a host.
 */
static bool fit_has_planes(struct fitting *fit)
{
	const struct host **firsts = xcalloc(fit->nodes.n, sizeof(const struct host *));
	const struct host **groups = xcalloc(fit->nodes.n, sizeof(const struct host *));
	size_t n = 0;
	bool planes = true;

	for (size_t id = 0; planes && id < fit->graph->vertices[false].n; id++) {
		const struct host *host = &fit->hosts[id];

		n = n ?: host->leaves.n;
		vec_for_each(leaf, &host->leaves) {
			const struct host *first = firsts[*leaf] = firsts[*leaf] ?: host;
			uint32_t group = node_group(fit, *leaf);

			planes = planes && host->leaves.n == n && groups[group] != host &&
				 !memcmp(host->leaves.at, first->leaves.at, n * sizeof(uint32_t));
			groups[group] = host;
		}
	}
	free(groups);
	free(firsts);
	return planes;
}

/* A leaf keeps the rail that it has for other hosts, so that a missing cable shifts nothing. */
static void host_choose_rails(struct fitting *fit, const struct host *host, uint32_t *rails)
{
	uint32_t used = 0;

	for (size_t i = 0; i < host->leaves.n; i++) {
		uint32_t rail = fit->nodes.at[host->leaves.at[i]].rail;

		rails[i] = rail && !(used & 1U << (rail - 1)) ? rail - 1 : NONE;
		if (rails[i] != NONE)
			used |= 1U << rails[i];
	}
	for (size_t i = 0; i < host->leaves.n; i++) {
		struct node *leaf = &fit->nodes.at[host->leaves.at[i]];

		if (rails[i] == NONE)
			rails[i] = __builtin_ctz(~used);
		used |= 1U << rails[i];
		leaf->rail = leaf->rail ?: rails[i] + 1;
	}
}

/* The hosts that have most leaves choose the rails first. */
static int fit_choose_rails(struct fitting *fit, struct error *err)
{
	const struct switch_graph *graph = fit->graph;
	uint32_t rails[TOPO_MAX_RAILS];

	for (size_t id = 0; id < graph->vertices[false].n; id++)
		if (fit->hosts[id].leaves.n > TOPO_MAX_RAILS)
			return vertex_error(&graph->vertices[false].at[id], err,
					    "is under %zu leaves, and a host has at most %d rails",
					    fit->hosts[id].leaves.n, TOPO_MAX_RAILS);
	for (size_t n = TOPO_MAX_RAILS; n > 1; n--)
		for (size_t id = 0; id < graph->vertices[false].n; id++)
			if (fit->hosts[id].leaves.n == n)
				host_choose_rails(fit, &fit->hosts[id], rails);
	return 0;
}

static int fit_make_ports(struct fitting *fit, struct error *err)
{
	bool planes = fit_has_planes(fit);

	if (!planes && fit_choose_rails(fit, err))
		return -1;
	for (uint32_t id = 0; id < fit->graph->vertices[false].n; id++) {
		const struct host *host = &fit->hosts[id];
		uint32_t rails[TOPO_MAX_RAILS] = {};

		if (!planes && host->leaves.n > 1)
			host_choose_rails(fit, host, rails);
		for (size_t i = 0; i < host->leaves.n; i++) {
			if (!planes || !i)
				*vec_push(&fit->ports) = (struct port){ id, rails[i] };
			*vec_push(&fit->nodes.at[host->leaves.at[i]].children) = fit->ports.n - 1;
			if (planes)
				fit->topo.parents[0] = host->leaves.n;
			else
				fit->nr_rails = MAX(fit->nr_rails, rails[i] + 1);
		}
	}
	fit->topo.parents[0] = fit->topo.parents[0] ?: 1;
	return 0;
}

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

static uint32_t child_subtree(const struct fitting *fit, const struct node *node, size_t i)
{
	uint32_t child = node->children.at[i];

	return node->level == 1 ? child : fit->nodes.at[child].subtree;
}

/* Makes level @l + 1. Above the file's highest switches, all subtrees join. */
static void level_raise(struct fitting *fit, unsigned int l)
{
	struct subtree *level = fit->levels[l].at;

	vec_for_each(node, &fit->nodes)
		for (size_t i = 1; node->level == l + 1 && i < node->children.n; i++)
			subtrees_join(level, child_subtree(fit, node, 0),
				      child_subtree(fit, node, i));
	for (uint32_t id = 0; id < fit->levels[l].n; id++) {
		uint32_t eldest = l < fit->height ? subtree_eldest(level, id) : 0;

		level[id].parent = eldest == id ? subtree_add(fit, l + 1) : level[eldest].parent;
		level[id].position = fit->levels[l + 1].at[level[id].parent].nr_children++;
		fit->topo.children[l] = MAX(fit->topo.children[l], level[id].position + 1);
	}
	vec_for_each(node, &fit->nodes) {
		if (node->level != l + 1)
			continue;
		node->subtree = level[child_subtree(fit, node, 0)].parent;
		fit->levels[l + 1].at[node->subtree].nr_switches++;
	}
}

/* A job's part of the tree ends at the level where all of its hosts meet. */
static int fit_grow(struct fitting *fit, struct error *err)
{
	unsigned int l, least = fit->job_only ? 1 : fit->height;

	while (fit->levels[0].n < fit->ports.n)
		subtree_add(fit, 0);
	for (l = 0; l < least || fit->levels[l].n > 1; l++) {
		if (l == TOPO_MAX_HEIGHT)
			return error_set(err,
					 "%s: the tree over the job's hosts passes the limit of %u "
					 "levels; give --hosts that are nearer to each other",
					 fit->graph->path, TOPO_MAX_HEIGHT);
		level_raise(fit, l);
	}
	fit->topo.height = l;
	return 0;
}

/*
 * Gives how many parents each switch of level @l has, or 0 if the file does not show it. Slurm
 * needs only one parent, and so one commonly stands for them all.
 */
static uint32_t level_listed_parents(const struct fitting *fit, unsigned int l)
{
	uint32_t parents = 0;

	vec_for_each(node, &fit->nodes) {
		if (node->level != l)
			continue;
		if (node->nr_parents < 2 || (parents && parents != node->nr_parents))
			return 0;
		parents = node->nr_parents;
	}
	vec_for_each(subtree, &fit->levels[l])
		if (fit->levels[l + 1].at[subtree->parent].nr_switches !=
		    (uint64_t)subtree->nr_switches * parents)
			return 0;
	return parents;
}

static int spines_ask(const struct fitting *fit, const char *cause, struct error *err)
{
	unsigned int n = fit->topo.height - 1;

	if (!n)
		return error_set(err, "%s has one leaf, and so no spines; drop --spines",
				 fit->graph->path);
	return error_set(err, "%s %s; give --spines %.*s, the number of switches above each %s",
			 fit->graph->path, cause, (int)(2 * n - 1), "N,N,N,N,N",
			 n == 1 ? "leaf" : "switch of each level, leaves first");
}

static int spines_parse(struct fitting *fit, const char *spines, struct error *err)
{
	char *copy = xstrdup(spines), *rest = copy;
	unsigned int l;
	uint64_t value;
	int ret = 0;

	for (l = 1; !ret && rest && l < fit->topo.height; l++) {
		ret = number_parse(&value, text_trim(strsep(&rest, ",")), 1, TOPO_MAX_PARENTS,
				   "the number of spines", err);
		fit->topo.parents[l] = value;
	}
	if (!ret && ((rest && !fit->job_only) || l < fit->topo.height))
		ret = spines_ask(fit, "has another number of levels", err);
	free(copy);
	return ret;
}

static int spines_count(struct fitting *fit, struct error *err)
{
	for (unsigned int l = 1; l < fit->topo.height; l++) {
		fit->topo.parents[l] = level_listed_parents(fit, l);
		if (!fit->topo.parents[l])
			return spines_ask(fit, "does not list every spine with all its cables",
					  err);
	}
	return 0;
}

static int fit_shape(struct fitting *fit, struct error *err)
{
	const char *spines = fit->request->spines;

	if (fit_want_hosts(fit, err) || fit_select_switches(fit, err) ||
	    fit_check_hosts(fit, err) || fit_make_ports(fit, err) || fit_grow(fit, err))
		return -1;
	if (spines ? spines_parse(fit, spines, err) : spines_count(fit, err))
		return -1;
	if (topo_init(&fit->topo, err))
		return error_prefix(
			err, "%s, with every subtree as large as the largest: ", fit->graph->path);
	return 0;
}

static uint32_t subtree_first_endpoint(const struct fitting *fit, unsigned int l, uint32_t id)
{
	uint32_t endpoint = 0;

	for (; l < fit->topo.height; l++) {
		endpoint += fit->levels[l].at[id].position * fit->topo.span[l];
		id = fit->levels[l].at[id].parent;
	}
	return endpoint;
}

/* Slurm puts few limits on a name, and ours go into tables, JSON and DOT. */
static char *name_printable(const char *name)
{
	char *copy = xstrdup(name);

	for (char *c = copy; *c; c++)
		if (!isgraph((unsigned char)*c))
			*c = '?';
	return copy;
}

static void names_make_blank(struct names *names, size_t n)
{
	names->n = names->cap = n;
	names->at = xcalloc(n, sizeof(*names->at));
}

static void fit_name_ports(const struct fitting *fit, struct names *endpoints,
			   struct tree_details *details)
{
	size_t nr_rails = fit->nr_rails, nr_nics = nr_rails * fit->graph->vertices[false].n;

	names_make_blank(endpoints, fit->topo.nr_endpoints);
	if (nr_rails) {
		details->rails = (struct rails){ nr_rails, xcalloc(nr_nics, sizeof(uint32_t)) };
		for (size_t i = 0; i < nr_nics; i++)
			details->rails.nics[i] = RAIL_NONE;
	}
	vec_for_each(port, &fit->ports) {
		uint32_t endpoint = subtree_first_endpoint(fit, 0, port - fit->ports.at);
		char *name = name_printable(fit->graph->vertices[false].at[port->host].name);

		if (nr_rails)
			details->rails
				.nics[name_set_add(&details->hosts, name) * nr_rails + port->rail] =
				endpoint;
		if (nr_rails && fit->hosts[port->host].leaves.n > 1)
			endpoints->at[endpoint] = xasprintf("%s" PORT_INFIX "%u", name, port->rail);
		else
			endpoints->at[endpoint] = xstrdup(name);
		free(name);
	}
}

/* Whether the file lists all the switches that serve the node's hosts at its level. */
static bool node_has_all_peers(const struct fitting *fit, const struct node *node)
{
	return fit->levels[node->level].at[node->subtree].nr_switches ==
	       fit->topo.planes[node->level];
}

/* From the leaves up, the parents of a switch take its planes in the order of the file. */
static void level_deal_planes(struct fitting *fit, unsigned int l)
{
	uint32_t *nr_dealt =
		xcalloc(topo_nr_nodes(&fit->topo, l - 1) + fit->nodes.n, sizeof(uint32_t));

	vec_for_each(node, &fit->nodes) {
		uint32_t first = NONE, below = 0;

		if (node->level != l)
			continue;
		for (size_t i = 0; i < node->children.n; i++)
			if (first == NONE ||
			    child_subtree(fit, node, i) < child_subtree(fit, node, first))
				first = i;
		if (l > 1)
			below = fit->nodes.at[node->children.at[first]].plane;
		node->plane = NONE;
		if (below != NONE && node_has_all_peers(fit, node))
			node->plane = below * fit->topo.parents[l - 1] +
				      nr_dealt[node->children.at[first]]++;
	}
	free(nr_dealt);
}

/* Subtrees may list their switches in different orders, so a parent then settles its children. */
static void level_align_planes(struct fitting *fit, unsigned int l)
{
	vec_for_each(node, &fit->nodes) {
		if (node->level != l || node->plane == NONE)
			continue;
		vec_for_each(id, &node->children) {
			struct node *child = &fit->nodes.at[*id];

			if (child->plane != NONE)
				child->plane = node->plane / fit->topo.parents[l - 1];
		}
	}
}

static void fit_name_switches(struct fitting *fit, struct tree_details *details)
{
	const struct topo *topo = &fit->topo;

	for (unsigned int l = 1; l <= topo->height; l++) {
		names_make_blank(&details->switches[l], topo_nr_nodes(topo, l));
		level_deal_planes(fit, l);
	}
	for (unsigned int l = topo->height; l > 1; l--)
		level_align_planes(fit, l);
	for (size_t id = 0; id < fit->graph->vertices[true].n; id++) {
		const struct node *node = &fit->nodes.at[id];
		unsigned int l = node->level;
		char **name;

		if (!l || l > topo->height || node->plane >= topo->planes[l])
			continue;
		name = &details->switches[l].at[topo_ancestor(
			topo, l, subtree_first_endpoint(fit, l, node->subtree), node->plane)];
		*name = *name ?: name_printable(fit->graph->vertices[true].at[id].name);
	}
}

static void fit_free(struct fitting *fit)
{
	for (size_t l = 0; l < ARRAY_SIZE(fit->levels); l++)
		vec_free(&fit->levels[l]);
	for (size_t id = 0; fit->hosts && id < fit->graph->vertices[false].n; id++)
		vec_free(&fit->hosts[id].leaves);
	vec_for_each(node, &fit->nodes)
		vec_free(&node->children);
	vec_free(&fit->ports);
	vec_free(&fit->nodes);
	free(fit->hosts);
}

int graph_fit(struct topo *topo, struct names *endpoints, struct tree_details *details,
	      const struct switch_graph *graph, const struct fit_request *request,
	      struct error *err)
{
	struct fitting fit = { .graph = graph, .request = request };
	int ret = fit_shape(&fit, err);

	if (ret && request->job && graph->vertices[false].n) {
		fit_free(&fit);
		fit = (struct fitting){ .graph = graph, .request = request, .job_only = true };
		ret = fit_shape(&fit, err);
	}
	if (!ret) {
		*topo = fit.topo;
		details->nr_loose = fit.nr_loose;
		fit_name_ports(&fit, endpoints, details);
		fit_name_switches(&fit, details);
	}
	fit_free(&fit);
	return ret;
}

void tree_details_free(struct tree_details *details)
{
	for (size_t l = 0; l < ARRAY_SIZE(details->switches); l++)
		names_free(&details->switches[l]);
	name_set_free(&details->hosts);
	free(details->rails.nics);
	*details = (struct tree_details){};
}
