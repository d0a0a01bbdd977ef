// SPDX-License-Identifier: GPL-2.0-only
/* A job traces, fetches and plans, and plans again whenever a trace changes. */
#include "agent/job.h"

#include "agent/cluster.h"
#include "agent/device.h"
#include "agent/rail.h"
#include "agent/store.h"
#include "agent/stream.h"
#include "lib/loop.h"

/* Events that come close together are handled in one pass over the job. */
#define WAKE_DELAY (20 * USEC_PER_MSEC)
#define BUSY_GAP (500 * USEC_PER_MSEC)
#define IDLE_GAP (10 * USEC_PER_SEC)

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
		paths_copy(&paths, &trace->paths);
	moved = pair->settled && (failed != pair->failed || !paths_equal(&paths, &pair->paths));
	job_settle(job, pair, &paths, failed);
	return moved && !pair->private;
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
	job->started = true;
	if (moved)
		job_refetch(job);
	return done;
}

int agent_apply(struct agent *agent, struct error *err)
{
	vec_for_each(device, &agent->devices)
		if (device_apply(*device, err))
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
	if (!job->learned)
		agent_log("job %s: in force, with at most %g flows on a link", job->name,
			  job->outcome.max_link_load);
	store_save_job(job);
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
	vec_for_each(member, &job->members)
		stream_close(member->fetch);
	vec_for_each(pair, &job->pairs)
		paths_free(&pair->paths);
	rail_poll_free(job);
	free(job->rails.nics);
	vec_free(&job->locals);
	vec_free(&job->members);
	vec_free(&job->pairs);
	vec_free(&job->flows);
	vec_free(&job->slots);
	free(job->chosen);
	vec_free(&job->uses);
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

/* What the cluster planned for another job would only spoil this one's own plan. */
static void job_succeed(struct job *job, struct job *old)
{
	bool same = job->learned || json_equal(job->spec, old->spec);

	job->slots = old->slots;
	old->slots = (struct slots){};
	vec_for_each(slot, &job->slots)
		slot->joint &= same;
	job_free(old);
}

struct job *job_add(struct agent *agent, json_t *spec, struct error *err)
{
	struct job *job = xcalloc(1, sizeof(*job)), **place;

	job->agent = agent;
	if (agent_may_steer(agent, err) || job_parse(job, spec, err))
		goto fail;
	place = job_place(agent, job->name, err);
	if (place) {
		job_succeed(job, *place);
	} else if (agent->jobs.n < JOBS_MAX) {
		place = vec_push(&agent->jobs);
	} else {
		error_set(err, "the agent has reached the limit of %d jobs; delete one", JOBS_MAX);
		goto fail;
	}
	job->dirty = true;
	job->timer = loop_timer(agent->loop, job_advance, job);
	loop_arm(job->timer, 0);
	return *place = job;

fail:
	job_free(job);
	return NULL;
}

int job_delete(struct agent *agent, const char *name, struct error *err)
{
	struct job **place = job_place(agent, name, err);
	struct slots slots = {};

	if (!place || job_enforce(*place, &slots, err))
		return -1;
	vec_free(&slots);
	store_delete_job(*place);
	cluster_wake(agent);
	job_free(*place);
	agent->jobs.n--;
	memmove(place, place + 1, (agent->jobs.at + agent->jobs.n - place) * sizeof(struct job *));
	return 0;
}
