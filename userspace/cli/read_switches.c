// SPDX-License-Identifier: GPL-2.0-only
#include "cli/read_switches.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/read_hostlist.h"
#include "cli/read_lines.h"

#define LEVEL_UNKNOWN UINT_MAX
#define LEVEL_VISITING (UINT_MAX - 1)
#define SWITCHES_MAX_DEPTH 1024 /* of the search: far enough to tell a cycle from a tall tree */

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
	ret = hostlist_expand(&children, fields.nodes ?: fields.switches, err);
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

int vertex_error(const struct switches *graph, const struct vertex *vertex, struct error *err,
		 const char *fmt, ...)
{
	struct error cause;
	va_list args;

	va_start(args, fmt);
	vsnprintf(cause.text, sizeof(cause.text), fmt, args);
	va_end(args);
	return error_set(err, "%s:%u: %s %s", graph->path, vertex->line, vertex->name, cause.text);
}

int switches_read(struct switches *graph, const char *path, struct error *err)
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

void switches_free(struct switches *graph)
{
	for (size_t i = 0; i < ARRAY_SIZE(graph->vertices); i++) {
		vec_for_each(vertex, &graph->vertices[i])
			vec_free(&vertex->children);
		vec_free(&graph->vertices[i]);
		name_set_free(&graph->names[i]);
	}
}
