// SPDX-License-Identifier: GPL-2.0-only
/*
 * The two spellings of Slurm's topology/tree. The first line that says something tells them apart.
 */
#include "formats/slurm.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <yaml.h>

#include "formats/lines.h"

#define MAX_INCLUDES 256
#define MAX_YAML (64U << 20)

enum spelling {
	SPELLING_UNKNOWN,
	SPELLING_CONF,
	SPELLING_YAML,
};

struct slurm_reader {
	struct switch_graph graph;
	const char *path; /* of the file at hand */
	struct names includes;
	enum spelling spelling;
	VEC(char) text; /* all of a YAML file, or a line that goes on after a backslash */
};

struct switch_line {
	char *name, *nodes, *switches, *level, *speed;
};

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
	if (*text || !fields->name)
		return error_set(err,
				 "expected SwitchName=NAME, then Nodes= or Switches=, at '%.64s'",
				 text);
	/* "scontrol show topology" adds the level, and all the nodes below a switch. */
	if (fields->level && fields->switches)
		fields->nodes = NULL;
	if (fields->nodes && fields->switches)
		return error_set(err, "switch %.64s needs Nodes= or Switches=, and not both",
				 fields->name);
	return 0;
}

static void reader_append(struct slurm_reader *reader, const char *text, char end)
{
	for (; *text; text++)
		*vec_push(&reader->text) = *text;
	*vec_push(&reader->text) = end;
}

static int conf_take_line(void *context, const struct line *line, struct error *err);

/* As in Slurm, a relative name starts from the directory of the file that has the line. */
static int conf_include(struct slurm_reader *reader, const char *name, struct error *err)
{
	const char *outer = reader->path, *slash = strrchr(outer, '/');
	int len = slash && *name != '/' ? (int)(slash + 1 - outer) : 0, ret;
	char *path = xasprintf("%.*s%s", len, outer, name);
	struct stat st;

	*vec_push(&reader->includes) = path;
	if (reader->includes.n > MAX_INCLUDES)
		return error_set(err, "over %d files are included", MAX_INCLUDES);
	if (stat(path, &st))
		return error_set(err, "cannot include %s: %s", path, strerror(errno));
	if (!S_ISREG(st.st_mode))
		return error_set(err, "cannot include %s: it is not a regular file", path);
	for (size_t i = 0; i + 1 < reader->includes.n; i++)
		if (!strcmp(path, reader->includes.at[i]))
			return error_set(err, "%s is included twice; keep one Include", path);
	reader->path = path;
	ret = lines_read(path, conf_take_line, reader, err);
	reader->path = outer;
	return ret;
}

static int conf_take_line(void *context, const struct line *line, struct error *err)
{
	struct slurm_reader *reader = context;
	size_t len = strlen(line->text);
	struct switch_line fields = {};
	char *text;

	if (line->text[len - 1] == '\\') {
		line->text[len - 1] = '\0';
		reader_append(reader, line->text, ' ');
		return 0;
	}
	reader_append(reader, line->text, '\0');
	reader->text.n = 0;
	text = text_trim(reader->text.at);
	len = strcspn(text, LINES_BLANKS);
	if (text[len] && len == strlen("include") && !strncasecmp(text, "include", len))
		return conf_include(reader, text_unquote(text + len), err);
	if (switch_line_parse(&fields, text, err))
		return -1;
	return graph_define(&reader->graph,
			    &(struct switch_entry){
				    .name = fields.name,
				    .children = fields.switches ?: fields.nodes,
				    .is_leaf = !fields.switches,
				    .path = reader->path,
				    .line = line->number,
			    },
			    err);
}

static int slurm_take_line(void *context, const struct line *line, struct error *err)
{
	char first = line->text[strspn(line->text, LINES_BLANKS)];
	struct slurm_reader *reader = context;

	if (reader->spelling == SPELLING_UNKNOWN && first && first != '#') {
		reader->spelling = strchr("-[%", first) ? SPELLING_YAML : SPELLING_CONF;
		for (unsigned int n = 1; reader->spelling == SPELLING_YAML && n < line->number; n++)
			reader_append(reader, "", '\n');
	}
	if (reader->spelling != SPELLING_YAML)
		return line_take_clean(reader, line, conf_take_line, err);
	reader_append(reader, line->text, '\n');
	if (reader->text.n > MAX_YAML)
		return error_set(err, "the YAML is larger than %u MiB", MAX_YAML >> 20);
	return 0;
}

static unsigned int node_line(const yaml_node_t *node)
{
	return node->start_mark.line + 1;
}

static bool node_is_null(const yaml_node_t *node)
{
	static const char *const nulls[] = { "", "~", "null", NULL };

	return node->type == YAML_SCALAR_NODE &&
	       node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       text_is_among((const char *)node->data.scalar.value, nulls);
}

/* NULL unless it is a scalar. */
static const char *node_text(const yaml_node_t *node)
{
	return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value :
							NULL;
}

/* NULL unless @map is a mapping with a value for @key. */
static yaml_node_t *node_get(yaml_document_t *doc, const yaml_node_t *map, const char *key)
{
	if (!map || map->type != YAML_MAPPING_NODE)
		return NULL;
	for (yaml_node_pair_t *pair = map->data.mapping.pairs.start;
	     pair < map->data.mapping.pairs.top; pair++) {
		yaml_node_t *value = yaml_document_get_node(doc, pair->value);

		if (!strcasecmp(node_text(yaml_document_get_node(doc, pair->key)) ?: "", key))
			return node_is_null(value) ? NULL : value;
	}
	return NULL;
}

