// SPDX-License-Identifier: GPL-2.0-only
/* Asks every host of a job about its rails, over each rail in turn until one gets through. */
#include <errno.h>

#include "agent/exchange.h"
#include "agent/rail.h"
#include "lib/loop.h"
#include "lib/text.h"

#define MAX_ASKS 64
#define ASK_TIMEOUT (3 * USEC_PER_SEC)
#define MIN_TRIES 3

struct ask {
	struct rail_poll *poll;
	struct member *member; /* stands for its host; NULL if the slot is free */
	struct stream *stream;
	unsigned int tries;
};

struct rail_poll {
	struct job *job;
	size_t next; /* member */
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

static void ask_heard(void *context, struct stream *stream, json_t *reply)
{
	json_t *rows = json_object_get(reply, "result");
	struct ask *ask = context;

	stream_finish(stream);
	host_set_state(ask->member, json_array_size(rows) ? RAIL_ABSENT : RAIL_UNKNOWN);
	for (size_t i = 0; i < json_array_size(rows); i++)
		ask_take_row(ask, json_array_get(rows, i));
}

static void ask_advance(struct ask *ask);

static void ask_ended(void *context, struct stream *stream, int error)
{
	struct ask *ask = context;

	ask->stream = NULL;
	if (error == ECONNREFUSED || error == EKEYREJECTED || exchange_was_dropped(error))
		host_set_state(ask->member, RAIL_UNKNOWN);
	if (ask->member->state != RAIL_SILENT)
		ask->member = NULL;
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

		if (!ask->member || ask->tries >= MAX(job->locals.n, MIN_TRIES)) {
			ask->member = poll_next_host(ask->poll);
			ask->tries = 0;
		}
		if (!ask->member)
			return;
		device = member_way(ask->member, ask->tries++, &to);
		ask->stream =
			exchange_ask(device, to, json_pack("{s[] ss}", "peers", "rails", job->name),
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

void rail_poll_free(struct job *job)
{
	for (size_t i = 0; job->poll && i < MAX_ASKS; i++)
		stream_close(job->poll->asks[i].stream);
	free(job->poll);
	job->poll = NULL;
}
