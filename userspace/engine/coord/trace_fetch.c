// SPDX-License-Identifier: GPL-2.0-only
/*
 * Collects the traces of a job's other hosts. Each is asked once at the start, which says that we
 * have the job, and again once our own traces have ended, until it has told all or is given up. A
 * host that is given up is asked ever more seldom, and afresh as soon as it calls.
 */
#include "engine/coord/trace_fetch.h"

#include <errno.h>

#include "engine/coord/calls.h"
#include "formats/paths_record.h"

/* Each try has a new source port, and so another chance of a live path. */
#define FETCH_TRIES 3
/* Beside a dead link many connections are never made, so one such try becomes several short ones.
 */
#define HASTY_TRIES 8
#define POLL_GAP USEC_PER_SEC
/* A host that finishes tracing calls the others, so they seldom need to ask it again. */
#define TRACING_GAP (15 * USEC_PER_SEC)
/* Its call is followed up at once, but no host may have us call it without a pause. */
#define NEWS_GAP (100 * USEC_PER_MSEC)
/* Hosts that are told of a job together get it within this time of each other. */
#define JOIN_GRACE (3 * USEC_PER_SEC)
#define STALL_LIMIT (300 * USEC_PER_SEC)
#define ABSENT_GAP_MAX (600 * USEC_PER_SEC)

struct source {
	struct agent_call call;
	struct member *member;
	bool asked, must_tell, is_slow;
	bool knows_traced; /* we have called it since our own traces ended */
	unsigned int failures, way, nr_hasty;
	uint64_t due, first_asked, heard_at, progress_at;
};

struct trace_fetch {
	struct caller caller;
	struct source sources[]; /* one for each member */
};

void member_choose_way(const struct member *member, unsigned int n, struct agent_call *call)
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

static uint64_t source_now(const struct source *source)
{
	return io_now(source->member->job->engine->io);
}

/* What it told before still counts: the agent may be gone while its plan is in force. */
static void source_give_up(struct source *source, const char *why)
{
	source->failures = MAX(source->failures, FETCH_TRIES);
	source->member->absence = why;
	source->due =
		source_now(source) + MIN(POLL_GAP << MIN(source->failures, 16), ABSENT_GAP_MAX);
	source->progress_at = source->due;
}

static void source_fail(struct source *source, int error)
{
	source->way++;
	/* Our own traces may yet show a dead link to be the cause. */
	if (error == ETIMEDOUT && source->failures && !source->knows_traced &&
	    !source->member->absence)
		return;
	/* A host that was reached may just need longer. */
	if (source->call.timeout_us && error == ENODATA)
		source->is_slow = true;
	if (source->call.timeout_us && (error == ENODATA || error == ETIMEDOUT) &&
	    ++source->nr_hasty % HASTY_TRIES) {
		source->knows_traced = false;
		return;
	}
	source->failures++;
	if (error == ECONNRESET) {
		/*
		 * An agent refuses until it has the job too. It then calls us, so we need not poll.
		 */
		source->due = source->first_asked + JOIN_GRACE;
		if (source_now(source) >= source->due)
			source_give_up(source, "its agent does not have the job");
	} else if (call_failure(error) || source->failures >= FETCH_TRIES) {
		source_give_up(source, call_failure(error) ?: "its agent does not answer");
	}
}

static bool member_take_record(struct member *member, const json_t *record)
{
	struct job *job = member->job;
	const struct member *peer = NULL;
	struct pair *pair = NULL;
	struct paths paths;
	struct addr addr;

	if (addr_from_json(&addr, json_object_get(record, "peer")))
		peer = job_member(job, &addr);
	if (peer)
		pair = job_pair(job, member - job->members.at, peer - job->members.at);
	if (!pair || pair->settled || !paths_unpack(record, &paths))
		return false;
	job_settle(job, pair, &paths, json_is_true(json_object_get(record, "failed")) || !paths.n);
	return true;
}

static void source_heard(struct agent_call *call, json_t *records, int error)
{
	struct source *source = container_of(call, struct source, call);
	struct member *member = source->member;
	uint64_t now = source_now(source);

	job_wake(member->job);
	source->must_tell &= error != 0;
	/* A call that only brought news has cost our plan nothing, but the other host may wait for
	 * it. */
	if (!member->nr_unsettled) {
		if (error == ETIMEDOUT && call->timeout_us && ++source->nr_hasty % HASTY_TRIES)
			source->knows_traced = false;
		return;
	}
	if (!json_is_array(records)) {
		source_fail(source, json_is_false(records) ? ECONNRESET : error);
		return;
	}
	for (size_t i = 0; i < json_array_size(records); i++) {
		if (!member_take_record(member, json_array_get(records, i))) {
			source_fail(source, EBADMSG);
			return;
		}
		source->progress_at = now;
	}
	member->absence = NULL;
	source->failures = 0;
	source->heard_at = now;
	source->due = now + (json_array_size(records) ? POLL_GAP : TRACING_GAP);
	if (now > source->progress_at + STALL_LIMIT)
		source_give_up(source, "its agent never finishes tracing");
}

