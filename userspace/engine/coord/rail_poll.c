// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asks every host of a job about its rails, over each rail in turn until one gets through. A host
 * whose agent tells nothing is called on every rail, since its kernel answers on those that work.
 */
#include "engine/coord/rail_poll.h"

#include <errno.h>

#include "engine/coord/calls.h"

#define MIN_TRIES 3

struct ask {
	struct agent_call call;
	struct member *member; /* stands for its host */
	unsigned int tries;
	bool reached; /* on some rail, though its agent told nothing */
};

struct rail_poll {
	struct caller caller;
	struct ask asks[]; /* one for each member, of which only a host's first is used */
};

json_t *rails_pack(const struct engine *engine, const struct job *job)
{
	struct intern silent = INTERN_INIT(struct addr);
	json_t *rows = json_array(), *result;

	vec_for_each(device, &engine->devices) {
		const struct addr *locals[] = { &(*device)->nic.addr4, &(*device)->nic.addr6 };
		const char *state = rail_state_names[rail_view(*device, job, &silent).state];

		for (size_t i = 0; i < ARRAY_SIZE(locals); i++)
			if (!addr_is_none(locals[i]))
				json_array_append_new(rows, json_pack("{so ss}", "address",
								      addr_json(locals[i]), "state",
								      state));
	}
	result = json_pack("{so so}", "rails", rows, "silent",
			   addrs_json(silent.n ? intern_key(&silent, 0) : NULL, silent.n));
	intern_free(&silent);
	return result;
}

static void host_set_state(const struct member *member, enum rail_state state)
{
	for (uint32_t rail = 0; rail < member->job->rails.nr_rails; rail++)
		if (member_on_rail(member, rail))
			member_on_rail(member, rail)->state = state;
}

static void ask_take_row(const struct ask *ask, const json_t *row)
{
	const char *name = json_string_value(json_object_get(row, "state")) ?: "";
	struct member *member = NULL;
	struct addr addr;

	if (addr_from_json(&addr, json_object_get(row, "address")))
		member = job_member(ask->member->job, &addr);
	if (!member || member->rank != ask->member->rank)
		return;
	for (member->state = NR_RAIL_STATES - 1; member->state; member->state--)
		if (!strcmp(name, rail_state_names[member->state]))
			break;
}

static void job_mark_silent(const struct job *job, const struct addr *addr)
{
	struct member *member = job_member(job, addr);

	if (member)
		member->silent = true;
}

static void ask_take(const struct ask *ask, const json_t *result)
{
	const json_t *rows = json_object_get(result, "rails");
	const json_t *silent = json_object_get(result, "silent");
	struct addr addr;

	host_set_state(ask->member, RAIL_ABSENT);
	for (size_t i = 0; i < json_array_size(rows); i++)
		ask_take_row(ask, json_array_get(rows, i));
	for (size_t i = 0; i < json_array_size(silent); i++)
		if (addr_from_json(&addr, json_array_get(silent, i)))
			job_mark_silent(ask->member->job, &addr);
}

/* Gives false if no rail of the host is left to try. */
static bool ask_again(struct ask *ask)
{
	struct job *job = ask->member->job;
	size_t max_tries = ask->reached ? MIN_TRIES * job->locals.n : MAX(job->locals.n, MIN_TRIES);

	while (ask->tries < max_tries) {
		call_aim(&ask->call, ask->member, ask->tries++);
		if (job_member(job, &ask->call.host)->state != RAIL_SILENT)
			continue;
		call_make(&ask->call, &job->poll->caller,
			  json_pack("{ss}", "rails", job->spec.name), 0);
		return true;
	}
	return false;
}

static void ask_ended(struct agent_call *call, json_t *result, int error)
{
	struct ask *ask = container_of(call, struct ask, call);
	struct job *job = ask->member->job;

	if (json_array_size(json_object_get(result, "rails"))) {
		ask_take(ask, result);
	} else if (error == EACCES || error == EADDRINUSE) {
		/* A call that this host cannot make says nothing against the other. */
		host_set_state(ask->member, RAIL_UNKNOWN);
	} else {
		if (call_failure(error) || error == ENODATA || error == ECONNRESET) {
			job_member(job, &call->host)->state = RAIL_UNKNOWN;
			ask->reached = true;
		}
		if (ask_again(ask))
			return;
	}
	job->nr_polling--;
}

static void poll_start_host(struct job *job, struct member *member)
{
	struct ask *ask = &job->poll->asks[member - job->members.at];
	bool ours = false;

	for (uint32_t rail = 0; rail < job->rails.nr_rails; rail++) {
		const struct member *sibling = member_on_rail(member, rail);

		if (sibling && rail < member->rail)
			return;
		ours |= sibling && sibling->device;
	}
	host_set_state(member, ours ? RAIL_ABSENT : RAIL_SILENT);
	*ask = (struct ask){ .call.ended = ask_ended, .member = member };
	job->nr_polling += !ours && ask_again(ask);
}

static void poll_start(struct job *job)
{
	struct intern silent = INTERN_INIT(struct addr);

	rail_poll_close(job);
	job->poll = xcalloc(1, sizeof(*job->poll) + job->members.n * sizeof(struct ask));
	caller_init(&job->poll->caller, job->engine);
	vec_for_each(member, &job->members) {
		member->silent = false;
		poll_start_host(job, member);
	}
	vec_for_each(local, &job->locals)
		rail_view((*local)->device, job, &silent);
	for (uint32_t i = 0; i < silent.n; i++)
		job_mark_silent(job, intern_key(&silent, i));
	intern_free(&silent);
}

int handle_rail_poll(struct request *request)
{
	struct job *job;

	if (request_job(request, &job))
		return -1;
	if (job && job->locals.n && !job->nr_polling &&
	    (!job->poll || json_is_true(json_object_get(request->args, "fresh"))))
		poll_start(job);
	return 0;
}

void rail_poll_close(struct job *job)
{
	if (!job->poll)
		return;
	for (size_t i = 0; i < job->members.n; i++)
		call_drop(&job->poll->asks[i].call);
	caller_free(&job->poll->caller);
	free(job->poll);
	job->poll = NULL;
}
