// SPDX-License-Identifier: GPL-2.0-only
/*
 * Of the hosts that have a declared job, the one with the lowest address plans it. One kind of call
 * serves both to find that leader and for its work. To an earlier host it says "I have news". To a
 * later one it brings the plan, and the reply has the claim. A host that has news goes through
 * these states:
 *
 *   seeking  It calls the earlier NICs, the first alone and then ever more of them.
 *   yielded  One of them has the job, and so a leader will call. Its open calls run out.
 *   leading  None has answered yet, and it calls all NICs. It plans once each has made its claim
 *            or been given up, and goes on until an earlier host answers or calls.
 *
 * A NIC that is given up is asked ever more seldom, and afresh as soon as its host calls. Nothing
 * is polled. A plan is a pure function of the claims, so two leaders for a moment do no harm.
 */
#include "engine/coord/job_leader.h"

#include <errno.h>

#include "base/text.h"
#include "engine/coord/calls.h"
#include "engine/coord/job_follower.h"
#include "formats/cluster_record.h"

#define NEVER UINT64_MAX
/* The NICs that a seeker calls double in number this often. */
#define SEEK_GAP (250 * USEC_PER_MSEC)
/* Each try has a new source port, and so another chance of a live path. */
#define TRIES 3
/* Beside a dead link many connections are never made, so a try becomes several short ones. */
#define HASTY_TRIES 8
/* A host calls when its traces are ready, so it seldom needs to be asked again. */
#define TRACING_GAP (15 * USEC_PER_SEC)
/* Its call is followed up at once, but no host may have us call it without a pause. */
#define NEWS_GAP (100 * USEC_PER_MSEC)
/* Hosts that are told of a job together get it within this time of each other. */
#define JOIN_GRACE (3 * USEC_PER_SEC)
#define STALL_LIMIT (300 * USEC_PER_SEC)
#define ABSENT_GAP USEC_PER_SEC
#define ABSENT_GAP_MAX (600 * USEC_PER_SEC)

/* One NIC of the job. */
struct source {
	struct agent_call call;
	struct member *member;
	const char *absence; /* why its agent gives nothing, if so */
	uint64_t due_us, heard_us, tracing_us;
	unsigned int failures, way, nr_hasty;
	bool is_slow;
	uint32_t news, asked, told; /* count its plans and outcomes; those sent; those taken */

	/* From its last report. It counts even once the agent has gone, as its rules may not have.
	 */
	json_int_t revision; /* 0 if it has made none */
	bool urgent; /* it has no plan that fits its paths */
	bool draft, off;
	uint32_t nr_flows; /* that it sends, and has a path for */
	struct member_list failed;
};

struct job_leader {
	struct job *job;
	struct caller caller;
	VEC(struct source *) sources; /* for the first so many members */
	uint64_t widen_us;
	bool yielded;
	struct planner planner;
	json_t *outcome; /* NULL before the first plan */
	bool outdated; /* that is */
};

static uint64_t job_now(const struct job *job)
{
	return io_now(job->engine->io);
}

static bool leader_leads(const struct job_leader *leader)
{
	return !leader->yielded && leader->sources.n == leader->job->members.n;
}

static void source_set_absence(struct source *source, const char *why)
{
	source->member->job->leader->outdated |= source->absence != why;
	source->absence = why;
}

static void source_give_up(struct source *source, const char *why)
{
	source->failures = MAX(source->failures, TRIES);
	source_set_absence(source, why);
	source->due_us = job_now(source->member->job) +
			 MIN(ABSENT_GAP << MIN(source->failures, 16), ABSENT_GAP_MAX);
}

