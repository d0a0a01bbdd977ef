// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/calls.h"

#include <errno.h>

#define MAX_OPEN 64
/* While too many calls to one host are open. */
#define BUSY_GAP (100 * USEC_PER_MSEC)

static void caller_wake(struct caller *caller)
{
	const struct agent_call *first = TAILQ_FIRST(&caller->waiting);
	uint64_t now = io_now(caller->engine->io);

	if (first && caller->nr_open < MAX_OPEN)
		timer_hasten(&caller->timer, MAX(first->due, now) - now);
}

static void call_enqueue(struct agent_call *call, uint64_t delay_us)
{
	struct caller *caller = call->caller;
	struct agent_call *before = TAILQ_LAST(&caller->waiting, call_queue);

	call->due = io_now(caller->engine->io) + delay_us;
	while (before && before->due > call->due)
		before = TAILQ_PREV(before, call_queue, waiting);
	if (before)
		TAILQ_INSERT_AFTER(&caller->waiting, before, call, waiting);
	else
		TAILQ_INSERT_HEAD(&caller->waiting, call, waiting);
	caller_wake(caller);
}

static void call_close(struct agent_call *call)
{
	LIST_REMOVE(call, of_device);
	call->open = NULL;
	call->caller->nr_open--;
	caller_wake(call->caller);
}

static void call_rest(struct agent_call *call)
{
	json_decref(call->request);
	call->request = NULL;
	call->caller = NULL;
}

static void call_heard(void *context, json_t *result, int error)
{
	struct agent_call *call = context;

	call_close(call);
	call_rest(call);
	call->ended(call, result, error);
}

static void call_send(struct agent_call *call)
{
	struct device *device = engine_device(call->caller->engine, &call->local);
	struct call_config config = { device ? &device->nic : NULL,	call->host, CALL_MAX_REPLY,
				      call->timeout_us ?: CALL_TIMEOUT, call_heard, call };
	int error = ENODEV;

	if (device)
		call->open = device->io->ops->call_open(device->io, &config,
							json_copy(call->request), &error);
	if (call->open) {
		call->caller->nr_open++;
		LIST_INSERT_HEAD(&device->calls, call, of_device);
	} else if (error == EAGAIN) {
		call_enqueue(call, BUSY_GAP);
	} else {
		call_rest(call);
		call->ended(call, NULL, error);
	}
}

/* One call at a time, because its callback may free the caller. */
static void caller_due(void *context)
{
	struct caller *caller = context;
	struct agent_call *call = TAILQ_FIRST(&caller->waiting);
	bool due = call && caller->nr_open < MAX_OPEN && call->due <= io_now(caller->engine->io);

	if (due)
		TAILQ_REMOVE(&caller->waiting, call, waiting);
	caller_wake(caller);
	if (due)
		call_send(call);
}

void caller_init(struct caller *caller, struct engine *engine)
{
	*caller = (struct caller){ .engine = engine };
	TAILQ_INIT(&caller->waiting);
	timer_init(&caller->timer, engine->io, caller_due, caller);
}

void caller_free(struct caller *caller)
{
	timer_free(&caller->timer);
}

void call_aim(struct agent_call *call, const struct member *member, unsigned int n)
{
	const struct job *job = member->job;
	size_t first = 0;

	call->local = job->locals.at[0]->addr;
	call->host = member->addr;
	while (first + 1 < job->locals.n && job->locals.at[first]->rail != member->rail)
		first++;
	for (size_t i = 0; i < job->locals.n; i++) {
		const struct member *local = job->locals.at[(first + n + i) % job->locals.n];

		if (member_on_rail(member, local->rail)) {
			call->local = local->addr;
			call->host = member_on_rail(member, local->rail)->addr;
			return;
		}
	}
}

void call_make(struct agent_call *call, struct caller *caller, json_t *request, uint64_t delay_us)
{
	call->caller = caller;
	call->request = request;
	call_enqueue(call, delay_us);
}

void call_drop(struct agent_call *call)
{
	if (call_is_idle(call))
		return;
	if (call->open) {
		call->caller->engine->io->ops->call_cancel(call->open);
		call_close(call);
	} else {
		TAILQ_REMOVE(&call->caller->waiting, call, waiting);
	}
	call_rest(call);
}

void calls_leave(struct device *device)
{
	for (struct agent_call *call; (call = LIST_FIRST(&device->calls));) {
		device->io->ops->call_cancel(call->open);
		call_close(call);
		call_enqueue(call, 0);
	}
}

const char *call_failure(int error)
{
	switch (error) {
	case 0:
		return "its agent refused the request";
	case ECONNREFUSED:
		return "it runs no agent";
	case EACCES:
		return "this agent needs CAP_NET_BIND_SERVICE or a key to call it";
	case EKEYREJECTED:
		return "its agent lacks our key";
	case EBADMSG:
		return "its agent's reply is malformed";
	case EPROTO:
		return "its agent speaks another version";
	case ENODEV:
		return "the device that reached it has gone";
	default:
		return NULL;
	}
}
