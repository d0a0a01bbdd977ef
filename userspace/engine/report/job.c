// SPDX-License-Identifier: GPL-2.0-only
/* Says where a job stands, and what its plan can and cannot promise. */
#include <inttypes.h>

#include "decide/plan.h"
#include "engine/report/views.h"

#define LOAD_ROUNDING 0.001

struct account {
	json_t *unreachable, *absent, *notes;
	json_t *doubts; /* all that speaks against a guarantee */
	const struct pair *first_failed, *first_loose, *first_partial, *first_draft;
	const struct member *first_absent;
	size_t nr_settled, nr_unplaced;
	double joint_load;
	bool proving; /* the guarantee waits for nothing else */
};

static void account_count(struct account *account, const struct job *job)
{
	bool *failed = xcalloc(job->members.n, sizeof(*failed));

	vec_for_each(pair, &job->pairs) {
		account->nr_settled += pair->settled || job->members.at[pair->src].absence;
		failed[pair->dst] |= pair->failed;
		if (pair->paths.loose && !account->first_loose)
			account->first_loose = pair;
		if (pair->paths.draft && !account->first_draft)
			account->first_draft = pair;
		if (paths_are_partial(&pair->paths) && !account->first_partial)
			account->first_partial = pair;
		if (pair->failed && (!account->first_failed || job->members.at[pair->src].device))
			account->first_failed = pair;
	}
	vec_for_each(member, &job->members) {
		if (failed[member - job->members.at]) {
			json_array_append_new(account->unreachable, addr_json(&member->addr));
		} else if (member->absence) {
			json_array_append_new(account->absent, addr_json(&member->addr));
			account->first_absent = account->first_absent ?: member;
		}
	}
	vec_for_each(placement, &job->placements) {
		account->nr_unplaced += placement->unplaced;
		account->joint_load =
			MAX(account->joint_load, placement->joint ? placement->place.job_load : 0);
	}
	free(failed);
}

static json_t *job_error(const struct job *job, const struct account *account)
{
	const struct member *src, *dst;
	const struct trace *trace;

	if (*job->failure.text)
		return text_json(job->failure.text);
	if (!job->planned || !account->first_failed)
		return NULL;
	src = &job->members.at[account->first_failed->src];
	dst = &job->members.at[account->first_failed->dst];
	trace = src->device ? device_trace(src->device, &dst->addr) : NULL;
	return json_sprintf("%s is unreachable from %s: %s (%zu of %zu hosts; the rest are "
			    "planned); check its link and route, or leave it out",
			    addr_str(&dst->addr), addr_str(&src->addr),
			    trace && trace->failure ? trace->failure : "it cannot be traced",
			    json_array_size(account->unreachable), job->members.n);
}

#define account_note(account, ...) \
	json_array_append_new((account)->notes, json_sprintf(__VA_ARGS__))

#define account_doubt(account, ...) \
	json_array_append_new((account)->doubts, json_sprintf(__VA_ARGS__))

static int path_check(const struct path_health *health, bool kept_free, const struct addr *peer,
		      struct error *why)
{
	static const char way_out[] = "; see 'rocemp link show'";

	if (health->state >= HEALTH_LOSSY)
		return error_set(why, "a path to %s is %s%s", addr_str(peer),
				 health_state_name(health->state), way_out);
	if (health->speed && health->speed < 1)
		return error_set(why, "a path to %s runs at %.0f%% of line rate%s", addr_str(peer),
				 100 * health->speed, way_out);
	if (health->state == HEALTH_SLOW && kept_free)
		return error_set(why, "other traffic queues on the planned path to %s%s",
				 addr_str(peer), way_out);
	return 0;
}

/* A path that we do not use may well be planned for another host, so every path counts. */
static int peer_check(const struct job *job, const struct peer *peer, struct error *why)
{
	const struct peer_rule *rule = &peer->rule;
	bool sends = rule->job == job && !rule->acks;

	if (peer_check_trace(peer, why))
		return -1;
	if (peer->trace && paths_why_opaque(&peer->trace->paths))
		return error_set(why, "towards %s, %s", addr_str(&peer->addr),
				 paths_why_opaque(&peer->trace->paths));
	for (uint32_t i = 0; peer->trace && i < peer->trace->paths.n; i++) {
		struct path_health health = health_path(peer->device->health, &peer->addr, i);
		bool kept_free = sends && rule->load <= 1 + LOAD_ROUNDING &&
				 resolution_covers(&rule->resolution, &peer->paths,
						   peer->paths.ports[i][PORT_ROCE]);

		if (path_check(&health, kept_free, &peer->addr, why))
			return -1;
	}
	return 0;
}

static int placement_check(const struct member *local, const struct job_placement *placement,
			   struct error *why)
{
	const struct peer *peer = peer_find(local->device, &placement->peer);