static void source_fail(struct source *source, int error)
{
	const struct job *job = source->member->job;

	source->way++;
	source->due_us = 0;
	/* Our own traces may yet show a dead link to be the cause. */
	if (error == ETIMEDOUT && source->failures && !job->demand.revision && !source->absence)
		return;
	/* A host that was reached may just need longer. */
	if (source->call.timeout_us && error == ENODATA)
		source->is_slow = true;
	if (source->call.timeout_us && (error == ENODATA || error == ETIMEDOUT) &&
	    ++source->nr_hasty % HASTY_TRIES)
		return;
	source->failures++;
	if (error == ECONNRESET) {
		/* An agent refuses until it has the job too. It then calls, so we need not poll. */
		source->due_us = job->added_us + JOIN_GRACE;
		if (job_now(job) >= source->due_us)
			source_give_up(source, "its agent does not have the job");
	} else if (call_failure(error) || source->failures >= TRIES) {
		source_give_up(source, call_failure(error) ?: "its agent does not answer");
	}
}

static bool source_take_claim(struct source *source, json_t *report, json_int_t revision)
{
	struct job *job = source->member->job;
	struct planner *planner = &job->leader->planner;
	const struct addr *nic = &source->member->addr;
	json_t *claim, *failed;
	json_int_t nr_flows;
	int urgent, draft;

	source->revision = source->failed.n = 0;
	if (json_unpack(report, "{so sb sb sI so}", "claim", &claim, "urgent", &urgent, "draft",
			&draft, "flows", &nr_flows, "failed", &failed) ||
	    (uint64_t)nr_flows > job->nr_flows ||
	    !member_list_unpack(failed, job->members.n, &source->failed))
		claim = NULL;
	if (!planner_take_claim(planner, planner_add(planner, nic), nic, claim, revision) || !claim)
		return false;
	source->revision = revision;
	source->urgent |= urgent || !source->news;
	source->draft = draft;
	source->nr_flows = nr_flows;
	return true;
}

static void leader_yield(struct job_leader *leader, bool to_leader)
{
	struct job *job = leader->job;

	job_follower_yielded(job, to_leader);
	if (to_leader || leader_leads(leader)) {
		job_leader_close(job);
		return;
	}
	leader->yielded = true;
}

static void source_heard(struct agent_call *call, json_t *reply, int error)
{
	struct source *source = container_of(call, struct source, call);
	const json_t *revision = json_object_get(reply, "revision");
	json_int_t number = json_integer_value(revision);
	struct job *job = source->member->job;
	uint64_t now_us = job_now(job);

	job_wake(job);
	if (json_object_get(reply, "leads")) {
		leader_yield(job->leader, json_is_true(json_object_get(reply, "leads")));
		return;
	}
	if (!reply || json_is_false(reply)) {
		source_fail(source, reply ? ECONNRESET : error);
		return;
	}
	if (!json_is_integer(revision) ||
	    (number && number != source->revision && !source_take_claim(source, reply, number))) {
		source_fail(source, EBADMSG);
		return;
	}
	job->leader->outdated |= source->off != json_is_true(json_object_get(reply, "off"));
	source->off = json_is_true(json_object_get(reply, "off"));
	source->told = source->asked;
	source->failures = 0;
	source->heard_us = now_us;
	source->tracing_us = number ? 0 : source->tracing_us ?: now_us;
	if (!number && now_us > source->tracing_us + STALL_LIMIT) {
		source_give_up(source, "its agent never finishes tracing");
		return;
	}
	source_set_absence(source, NULL);
	if (!number)
		source->due_us = MIN(source->due_us, now_us + TRACING_GAP);
}

static bool job_meets_dead_link(const struct job *job)
{
	vec_for_each(pair, &job->pairs)
		if (pair->paths.dead > 0)
			return true;
	return false;
}

static json_t *source_request(const struct source *source)
{
	const struct job *job = source->member->job;
	const struct plan_entry *entry = planner_find(&job->leader->planner, &source->member->addr);
	json_t *nics = json_array(), *request;

	vec_for_each(local, &job->locals)
		json_array_append_new(nics, addr_json(&(*local)->addr));
	request = json_pack("{sI so so sI}", "job", (json_int_t)job->digest, "nics", nics, "source",
			    addr_json(&source->member->addr), "revision", source->revision);
	if (source->told != source->news)
		json_object_update_new(request,
				       json_pack("{sO sO*}", "outcome", job->leader->outcome,
						 "plan", entry ? entry->plan : NULL));
	return request;
}

