/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_SWITCH_GRAPH_H
#define ROCEMP_FORMATS_SWITCH_GRAPH_H

#include "formats/names.h"
#include "model/rails.h"

#define GRAPH_MAX_HEIGHT 32

/* A host or a switch. */
struct vertex {
	const char *name;
	const char *path; /* with @line: what defines the switch, or first names the host */
	unsigned int line;
	bool defined, is_leaf;
	VEC(uint32_t) children; /* hosts if it is a leaf, or else switches; each once */
};

/* Switches and hosts as a file lists them, in any shape. */
struct switch_graph {
	const char *path;
	struct name_set names[2]; /* of the hosts, and of the switches */
	VEC(struct vertex) vertices[2]; /* numbered like the names */
	size_t nr_cables;
};

/* One switch of a file. Its children are a hostlist, which may be NULL or empty. */
struct switch_entry {
	const char *name, *children;
	bool is_leaf;
	const char *path; /* must outlive the graph */
	unsigned int line;
};

void graph_init(struct switch_graph *graph, const char *path);
int graph_define(struct switch_graph *graph, const struct switch_entry *entry, struct error *err);
/* Takes a host's name, or that of one of its ports. Gives INTERN_NONE for a stranger. */
uint32_t graph_find_host(const struct switch_graph *graph, const char *name);
void graph_free(struct switch_graph *graph);

struct fit_request {
	const char *spines; /* NULL, or the parents of a switch at each level, as in "4" or "4,8" */
	const struct names *job; /* its hosts; NULL for all */
	bool skip_loose; /* leave out the hosts that are not under the highest switches */
};

/* What a file says beyond the shape of a tree and the names of its endpoints. */
struct tree_details {
	struct names switches[TOPO_MAX_HEIGHT + 1]; /* by level and node; NULL where unknown */
	/* Both are empty unless some host has several endpoints, which are named HOST.railN. */
	struct name_set hosts;
	struct rails rails; /* each host's endpoints */
	uint32_t nr_loose; /* hosts that were left out */
};

/*
 * Fits the graph to a fat-tree, or only the job's part if the whole does not fit. Small subtrees
 * are padded to the size of the largest: @endpoints names every endpoint, with NULL for padding.
 * All three results start zeroed, and stay so on failure.
 */
int graph_fit(struct topo *topo, struct names *endpoints, struct tree_details *details,
	      const struct switch_graph *graph, const struct fit_request *request,
	      struct error *err);
void tree_details_free(struct tree_details *details);

#endif
