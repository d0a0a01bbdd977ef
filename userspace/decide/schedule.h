/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_SCHEDULE_H
#define ROCEMP_DECIDE_SCHEDULE_H

#include "base/error.h"
#include "model/flow.h"

#define SCHEDULE_MAX_MESSAGES (1U << 20)
#define SCHEDULE_MAX_TRANSFERS (1U << 23)

/* All of a message, or a piece. */
struct transfer {
	uint64_t offset, bytes;
	uint32_t message; /* its place among the flows given */
	struct route route;
};

/* Its transfers share no sender, receiver or link. */
struct round {
	uint32_t first, nr_transfers;
	uint64_t length;
};

/* A length is a time, given as the bytes that line rate carries in it. */
struct schedule {
	VEC(struct round) rounds;
	VEC(struct transfer) transfers;
	uint64_t length;
	uint64_t lower_bound; /* no such rounds are shorter in all */
	uint64_t nr_steps; /* the ends, messages and links that its making went over */
};

/* Schedules the phases of @messages in turn. A message to its own sender needs no transfer. */
int schedule_make(struct schedule *schedule, const struct topo *topo, const struct flows *messages,
		  struct error *err);
void schedule_free(struct schedule *schedule);

/*
 * Restates a schedule as flows, a phase for each round, such that no QP carries data in two rounds
 * if it has a choice of routes. A plan with fixed QPs can then route each round by itself.
 */
int schedule_to_flows(struct flows *flows, const struct schedule *schedule, const struct topo *topo,
		      const struct flows *messages, struct error *err);

#endif
