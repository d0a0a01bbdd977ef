// SPDX-License-Identifier: GPL-2.0-only
/* A job traces, fetches and plans, and plans again whenever a trace changes. */
#include "engine/jobs/job.h"

#include "engine/coord/cluster.h"
#include "engine/state/device.h"
#include "engine/state/rail.h"
#include "engine/steer/rules.h"
#include "engine/jobs/store.h"
#include "linux/stream.h"
#include "linux/loop.h"

/* Events that come close together are handled in one pass over the job. */
#define WAKE_DELAY (20 * USEC_PER_MSEC)
#define BUSY_GAP (500 * USEC_PER_MSEC)
#define IDLE_GAP (10 * USEC_PER_SEC)
/* With no traffic declared, only a job this small has all of its hosts traced in advance. */
#define MAX_TRACED_AHEAD 16

void job_wake(struct job *job)
{
	loop_hasten(job->timer, WAKE_DELAY);
}

/* Gives true if the other hosts may hold an older version of it. */
static bool job_trace_pair(struct job *job, struct pair *pair)
{
	struct tracer *tracer = job->members.at[pair->src].device->tracer;
	const struct addr *peer = &job->members.at[pair->dst].addr;
	struct error err;
	const struct trace *trace = tracer_want(tracer, peer, !job->started && !job->learned, &err);
	struct paths paths = {};
	bool failed = !trace || trace->failure, moved;

	if (trace && trace->running)
		return false;
	if (trace)
		device_copy_paths(job->members.at[pair->src].device, trace, &paths);
	moved = pair->settled && !pair_is_as_told(pair, &paths, failed);
	job_settle(job, pair, &paths, failed);
	return moved && !pair->private;
}

/* Its QPs can then be dealt over distinct paths from the first. */
static void job_trace_ahead(const struct job *job)
{
	if (job->members.n > (size_t)MAX_TRACED_AHEAD * job->rails.nr_rails)
		return;
	vec_for_each(local, &job->locals)
		vec_for_each(member, &job->members)
			if (!member->device && member->rail == (*local)->rail)
				tracer_want_some_day((*local)->device->tracer, &member->addr);
}

/* Gives true once all of our own pairs are traced. */
static bool job_trace(struct job *job)
{
	bool done = true, moved = false;

	vec_for_each(member, &job->members) {
		if (!member->device)
			continue;
		for (uint32_t i = 0; i < member->nr_pairs; i++)
			moved |= job_trace_pair(job, &member->pairs[i]);
		done &= !member->nr_unsettled;
	}
	if (job->members_only)
		job_trace_ahead(job);
	job->started = true;
	if (moved)
		job_refetch(job);
	return done;
}

int agent_apply(struct agent *agent, struct error *err)
{
	vec_for_each(device, &agent->devices)
		if (rules_apply(*device, err))
			return -1;
	return 0;
}

/* Swaps the job's slots with @slots, unless an actuator refuses. */
static int job_enforce(struct job *job, struct slots *slots, struct error *err)
{
	struct slots old = job->slots;
	struct error ignored;

	job->slots = *slots;
	if (!agent_apply(job->agent, err)) {
		*slots = old;
		return 0;
	}
	job->slots = old;
	agent_apply(job->agent, &ignored);
	return -1;
}

static void job_replan(struct job *job)
{
	struct slots slots = {};
	struct error err;

	job->dirty = job_plan(job, &slots, &err);
	if (!job->dirty) {
		cluster_keep_ports(job, &slots);
		job->dirty = job_enforce(job, &slots, &err);
	}
	cluster_wake(job->agent);
	vec_free(&slots);
	if (job->dirty) {
		if (strcmp(err.text, job->failure.text) != 0)
			agent_log("job %s: %s", job->name, err.text);
		job->failure = err;
		return;
	}
	job->failure = (struct error){};
	job->planned = true;
	job->planned_us = loop_now();
	if (!job->learned && !job->members_only)
		agent_log("job %s: in force, with at most %g flows on a link", job->name,
			  job->outcome.max_link_load);
	store_update_job(job);
}

static int job_advance(sd_event_source *source, uint64_t usec, void *context)
{
	struct job *job = context;
	bool traced, done;

	if (!job->locals.n) {
		error_set(&job->failure, "its devices are absent; see 'rocemp rail show'");
		return 0;
	}
	traced = job_trace(job);
	done = (job_fetch(job, traced) && traced) || job->nr_paths > JOB_MAX_PATHS;
	if (done && job->dirty)
		job_replan(job);
	loop_hasten(source, done ? IDLE_GAP : BUSY_GAP);
	return 0;
}

