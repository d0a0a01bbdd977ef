// SPDX-License-Identifier: GPL-2.0-only
/*
 * The leader lists all claims, and then goes round three states: it waits for a claim to change,
 * plans in a task beside the engine, and writes the plans that differ. Claims that change meanwhile
 * are planned in the next round.
 */
#include "engine/coord/leader.h"

#include "base/intern.h"
#include "base/text.h"
#include "formats/cluster_record.h"

/* Claims that come close together are planned together. */
#define PLAN_DELAY (100 * USEC_PER_MSEC)
/* Each plan is followed by a rest this many times as long, which bounds the share of a core. */
#define REST_FACTOR 4

/* A claim does not change while a task has it. */
struct shared_claim {
	struct claim claim;
	int64_t revision;
	unsigned int nr_holders;
};

struct entry {
	struct shared_claim *shared; /* NULL if there is no sound claim */
	int64_t lease; /* the claim's */
	json_t *plan; /* the one that etcd should hold */
	bool unsent;
};

struct planning {
	struct leader *leader; /* NULL once it has resigned */
	VEC(const struct claim *) claims; /* in order of NIC */
	uint64_t started_at;
	struct joint joint;
	struct error failure;
};

struct leader {
	struct leader_config config;
	struct etcd_watch watch;
	char *key;
	struct timer timer;
	struct intern addrs;
	VEC(struct entry) entries;
	struct planning *planning; /* or NULL */
	bool listed, stale, writing;
	uint64_t plan_time, rested_at;
	json_t *summary, *summary_sent;
	json_int_t nr_moves, nr_skipped;
};

json_t *leader_record(const char *name, json_t *plan)
{
	return json_pack("{si ss so*}", "version", RECORD_VERSION, "agent", name, "plan", plan);
}

static void leader_wake(struct leader *leader)
{
	uint64_t now = io_now(leader->config.io);

	if (leader->listed && !leader->writing && !leader->planning)
		timer_hasten(&leader->timer, MAX(leader->rested_at, now + PLAN_DELAY) - now);
}

static void shared_release(struct shared_claim *shared)
{
	if (!shared || --shared->nr_holders)
		return;
	claim_free(&shared->claim);
	free(shared);
}

static void entry_clear(struct entry *entry)
{
	shared_release(entry->shared);
	json_decref(entry->plan);
	*entry = (struct entry){};
}

static void leader_skip(struct leader *leader, const struct etcd_record *record)
{
	if (!record->revision)
		return;
	/* Each doubling of the count is logged, so that a flood cannot fill the log. */
	leader->nr_skipped++;
	if (!(leader->nr_skipped & (leader->nr_skipped - 1)))
		io_log(leader->config.io,
		       "cluster: skipped %s%.*s: malformed, or not of version %d (%lld so far)",
		       leader->watch.prefix, (int)strspn(record->key, "0123456789abcdef.:/lmipn"),
		       record->key, RECORD_VERSION, leader->nr_skipped);
	leader->stale = true;
}

/* A claim without a lease would never expire. */
static void leader_hear_claim(struct leader *leader, struct entry *entry, const struct addr *nic,
			      const struct etcd_record *record)
{
	struct claim claim;

	if (record->lease && record_unpack_claim(record->value, &claim)) {
		claim.nic = *nic;
		shared_release(entry->shared);
		entry->shared = xcalloc(1, sizeof(*entry->shared));
		*entry->shared = (struct shared_claim){ claim, record->revision, 1 };
		entry->lease = record->lease;
	} else {
		entry_clear(entry);
		leader_skip(leader, record);
	}
	leader->stale = true;
}

/* The last leader's plans say where the QPs are. Any later difference from ours is undone. */
static void leader_hear_plan(struct entry *entry, const struct etcd_record *record)
{
	if (entry->shared && !entry->plan)
		entry->plan = json_incref(record->value);
	else if (entry->shared && !json_equal(entry->plan, record->value))
		entry->unsent = true;
}

static struct entry *leader_entry(struct leader *leader, const char *key, size_t len,
				  struct addr *nic)
{
	char *text = xasprintf("%.*s", (int)len, key);
	bool sound = addr_parse(nic, text) && !strcmp(text, addr_str(nic));
	uint32_t i;

	free(text);
	if (!sound ||
	    (leader->addrs.n == LEADER_MAX_NICS && intern_find(&leader->addrs, nic) == INTERN_NONE))
		return NULL;
	i = intern_add(&leader->addrs, nic);
	return i == leader->entries.n ? vec_push(&leader->entries) : &leader->entries.at[i];
}

