// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every host's side of a declared job, the leader's own included. Each of its NICs claims only its
 * own pairs, and gets only its own plan.
 *
 *   tracing  It has no demand yet, and says so when it is asked.
 *   waiting  Its demand is new, or the plan rests on drafts. It tells the leader at once, and again
 *            ever more seldom, since the leader may have gone. The last plan serves meanwhile, with
 *            the ports that lead onto its paths now.
 *   settled  It calls nobody, unless one of its NICs is switched off or on.
 */
#include "engine/coord/job_follower.h"

#include "formats/cluster_record.h"

#define RELAYED_GAP USEC_PER_SEC
#define HEARD_GAP (5 * USEC_PER_SEC)
/* The gap grows with the job, which bounds the leader's load. */
#define GAP_A_MEMBER USEC_PER_MSEC
#define MAX_DOUBLINGS 7
#define PATIENCE (60 * USEC_PER_SEC)

struct job_follower {
	uint64_t revision; /* of the demand, as the leader has been told */
	uint64_t tell_us, unheard_us; /* when to tell it again; since when that has been in vain */
	unsigned int nr_tellings;
	bool off, told_off; /* one of our NICs is switched off; as the leader last heard */
	struct outcome outcome;
	bool has_outcome; /* that the job has yet to take */
	bool has_plans; /* likewise */
	json_t *plans[]; /* the latest of each of our NICs, or NULL */
};

static struct job_follower *job_follower(struct job *job)
{
	if (!job->follower) {
		job->follower =
			xcalloc(1, sizeof(*job->follower) + job->locals.n * sizeof(json_t *));
		job->follower->revision = UINT64_MAX;
	}
	return job->follower;
}

static bool job_is_off(const struct job *job)
{
	vec_for_each(local, &job->locals)
		if ((*local)->device->is_off)
			return true;
	return false;
}

static const struct pair *demand_pair(const struct job *job, const struct job_placement *strand)
{
	const struct member *members = job->members.at;
	const struct pair *pair = job_pair(job, job_member(job, &strand->local) - members,
					   job_member(job, &strand->peer) - members);

	return &job->demand.pairs.at[pair - job->pairs.at];
}

/* Its QPs are the NIC's strands that send, in their order. */
static void member_make_claim(const struct member *local, struct claim *claim)
{
	const struct job *job = local->job;
	const struct demand *demand = &job->demand;
	uint32_t *peers = xcalloc(job->pairs.n, sizeof(*peers));
	uint32_t *qps = xcalloc(demand->strands.n, sizeof(*qps));
	struct claim_job *claimed;

	*claim = (struct claim){ .nic = local->addr };
	claimed = vec_push(&claim->jobs);
	*claimed = (struct claim_job){ .seed = job->spec.seed,
				       .lists_qps = job_lists_qps(job),
				       .open_ended = job->open_ended };
	snprintf(claimed->name, sizeof(claimed->name), "%s", job->spec.name);
	snprintf(claimed->scheme, sizeof(claimed->scheme), "%s", job->spec.scheme);
	vec_for_each(pair, &demand->pairs) {
		if (&job->members.at[pair->src] != local || !pair->paths.n)
			continue;
		peers[pair - demand->pairs.at] = claim->peers.n;
		claim_add_peer(claim, &job->members.at[pair->dst].addr, &pair->paths);
	}
	vec_for_each(strand, &demand->strands) {
		if (strand->place.acks || !addr_equal(&strand->local, &local->addr))
			continue;
		qps[strand - demand->strands.at] = claim->qps.n;
		*vec_push(&claim->qps) = (struct claim_qp){
			.peer = peers[demand_pair(job, strand) - demand->pairs.at],
			.path = CLAIM_NO_PATH,
			.single = strand->place.is_qp
		};
	}
	vec_for_each(send, &demand->sends)
		if (&job->members.at[send->src] == local)
			*vec_push(&claim->sends) = (struct claim_send){ qps[send->placement],
									send->phase, send->bytes };
	claim_sort_sends(claim);
	free(qps);
	free(peers);
}

static json_t *member_report(const struct member *local)
{
	const struct job *job = local->job;
	uint32_t number = local - job->members.at, nr_flows = 0;
	struct member_list failed = {};
	struct claim claim;
	bool draft = false;
	json_t *report;

	vec_for_each(pair, &job->demand.pairs) {
		draft |= pair->src == number && pair->paths.draft && !pair->failed;
		if (pair->src == number && pair->failed)
			*vec_push(&failed) = pair->dst;
	}
	vec_for_each(flow, &job->flows)
		if (flow->src == number)
			nr_flows += job->demand.pairs
					    .at[job_pair(job, number, flow->dst) - job->pairs.at]
					    .paths.n > 0;
	member_make_claim(local, &claim);
	report = json_pack("{sI so sb sb sI so}", "revision", (json_int_t)job->demand.revision,
			   "claim", record_pack_claim(&claim, true), "urgent", job->demand.urgent,
			   "draft", draft, "flows", (json_int_t)nr_flows, "failed",
			   member_list_pack(&failed));
	claim_free(&claim);
	vec_free(&failed);
	return report;
}

static void follower_take_plan(struct job *job, json_t **held, json_t *plan)
{
	if (!plan || json_equal(plan, *held))
		return;
	json_decref(*held);
	*held = json_incref(plan);
	job->follower->has_plans = true;
	/* Our proofs have crossed it on the way, and its path sets are of no use with them. */
	job->dirty |=
		!job->demand.urgent && (uint64_t)record_plan_revision(plan) != job->demand.revision;
}

