// SPDX-License-Identifier: GPL-2.0-only
/* Collects the traces of a job's other hosts. */
#include <errno.h>

#include "engine/coord/exchange.h"
#include "engine/jobs/job.h"
#include "linux/loop.h"
#include "base/text.h"

#define MAX_FETCHES 64
/* Each try has a new source port, and so another chance of a live path. */
#define FETCH_TRIES 3
#define FETCH_TIMEOUT (4 * USEC_PER_SEC)
#define POLL_GAP USEC_PER_SEC
/* A host that finishes tracing calls the others, so they seldom need to ask it again. */
#define TRACING_GAP (15 * USEC_PER_SEC)
/* Hosts that are told of a job together get it within this time of each other. */
#define JOIN_GRACE (3 * USEC_PER_SEC)
#define STALL_LIMIT (300 * USEC_PER_SEC)
#define ABSENT_GAP_MAX (600 * USEC_PER_SEC)

bool pair_is_as_told(const struct pair *pair, const struct paths *paths, bool failed)
{
	return pair->failed == failed && paths_equal(&pair->paths, paths) &&
	       paths_equally_fast(&pair->paths, paths) &&
	       paths_are_partial(&pair->paths) == paths_are_partial(paths);
}

static bool pair_differs(const struct pair *pair, const struct paths *paths, bool failed)
{
	if (!pair_is_as_told(pair, paths, failed))
		return true;
	return paths->ports && paths->n &&
	       memcmp(pair->paths.ports, paths->ports, paths->n * sizeof(*paths->ports)) != 0;
}

void job_settle(struct job *job, struct pair *pair, struct paths *paths, bool failed)
{
	job->dirty |= pair_differs(pair, paths, failed);
	job->members.at[pair->src].nr_unsettled -= !pair->settled;
	job->nr_paths += paths->n;
	job->nr_paths -= pair->paths.n;
	paths_free(&pair->paths);
	pair->paths = *paths;
	pair->failed = failed;
	pair->settled = true;
}

/* What it told before still counts: the agent may be gone while its plan is in force. */
static void member_give_up(struct member *member, const char *why)
{
	member->failures = MAX(member->failures, FETCH_TRIES);
	member->absence = why;
	member->due = loop_now() + MIN(POLL_GAP << MIN(member->failures, 16), ABSENT_GAP_MAX);
	member->progress_at = member->due;
}

/* An agent refuses until it has the job too. It then calls us, so there is no need to poll it. */
static void member_refused(struct member *member)
{
	member->due = member->first_asked + JOIN_GRACE;
	if (loop_now() >= member->due)
		member_give_up(member, "its agent does not have the job");
}

static void member_fail(struct member *member, int error)
{
	/* A call that only brought news has cost the plan nothing. */
	if (!member->nr_unsettled)
		return;
	member->failures++;
	member->way++;
	if (error == ECONNREFUSED)
		member_give_up(member, "it runs no agent");
	else if (exchange_was_dropped(error))
		member_refused(member);
	else if (error == EACCES)
		member_give_up(member, "this agent needs CAP_NET_BIND_SERVICE or a key to call it");
	else if (error == EKEYREJECTED)
		member_give_up(member, "its agent lacks our key");
	else if (error == EBADMSG || error == EMSGSIZE)
		member_give_up(member, "its agent's reply is malformed");
	else if (member->failures >= FETCH_TRIES)
		member_give_up(member, "its agent does not answer");
}

static bool member_take_record(struct member *member, const json_t *record)
{
	struct job *job = member->job;
	const struct member *peer;
	struct pair *pair;
	struct paths paths;
	struct addr addr;
	bool failed;

	if (!exchange_unpack_trace(record, &addr, &paths, &failed))
		return false;
	peer = job_member(job, &addr);
	pair = peer ? job_pair(job, member - job->members.at, peer - job->members.at) : NULL;
	if (!pair || pair->settled) {
		paths_free(&paths);
		return false;
	}
	job_settle(job, pair, &paths, failed);
	return true;
}