static void source_ask(struct source *source, bool hasty)
{
	struct member *member = source->member;
	json_t *request = source_request(source), *reply;

	source->due_us = NEVER;
	source->asked = source->news;
	if (!member->device) {
		call_aim(&source->call, member, source->way);
		source->call.timeout_us =
			hasty && !source->is_slow ? CALL_TIMEOUT / HASTY_TRIES : 0;
		call_make(&source->call, &member->job->leader->caller, request, 0);
		return;
	}
	reply = job_follower_answer(member, member->job->locals.at[0], request);
	source_heard(&source->call, reply, 0);
	json_decref(reply);
	json_decref(request);
}

static void outcome_add_source(struct outcome *outcome, const struct source *source, bool *failed)
{
	const struct member *members = source->member->job->members.at;

	outcome->nr_unplanned -=
		MIN(outcome->nr_unplanned, source->revision ? source->nr_flows : 0);
	if (source->off && addr_is_none(&outcome->off))
		outcome->off = source->member->addr;
	vec_for_each(dst, &source->failed) {
		failed[*dst] = true;
		if (!outcome->failed.seen)
			outcome->failed =
				(struct sighting){ true, source->member->addr, members[*dst].addr };
	}
}

static void leader_update_outcome(struct job_leader *leader)
{
	const struct job *job = leader->job;
	struct outcome outcome = { leader->planner.failure, leader->planner.survey,
				   .nr_unplanned = job->nr_flows };
	bool *failed = xcalloc(job->members.n, sizeof(*failed));
	json_t *record;

	vec_for_each(source, &leader->sources)
		outcome_add_source(&outcome, *source, failed);
	outcome.nr_unplanned =
		MIN(outcome.nr_unplanned + leader->planner.nr_unplaced, job->nr_flows);
	for (uint32_t i = 0; i < job->members.n; i++) {
		const char *absence = leader->sources.at[i]->absence;

		if (failed[i]) {
			*vec_push(&outcome.unreachable) = i;
		} else if (absence && job->members.at[i].has_flows) {
			if (!outcome.absent.n)
				error_set(&outcome.why_absent, "%s", absence);
			*vec_push(&outcome.absent) = i;
		}
	}
	record = outcome_pack(&outcome);
	if (!json_equal(record, leader->outcome))
		vec_for_each(source, &leader->sources)
			(*source)->news++;
	json_decref(leader->outcome);
	leader->outcome = record;
	leader->outdated = false;
	outcome_free(&outcome);
	free(failed);
}

/* QPs that connect under different plans may collide, so all proofs make only one more. */
static void leader_review(struct job_leader *leader)
{
	struct planner *planner = &leader->planner;
	bool awaits = false, urgent = false, proving = false;

	vec_for_each(each, &leader->sources) {
		const struct source *source = *each;

		awaits |= !source->revision && !source->absence && source->member->has_flows;
		urgent |= source->urgent;
		proving |= source->draft && !source->absence;
	}
	planner->held = awaits || (proving && !urgent);
	if (planner->stale)
		planner_wake(planner);
	if (leader->outcome && leader->outdated && !urgent && !awaits && !planner->planning)
		leader_update_outcome(leader);
}

static void leader_planned(struct planner *planner)
{
	struct job_leader *leader = container_of(planner, struct job_leader, planner);

	vec_for_each(each, &leader->sources) {
		struct source *source = *each;
		struct plan_entry *entry = planner_find(planner, &source->member->addr);

		if (!entry)
			continue;
		source->news += entry->unsent || source->urgent;
		entry->unsent = false;
		source->urgent &= !*planner->failure.text &&
				  record_plan_revision(entry->plan) != source->revision;
	}
	leader_update_outcome(leader);
	leader_review(leader);
	job_wake(leader->job);
}

