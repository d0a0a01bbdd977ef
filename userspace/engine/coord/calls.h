/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_CALLS_H
#define ROCEMP_ENGINE_COORD_CALLS_H

#include "engine/state/job.h"

/* A report has a claim and a list of neighbours. */
#define CALL_MAX_REQUEST (2 << 20)
#define CALL_MAX_REPLY (4 << 20)
#define CALL_TIMEOUT (4 * USEC_PER_SEC)

/*
 * The one way of asking other agents. A call is idle, waits for its time, waits for its caller to
 * have room, or is open. It ends in one callback, which never comes from within call_make().
 */
struct agent_call {
	struct caller *caller; /* NULL while it is idle */
	struct addr local, host;
	json_t *request;
	uint64_t timeout_us; /* 0 for CALL_TIMEOUT */
	/* As in struct call_config. ENODEV: our own device has gone. The call is idle again. */
	void (*ended)(struct agent_call *call, json_t *result, int error);
	uint64_t due;
	struct call *open;
	TAILQ_ENTRY(agent_call) waiting;
	LIST_ENTRY(agent_call) of_device;
};

/* Each piece of work has its own, so that hosts which do not answer hold up no other. */
struct caller {
	struct engine *engine;
	struct timer timer;
	uint32_t nr_open;
	TAILQ_HEAD(call_queue, agent_call) waiting; /* in the order in which they are due */
};

void caller_init(struct caller *caller, struct engine *engine);
/* Its calls must all be idle. */
void caller_free(struct caller *caller);

/* Sets its two addresses to the @n-th way to reach the agent of @member. */
void call_aim(struct agent_call *call, const struct member *member, unsigned int n);
/* Takes @request. The caller has set the addresses and ended(). It is sent after @delay_us. */
void call_make(struct agent_call *call, struct caller *caller, json_t *request, uint64_t delay_us);
/* Makes it idle, with no callback. */
void call_drop(struct agent_call *call);
/* The device is about to close. Its calls are made again, from whichever has their address. */
void calls_leave(struct device *device);
/* Why an agent gave nothing, in words; NULL if another try may do better. */
const char *call_failure(int error);

static inline bool call_is_idle(const struct agent_call *call)
{
	return !call->caller;
}

#endif
