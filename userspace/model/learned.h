/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_LEARNED_H
#define ROCEMP_MODEL_LEARNED_H

#include "base/intern.h"
#include "base/util.h"
#include "model/path.h"

/* What host @src traced towards host @dst. */
struct pair_paths {
	uint32_t src, dst;
	const struct paths *paths;
	/* Set by learned_init(): one a path, or NULL if the paths fit no fat-tree. */
	const struct route *routes;
};

/* Where a traced link lies in the tree, and how it shows in a trace. */
struct learned_link {
	uint32_t link;
	struct addr from; /* an address of the switch that it leaves */
	struct addr to; /* the address that answers at its far end */
};

/*
 * The fat-tree that a set of traces implies. Two routes share a link in the tree just where their
 * paths do in the fabric. The tree may have more hosts, switches and cables than were seen.
 */
struct learned {
	struct topo topo;
	uint32_t *endpoints; /* one a host; hosts keep their order within each subtree */
	/* Some tier's switches cannot be told apart across subtrees, so routes may share more. */
	bool ambiguous;
	struct route *routes;
	VEC(struct learned_link) links; /* between switches */
};

/*
 * A pure function of its arguments. @salt changes how equivalent switches are numbered, for hosts
 * that cannot compare notes and should not all pick the same one.
 */
int learned_init(struct learned *learned, struct pair_paths *traced, size_t nr_traced,
		 uint32_t nr_hosts, uint32_t salt, struct error *err);
void learned_free(struct learned *learned);

#endif
