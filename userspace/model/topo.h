/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_TOPO_H
#define ROCEMP_MODEL_TOPO_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

#define TOPO_MAX_HEIGHT 6

/*
 * An extended generalized fat-tree. Level 0 holds the endpoints (NICs), numbered leaf by leaf,
 * and level 1 the leaves. Index l of each array describes the cables from level l to level l + 1.
 */
struct topo {
	unsigned int height;
	uint32_t children[TOPO_MAX_HEIGHT]; /* m: of each node at level l + 1 */
	uint32_t parents[TOPO_MAX_HEIGHT]; /* w: of each node at level l */
	uint32_t lanes[TOPO_MAX_HEIGHT]; /* parallel cables between a child and a parent */
	uint32_t nr_endpoints;
};

/* One way between two endpoints: up to a common ancestor, and down again through the same planes.
 */
struct route {
	uint8_t height; /* the ancestor's level; the arrays are zero from there on */
	uint8_t up_lane[TOPO_MAX_HEIGHT];
	uint8_t down_lane[TOPO_MAX_HEIGHT];
	uint16_t up[TOPO_MAX_HEIGHT]; /* the parent chosen at each level */
};

/* Checks the limits and derives the rest, once the caller has set the height and the arrays. */
int topo_init(struct topo *topo, struct error *err);
int topo_parse(struct topo *topo, const char *spec, struct error *err);
void topo_free(struct topo *topo);

#endif
