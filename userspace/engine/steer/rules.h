/* SPDX-License-Identifier: GPL-2.0-only */
/* Asks the resolver about each peer of a device, and puts its answers in force. */
#ifndef ROCEMP_ENGINE_STEER_RULES_H
#define ROCEMP_ENGINE_STEER_RULES_H

#include "linux/agent.h"
#include "decide/resolve.h"
#include "base/intern.h"

struct slot;

struct peer_rule {
	struct addr peer;
	struct resolution resolution;
	uint64_t plan_id; /* changes with its pin or placements; 0 if it has neither */
	double load; /* that the plan expects on its busiest link */
	bool new_only;
	/* These hold only until a job changes, so the table in force has none. */
	const struct job *job; /* whose placements count */
	const struct slot *slots;
	uint32_t nr_slots;
};

struct rule_table {
	struct intern peers;
	VEC(struct peer_rule) list;
};

void rules_resolve(struct rule_table *table, const struct device *device);
void rules_free(struct rule_table *table);
/* Gives NULL if nothing is known of the peer. */
struct peer_rule *rules_find(const struct rule_table *table, const struct addr *peer);

/* Changes nothing if the actuator refuses. */
int rules_apply(struct device *device, struct error *err);
/* Something that the resolver looks at has changed. The rules follow soon. */
void rules_outdate(struct device *device);
/* The handler of the device's timer for that. */
int rules_due(sd_event_source *timer, uint64_t usec, void *context);

#endif
