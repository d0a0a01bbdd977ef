// SPDX-License-Identifier: GPL-2.0-only
/*
 * The planner waits for a claim to change, plans in a task beside the engine, and marks the plans
 * that differ. Claims that change meanwhile are planned in the next round.
 */
#include "engine/coord/planner.h"

#include "base/text.h"
#include "formats/cluster_record.h"

/* After the first plan, claims that come close together are planned together. */
#define PLAN_DELAY (100 * USEC_PER_MSEC)
/* Each plan is followed by a rest this many times as long, which bounds the share of a core. */
#define REST_FACTOR 4

struct planning {
	struct planner *planner; /* NULL once it has been freed */
	enum joint_scope scope;
	VEC(const struct claim *) claims; /* in order of NIC */
	uint64_t started_at;
	struct joint joint;
	struct error failure;
};

void planner_wake(struct planner *planner)
{
	uint64_t now = io_now(planner->io), delay = planner->summary ? PLAN_DELAY : 0;

	if (!planner->held && !planner->planning)
		timer_hasten(&planner->timer, MAX(planner->rested_at, now + delay) - now);
}

static void shared_release(struct shared_claim *shared)
{
	if (!shared || --shared->nr_holders)
		return;
	claim_free(&shared->claim);
	free(shared);
}

static void entry_clear(struct plan_entry *entry)
{
	shared_release(entry->shared);
	json_decref(entry->plan);
	*entry = (struct plan_entry){};
}

struct plan_entry *planner_find(const struct planner *planner, const struct addr *nic)
{
	uint32_t i = intern_find(&planner->addrs, nic);

	return i == INTERN_NONE ? NULL : &planner->entries.at[i];
}

struct plan_entry *planner_add(struct planner *planner, const struct addr *nic)
{
	struct plan_entry *entry = planner_find(planner, nic);

	if (entry || planner->addrs.n == PLANNER_MAX_NICS)
		return entry;
	intern_add(&planner->addrs, nic);
	return vec_push(&planner->entries);
}

bool planner_take_claim(struct planner *planner, struct plan_entry *entry, const struct addr *nic,
			json_t *record, int64_t revision)
{
	struct claim claim;

	planner->stale = true;
	if (!record_unpack_claim(record, &claim)) {
		entry_clear(entry);
		return false;
	}
	claim.nic = *nic;
	shared_release(entry->shared);
	entry->shared = xcalloc(1, sizeof(*entry->shared));
	*entry->shared = (struct shared_claim){ claim, revision, 1 };
	entry->frozen = false;
	return true;
}

/* An agent does not announce that it has followed a plan, so the plan is the later word. */
static void entry_follow_plan(struct plan_entry *entry)
{
	struct claim *claim = &entry->shared->claim;
	struct joint_place *places = record_unpack_plan(entry->plan, claim);

	for (size_t q = 0; places && q < claim->qps.n; q++)
		if (places[q].path != CLAIM_NO_PATH && claim->qps.at[q].state != CLAIM_FIXED)
			claim->qps.at[q].path = places[q].path;
	for (size_t q = 0; entry->frozen && q < claim->qps.n; q++)
		claim->qps.at[q].state = CLAIM_FIXED;
	free(places);
}

static void entry_set_plan(struct plan_entry *entry, const struct shared_claim *shared,
			   const struct joint_nic *nic)
{
	json_t *plan = record_pack_plan(&shared->claim, shared->revision, nic);

	/* etcd would refuse it, and with it the plans of others. */
	if (record_size(plan) > RECORD_MAX_SIZE)
		json_object_clear(json_object_get(plan, "acks"));
	if (record_size(plan) > RECORD_MAX_SIZE)
		json_object_clear(json_object_get(plan, "jobs"));
	entry->unsent |= !json_equal(plan, entry->plan);
	json_decref(entry->plan);
	entry->plan = plan;
}

