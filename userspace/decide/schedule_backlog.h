/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_DECIDE_SCHEDULE_BACKLOG_H
#define ROCEMP_DECIDE_SCHEDULE_BACKLOG_H

#include "decide/schedule.h"
#include "model/load.h"

struct message {
	uint64_t left;
	struct cut *ends[2]; /* the sender's cut, and the receiver's */
	uint32_t flow;
};

/* The links out of a subtree, or into it. Those of level 0 are the ends of messages. */
struct cut {
	uint64_t left; /* bytes still to cross */
	struct cut *above; /* the cut of the next level, the same way; NULL at the top */
	double capacity; /* in line rates, with one transfer a link */
	uint32_t nr_links; /* the most transfers at once */
	bool down;

	/* For ends: */
	struct {
		struct message **at; /* within the backlog's queues */
		size_t n;
	} queue; /* the unfinished messages, largest first */
	bool is_hub; /* some message has it as the end with more messages, or with as many */

	/* For the strategy at work: */
	struct message *chosen, *via;
	uint64_t visit;
	uint32_t nr_taken;
	double urgency, sent;
};

struct spoke {
	double key; /* what it had left when it was last looked at, which can only have fallen */
	struct cut *end;
};

/*
 * What is left of one phase. Every message has a hub at one end or both, and the other ends are
 * spokes. A round holds no more spokes than there are hubs, so it need only weigh the busiest. That
 * keeps a gather, which has one hub and a round for each message, from taking quadratic time.
 */
struct backlog {
	const struct topo *topo;
	const struct flow *flows;
	struct schedule *schedule;
	struct cut *cuts; /* by topo_cut() */
	VEC(struct cut *) busy; /* the cuts above level 0 that have had bytes left */
	VEC(struct cut *) all_ends;
	VEC(struct cut *) ends; /* for the next round: the unfinished hubs, and one more spoke */
	VEC(struct spoke) spokes; /* the other spokes, in a heap with the busiest first */
	bool by_time; /* an end is as busy as the time that it needs, and not as its bytes */
	struct message **queues;
	VEC(struct message) messages;
	bool *taken; /* by link, in the round being made */
};

/* A message with its route, for the next round. */
struct pick {
	struct message *message;
	struct route route;
	double rate; /* its slowest link's share of line rate, at most 1 */
	uint64_t bytes;
};

struct picks {
	struct pick *at;
	size_t n, cap;
};

/*
 * Walks the cuts that a message crosses, in pairs: @out of the sender's subtree, @in to the other.
 */
#define message_for_each_cuts(out, in, message)                                                    \
	for (struct cut *out = (message)->ends[0], *in = (message)->ends[1]; out && out + 1 != in; \
	     out = out->above, in = in->above)

static inline struct cut *message_far_end(const struct message *message, const struct cut *end)
{
	return message->ends[!end->down];
}

/* The time that the cut needs, at best. */
static inline double cut_need(const struct cut *cut)
{
	return (double)cut->left / cut->capacity;
}

void backlog_init(struct backlog *backlog, const struct traffic *traffic,
		  struct schedule *schedule);
void backlog_free(struct backlog *backlog);
/* Forgets what was left, and takes on all of @phase. */
void backlog_load(struct backlog *backlog, const struct traffic *traffic, uint32_t phase,
		  bool by_time);
/* The most that one end has left. */
uint64_t backlog_longest_end(const struct backlog *backlog);

/* Finds a route over links that are not taken, the fastest first. */
bool backlog_route(const struct backlog *backlog, struct pick *pick, uint64_t seed);
/* Marks the links of the pick's route, and sets its rate. Gives whether all of them were free. */
bool backlog_take(struct backlog *backlog, struct pick *pick);
void backlog_release(struct backlog *backlog, const struct picks *picks);
/* Appends a round to the schedule, and takes its bytes off the backlog. */
void backlog_send(struct backlog *backlog, const struct picks *picks);

static inline bool backlog_goes_on(const struct backlog *backlog)
{
	return backlog->ends.n && backlog->schedule->transfers.n <= SCHEDULE_MAX_TRANSFERS;
}

/* The strategies. The first is exact, but gives up, with false, if a round cannot be routed. */
bool schedule_by_matching(struct backlog *backlog);
void schedule_by_packing(struct backlog *backlog);

#endif