	if (!placement->place.port || placement->place.acks ||
	    (peer && peer->rule.job == local->job))
		return 0;
	if (peer && peer->pin)
		return error_set(why, "a pin overrides the plan for %s",
				 addr_str(&placement->peer));
	if (!peer || !peer->rule.job)
		return error_set(why, "the plan for %s is not in force",
				 addr_str(&placement->peer));
	return error_set(why, "the plan for %s yields to that of job %s",
			 addr_str(&placement->peer), peer->rule.job->spec.name);
}

/* Fails with the first thing that is known to be other than the plan has it. */
static int member_check(const struct member *local, struct error *why)
{
	const struct job *job = local->job;
	struct device *device = local->device;

	if (device_check_steering(device, why) || nic_check_bond(&device->nic, why) ||
	    nic_check_driver(&device->nic, why))
		return -1;
	vec_for_each(placement, &job->placements)
		if (addr_equal(&placement->local, &local->addr) &&
		    placement_check(local, placement, why))
			return -1;
	for (uint32_t i = 0; i < local->nr_pairs; i++) {
		const struct peer *peer =
			peer_find(device, &job->members.at[local->pairs[i].dst].addr);

		if (peer && peer_check(job, peer, why))
			return -1;
	}
	return local->doubt ? error_set(why, "%s", local->doubt) : 0;
}

static void account_explain_rails(struct account *account, const struct job *job)
{
	for (uint32_t rail = 0; rail < job->rails.nr_rails; rail++) {
		size_t n;
		const struct member *lacking = job_lacks_rail(job, rail, &n);

		if (lacking)
			account_note(
				account,
				"%zu hosts lack rail %u, such as that of %s; their traffic is planned on the others",
				n, rail, addr_str(&lacking->addr));
	}
	if (job->strays.n)
		account_doubt(
			account,
			"%zu flows are left to ECMP, such as from rank %u to %u: they share no rail",
			job->strays.n, job->strays.src, job->strays.dst);
}

static void account_list_doubts(struct account *account, const struct job *job)
{
	const struct outcome *outcome = &job->outcome;
	const struct member *members = job->members.at;
	struct error why;

	vec_for_each(local, &job->locals)
		if (member_check(*local, &why))
			json_array_append_new(account->doubts, text_json(why.text));
	if (account->first_absent)
		account_doubt(account, "%zu of %zu hosts share no traces, such as %s: %s",
			      json_array_size(account->absent), job->members.n,
			      addr_str(&account->first_absent->addr),
			      account->first_absent->absence);
	if (account->first_loose)
		account_doubt(account, "from %s to %s, %s",
			      addr_str(&members[account->first_loose->src].addr),
			      addr_str(&members[account->first_loose->dst].addr),
			      paths_why_loose(&account->first_loose->paths));
	if (account->first_partial && !members[account->first_partial->src].device)
		account_doubt(account, "%s cannot trace all paths to %s, and leaves them to ECMP",
			      addr_str(&members[account->first_partial->src].addr),
			      addr_str(&members[account->first_partial->dst].addr));
	if (outcome->nr_unplanned)
		account_doubt(account, "%u of %zu flows have no traced path and are left to ECMP",
			      outcome->nr_unplanned, job->flows.n);
	if (outcome->ambiguous)
		account_doubt(account,
			      "switches answer from a mix of loopback and inbound "
			      "addresses that hides which are the same; set all tiers alike");
	if (job->flows.n > outcome->nr_unplanned && !outcome->routed)
		account_doubt(account, "no router was seen between its hosts: if their subnet is "
				       "bridged over several leaves, its paths cannot be traced");
	account->proving = account->first_draft && !json_array_size(account->doubts);
	if (account->first_draft)
		account_doubt(account, "some paths are still being proved, such as from %s to %s",
			      addr_str(&members[account->first_draft->src].addr),
			      addr_str(&members[account->first_draft->dst].addr));
}

static void account_explain(struct account *account, const struct job *job)
{
	const struct outcome *outcome = &job->outcome;

	if (job->kind == SCHEME_HANDS_OFF) {
		account_note(account, "scheme %s leaves the traffic alone", job->spec.scheme);
		return;
	}
	if (job->members_only) {
		account_note(account,
			     "it names no traffic, so QPs are dealt over the paths that are known");
		return;
	}
	if (!outcome->nr_crossing && !outcome->nr_unplanned && (outcome->routed || !job->flows.n))
		account_note(account,
			     "all traffic stays under one leaf: there is nothing to steer");
	account_list_doubts(account, job);
	account_explain_rails(account, job);
	if (outcome->nr_unreached && !account->first_draft)
		account_note(account,
			     "no source port reaches %" PRIu64 " of %" PRIu64 " paths: links are "
			     "missing, or tiers share a hash seed",
			     outcome->nr_unreached, outcome->nr_unreached + outcome->nr_paths);
	if (outcome->narrow && !account->first_draft)
		account_note(account,
			     "a tier shows fewer uplinks than the one below: if it has more, "
			     "they share a hash seed and no source port reaches the rest");
}