static void member_heard(void *context, struct stream *stream, json_t *reply)
{
	json_t *records = json_object_get(reply, "result");
	struct member *member = context;
	uint64_t now = loop_now();

	stream_finish(stream);
	member->must_tell = false;
	if (!member->nr_unsettled)
		return;
	if (json_integer_value(json_object_get(reply, "version")) != EXCHANGE_VERSION) {
		member_give_up(member, "its agent speaks another version");
		return;
	}
	if (json_is_false(records)) {
		member_fail(member, ECONNRESET);
		return;
	}
	if (!json_is_array(records)) {
		member_give_up(member, "its agent refused the request");
		return;
	}
	for (size_t i = 0; i < json_array_size(records); i++) {
		if (!member_take_record(member, json_array_get(records, i))) {
			member_fail(member, EBADMSG);
			return;
		}
		member->progress_at = now;
	}
	member->absence = NULL;
	member->failures = 0;
	member->heard_at = now;
	member->due = now + (json_array_size(records) ? POLL_GAP : TRACING_GAP);
	if (now > member->progress_at + STALL_LIMIT)
		member_give_up(member, "its agent never finishes tracing");
}

static void member_ended(void *context, struct stream *stream, int error)
{
	struct member *member = context;

	member->fetch = NULL;
	member->job->nr_fetches--;
	if (error)
		member_fail(member, error);
	job_wake(member->job);
}

static void member_ask(struct member *member)
{
	static const struct stream_config config = {
		.max_message = EXCHANGE_MAX_REPLY,
		.timeout = FETCH_TIMEOUT,
		.heard = member_heard,
		.ended = member_ended,
	};
	struct job *job = member->job;
	json_t *peers = json_array(), *request;
	const struct addr *to;
	struct device *device = member_way(member, member->way, &to);

	for (uint32_t i = 0; i < member->nr_pairs && json_array_size(peers) < EXCHANGE_MAX_PEERS;
	     i++)
		if (!member->pairs[i].settled)
			json_array_append_new(
				peers, addr_json(&job->members.at[member->pairs[i].dst].addr));
	if (!member->asked)
		member->progress_at = loop_now();
	member->first_asked = member->first_asked ?: loop_now();
	member->asked = true;
	request = json_pack("{so sb so*}", "peers", peers, "changed", member->must_tell, "source",
			    to == &member->addr ? NULL : addr_json(&member->addr));
	member->fetch = exchange_ask(device, to, request, &config, member);
	if (member->fetch)
		job->nr_fetches++;
	else if (errno != EAGAIN)
		member_fail(member, errno);
}

static bool member_is_due(const struct member *member, bool traced, uint64_t now)
{
	/* Our call tells it that our traces are ready, even if we need nothing more from it. */
	if (traced && !member->knows_traced && !member->absence)
		return true;
	/* The first request says that we have the job. Its traces take about as long as ours. */
	return member->nr_unsettled && now >= member->due &&
	       (traced || !member->asked || member->failures);
}

bool job_fetch(struct job *job, bool traced)
{
	uint64_t now = loop_now();
	bool done = true;

	if (job->learned || !job->pairs.n)
		return true;
	vec_for_each(member, &job->members) {
		if (member->device)
			continue;
		if (!member->fetch && job->nr_fetches < MAX_FETCHES &&
		    job->nr_paths <= JOB_MAX_PATHS && member_is_due(member, traced, now)) {
			member_ask(member);
			member->knows_traced = traced && (member->fetch || member->failures);
		}
		done &= !member->nr_unsettled || member->absence;
	}
	return done;
}

static void member_reset(struct member *member)
{
	member->job->nr_fetches -= member->fetch != NULL;
	stream_close(member->fetch);
	member->fetch = NULL;
	member->absence = NULL;
	member->asked = false;
	member->failures = 0;
	member->due = 0;
	member->nr_unsettled = member->nr_pairs;
	for (uint32_t i = 0; i < member->nr_pairs; i++)
		member->pairs[i].settled = false;
	job_wake(member->job);
}

void job_refetch(struct job *job)
{
	vec_for_each(member, &job->members) {
		if (!member->device) {
			member_reset(member);
			member->must_tell = true;
		}
	}
}

void job_hear_from(struct job *job, const struct addr *host, bool changed)
{
	const struct member *caller = job_member(job, host);

	for (uint32_t rail = 0; caller && rail < job->rails.nr_rails; rail++) {
		struct member *member = member_on_rail(caller, rail);

		if (!member || member->device)
			continue;
		if (changed || member->absence)
			member_reset(member);
		else
			member->due = MIN(member->due, member->heard_at + POLL_GAP);
	}
}
