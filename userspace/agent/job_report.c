// SPDX-License-Identifier: GPL-2.0-only
/* Says where a job stands, and what its plan can and cannot promise. */
#include <inttypes.h>

#include "agent/cluster.h"
#include "agent/device.h"
#include "agent/job.h"
#include "decide/plan.h"
#include "lib/text.h"
#include "observe/host.h"

#define LOAD_ROUNDING 0.001

struct tally {
	json_t *unreachable, *absent, *notes;
	const struct pair *first_failed, *first_loose;
	const struct member *first_absent;
	size_t nr_settled, nr_unplaced;
	double joint_load;
	bool blind; /* to the members of a bond, or to the port that a NIC uses */
};

static void tally_count(struct tally *tally, const struct job *job)
{
	bool *failed = xcalloc(job->members.n, sizeof(*failed));

	vec_for_each(pair, &job->pairs) {
		tally->nr_settled += pair->settled || job->members.at[pair->src].absence;
		failed[pair->dst] |= pair->failed;
		if (pair->paths.loose && !tally->first_loose)
			tally->first_loose = pair;
		if (pair->failed && (!tally->first_failed || job->members.at[pair->src].device))
			tally->first_failed = pair;
	}
	vec_for_each(member, &job->members) {
		if (failed[member - job->members.at]) {
			json_array_append_new(tally->unreachable, addr_json(&member->addr));
		} else if (member->absence) {
			json_array_append_new(tally->absent, addr_json(&member->addr));
			tally->first_absent = tally->first_absent ?: member;
		}
	}
	vec_for_each(slot, &job->slots) {
		tally->nr_unplaced += slot->unplaced;
		tally->joint_load = MAX(tally->joint_load, slot->job_load);
	}
	free(failed);
}

static json_t *job_error(const struct job *job, const struct tally *tally)
{
	const struct member *src, *dst;
	const struct trace *trace;

	if (*job->failure.text)
		return text_json(job->failure.text);
	if (!job->planned || !tally->first_failed)
		return NULL;
	src = &job->members.at[tally->first_failed->src];
	dst = &job->members.at[tally->first_failed->dst];
	trace = src->device ? tracer_find(src->device->tracer, &dst->addr) : NULL;
	return json_sprintf("%s is unreachable from %s: %s (%zu of %zu hosts; the rest are "
			    "planned); check its link and route, or leave it out",
			    addr_str(&dst->addr), addr_str(&src->addr),
			    trace && trace->failure ? trace->failure : "it cannot be traced",
			    json_array_size(tally->unreachable), job->members.n);
}

#define tally_note(tally, ...) json_array_append_new((tally)->notes, json_sprintf(__VA_ARGS__))

static void tally_explain_rails(struct tally *tally, const struct job *job)
{
	struct error why;

	vec_for_each(member, &job->locals) {
		const struct nic *nic = &(*member)->device->nic;

		if (nic_check_bond(nic, &why) || nic_check_driver(nic, &why)) {
			tally_note(tally, "no guarantee: %s", why.text);
			tally->blind = true;
		}
	}
	for (uint32_t rail = 0; rail < job->rails.nr_rails; rail++) {
		size_t n;
		const struct member *lacking = job_lacks_rail(job, rail, &n);

		if (lacking)
			tally_note(
				tally,
				"%zu hosts lack rail %u, such as that of %s; their traffic is planned on the others",
				n, rail, addr_str(&lacking->addr));
	}
	if (job->strays.n)
		tally_note(
			tally,
			"%zu flows are left to ECMP, such as from rank %u to %u: they share no rail",
			job->strays.n, job->strays.src, job->strays.dst);
}