static void leader_changed(struct etcd_watch *watch, const struct etcd_record *record)
{
	struct leader *leader = container_of(watch, struct leader, watch);
	size_t len = strcspn(record->key, "/");
	struct addr nic;
	struct entry *entry = leader_entry(leader, record->key, len, &nic);

	if (entry && !strcmp(record->key + len, "/" RECORD_CLAIM))
		leader_hear_claim(leader, entry, &nic, record);
	else if (entry && !strcmp(record->key + len, "/" RECORD_PLAN))
		leader_hear_plan(entry, record);
	else
		leader_skip(leader, record);
	leader_wake(leader);
}

static void leader_listed(struct etcd_watch *watch)
{
	struct leader *leader = container_of(watch, struct leader, watch);

	leader->listed = leader->stale = true;
	leader_wake(leader);
}

/* An agent does not announce that it has followed a plan, so the plan is the later word. */
static void entry_follow_plan(struct entry *entry)
{
	struct claim *claim = &entry->shared->claim;
	struct joint_place *places = record_unpack_plan(entry->plan, claim);

	for (size_t q = 0; places && q < claim->qps.n; q++)
		if (places[q].path != CLAIM_NO_PATH && claim->qps.at[q].state != CLAIM_FIXED)
			claim->qps.at[q].path = places[q].path;
	free(places);
}

static void entry_set_plan(struct entry *entry, const struct shared_claim *shared,
			   const struct joint_nic *nic)
{
	json_t *plan = record_pack_plan(&shared->claim, shared->revision, nic);

	/* etcd would refuse it, and with it the plans of others. */
	if (etcd_value_size(plan) > ETCD_MAX_VALUE) {
		json_object_clear(json_object_get(plan, "jobs"));
		json_object_clear(json_object_get(plan, "acks"));
	}
	entry->unsent |= !json_equal(plan, entry->plan);
	json_decref(entry->plan);
	entry->plan = plan;
}

static json_t *leader_summarise(const struct leader *leader, const struct joint *joint,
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
	json_set_count(summary, "moves", leader->nr_moves);
	json_set_count(summary, "skipped_records", leader->nr_skipped);
	if (*error)
		json_object_set_new(summary, "error", text_json(error));
	return summary;
}

static int claim_compare(const void *a, const void *b)
{
	const struct claim *const *x = a, *const *y = b;

	return addr_compare(&(*x)->nic, &(*y)->nic);
}

/* A plan shares its claim's lease. Naming one that has just expired would fail all the others. */
static json_t *entry_put(const struct leader *leader, const struct entry *entry)
{
	char *nic = xasprintf("%s%s/", leader->watch.prefix, addr_str(&entry->shared->claim.nic));
	char *claim = xasprintf("%s" RECORD_CLAIM, nic), *plan = xasprintf("%s" RECORD_PLAN, nic);
	json_t *put =
		etcd_nest(etcd_if(etcd_lease_is(claim, entry->lease),
				  json_pack("[o]", etcd_put(plan, entry->plan, entry->lease))));

	free(plan);
	free(claim);
	free(nic);
	return put;
}

/* Gives the next transaction's operations. The summary follows the last plan. */
static json_t *leader_batch(struct leader *leader)
{
	json_t *puts = json_array(), *record;
	size_t size = 0;

	vec_for_each(entry, &leader->entries) {
		if (!entry->unsent)
			continue;
		size += etcd_value_size(entry->plan);
		if (json_array_size(puts) == ETCD_MAX_OPS - 1 ||
		    (size > ETCD_MAX_VALUE && json_array_size(puts)))
			return puts;
		json_array_append_new(puts, entry_put(leader, entry));
		entry->unsent = false;
	}
	if (json_equal(leader->summary, leader->summary_sent))
		return puts;
	json_decref(leader->summary_sent);
	leader->summary_sent = json_incref(leader->summary);
	record = leader_record(leader->config.name, json_incref(leader->summary));
	json_array_append_new(puts, etcd_put(leader->key, record, leader->config.lease));
	json_decref(record);
	return puts;
}

static void leader_write(struct leader *leader);

static void leader_written(void *context, json_t *reply)
{
	struct leader *leader = context;

	if (json_is_true(json_object_get(reply, "succeeded")))
		leader_write(leader);
	else
		leader->config.io->ops->etcd_fail(leader->config.etcd,
						  "this agent no longer leads");
}

