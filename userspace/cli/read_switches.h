/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_READ_SWITCHES_H
#define ROCEMP_CLI_READ_SWITCHES_H

#include "cli/read_names.h"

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

/* The caller frees @graph, on failure too. */
int switches_read(struct switches *graph, const char *path, struct error *err);
void switches_free(struct switches *graph);
/* Fails with the place and the name of @vertex, and then the rest of the sentence. */
int vertex_error(const struct switches *graph, const struct vertex *vertex, struct error *err,
		 const char *fmt, ...) __attribute__((format(printf, 4, 5)));

#endif