void job_free(struct job *job)
{
	sd_event_source_disable_unref(job->timer);
	vec_for_each(member, &job->members) {
		stream_close(member->fetch);
		free(member->doubt);
	}
	vec_for_each(pair, &job->pairs)
		paths_free(&pair->paths);
	rail_poll_free(job);
	free(job->rails.nics);
	vec_free(&job->locals);
	vec_free(&job->members);
	vec_free(&job->pairs);
	vec_free(&job->flows);
	vec_free(&job->slots);
	vec_free(&job->planned_flows);
	json_decref(job->spec);
	free(job);
}

static struct job **job_place(const struct agent *agent, const char *name, struct error *err)
{
	vec_for_each(job, &agent->jobs)
		if (!strcmp((*job)->name, name))
			return job;
	error_set(err, "no job '%.80s'; 'rocemp job show' lists them", name);
	return NULL;
}

struct job *job_find(const struct agent *agent, const char *name, struct error *err)
{
	struct job **place = job_place(agent, name, err);

	return place ? *place : NULL;
}

static bool agent_needs_trace(const struct agent *agent, const struct device *device,
			      const struct addr *peer)
{
	vec_for_each(job, &agent->jobs) {
		const struct member *src = job_local(*job, device), *dst = job_member(*job, peer);
		const struct member *first = (*job)->members.at;

		if (src && dst && job_pair(*job, src - first, dst - first))
			return true;
	}
	return false;
}

/* Takes the job out of the list, and calls off the tracing that only it was waiting for. */
static void job_remove(struct agent *agent, struct job **place)
{
	struct job *job = *place;

	agent->jobs.n--;
	memmove(place, place + 1, (agent->jobs.at + agent->jobs.n - place) * sizeof(struct job *));
	vec_for_each(local, &job->locals)
		vec_for_each(member, &job->members)
			if (!agent_needs_trace(agent, (*local)->device, &member->addr))
				tracer_cancel((*local)->device->tracer, &member->addr);
	job_free(job);
}

/* Gives a job that there is room for, and that is not in the list yet. */
static struct job *job_new(struct agent *agent, json_t *spec, struct error *err)
{
	struct job *job = xcalloc(1, sizeof(*job));

	job->agent = agent;
	if (agent_may_steer(agent, err) || job_parse(job, spec, err))
		goto fail;
	if (agent->jobs.n < JOBS_MAX || job_find(agent, job->name, err))
		return job;
	error_set(err, "the agent has reached the limit of %d jobs; delete one", JOBS_MAX);
fail:
	job_free(job);
	return NULL;
}

/* The newest job comes last. */
static struct job *job_start(struct job *job)
{
	struct agent *agent = job->agent;
	struct job **old;

	job->added_us = loop_now();
	job->dirty = true;
	job->timer = loop_timer(agent->loop, job_advance, job);
	loop_arm(job->timer, 0);
	*vec_push(&agent->jobs) = job;
	old = job_place(agent, job->name, &(struct error){});
	if (*old != job)
		job_remove(agent, old);
	return job;
}

/* What the cluster planned for another job would only spoil this one's own plan. */
static void job_inherit(struct job *job, const struct job *old)
{
	bool same = job->learned || json_equal(job->spec, old->spec);

	vec_for_each(slot, &old->slots) {
		*vec_push(&job->slots) = *slot;
		job->slots.at[job->slots.n - 1].joint &= same;
	}
}

struct job *job_add(struct agent *agent, json_t *spec, struct error *err)
{
	struct job *job = job_new(agent, spec, err), *old;
	struct timespec now;

	if (!job)
		return NULL;
	old = job_find(agent, job->name, err);
	if (old)
		job_inherit(job, old);
	clock_gettime(CLOCK_REALTIME, &now);
	job->added_at = (int64_t)(now.tv_sec * USEC_PER_SEC + now.tv_nsec / NSEC_PER_USEC);
	if (!store_save_job(job, err))
		return job_start(job);
	job_free(job);
	return NULL;
}

struct job *job_restore(struct agent *agent, json_t *spec, struct slots *slots, struct error *err)
{
	struct job *job = job_new(agent, spec, err);

	if (!job) {
		vec_free(slots);
		return NULL;
	}
	job->slots = *slots;
	return job_start(job);
}

int job_delete(struct agent *agent, const char *name, struct error *err)
{
	struct job **place = job_place(agent, name, err);
	struct slots slots = {};

	if (!place || store_delete_job(*place, err))
		return -1;
	if (job_enforce(*place, &slots, err)) {
		store_update_job(*place);
		return -1;
	}
	vec_free(&slots);
	job_remove(agent, place);
	cluster_wake(agent);
	return 0;
}
