// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/leader.h"

#include "linux/agent.h"
#include "formats/cluster_record.h"
#include "base/intern.h"
#include "linux/loop.h"
#include "base/text.h"

/* Claims that come close together are planned together. */
#define PLAN_DELAY (100 * USEC_PER_MSEC)
/* Planning stops the loop, so each plan is followed by a rest this many times as long. */
#define REST_FACTOR 4

struct entry {
	struct claim claim;
	int64_t lease, revision; /* the claim's; no revision if there is no sound claim */
	json_t *plan; /* the one that etcd should hold */
	bool unsent;
};

struct leader {
	struct leader_config config;
	struct etcd_watch watch;
	char *key;
	sd_event_source *timer;
	struct intern addrs;
	VEC(struct entry) entries;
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
	uint64_t now = loop_now();

	if (leader->listed && !leader->writing)
		loop_hasten(leader->timer, MAX(leader->rested_at, now + PLAN_DELAY) - now);
}

static void entry_clear(struct entry *entry)
{
	claim_free(&entry->claim);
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
		agent_log("cluster: skipped %s%.*s: malformed, or not of version %d (%lld so far)",
			  leader->watch.prefix,
			  (int)strspn(record->key, "0123456789abcdef.:/lmipn"), record->key,
			  RECORD_VERSION, leader->nr_skipped);
	leader->stale = true;
}

/* A claim without a lease would never expire. */
static void leader_hear_claim(struct leader *leader, struct entry *entry, const struct addr *nic,
			      const struct etcd_record *record)
{
	claim_free(&entry->claim);
	if (record->lease && record_unpack_claim(record->value, &entry->claim)) {
		entry->claim.nic = *nic;
		entry->lease = record->lease;
		entry->revision = record->revision;
	} else {
		entry_clear(entry);
		leader_skip(leader, record);
	}
	leader->stale = true;
}

/* The last leader's plans say where the QPs are. Any later difference from ours is undone. */
static void leader_hear_plan(struct entry *entry, const struct etcd_record *record)
{
	if (entry->revision && !entry->plan)
		entry->plan = json_incref(record->value);
	else if (entry->revision && !json_equal(entry->plan, record->value))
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
	struct joint_place *places = record_unpack_plan(entry->plan, &entry->claim);

	for (size_t q = 0; places && q < entry->claim.qps.n; q++)
		if (places[q].path != CLAIM_NO_PATH && entry->claim.qps.at[q].state != CLAIM_FIXED)
			entry->claim.qps.at[q].path = places[q].path;
	free(places);
}

static void entry_set_plan(struct entry *entry, const struct joint_nic *nic)
{
	json_t *plan = record_pack_plan(&entry->claim, entry->revision, nic);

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
	return json_pack("{sI si si si si si sf sf sb sI sI so*}", "nics", (json_int_t)nr_nics,
			 "jobs", joint->nr_jobs, "qps", joint->nr_qps, "fixed_qps", joint->nr_fixed,
			 "unplaced_qps", joint->nr_unplaced, "bad_links", joint->nr_bad_links,
			 "max_link_load", joint->max_link_load, "lower_bound", joint->lower_bound,
			 "exact", joint->exact, "moves", leader->nr_moves, "skipped_records",
			 leader->nr_skipped, "error", error ? text_json(error) : NULL);
}

static int claim_compare(const void *a, const void *b)
{
	const struct claim *const *x = a, *const *y = b;

	return addr_compare(&(*x)->nic, &(*y)->nic);
}

static void leader_plan(struct leader *leader)
{
	const struct claim **claims = xcalloc(leader->entries.n, sizeof(struct claim *));
	struct joint joint;
	struct error err;
	size_t n = 0;
	int ret;

	vec_for_each(entry, &leader->entries) {
		entry_follow_plan(entry);
		if (entry->revision)
			claims[n++] = &entry->claim;
	}
	qsort(claims, n, sizeof(struct claim *), claim_compare);
	ret = joint_make(&joint, claims, n, &err);
	for (size_t i = 0; !ret && i < n; i++)
		entry_set_plan(container_of(claims[i], struct entry, claim), &joint.nics[i]);
	if (joint.nr_moves)
		agent_log("cluster: the new plan moves %u of %u QPs, for a load of at most %g",
			  joint.nr_moves, joint.nr_qps, joint.max_link_load);
	leader->nr_moves += joint.nr_moves;
	json_decref(leader->summary);
	leader->summary = leader_summarise(leader, &joint, n, ret ? err.text : NULL);
	joint_free(&joint);
	free(claims);
}

/* A plan shares its claim's lease. Naming one that has just expired would fail all the others. */
static json_t *entry_put(const struct leader *leader, const struct entry *entry)
{
	char *nic = xasprintf("%s%s/", leader->watch.prefix, addr_str(&entry->claim.nic));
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
		etcd_fail(leader->config.etcd, "this agent no longer leads");
}

static void leader_write(struct leader *leader)
{
	json_t *puts = leader_batch(leader);

	leader->writing = json_array_size(puts);
	if (leader->writing) {
		etcd_call(leader->config.etcd, "kv/txn",
			  etcd_if(etcd_lease_is(leader->key, leader->config.lease), puts),
			  leader_written, leader);
		return;
	}
	json_decref(puts);
	if (leader->stale)
		leader_wake(leader);
}

static int leader_run(sd_event_source *source, uint64_t usec, void *context)
{
	struct leader *leader = context;
	uint64_t start = loop_now();

	if (leader->stale) {
		leader->stale = false;
		leader_plan(leader);
		leader->plan_time = loop_now() - start;
		leader->rested_at = start + (1 + REST_FACTOR) * leader->plan_time;
	}
	leader_write(leader);
	return 0;
}

struct leader *leader_open(const struct leader_config *config)
{
	struct leader *leader = xcalloc(1, sizeof(*leader));

	leader->config = *config;
	leader->key = xasprintf("%s" RECORD_LEADER, config->prefix);
	leader->addrs = INTERN_INIT(struct addr);
	leader->timer = loop_timer(config->loop, leader_run, leader);
	leader->watch = (struct etcd_watch){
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
	etcd_cancel(leader->config.etcd, &leader->watch);
	etcd_cancel(leader->config.etcd, leader);
	sd_event_source_disable_unref(leader->timer);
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
