/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the claims of many NICs into a plan for each, whether etcd or the agents brought them. */
#ifndef ROCEMP_ENGINE_COORD_PLANNER_H
#define ROCEMP_ENGINE_COORD_PLANNER_H

#include "base/intern.h"
#include "decide/joint.h"
#include "engine/io.h"

#define PLANNER_MAX_NICS 65536

/* A claim does not change while a task has it. */
struct shared_claim {
	struct claim claim;
	int64_t revision;
	unsigned int nr_holders;
};

struct plan_entry {
	struct shared_claim *shared; /* NULL if there is no sound claim */
	json_t *plan; /* the latest, or NULL */
	bool unsent; /* the plan has changed since the owner last cleared this */
	bool frozen; /* its agent has gone, so its QPs stay where they are */
	int64_t lease; /* the owner's own */
};

struct planner {
	/* The owner sets these, and then calls planner_init(). */
	struct io *io;
	enum joint_scope scope;
	void (*planned)(struct planner *planner); /* optional */

	bool stale; /* a claim has changed */
	bool held; /* it starts no plan until this is cleared and it is woken */
	struct intern addrs;
	VEC(struct plan_entry) entries; /* one for each of those */
	json_t *summary; /* of the last plan, or NULL */
	struct joint_survey survey; /* likewise */
	uint32_t nr_unplaced; /* likewise */
	struct error failure; /* empty unless the last attempt failed */
	uint64_t plan_time;

	struct timer timer;
	struct planning *planning; /* or NULL */
	uint64_t rested_at;
	json_int_t nr_moves;
};

void planner_init(struct planner *planner);
void planner_free(struct planner *planner);
void planner_wake(struct planner *planner);

/* Both give NULL if there is none, or no room. An entry is valid until the planner next runs. */
struct plan_entry *planner_find(const struct planner *planner, const struct addr *nic);
struct plan_entry *planner_add(struct planner *planner, const struct addr *nic);
/* Gives false, and drops the entry's claim, if @record is malformed or NULL. */
bool planner_take_claim(struct planner *planner, struct plan_entry *entry, const struct addr *nic,
			json_t *record, int64_t revision);

#endif