static bool job_meets_dead_link(const struct job *job)
{
	vec_for_each(local, &job->locals)
		for (uint32_t i = 0; i < (*local)->nr_pairs; i++)
			if ((*local)->pairs[i].paths.dead > 0)
				return true;
	return false;
}

static void source_ask(struct source *source)
{
	struct member *member = source->member;
	struct job *job = member->job;
	json_t *peers = json_array(), *request;

	for (uint32_t i = 0; i < member->nr_pairs && json_array_size(peers) < FETCH_MAX_PEERS; i++)
		if (!member->pairs[i].settled)
			json_array_append_new(
				peers, addr_json(&job->members.at[member->pairs[i].dst].addr));
	if (!source->asked)
		source->progress_at = source_now(source);
	source->first_asked = source->first_asked ?: source_now(source);
	source->asked = true;
	member_choose_way(member, source->way, &source->call);
	source->call.timeout_us =
		!source->is_slow && job_meets_dead_link(job) ? CALL_TIMEOUT / HASTY_TRIES : 0;
	request = json_pack("{so sb}", "peers", peers, "changed", source->must_tell);
	if (!addr_equal(&source->call.host, &member->addr))
		json_object_set_new(request, "source", addr_json(&member->addr));
	call_make(&source->call, &job->fetch->caller, request, 0);
}

static bool source_is_due(const struct source *source, bool traced)
{
	/* Our call tells it that our traces are ready, even if we need nothing more from it. */
	if (traced && !source->knows_traced && !source->member->absence)
		return true;
	/* Its traces take about as long as ours. */
	return source->member->nr_unsettled && source_now(source) >= source->due &&
	       (traced || !source->asked || source->failures);
}

static void source_reset(struct source *source)
{
	struct member *member = source->member;

	call_drop(&source->call);
	source->asked = false;
	source->failures = 0;
	source->due = 0;
	member->absence = NULL;
	member->nr_unsettled = member->nr_pairs;
	for (uint32_t i = 0; i < member->nr_pairs; i++)
		member->pairs[i].settled = false;
	job_wake(member->job);
}

static void fetch_open(struct job *job)
{
	job->fetch = xcalloc(1, sizeof(*job->fetch) + job->members.n * sizeof(struct source));
	caller_init(&job->fetch->caller, job->engine);
	for (size_t i = 0; i < job->members.n; i++)
		job->fetch->sources[i] = (struct source){ .call.ended = source_heard,
							  .member = &job->members.at[i] };
}

void fetch_advance(struct job *job, bool traced, bool moved)
{
	if (job->spec.learned || !job->pairs.n)
		return;
	if (!job->fetch)
		fetch_open(job);
	for (size_t i = 0; i < job->members.n; i++) {
		struct source *source = &job->fetch->sources[i];

		if (source->member->device)
			continue;
		if (moved) {
			source_reset(source);
			source->must_tell = true;
		}
		if (call_is_idle(&source->call) && job->nr_paths <= JOB_MAX_PATHS &&
		    source_is_due(source, traced)) {
			source_ask(source);
			source->knows_traced = traced;
		}
	}
}

void fetch_hear_from(struct job *job, const struct addr *host, bool changed)
{
	const struct member *caller = job->fetch ? job_member(job, host) : NULL;

	for (uint32_t rail = 0; caller && rail < job->rails.nr_rails; rail++) {
		struct member *member = member_on_rail(caller, rail);
		struct source *source;

		if (!member || member->device)
			continue;
		source = &job->fetch->sources[member - job->members.at];
		if (changed || member->absence)
			source_reset(source);
		else
			source->due = MIN(source->due, source->heard_at + NEWS_GAP);
		if (member->nr_unsettled)
			job_wake(job);
	}
}

void fetch_close(struct job *job)
{
	if (!job->fetch)
		return;
	for (size_t i = 0; i < job->members.n; i++)
		call_drop(&job->fetch->sources[i].call);
	caller_free(&job->fetch->caller);
	free(job->fetch);
}
