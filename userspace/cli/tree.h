/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_CLI_TREE_H
#define ROCEMP_CLI_TREE_H

#include "cli/cli.h"
#include "formats/switch_graph.h"

/* A topology that the user describes, with its hosts' names. Zero it before the first option. */
struct tree {
	const char *spec, *names_path, *slurm_path, *spines;
	struct topo topo;
	/* One an endpoint, NULL where a port has no host; empty if hosts have only numbers. */
	struct names names;
	struct name_set known;
	VEC(uint32_t) endpoints; /* of the names in @known */
	struct tree_details details; /* empty unless it is Slurm's */
};

enum {
	TREE_TOPOLOGY = 256,
	TREE_NAMES,
	TREE_SLURM,
	TREE_SPINES,
	TREE_LAST_OPTION
};

/* clang-format off */
#define TREE_OPTIONS						\
	{ "topology", required_argument, NULL, TREE_TOPOLOGY },	\
	{ "names", required_argument, NULL, TREE_NAMES },	\
	{ "slurm", required_argument, NULL, TREE_SLURM },	\
	{ "spines", required_argument, NULL, TREE_SPINES }
/* clang-format on */

#define TREE_HELP                                                                           \
	"TREE is one of:\n"                                                                 \
	"  --topology SPEC   xgft(H;M1,...;W1,...), leaf-spine(LEAVES,HOSTS,SPINES),\n"     \
	"                    k-ary(K,H) or fat-tree(PORTS), then any of\n"                  \
	"                    +rails(R,leaf|pod|core|planes),\n"                             \
	"                    +missing(s1.0-s2.3,...) and +speed(0.5;s2.1,...)\n"            \
	"    --names FILE    its hosts' names, leaf by leaf; without it they are numbers\n" \
	"  --slurm FILE      a Slurm topology.conf or topology.yaml\n"                      \
	"    --spines N,...  the parents of a switch at each level, from the leaves up\n"

/* Takes optarg if @option is one of TREE_OPTIONS. */
void tree_option(struct tree *tree, int option);
/* Loads a tree to look at, which leaves out the hosts of a Slurm file that hang loose. */
int tree_load(struct tree *tree, struct error *err);
/* Loads a tree that has the hosts of @job, or all of its hosts if that is NULL. */
int tree_load_for(struct tree *tree, const struct names *job, struct error *err);
/* Also after a failure. */
void tree_free(struct tree *tree);
/* Removes the cables of subtrees with no host. No route uses them, but a picture would. */
void tree_drop_padding(struct tree *tree);

/* Finds a host by its name or, in a tree with no names, by "17" or "h17". */
int tree_find(const struct tree *tree, const char *host, uint32_t *endpoint, struct error *err);
/*
 * Gives true if the tree's hosts have several ports and all of @names are such hosts. @rails then
 * has the ports of each name in turn; free @rails->nics.
 */
bool tree_find_rails(const struct tree *tree, const struct names *names, struct rails *rails);
/* Turns the flows' src and dst from indices of @hosts, read from @path, into endpoints. */
int tree_place(const struct tree *tree, struct flows *flows, const struct names *hosts,
	       const char *path, struct error *err);

/* NULL if it has none. */
static inline const char *tree_name(const struct tree *tree, uint32_t endpoint)
{
	return endpoint < tree->names.n ? tree->names.at[endpoint] : NULL;
}

/* The name that a file gives to a node of any level, or NULL. */
static inline const char *tree_node_name(const struct tree *tree, unsigned int level, uint32_t node)
{
	const struct names *names = level ? &tree->details.switches[level] : &tree->names;

	return node < names->n ? names->at[node] : NULL;
}

#endif
