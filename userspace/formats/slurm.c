// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fits the switches of a topology.conf to a fat-tree, level by level. Subtrees that share a parent
 * switch join to form one subtree of the next level.
 */
#include "formats/slurm.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "formats/hostlist.h"
#include "formats/lines.h"
#include "lib/number.h"

#define LEVEL_UNKNOWN UINT_MAX
#define LEVEL_VISITING (UINT_MAX - 1)
#define SWITCHES_MAX_DEPTH 1024 /* of the search: far enough to tell a cycle from a tall tree */

/* A host or a switch. */
struct vertex {
	const char *name;
	unsigned int line; /* that defines the switch, or that first names the host */
	unsigned int level; /* 0 for a host; a switch is one above all its children */
	VEC(uint32_t) children;
	uint32_t nr_parents;
};

/* What a topology.conf says, once it is known to have no cycle. */
struct switches {
	const char *path;
	struct name_set names[2]; /* of the hosts, and of the switches */
	VEC(struct vertex) vertices[2]; /* numbered like the names */
	unsigned int height;
};

__attribute__((format(printf, 4, 5))) static int vertex_error(const struct switches *graph,
							      const struct vertex *vertex,
							      struct error *err, const char *fmt,
							      ...)
{
	struct error cause;
	va_list args;

	va_start(args, fmt);
	vsnprintf(cause.text, sizeof(cause.text), fmt, args);
	va_end(args);
	return error_set(err, "%s:%u: %s %s", graph->path, vertex->line, vertex->name, cause.text);
}

struct switches_reader {
	struct switches *graph;
	size_t nr_cables;
	VEC(char) pending; /* a line that goes on after a backslash */
};

struct switch_line {
	char *name, *nodes, *switches, *level, *speed;
};

static uint32_t vertex_add(struct switches *graph, bool is_switch, const char *name,
			   unsigned int line)
{
	uint32_t id = name_set_add(&graph->names[is_switch], name);

	if (id == graph->vertices[is_switch].n)
		*vec_push(&graph->vertices[is_switch]) = (struct vertex){
			.name = graph->names[is_switch].names.at[id],
			.line = line,
		};
	return id;
}

static char **switch_line_field(struct switch_line *fields, const char *key)
{
	if (!strcasecmp(key, "SwitchName"))
		return &fields->name;
	if (!strcasecmp(key, "Nodes"))
		return &fields->nodes;
	if (!strcasecmp(key, "Switches"))
		return &fields->switches;
	if (!strcasecmp(key, "Level"))
		return &fields->level;
	return strcasecmp(key, "LinkSpeed") ? NULL : &fields->speed;
}

static int switch_line_parse(struct switch_line *fields, char *text, struct error *err)
{
	char *key, *value, **field;

	while (text_pair(&text, &key, &value)) {
		field = switch_line_field(fields, key);
		if (!field)
			return error_set(err,
					 "unknown key '%.64s'; only topology/tree's SwitchName, "
					 "Nodes, Switches and LinkSpeed describe a fabric",
					 key);
		if (*field)
			return error_set(err, "%s is given twice; join the lists with a comma",
					 key);
		*field = value;
	}
	if (!strncasecmp(text, "include", strlen("include")))
		return error_set(err, "Include is not followed; join the files with cat");
	if (*text || !fields->name)
		return error_set(err,
				 "expected SwitchName=NAME, then Nodes= or Switches=, at '%.64s'",
				 text);
	/* "scontrol show topology" adds the level, and all the nodes below a switch. */
	if (fields->level && fields->switches)
		fields->nodes = NULL;
	if (!fields->nodes == !fields->switches)
		return error_set(err, "switch %.64s needs Nodes= or Switches=, and not both",
				 fields->name);
	return name_check(fields->name, err);
}

static int switch_adopt(struct switches_reader *reader, uint32_t id, const struct names *children,
			bool are_switches, unsigned int line, struct error *err)
{
	struct switches *graph = reader->graph;

	reader->nr_cables += children->n;
	if (!children->n)
		return error_set(err, "the list is empty; leave out a switch with no children");
	if (reader->nr_cables > TOPO_MAX_CABLES || graph->vertices[are_switches].n > READ_MAX_HOSTS)
		return error_set(err, "the file passes the limit of %u names or %u cables",
				 READ_MAX_HOSTS, TOPO_MAX_CABLES);
	vec_for_each(name, children) {
		uint32_t child = vertex_add(graph, are_switches, *name, line);

		graph->vertices[are_switches].at[child].nr_parents++;
		*vec_push(&graph->vertices[true].at[id].children) = child;
	}
	return 0;
}