/* NULL past the end, or if @list is no sequence. */
static yaml_node_t *node_item(yaml_document_t *doc, const yaml_node_t *list, ptrdiff_t i)
{
	if (!list || list->type != YAML_SEQUENCE_NODE ||
	    i >= list->data.sequence.items.top - list->data.sequence.items.start)
		return NULL;
	return yaml_document_get_node(doc, list->data.sequence.items.start[i]);
}

/* Slurm too ignores the children of a switch that has nodes. */
static int yaml_take_switch(struct switch_graph *graph, yaml_document_t *doc,
			    const yaml_node_t *item, struct error *err)
{
	const yaml_node_t *nodes = node_get(doc, item, "nodes");
	const yaml_node_t *children = nodes ?: node_get(doc, item, "children");
	struct switch_entry entry = {
		.name = node_text(node_get(doc, item, "switch")),
		.children = node_text(children),
		.is_leaf = nodes || !children,
		.path = graph->path,
		.line = node_line(item),
	};

	if (!entry.name)
		return error_set(err, "expected 'switch: NAME', then 'nodes:' or 'children:'");
	if (children && !entry.children)
		return error_set(err, "switch %.64s needs one hostlist, such as n[1-4],n7",
				 entry.name);
	return graph_define(graph, &entry, err);
}

static int yaml_take_tree(struct switch_graph *graph, yaml_document_t *doc, const yaml_node_t *tree,
			  struct error *err)
{
	const yaml_node_t *switches = node_get(doc, tree, "switches"), *item;

	graph_free(graph);
	graph_init(graph, graph->path);
	if (!node_item(doc, switches, 0))
		return error_set(err, "%s:%u: the tree needs a list of 'switches:'", graph->path,
				 node_line(tree));
	for (ptrdiff_t i = 0; (item = node_item(doc, switches, i)); i++)
		if (yaml_take_switch(graph, doc, item, err))
			return error_prefix(err, "%s:%u: ", graph->path, node_line(item));
	return 0;
}

static bool graph_holds(const struct switch_graph *graph, const struct names *job)
{
	for (size_t i = 0; job && i < job->n; i++)
		if (graph_find_host(graph, job->at[i]) == INTERN_NONE)
			return false;
	return true;
}

/* Takes the first tree that has all the job's hosts, and tries the cluster's default first. */
static int yaml_choose_tree(struct switch_graph *graph, yaml_document_t *doc,
			    const struct names *job, struct error *err)
{
	static const char *const yes[] = { "true", "yes", "on", "y", "t", "1", NULL };
	const yaml_node_t *root = yaml_document_get_root_node(doc), *first = NULL, *item;

	for (int pass = 0; pass < 2; pass++) {
		for (ptrdiff_t i = 0; (item = node_item(doc, root, i)); i++) {
			const char *flag = node_text(node_get(doc, item, "cluster_default"));
			const yaml_node_t *tree = node_get(doc, item, "tree");

			if (!tree || text_is_among(flag ?: "", yes) == pass)
				continue;
			if (yaml_take_tree(graph, doc, tree, err))
				return -1;
			if (graph_holds(graph, job))
				return 0;
			first = first ?: tree;
		}
	}
	if (first)
		return yaml_take_tree(graph, doc, first, err);
	return error_set(err,
			 "%s has no topology with a 'tree:', and only that describes switches; "
			 "give --topology SPEC",
			 graph->path);
}

static int yaml_take(struct slurm_reader *reader, const struct names *job, struct error *err)
{
	yaml_parser_t parser;
	yaml_document_t doc;
	int ret;

	if (!yaml_parser_initialize(&parser))
		return error_set(err, "no memory to read %s", reader->path);
	yaml_parser_set_input_string(&parser, (const unsigned char *)reader->text.at,
				     reader->text.n);
	if (yaml_parser_load(&parser, &doc)) {
		ret = yaml_choose_tree(&reader->graph, &doc, job, err);
		yaml_document_delete(&doc);
	} else if (parser.error == YAML_READER_ERROR) {
		ret = error_set(err, "%s: byte %zu: %s; save the file as UTF-8 text", reader->path,
				parser.problem_offset, parser.problem);
	} else {
		ret = error_set(err, "%s:%zu: bad YAML: %s", reader->path,
				parser.problem_mark.line + 1, parser.problem ?: "out of memory");
	}
	yaml_parser_delete(&parser);
	return ret;
}

int read_slurm_topology(struct topo *topo, struct names *endpoints, struct tree_details *details,
			const char *path, const struct fit_request *request, struct error *err)
{
	struct slurm_reader reader = { .path = path };
	int ret;

	*topo = (struct topo){};
	*endpoints = (struct names){};
	*details = (struct tree_details){};
	graph_init(&reader.graph, path);
	ret = lines_read_raw(path, slurm_take_line, &reader, err);
	if (!ret && reader.spelling == SPELLING_YAML)
		ret = yaml_take(&reader, request->job, err);
	else if (!ret && reader.text.n)
		ret = error_set(err, "%s ends with a backslash; finish its last line", path);
	ret = ret ?: graph_fit(topo, endpoints, details, &reader.graph, request, err);
	graph_free(&reader.graph);
	names_free(&reader.includes);
	vec_free(&reader.text);
	return ret;
}