static void leader_write(struct leader *leader)
{
	json_t *puts = leader_batch(leader);

	leader->writing = json_array_size(puts);
	if (leader->writing) {
		leader->config.io->ops->etcd_call(
			leader->config.etcd, "kv/txn",
			etcd_if(etcd_lease_is(leader->key, leader->config.lease), puts),
			leader_written, leader);
		return;
	}
	json_decref(puts);
	if (leader->stale)
		leader_wake(leader);
}

static void planning_work(void *context)
{
	struct planning *p = context;
	struct error err;

	if (joint_make(&p->joint, p->claims.at, p->claims.n, &err))
		p->failure = err;
}

static void leader_take_plan(struct leader *leader, const struct planning *p)
{
	const struct joint *joint = &p->joint;

	for (size_t i = 0; !*p->failure.text && i < p->claims.n; i++) {
		const struct claim *claim = p->claims.at[i];
		struct entry *entry = &leader->entries.at[intern_find(&leader->addrs, &claim->nic)];

		if (entry->shared)
			entry_set_plan(entry, container_of(claim, struct shared_claim, claim),
				       &joint->nics[i]);
	}
	if (joint->nr_moves)
		io_log(leader->config.io,
		       "cluster: the new plan moves %u of %u QPs, for a load of at most %g",
		       joint->nr_moves, joint->nr_qps, joint->max_link_load);
	leader->nr_moves += joint->nr_moves;
	json_decref(leader->summary);
	leader->summary = leader_summarise(leader, joint, p->claims.n, p->failure.text);
	leader->planning = NULL;
	leader->plan_time = io_now(leader->config.io) - p->started_at;
	leader->rested_at = p->started_at + (1 + REST_FACTOR) * leader->plan_time;
	leader_write(leader);
}

static void planning_done(void *context)
{
	struct planning *p = context;

	if (p->leader)
		leader_take_plan(p->leader, p);
	vec_for_each(claim, &p->claims)
		shared_release(container_of(*claim, struct shared_claim, claim));
	vec_free(&p->claims);
	joint_free(&p->joint);
	free(p);
}

/* NICs whose claims have expired leave the table. */
static void leader_forget(struct leader *leader)
{
	struct intern kept = INTERN_INIT(struct addr);

	for (uint32_t i = 0; i < leader->entries.n; i++)
		if (leader->entries.at[i].shared)
			leader->entries.at[intern_add(&kept, intern_key(&leader->addrs, i))] =
				leader->entries.at[i];
	intern_free(&leader->addrs);
	leader->addrs = kept;
	leader->entries.n = kept.n;
}

static void leader_run(void *context)
{
	struct leader *leader = context;
	struct io *io = leader->config.io;
	struct planning *p;

	if (!leader->stale) {
		leader_write(leader);
		return;
	}
	leader->stale = false;
	leader_forget(leader);
	p = leader->planning = xcalloc(1, sizeof(*p));
	*p = (struct planning){ leader, .started_at = io_now(io) };
	vec_for_each(entry, &leader->entries) {
		entry_follow_plan(entry);
		entry->shared->nr_holders++;
		*vec_push(&p->claims) = &entry->shared->claim;
	}
	if (p->claims.n)
		qsort(p->claims.at, p->claims.n, sizeof(struct claim *), claim_compare);
	io->ops->task_start(io, planning_work, planning_done, p);
}

struct leader *leader_open(const struct leader_config *config)
{
	struct leader *leader = xcalloc(1, sizeof(*leader));

	leader->config = *config;
	leader->key = xasprintf("%s" RECORD_LEADER, config->prefix);
	leader->addrs = INTERN_INIT(struct addr);
	timer_init(&leader->timer, config->io, leader_run, leader);
	leader->watch = (struct etcd_watch){
		.ops = config->io->ops,
		.etcd = config->etcd,
		.prefix = xasprintf("%s" RECORD_NICS, config->prefix),
		.changed = leader_changed,
		.listed = leader_listed,
	};
	etcd_watch(&leader->watch);
	return leader;
}

void leader_close(struct leader *leader)
{
	if (!leader)
		return;
	if (leader->planning)
		leader->planning->leader = NULL;
	leader->config.io->ops->etcd_cancel(leader->config.etcd, &leader->watch);
	leader->config.io->ops->etcd_cancel(leader->config.etcd, leader);
	timer_free(&leader->timer);
	vec_for_each(entry, &leader->entries)
		entry_clear(entry);
	vec_free(&leader->entries);
	intern_free(&leader->addrs);
	json_decref(leader->summary);
	json_decref(leader->summary_sent);
	free(leader->watch.prefix);
	free(leader->key);
	free(leader);
}

uint64_t leader_plan_time(const struct leader *leader)
{
	return leader->plan_time;
}