static void tally_explain(struct tally *tally, const struct job *job)
{
	const struct outcome *outcome = &job->outcome;

	if (job->kind == SCHEME_HANDS_OFF)
		tally_note(tally, "scheme %s leaves the traffic alone", job->scheme);
	else if (!outcome->nr_crossing && !outcome->nr_unplanned)
		tally_note(tally, "all traffic stays under one leaf: there is nothing to steer");
	if (tally->first_absent)
		tally_note(tally, "no guarantee: %zu of %zu hosts share no traces, such as %s: %s",
			   json_array_size(tally->absent), job->members.n,
			   addr_str(&tally->first_absent->addr), tally->first_absent->absence);
	if (tally->first_loose)
		tally_note(tally, "no guarantee: from %s to %s, %s",
			   addr_str(&job->members.at[tally->first_loose->src].addr),
			   addr_str(&job->members.at[tally->first_loose->dst].addr),
			   paths_why_loose(&tally->first_loose->paths));
	if (outcome->nr_unplanned)
		tally_note(tally, "%u of %zu flows have no traced path and are left to ECMP",
			   outcome->nr_unplanned, job->flows.n);
	tally_explain_rails(tally, job);
	if (outcome->ambiguous)
		tally_note(tally,
			   "no guarantee: switches answer from a mix of loopback and inbound "
			   "addresses that hides which are the same; set all tiers alike");
	if (outcome->nr_unreached)
		tally_note(tally,
			   "no source port reaches %" PRIu64 " of %" PRIu64 " paths: links are "
			   "missing, or tiers share a hash seed",
			   outcome->nr_unreached, outcome->nr_unreached + outcome->nr_paths);
	if (outcome->narrow)
		tally_note(tally, "a tier shows fewer uplinks than the one below: if it has more, "
				  "they share a hash seed and no source port reaches the rest");
}

static void tally_explain_cluster(struct tally *tally, const struct job *job)
{
	const char *why = cluster_why_apart(job);

	if (why)
		tally_note(tally, "not planned together with other jobs yet: %s", why);
	if (job->joint.placed && tally->nr_unplaced)
		tally_note(tally,
			   "%zu QPs here cannot move, and the path of their port is not known",
			   tally->nr_unplaced);
	if (job->joint.nr_moves)
		tally_note(tally, "the cluster's plans have made %u moves here",
			   job->joint.nr_moves);
}

static const char *job_state(const struct job *job)
{
	if (*job->failure.text)
		return "failed";
	return job->planned && !cluster_is_awaited(job) ? "in-force" : "learning";
}

/* Beside other jobs, the load is what this one meets, which its own bound may not promise. */
static void report_add_cluster(json_t *report, const struct job *job, const struct tally *tally)
{
	double own = json_real_value(json_object_get(report, "max_link_load"));

	json_object_set_new(report, "coordinated", json_boolean(job->joint.placed));
	json_object_set_new(report, "moves", json_integer(job->joint.nr_moves));
	if (job->joint.placed && tally->joint_load)
		json_object_set_new(report, "max_link_load", json_real(tally->joint_load));
	if (job->joint.placed && (tally->joint_load > own + LOAD_ROUNDING || tally->nr_unplaced))
		json_object_set_new(report, "guarantee", json_false());
}

json_t *job_report(const struct job *job)
{
	struct tally tally = { .unreachable = json_array(),
			       .absent = json_array(),
			       .notes = json_array() };
	const struct outcome *outcome = &job->outcome;
	/* An open-ended or learned job knows this host's flows alone. */
	bool has_load = job->planned && job->kind != SCHEME_HANDS_OFF && !job->open_ended &&
			!job->learned,
	     sure;
	json_t *report;

	tally_count(&tally, job);
	if (job->planned && !job->learned)
		tally_explain(&tally, job);
	tally_explain_cluster(&tally, job);
	sure = has_load && job->kind == SCHEME_GLOBAL && !outcome->nr_unplanned &&
	       !outcome->ambiguous && !tally.first_failed && !tally.first_absent && !tally.blind &&
	       !tally.first_loose && !job->strays.n;
	report = json_pack("{ss ss ss ss? sI sI sI sI so? so? sb sI so so so so?}", "name",
			   job->name, "state", job_state(job), "scheme", job->scheme, "pattern",
			   job->pattern, "hosts", (json_int_t)job->members.n, "flows",
			   (json_int_t)job->flows.n, "pairs", (json_int_t)job->pairs.n,
			   "pairs_traced", (json_int_t)tally.nr_settled, "max_link_load",
			   has_load ? json_real(outcome->max_link_load) : NULL, "lower_bound",
			   has_load ? json_real(outcome->lower_bound) : NULL, "guarantee", sure,
			   "unreached_paths", (json_int_t)outcome->nr_unreached, "unreachable",
			   tally.unreachable, "without_agent", tally.absent, "notes", tally.notes,
			   "error", job_error(job, &tally));
	report_add_cluster(report, job, &tally);
	return report;
}
