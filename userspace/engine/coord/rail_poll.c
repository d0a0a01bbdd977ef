// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asks every host of a job about its rails, over each rail in turn until one gets through. A host
 * whose agent tells nothing is called on every rail, since its kernel answers on those that work.
 */
#include <errno.h>

#include "engine/coord/exchange.h"
#include "engine/state/rail.h"
#include "linux/loop.h"
#include "base/text.h"

#define MAX_ASKS 64
#define ASK_TIMEOUT (3 * USEC_PER_SEC)
#define MIN_TRIES 3

struct ask {
	struct rail_poll *poll;
	struct member *member; /* stands for its host; NULL if the slot is free */
	struct stream *stream;
	struct member *called; /* the NIC of that host that @stream leads to */
	unsigned int tries;
	bool reached; /* on some rail, though its agent told nothing */
};

struct rail_poll {
	struct job *job;
	size_t next; /* member */
	struct intern silent; /* members that no longer answer the probes of some host */
	struct ask asks[MAX_ASKS];
};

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
		member = job_member(ask->poll->job, &addr);
	if (!member || member->rank != ask->member->rank)
		return;
	for (member->state = NR_RAIL_STATES - 1; member->state; member->state--)
		if (!strcmp(name, rail_state_names[member->state]))
			break;
}

static void ask_take_silent(const struct ask *ask, const json_t *list)
{
	struct addr addr;

	for (size_t i = 0; i < json_array_size(list); i++)
		if (addr_from_json(&addr, json_array_get(list, i)) &&
		    job_member(ask->poll->job, &addr))
			intern_add(&ask->poll->silent, &addr);
}

static void ask_heard(void *context, struct stream *stream, json_t *reply)
{
	json_t *result = json_object_get(reply, "result"), *rows = json_object_get(result, "rails");
	struct ask *ask = context;

	stream_finish(stream);
	if (!json_array_size(rows))
		return;
	host_set_state(ask->member, RAIL_ABSENT);
	for (size_t i = 0; i < json_array_size(rows); i++)
		ask_take_row(ask, json_array_get(rows, i));
	ask_take_silent(ask, json_object_get(result, "silent"));
	ask->member = NULL;
}

static void ask_advance(struct ask *ask);

static void ask_ended(void *context, struct stream *stream, int error)
{
	bool reached = !error || error == ECONNREFUSED || error == EKEYREJECTED ||
		       error == ENODATA || exchange_was_dropped(error);
	struct ask *ask = context;

	ask->stream = NULL;
	if (ask->member && reached) {
		ask->called->state = RAIL_UNKNOWN;
		ask->reached = true;
	}
	ask_advance(ask);
}

static struct member *poll_next_host(struct rail_poll *poll)
{
	while (poll->next < poll->job->members.n) {
		struct member *member = &poll->job->members.at[poll->next++];
		bool ours = false, first = true;

		for (uint32_t rail = 0; rail < poll->job->rails.nr_rails; rail++) {
			const struct member *sibling = member_on_rail(member, rail);

			ours |= sibling && sibling->device;
			first &= !sibling || rail >= member->rail;
		}
		if (first)
			host_set_state(member, ours ? RAIL_ABSENT : RAIL_SILENT);
		if (first && !ours)
			return member;
	}
	return NULL;
}

static void ask_advance(struct ask *ask)
{
	static const struct stream_config config = {
		.max_message = EXCHANGE_MAX_REQUEST,
		.timeout = ASK_TIMEOUT,
		.heard = ask_heard,
		.ended = ask_ended,
	};
	struct job *job = ask->poll->job;

	while (!ask->stream) {
		const struct addr *to;
		struct device *device;
		size_t max_tries =
			ask->reached ? MIN_TRIES * job->locals.n : MAX(job->locals.n, MIN_TRIES);

		if (!ask->member || ask->tries >= max_tries)
			*ask = (struct ask){ ask->poll, .member = poll_next_host(ask->poll) };
		if (!ask->member)
			return;
		device = member_way(ask->member, ask->tries++, &to);
		ask->called = job_member(job, to);
		if (ask->called->state != RAIL_SILENT)
			continue;
		ask->stream = exchange_ask(device, to, json_pack("{ss}", "rails", job->name),
					   &config, ask);
		/* A call that this host cannot make says nothing against the other. */
		if (!ask->stream && (errno == EACCES || errno == EAGAIN || errno == EADDRINUSE)) {
			host_set_state(ask->member, RAIL_UNKNOWN);
			ask->member = NULL;
		}
	}
}

void rail_poll_start(struct job *job)
{
	if (rail_poll_is_running(job) || !job->locals.n)
		return;
	rail_poll_free(job);
	job->poll = xcalloc(1, sizeof(*job->poll));
	job->poll->job = job;
	job->poll->silent = INTERN_INIT(struct addr);
	vec_for_each(member, &job->locals)
		rail_view((*member)->device, job, &job->poll->silent);
	for (struct ask *ask = job->poll->asks; ask < job->poll->asks + MAX_ASKS; ask++) {
		ask->poll = job->poll;
		ask_advance(ask);
	}
}

bool rail_poll_is_running(const struct job *job)
{
	for (size_t i = 0; job->poll && i < MAX_ASKS; i++)
		if (job->poll->asks[i].stream)
			return true;
	return false;
}

enum rail_state rail_poll_state(const struct member *member)
{
	struct rail_poll *poll = member->job->poll;
	struct intern silent = INTERN_INIT(struct addr);
	enum rail_state state = member->device ?
					rail_view(member->device, member->job, &silent).state :
					member->state;

	intern_free(&silent);
	/* Its silence is the rail's fault only if it has an agent to answer. */
	if (poll && state != RAIL_UNKNOWN &&
	    intern_find(&poll->silent, &member->addr) != INTERN_NONE)
		return MAX(state, RAIL_CUT_OFF);
	return state;
}

void rail_poll_free(struct job *job)
{
	if (!job->poll)
		return;
	for (size_t i = 0; i < MAX_ASKS; i++)
		stream_close(job->poll->asks[i].stream);
	intern_free(&job->poll->silent);
	free(job->poll);
	job->poll = NULL;
}