static int id_compare(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* A repeat would count as one more parent. */
static int switch_check_repeats(struct vertex *vertex, const struct name_set *names,
				struct error *err)
{
	qsort(vertex->children.at, vertex->children.n, sizeof(*vertex->children.at), id_compare);
	for (size_t i = 1; i < vertex->children.n; i++)
		if (vertex->children.at[i] == vertex->children.at[i - 1])
			return error_set(err, "switch %s lists %s twice; keep one", vertex->name,
					 names->names.at[vertex->children.at[i]]);
	return 0;
}

static int switch_define(struct switches_reader *reader, char *text, unsigned int line,
			 struct error *err)
{
	struct switches *graph = reader->graph;
	struct switch_line fields = {};
	struct names children = {};
	struct vertex *vertex;
	uint32_t id;
	int ret;

	if (switch_line_parse(&fields, text, err))
		return -1;
	id = vertex_add(graph, true, fields.name, line);
	vertex = &graph->vertices[true].at[id];
	if (vertex->level)
		return error_set(err, "switch %s is defined on line %u too; join the two",
				 fields.name, vertex->line);
	vertex->line = line;
	vertex->level = fields.nodes ? 1 : LEVEL_UNKNOWN;
	ret = hostlist_expand(&children, fields.nodes ?: fields.switches, READ_MAX_HOSTS, err);
	ret = ret ?: switch_adopt(reader, id, &children, !fields.nodes, line, err);
	names_free(&children);
	return ret   ?:
		       switch_check_repeats(&graph->vertices[true].at[id],
					    &graph->names[!fields.nodes], err);
}

static int switches_take_line(void *context, const struct line *line, struct error *err)
{
	struct switches_reader *reader = context;

	for (const char *c = line->text; *c; c++)
		*vec_push(&reader->pending) = *c;
	if (reader->pending.at[reader->pending.n - 1] == '\\') {
		reader->pending.at[reader->pending.n - 1] = ' ';
		return 0;
	}
	*vec_push(&reader->pending) = '\0';
	reader->pending.n = 0;
	return switch_define(reader, text_trim(reader->pending.at), line->number, err);
}

/* Until it is defined, a switch has level 0 and the line that first names it. */
static int switch_set_level(struct switches *graph, struct vertex *vertex, unsigned int depth,
			    struct error *err)
{
	unsigned int level = 0;

	if (!vertex->level)
		return vertex_error(graph, vertex, err, "has no SwitchName line; add one");
	if (vertex->level == LEVEL_VISITING)
		return vertex_error(graph, vertex, err,
				    "is below itself, in a cycle; list only children in Switches=");
	if (vertex->level != LEVEL_UNKNOWN)
		return 0;
	vertex->level = LEVEL_VISITING;
	vec_for_each(id, &vertex->children) {
		struct vertex *child = &graph->vertices[true].at[*id];

		if (depth < SWITCHES_MAX_DEPTH && switch_set_level(graph, child, depth + 1, err))
			return -1;
		if (child->level >= TOPO_MAX_HEIGHT)
			return vertex_error(graph, vertex, err,
					    "takes the tree past the limit of %u levels",
					    TOPO_MAX_HEIGHT);
		if (level && level != child->level + 1)
			return vertex_error(graph, vertex, err,
					    "has children of levels %u and %u (%s); a fat-tree's "
					    "leaves are all equally deep",
					    level - 1, child->level, child->name);
		level = child->level + 1;
	}
	vertex->level = level;
	return 0;
}

static int switches_read(struct switches *graph, const char *path, struct error *err)
{
	struct switches_reader reader = { .graph = graph };
	int ret;

	*graph = (struct switches){ .path = path };
	ret = lines_read(path, switches_take_line, &reader, err);
	if (!ret && reader.pending.n)
		ret = error_set(err, "%s ends with a backslash; finish its last line", path);
	vec_free(&reader.pending);
	if (ret)
		return -1;
	vec_for_each(vertex, &graph->vertices[true]) {
		if (switch_set_level(graph, vertex, 0, err))
			return -1;
		graph->height = MAX(graph->height, vertex->level);
	}
	if (!graph->height)
		return error_set(err, "%s names no switch; write SwitchName=NAME Nodes=LIST", path);
	return 0;
}

static void switches_free(struct switches *graph)
{
	for (size_t i = 0; i < ARRAY_SIZE(graph->vertices); i++) {
		vec_for_each(vertex, &graph->vertices[i])
			vec_free(&vertex->children);
		vec_free(&graph->vertices[i]);
		name_set_free(&graph->names[i]);
	}
}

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