static bool job_is_apart(const struct job *job)
{
	return job_is_claimed(job) && !job->joint.placed && engine_has_etcd(job->engine);
}

static void account_explain_cluster(struct account *account, const struct job *job)
{
	const char *trouble = job->engine->cluster_trouble.text;

	if (job_is_apart(job))
		account_note(account, "not planned together with other jobs yet: %s",
			     *trouble ? trouble : "the leader has not answered yet");
	if (job->joint.placed && account->nr_unplaced)
		account_doubt(account,
			      "%zu QPs here cannot move, and the path of their port is not known",
			      account->nr_unplaced);
	if (job->joint.placed && account->joint_load > job->outcome.max_link_load + LOAD_ROUNDING)
		account_doubt(account, "other jobs raise the load on its links to %.3g",
			      account->joint_load);
	if (job->joint.nr_moves)
		account_note(account, "the %s's plans have made %u moves here",
			     engine_planner_name(job->engine), job->joint.nr_moves);
}

static const char *job_state(const struct job *job)
{
	bool awaited = job_is_apart(job) && !*job->engine->cluster_trouble.text &&
		       io_now(job->engine->io) < job->joint.deadline;

	if (*job->failure.text)
		return "failed";
	return job->planned && !awaited ? "in-force" : "learning";
}

bool job_seeks_guarantee(const struct job *job)
{
	return job->planned && job->kind == SCHEME_GLOBAL && !job->members_only &&
	       !job->spec.learned;
}

static void report_add_loads(json_t *report, const struct job *job, const struct account *account)
{
	/* An open-ended or learned job knows this host's flows alone. */
	bool known = job->planned && job->kind != SCHEME_HANDS_OFF && !job->open_ended &&
		     !job->members_only && !job->spec.learned;
	bool joint = job->joint.placed && account->joint_load;
	double load = joint ? account->joint_load : job->outcome.max_link_load;

	json_object_set_new(report, "max_link_load",
			    known || joint ? json_real(load) : json_null());
	json_object_set_new(report, "lower_bound",
			    known ? json_real(job->outcome.lower_bound) : json_null());
	json_object_set_new(report, "guarantee",
			    json_boolean(job_seeks_guarantee(job) && !*job->failure.text &&
					 !account->first_failed &&
					 !json_array_size(account->doubts)));
}

json_t *job_report(const struct job *job)
{
	struct account account = {
		.unreachable = json_array(),
		.absent = json_array(),
		.notes = json_array(),
		.doubts = json_array(),
	};
	json_t *report, *doubt;
	size_t i;

	account_count(&account, job);
	if (job->planned && !job->spec.learned)
		account_explain(&account, job);
	account_explain_cluster(&account, job);
	json_array_foreach(account.doubts, i, doubt)
		json_array_insert_new(account.notes, i,
				      json_sprintf("no guarantee: %s", json_string_value(doubt)));
	report = json_pack("{ss ss ss ss?}", "name", job->spec.name, "state", job_state(job),
			   "scheme", job->spec.scheme, "pattern", job->spec.pattern);
	json_set_count(report, "hosts", job->members.n);
	json_set_count(report, "flows", job->flows.n);
	json_set_count(report, "pairs", job->pairs.n);
	json_set_count(report, "pairs_traced", account.nr_settled);
	report_add_loads(report, job, &account);
	json_set_count(report, "unreached_paths", job->outcome.nr_unreached);
	json_object_set_new(report, "unreachable", account.unreachable);
	json_object_set_new(report, "without_agent", account.absent);
	json_object_set_new(report, "doubts", account.doubts);
	json_object_set_new(report, "notes", account.notes);
	json_object_set_new(report, "error", job_error(job, &account) ?: json_null());
	json_object_set_new(report, "proving", json_boolean(account.proving));
	json_object_set_new(report, "coordinated", json_boolean(job->joint.placed));
	json_set_count(report, "moves", job->joint.nr_moves);
	return report;
}

int job_show(struct request *request)
{
	if (request->name && !job_find(request->engine, request->name, request->err))
		return -1;
	vec_for_each(job, &request->engine->jobs)
		if (!request->name || !strcmp(request->name, (*job)->spec.name))
			json_array_append_new(request->rows, job_report(*job));
	return 0;
}

int job_show_added(struct request *request)
{
	const json_t *name = json_object_get(json_object_get(request->args, "job"), "name");
	const struct job *job = job_find(request->engine, json_string_value(name), request->err);

	request->result = job ? job_report(job) : NULL;
	return job ? 0 : -1;
}
