/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the links that an operator's names stand for, and whether traffic can do without them. */
#ifndef ROCEMP_MODEL_FABRIC_SELECT_H
#define ROCEMP_MODEL_FABRIC_SELECT_H

#include "model/fabric_map.h"

struct selection {
	const struct fabric_map *map;
	bool *links, *nodes; /* one for each of the map's */
	/* The links as every host can tell them: by shared_hop_key(), or by their far end alone. */
	struct intern keys;
};

void selection_init(struct selection *selection, const struct fabric_map *map);
void selection_free(struct selection *selection);

/*
 * Adds both directions of each cable that @name stands for. That is a switch, by a name or any of
 * its addresses; SWITCH:PORT; or SWITCH,SWITCH for the cables between two.
 */
int selection_add(struct selection *selection, const char *name, struct error *err);
/* Completes the keys. Fails if hosts would be cut off, or if a cable's other direction is in doubt.
 */
int selection_finish(struct selection *selection, struct error *err);

#endif
