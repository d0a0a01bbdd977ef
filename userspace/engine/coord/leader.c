// SPDX-License-Identifier: GPL-2.0-only
/*
 * Joins the planner to etcd. The leader lists all claims, and then hands the planner each one that
 * changes. The planner is held while the plans that differ are being written.
 */
#include "engine/coord/leader.h"

#include "base/text.h"
#include "engine/coord/planner.h"
#include "formats/cluster_record.h"

#define REPAIR_DELAY (100 * USEC_PER_MSEC)

struct leader {
	struct leader_config config;
	struct planner planner;
	struct etcd_watch watch;
	char *key;
	struct timer timer; /* to write what somebody else has changed */
	bool listed, writing;
	json_t *summary_sent;
	json_int_t nr_skipped;
};

json_t *leader_record(const char *name, json_t *plan)
{
	return json_pack("{si ss so*}", "version", RECORD_VERSION, "agent", name, "plan", plan);
}

static void leader_wake(struct leader *leader)
{
	leader->planner.held = !leader->listed || leader->writing;
	if (leader->planner.stale)
		planner_wake(&leader->planner);
	else if (!leader->planner.held && leader->planner.summary)
		timer_hasten(&leader->timer, REPAIR_DELAY);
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
	leader->planner.stale = true;
}

/* A claim without a lease would never expire. */
static void leader_hear_claim(struct leader *leader, struct plan_entry *entry,
			      const struct addr *nic, const struct etcd_record *record)
{
	if (planner_take_claim(&leader->planner, entry, nic, record->lease ? record->value : NULL,
			       record->revision))
		entry->lease = record->lease;
	else
		leader_skip(leader, record);
}

/* The last leader's plans say where the QPs are. Any later difference from ours is undone. */
static void leader_hear_plan(struct plan_entry *entry, const struct etcd_record *record)
{
	if (entry->shared && !entry->plan)
		entry->plan = json_incref(record->value);
	else if (entry->shared && !json_equal(entry->plan, record->value))
		entry->unsent = true;
}

static struct plan_entry *leader_entry(struct leader *leader, const char *key, size_t len,
				       struct addr *nic)
{
	char *text = xasprintf("%.*s", (int)len, key);
	bool sound = addr_parse(nic, text) && !strcmp(text, addr_str(nic));

	free(text);
	return sound ? planner_add(&leader->planner, nic) : NULL;
}

static void leader_changed(struct etcd_watch *watch, const struct etcd_record *record)
{
	struct leader *leader = container_of(watch, struct leader, watch);
	size_t len = strcspn(record->key, "/");
	struct addr nic;
	struct plan_entry *entry = leader_entry(leader, record->key, len, &nic);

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

	leader->listed = leader->planner.stale = true;
	leader_wake(leader);
}

/* A plan shares its claim's lease. Naming one that has just expired would fail all the others. */
static json_t *entry_put(const struct leader *leader, const struct plan_entry *entry)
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

	vec_for_each(entry, &leader->planner.entries) {
		if (!entry->unsent)
			continue;
		size += record_size(entry->plan);
		if (json_array_size(puts) == ETCD_MAX_OPS - 1 ||
		    (size > RECORD_MAX_SIZE && json_array_size(puts)))
			return puts;
		json_array_append_new(puts, entry_put(leader, entry));
		entry->unsent = false;
	}
	if (json_equal(leader->planner.summary, leader->summary_sent))
		return puts;
	json_decref(leader->summary_sent);
	leader->summary_sent = json_incref(leader->planner.summary);
	record = leader_record(leader->config.name, json_incref(leader->planner.summary));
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

	leader->planner.held = leader->writing = json_array_size(puts);
	if (leader->writing) {
		leader->config.io->ops->etcd_call(
			leader->config.etcd, "kv/txn",
			etcd_if(etcd_lease_is(leader->key, leader->config.lease), puts),
			leader_written, leader);
		return;
	}
	json_decref(puts);
	if (leader->planner.stale)
		planner_wake(&leader->planner);
}

static void leader_planned(struct planner *planner)
{
	struct leader *leader = container_of(planner, struct leader, planner);

	json_set_count(planner->summary, "skipped_records", leader->nr_skipped);
	leader_write(leader);
}

static void leader_repair(void *context)
{
	struct leader *leader = context;

	if (!leader->writing && !leader->planner.planning)
		leader_write(leader);
}

struct leader *leader_open(const struct leader_config *config)
{
	struct leader *leader = xcalloc(1, sizeof(*leader));

	leader->config = *config;
	leader->key = xasprintf("%s" RECORD_LEADER, config->prefix);
	leader->planner =
		(struct planner){ config->io, JOINT_CLUSTER, leader_planned, .held = true };
	planner_init(&leader->planner);
	timer_init(&leader->timer, config->io, leader_repair, leader);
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
	leader->config.io->ops->etcd_cancel(leader->config.etcd, &leader->watch);
	leader->config.io->ops->etcd_cancel(leader->config.etcd, leader);
	timer_free(&leader->timer);
	planner_free(&leader->planner);
	json_decref(leader->summary_sent);
	free(leader->watch.prefix);
	free(leader->key);
	free(leader);
}

uint64_t leader_plan_time(const struct leader *leader)
{
	return leader->planner.plan_time;
}
