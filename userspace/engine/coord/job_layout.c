// SPDX-License-Identifier: GPL-2.0-only
/*
 * Only a job's leader knows all of its links. When an operator wants to see them, another host
 * fetches the claims, each with its planned paths. If that fails, the host shows what it has.
 */
#include "engine/coord/job_layout.h"

#include "base/text.h"
#include "engine/coord/calls.h"
#include "engine/coord/job_leader.h"
#include "formats/cluster_record.h"

/* The operator is waiting, and may well be looking for a dead link. */
#define TRIES 3
#define TIMEOUT USEC_PER_SEC
/* For the address of each claim, and the reply's frame. */
#define FRAME_SIZE 256

struct layout_fetch {
	struct caller caller;
	struct agent_call call;
	struct job *job;
	unsigned int tries;
};

static json_t *entry_pack(const struct plan_entry *entry)
{
	struct claim claim = entry->shared->claim;
	struct joint_place *places = record_unpack_plan(entry->plan, &claim);
	json_t *record;

	claim.qps = (typeof(claim.qps)){};
	vec_for_each(qp, &entry->shared->claim.qps) {
		uint32_t path = places ? places[claim.qps.n].path : CLAIM_NO_PATH;

		*vec_push(&claim.qps) = (struct claim_qp){ qp->job, qp->peer, .path = path };
	}
	record = record_pack_claim(&claim, true);
	json_object_set_new(record, "nic", addr_json(&claim.nic));
	vec_free(&claim.qps);
	free(places);
	return record;
}

json_t *job_layout_answer(const struct job *job, struct error *err)
{
	const struct planner *planner = job_leader_planner(job);
	json_t *records = json_array();
	size_t size = FRAME_SIZE;

	for (size_t i = 0; planner && i < planner->entries.n && size <= CALL_MAX_REPLY; i++) {
		json_t *record =
			planner->entries.at[i].shared ? entry_pack(&planner->entries.at[i]) : NULL;

		size += record ? record_size(record) + 1 : 0;
		json_array_append_new(records, record);
	}
	if (size <= CALL_MAX_REPLY)
		return records;
	json_decref(records);
	error_set(err, "the job's traces take over %d bytes", CALL_MAX_REPLY);
	return NULL;
}

static void job_take_layout(struct job *job, const json_t *records)
{
	struct claim claim;
	struct addr nic;
	json_t *record;
	size_t i;

	vec_for_each(old, &job->layout)
		claim_free(old);
	vec_free(&job->layout);
	json_array_foreach(records, i, record) {
		if (!addr_from_json(&nic, json_object_get(record, "nic")) ||
		    engine_device(job->engine, &nic) || !record_unpack_claim(record, &claim))
			continue;
		claim.nic = nic;
		*vec_push(&job->layout) = claim;
	}
}

static void fetch_ask(struct layout_fetch *fetch)
{
	const struct job *job = fetch->job;

	call_aim(&fetch->call, job->led_by, fetch->tries++);
	call_make(&fetch->call, &fetch->caller,
		  json_pack("{sI sb}", "job", (json_int_t)job->digest, "layout", true), 0);
}

static void fetch_close(struct job *job)
{
	if (!job->layout_fetch)
		return;
	call_drop(&job->layout_fetch->call);
	caller_free(&job->layout_fetch->caller);
	free(job->layout_fetch);
	job->layout_fetch = NULL;
}

static void fetch_ended(struct agent_call *call, json_t *records, int error)
{
	struct layout_fetch *fetch = container_of(call, struct layout_fetch, call);

	if (!call_failure(error) && fetch->tries < TRIES) {
		fetch_ask(fetch);
		return;
	}
	if (json_array_size(records))
		job_take_layout(fetch->job, records);
	fetch_close(fetch->job);
}

static void job_want_layout(struct job *job)
{
	struct layout_fetch *fetch;
	struct error too_large;
	json_t *records;

	if (job->led_by->device) {
		records = job_layout_answer(job, &too_large);
		job_take_layout(job, records);
		json_decref(records);
		return;
	}
	fetch = job->layout_fetch = xcalloc(1, sizeof(*fetch));
	*fetch = (struct layout_fetch){ .call = { .timeout_us = TIMEOUT, .ended = fetch_ended },
					.job = job };
	caller_init(&fetch->caller, job->engine);
	fetch_ask(fetch);
}

int handle_job_layout(struct request *request)
{
	vec_for_each(job, &request->engine->jobs)
		if (json_is_true(json_object_get(request->args, "fresh")) && (*job)->led_by &&
		    !(*job)->layout_fetch)
			job_want_layout(*job);
	return 0;
}

void job_layout_close(struct job *job)
{
	fetch_close(job);
	job_take_layout(job, NULL);
}
