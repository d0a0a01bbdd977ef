/* SPDX-License-Identifier: GPL-2.0-only */
/* The operator's word that traffic is to keep off some links. It lasts until it is lifted. */
#ifndef ROCEMP_ENGINE_STATE_DRAIN_H
#define ROCEMP_ENGINE_STATE_DRAIN_H

#include "engine/state/state.h"

#define DRAINS_MAX 64
#define DRAIN_MAX_NAME 512
#define DRAIN_MAX_LINKS 16384

struct drain {
	char *name; /* as the operator gave it */
	struct intern links; /* by shared_hop_key(), or by their far end alone */
	struct intern callers; /* the addresses that ordered it, which may therefore lift it */
	struct intern hosts; /* to which this agent has sent it */
};

/* Letter case does not count. Gives NULL if there is none. */
struct drain *drain_find(const struct engine *engine, const char *name);
/* @from is the address before @to, or the NIC's own for a link out of its leaf. */
bool drain_has_link(const struct drain *drain, const struct addr *from, const struct addr *to);
bool drains_have_caller(const struct engine *engine, const struct addr *addr);

/*
 * @record has a "name", and lists of "links", "callers" and "hosts". These add to what a drain of
 * that name has. Both functions store the change and put it in force, or else change nothing.
 */
int drain_add(struct engine *engine, const json_t *record, struct error *err);
int drain_remove(struct engine *engine, const struct drain *drain, struct error *err);

/* Takes over the drains that were stored. */
int drains_load(struct engine *engine, struct error *err);
void drains_free(struct engine *engine);

#endif