static json_t *planner_summarise(const struct planner *planner, const struct joint *joint,
				 size_t nr_nics, const char *error)
{
	json_t *summary = json_object();

	json_set_count(summary, "nics", nr_nics);
	json_set_count(summary, "jobs", joint->nr_jobs);
	json_set_count(summary, "qps", joint->nr_qps);
	json_set_count(summary, "fixed_qps", joint->nr_fixed);
	json_set_count(summary, "unplaced_qps", joint->nr_unplaced);
	json_set_count(summary, "bad_links", joint->nr_bad_links);
	json_object_set_new(summary, "max_link_load", json_real(joint->max_link_load));
	json_object_set_new(summary, "lower_bound", json_real(joint->lower_bound));
	json_object_set_new(summary, "exact", json_boolean(joint->exact));
	json_set_count(summary, "moves", planner->nr_moves);
	if (*error)
		json_object_set_new(summary, "error", text_json(error));
	return summary;
}

static int claim_compare(const void *a, const void *b)
{
	const struct claim *const *x = a, *const *y = b;

	return addr_compare(&(*x)->nic, &(*y)->nic);
}

static void planning_work(void *context)
{
	struct planning *p = context;
	struct error err;

	if (joint_make(&p->joint, p->claims.at, p->claims.n, p->scope, &err))
		p->failure = err;
}

static void planner_take_plan(struct planner *planner, const struct planning *p)
{
	const struct joint *joint = &p->joint;

	for (size_t i = 0; !*p->failure.text && i < p->claims.n; i++) {
		const struct claim *claim = p->claims.at[i];
		struct plan_entry *entry = planner_find(planner, &claim->nic);

		if (entry->shared)
			entry_set_plan(entry, container_of(claim, struct shared_claim, claim),
				       &joint->nics[i]);
	}
	if (joint->nr_moves)
		io_log(planner->io, "%s: the new plan moves %u of %u QPs, for a load of at most %g",
		       planner->scope == JOINT_GROUP ? "group" : "cluster", joint->nr_moves,
		       joint->nr_qps, joint->max_link_load);
	planner->nr_moves += joint->nr_moves;
	json_decref(planner->summary);
	planner->summary = planner_summarise(planner, joint, p->claims.n, p->failure.text);
	planner->survey = joint->survey;
	planner->nr_unplaced = joint->nr_unplaced;
	planner->failure = p->failure;
	planner->planning = NULL;
	planner->plan_time = io_now(planner->io) - p->started_at;
	planner->rested_at = p->started_at + (1 + REST_FACTOR) * planner->plan_time;
	if (planner->planned)
		planner->planned(planner);
	if (planner->stale)
		planner_wake(planner);
}

static void planning_done(void *context)
{
	struct planning *p = context;

	if (p->planner)
		planner_take_plan(p->planner, p);
	vec_for_each(claim, &p->claims)
		shared_release(container_of(*claim, struct shared_claim, claim));
	vec_free(&p->claims);
	joint_free(&p->joint);
	free(p);
}

/* NICs whose claims have expired leave the table. */
static void planner_forget(struct planner *planner)
{
	struct intern kept = INTERN_INIT(struct addr);

	for (uint32_t i = 0; i < planner->entries.n; i++)
		if (planner->entries.at[i].shared)
			planner->entries.at[intern_add(&kept, intern_key(&planner->addrs, i))] =
				planner->entries.at[i];
	intern_free(&planner->addrs);
	planner->addrs = kept;
	planner->entries.n = kept.n;
}

static void planner_run(void *context)
{
	struct planner *planner = context;
	struct io *io = planner->io;
	struct planning *p;

	if (planner->held || !planner->stale)
		return;
	planner->stale = false;
	planner_forget(planner);
	p = planner->planning = xcalloc(1, sizeof(*p));
	*p = (struct planning){ planner, planner->scope, .started_at = io_now(io) };
	vec_for_each(entry, &planner->entries) {
		entry_follow_plan(entry);
		entry->shared->nr_holders++;
		*vec_push(&p->claims) = &entry->shared->claim;
	}
	if (p->claims.n)
		qsort(p->claims.at, p->claims.n, sizeof(struct claim *), claim_compare);
	io->ops->task_start(io, planning_work, planning_done, p);
}

void planner_init(struct planner *planner)
{
	planner->addrs = INTERN_INIT(struct addr);
	timer_init(&planner->timer, planner->io, planner_run, planner);
}

void planner_free(struct planner *planner)
{
	if (planner->planning)
		planner->planning->planner = NULL;
	timer_free(&planner->timer);
	vec_for_each(entry, &planner->entries)
		entry_clear(entry);
	vec_free(&planner->entries);
	intern_free(&planner->addrs);
	json_decref(planner->summary);
}
