/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_GROUP_LEADER_H
#define ROCEMP_ENGINE_COORD_GROUP_LEADER_H

#include "engine/io.h"

/* The most neighbours that one member may name. */
#define GROUP_MAX_NEIGHBOURS 16384

struct group_leader *group_leader_open(struct io *io);
void group_leader_close(struct group_leader *leader);
/* Whether a member has a QP to @nic. */
bool group_leader_knows(const struct group_leader *leader, const struct addr *nic);
/* Borrows a member's report. Gives the reply, or NULL with @err set. */
json_t *group_leader_answer(struct group_leader *leader, const struct addr *nic, json_t *report,
			    struct error *err);

#endif