json_t *job_follower_answer(const struct member *local, const struct member *leader,
			    json_t *request)
{
	struct job *job = local->job;
	struct job_follower *follower = job_follower(job);
	uint64_t revision = job->demand.revision;
	struct outcome outcome;
	json_t *reply;

	job->led_by = leader;
	follower->unheard_us = 0;
	if (revision &&
	    outcome_unpack(json_object_get(request, "outcome"), job->members.n, &outcome)) {
		outcome_free(&follower->outcome);
		follower->outcome = outcome;
		follower->has_outcome = true;
		vec_for_each(each, &job->locals)
			if (*each == local)
				follower_take_plan(job, &follower->plans[each - job->locals.at],
						   json_object_get(request, "plan"));
		job_wake(job);
	}
	if (revision &&
	    (uint64_t)json_integer_value(json_object_get(request, "revision")) != revision)
		reply = member_report(local);
	else
		reply = json_pack("{sI}", "revision", (json_int_t)revision);
	follower->told_off = job_is_off(job);
	if (follower->told_off)
		json_object_set_new(reply, "off", json_true());
	return reply;
}

static void member_follow(const struct member *local, json_t *plan, struct placements *placements)
{
	struct joint_place *places, *next;
	struct claim claim;
	uint32_t n = 0;

	member_make_claim(local, &claim);
	next = places = record_unpack_plan(plan, &claim);
	vec_for_each(placement, placements) {
		struct joint_place place = { .path = CLAIM_NO_PATH };
		const struct paths *paths;
		struct joint_set set;

		n = placement > placements->at && !placement_compare(placement, placement - 1) ?
			    n + 1 :
			    0;
		if (!addr_equal(&placement->local, &local->addr))
			continue;
		paths = &demand_pair(local->job, placement)->paths;
		if (placement->place.acks)
			place = record_unpack_mirror(plan, &placement->peer, n, paths, &set);
		else if (places)
			place = *next++;
		placement->unplaced = place.path == CLAIM_NO_PATH && !placement->place.acks;
		if (place.path != CLAIM_NO_PATH)
			placement_take(placement, &place, paths);
	}
	free(places);
	claim_free(&claim);
}

static void job_follow(struct job *job)
{
	struct placements placements = {};

	vec_for_each(strand, &job->demand.strands)
		*vec_push(&placements) = *strand;
	vec_for_each(local, &job->locals)
		member_follow(*local, job->follower->plans[local - job->locals.at], &placements);
	engine_tell(job->engine, job_planned, job, &placements, NULL);
	vec_free(&placements);
}

static bool job_has_its_plans(const struct job *job)
{
	for (size_t i = 0; i < job->locals.n; i++)
		if ((uint64_t)record_plan_revision(job->follower->plans[i]) != job->demand.revision)
			return false;
	return job->demand.revision;
}

static void follower_take_news(struct job_follower *follower, struct job *job)
{
	bool current = job_has_its_plans(job), outdated = follower->has_plans || *job->failure.text;

	/* An outcome describes the plans that it came with, and not those that are in force. */
	if (follower->has_outcome &&
	    (current || !follower->has_plans || *follower->outcome.failure.text)) {
		outcome_free(&job->outcome);
		job->outcome = follower->outcome;
		follower->outcome = (struct outcome){};
		follower->has_outcome = false;
		outdated |= current;
	}
	if (*job->outcome.failure.text) {
		engine_tell(job->engine, job_planned, job, NULL, &job->outcome.failure);
	} else if (current && outdated) {
		job->demand.urgent = follower->has_plans = false;
		job_follow(job);
	} else if (job->planned && job->demand.urgent &&
		   follower->revision != job->demand.revision) {
		job_follow(job);
	}
}

void job_follower_yielded(struct job *job, bool to_leader)
{
	struct job_follower *follower = job_follower(job);
	uint64_t gap = RELAYED_GAP << MIN(follower->nr_tellings, MAX_DOUBLINGS);

	if (!to_leader)
		follower->tell_us = MIN(follower->tell_us, io_now(job->engine->io) + gap);
}

bool job_follower_advance(struct job *job)
{
	struct job_follower *follower = job_follower(job);
	uint64_t now_us = io_now(job->engine->io), gap;
	struct error unheard;

	follower_take_news(follower, job);
	if (follower->revision != job->demand.revision || follower->off != job_is_off(job)) {
		follower->revision = job->demand.revision;
		follower->off = job_is_off(job);
		follower->nr_tellings = 0;
	} else if (!job->demand.urgent && !job->outcome.survey.draft.seen &&
		   follower->told_off == follower->off) {
		return false;
	} else if (now_us < follower->tell_us) {
		timer_hasten(&job->timer, follower->tell_us - now_us);
		return false;
	} else {
		follower->nr_tellings++;
	}
	gap = (HEARD_GAP + job->members.n * GAP_A_MEMBER)
	      << MIN(follower->nr_tellings, MAX_DOUBLINGS);
	follower->tell_us = now_us + gap;
	timer_hasten(&job->timer, gap);
	follower->unheard_us = follower->unheard_us ?: now_us;
	if (!job->planned && now_us > follower->unheard_us + PATIENCE) {
		error_set(&unheard,
			  "the job's first host plans it, and does not reach this one; check "
			  "the routes between them");
		engine_tell(job->engine, job_planned, job, NULL, &unheard);
	}
	return true;
}

void job_follower_close(struct job *job)
{
	if (!job->follower)
		return;
	for (size_t i = 0; i < job->locals.n; i++)
		json_decref(job->follower->plans[i]);
	outcome_free(&job->follower->outcome);
	free(job->follower);
}
