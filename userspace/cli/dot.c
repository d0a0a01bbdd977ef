// SPDX-License-Identifier: GPL-2.0-only
#include "cli/dot.h"

#include <ctype.h>
#include <math.h>

#include "base/util.h"

#define DOT_MAX_PEN 6

/* Graphviz expands backslash escapes and HTML entities even between quotes. */
static void dot_quote(FILE *out, const char *text)
{
	fputc('"', out);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fprintf(out, "\\%c", *text);
		else if (*text == '&')
			fputs("&amp;", out);
		else if (*text == '\n')
			fputs("\\n", out);
		else
			fputc(iscntrl((unsigned char)*text) ? '?' : *text, out);
	}
	fputc('"', out);
}

/* Marks the nodes of @level that have a cable. The caller frees the array. */
static bool *level_find_cabled(const struct topo *topo, unsigned int level)
{
	bool *cabled = xcalloc(topo_nr_nodes(topo, level), sizeof(*cabled));
	uint32_t end = topo->first_cable[MIN(level + 1, topo->height)];

	for (uint32_t id = topo->first_cable[level ? level - 1 : 0]; id < end; id++) {
		struct cable cable = topo_cable(topo, id);

		if (topo_link_speed(topo, 2 * id))
			cabled[cable.level == level ? cable.lower : cable.upper] = true;
	}
	return cabled;
}

static void dot_write_level(FILE *out, const struct dot *dot, unsigned int level)
{
	bool *cabled = level_find_cabled(dot->topo, level);

	fprintf(out, "\t{\n\t\trank=same;\n\t\tnode [shape=%s];\n", level ? "box" : "ellipse");
	for (uint32_t node = 0; node < topo_nr_nodes(dot->topo, level); node++) {
		const char *label;

		if (!cabled[node])
			continue;
		label = dot->label ? dot->label(dot->context, level, node) : NULL;
		fprintf(out, "\t\t\"%s\"", topo_node_str(level, node));
		if (label) {
			fputs(" [label=", out);
			dot_quote(out, label);
			fputc(']', out);
		}
		fputs(";\n", out);
	}
	fputs("\t}\n", out);
	free(cabled);
}

static void dot_write_loads(FILE *out, double up, double down)
{
	double load = fmax(up, down);

	if (!load) {
		fputs(" [color=gray80]", out);
		return;
	}
	fprintf(out, " [label=\"%.4g/%.4g\", penwidth=%.2f", up, down,
		fmin(fmax(load, 1), DOT_MAX_PEN));
	fputs(load > 1 + 1e-6 ? ", color=red3, fontcolor=red3]" : "]", out);
}

static void dot_write_cable(FILE *out, const struct dot *dot, uint32_t link)
{
	double speed = topo_link_speed(dot->topo, link);
	struct cable cable = topo_cable(dot->topo, link / 2);

	if (!speed)
		return;
	fprintf(out, "\t\"%s\" -- \"%s\"", topo_node_str(cable.level + 1, cable.upper),
		topo_node_str(cable.level, cable.lower));
	if (speed != 1)
		fprintf(out, " [style=dashed, xlabel=\"x%g\"]", speed);
	if (dot->loads)
		dot_write_loads(out, dot->loads[link], dot->loads[link + 1]);
	fputs(";\n", out);
}

void dot_write(FILE *out, const struct dot *dot)
{
	fputs("graph fabric {\n\tgraph [ranksep=1.2];\n\tedge [fontsize=10];\n", out);
	if (dot->loads)
		fputs("\tlabel=\"load up/down; red links are overloaded\";\n", out);
	for (unsigned int level = dot->topo->height + 1; level--;)
		dot_write_level(out, dot, level);
	for (uint32_t link = 0; link < dot->topo->nr_links; link += 2)
		dot_write_cable(out, dot, link);
	fputs("}\n", out);
}
