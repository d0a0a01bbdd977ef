/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_LEADER_H
#define ROCEMP_ENGINE_COORD_LEADER_H

/* The one agent that holds the leader's key reads every claim, and writes every plan. */

#include "engine/coord/etcd_kv.h"

struct leader_config {
	struct etcd *etcd;
	struct io *io;
	const char *prefix, *name; /* borrowed */
	int64_t lease; /* it writes nothing unless the leader's key still has this one */
};

struct leader *leader_open(const struct leader_config *config);
void leader_close(struct leader *leader);
/* How long its last plan took to make, in microseconds. */
uint64_t leader_plan_time(const struct leader *leader);
/* The value of the leader's key. Takes @plan, which may be NULL. */
json_t *leader_record(const char *name, json_t *plan);

#endif