static void leader_widen(struct job_leader *leader)
{
	struct job *job = leader->job;
	size_t first = job->locals.at[0] - job->members.at, n = leader->sources.n;
	bool awaits = false;

	for (size_t i = 0; n <= first && i < n; i++)
		awaits |= !leader->sources.at[i]->absence;
	if (awaits && job_now(job) < leader->widen_us) {
		timer_hasten(&job->timer, leader->widen_us - job_now(job));
		return;
	}
	n = n < first ? MIN(MAX(2 * n, 1), first) : job->members.n;
	while (leader->sources.n < n) {
		struct source *source = xcalloc(1, sizeof(*source));

		source->call.ended = source_heard;
		source->member = &job->members.at[leader->sources.n];
		*vec_push(&leader->sources) = source;
	}
	leader->widen_us = job_now(job) + SEEK_GAP;
	timer_hasten(&job->timer, SEEK_GAP);
}

void job_leader_advance(struct job *job)
{
	struct job_leader *leader = job->leader;
	bool hasty = job_meets_dead_link(job);
	uint64_t now_us = job_now(job);

	if (leader && leader->yielded && !leader->caller.nr_open)
		job_leader_close(job);
	if (!job->leader || leader->yielded)
		return;
	if (!leader_leads(leader))
		leader_widen(leader);
	if (leader_leads(leader))
		leader_review(leader);
	vec_for_each(each, &leader->sources) {
		struct source *source = *each;

		if (source->told != source->news && !source->failures)
			source->due_us = call_is_idle(&source->call) ? 0 : source->due_us;
		if (source->due_us <= now_us && call_is_idle(&source->call))
			source_ask(source, hasty);
		else if (source->due_us > now_us && source->due_us != NEVER)
			timer_hasten(&job->timer, source->due_us - now_us);
	}
}

static void leader_open(struct job *job)
{
	struct job_leader *leader = job->leader = xcalloc(1, sizeof(*leader));

	leader->job = job;
	leader->planner =
		(struct planner){ job->engine->io, JOINT_JOB, leader_planned, .held = true };
	planner_init(&leader->planner);
	caller_init(&leader->caller, job->engine);
}

static void leader_note_news(struct job_leader *leader, const struct member *member)
{
	size_t i = member - leader->job->members.at;
	struct source *source = i < leader->sources.n ? leader->sources.at[i] : NULL;

	if (!source)
		return;
	source->due_us = MIN(source->due_us, member->device ? 0 : source->heard_us + NEWS_GAP);
	source->failures = 0;
}

void job_leader_seek(struct job *job)
{
	if (job->leader && job->leader->yielded)
		job_leader_close(job);
	if (!job->leader)
		leader_open(job);
	vec_for_each(local, &job->locals)
		leader_note_news(job->leader, *local);
}

json_t *job_leader_hear(struct job *job, const json_t *nics)
{
	struct addr addr;

	if (!job->leader)
		leader_open(job);
	for (size_t i = 0; i < json_array_size(nics); i++)
		if (addr_from_json(&addr, json_array_get(nics, i)) && job_member(job, &addr))
			leader_note_news(job->leader, job_member(job, &addr));
	job_wake(job);
	return json_pack("{sb}", "leads",
			 leader_leads(job->leader) || job->locals.at[0] == job->members.at);
}

void job_leader_close(struct job *job)
{
	struct job_leader *leader = job->leader;

	if (!leader)
		return;
	vec_for_each(source, &leader->sources) {
		call_drop(&(*source)->call);
		vec_free(&(*source)->failed);
		free(*source);
	}
	vec_free(&leader->sources);
	caller_free(&leader->caller);
	planner_free(&leader->planner);
	json_decref(leader->outcome);
	free(leader);
	job->leader = NULL;
}

const struct planner *job_leader_planner(const struct job *job)
{
	return job->leader && job->leader->outcome ? &job->leader->planner : NULL;
}
