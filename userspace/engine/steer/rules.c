// SPDX-License-Identifier: GPL-2.0-only
#include "engine/steer/rules.h"

#include "engine/paths/alt_nic.h"
#include "engine/jobs/job.h"
#include "engine/steer/steer.h"
#include "engine/jobs/usage.h"
#include "linux/loop.h"

/* Changes that come close together are applied together. */
#define SETTLE_DELAY (20 * USEC_PER_MSEC)
/* An unlucky order of dealing must not hold for every start of a job. */
#define RESHUFFLE_GAP (20 * USEC_PER_SEC)

_Static_assert(RESOLVE_MAX_PORTS == RULE_MAX_PORTS, "a resolution must fit a rule");

struct peer_rule *rules_find(const struct rule_table *table, const struct addr *peer)
{
	uint32_t i = intern_find(&table->peers, peer);

	return i == INTERN_NONE ? NULL : &table->list.at[i];
}

void rules_free(struct rule_table *table)
{
	intern_free(&table->peers);
	vec_free(&table->list);
}

static struct peer_rule *rules_add(struct rule_table *table, const struct addr *peer)
{
	uint32_t i = intern_add(&table->peers, peer);

	if (i == table->list.n)
		vec_push(&table->list)->peer = *peer;
	return &table->list.at[i];
}

/*
 * Two plans for one peer do not add up, so one must yield. That is the older one, unless QPs that
 * were there before the newer job are still sending on it. Data counts before ACKs.
 */
static bool rule_yields(const struct peer_rule *rule, const struct job *newer,
			const struct slot *slot)
{
	if (!rule->job || rule->job->learned)
		return true;
	if (newer->learned)
		return rule->slots->place.acks;
	return rule->slots->place.acks ||
	       !usage_predates(slot->device, &slot->peer, newer->added_us);
}

static void rules_add_job(struct rule_table *table, const struct device *device,
			  const struct job *job)
{
	const struct slot *end = job->slots.at + job->slots.n;

	for (const struct slot *slot = job->slots.at, *next; slot < end; slot = next) {
		struct peer_rule *rule;

		next = slot + 1;
		while (next < end && !slot_compare(slot, next))
			next++;
		if (slot->device != device)
			continue;
		rule = rules_add(table, &slot->peer);
		if (!rule_yields(rule, job, slot))
			continue;
		rule->job = job;
		rule->slots = slot;
		rule->nr_slots = MIN(next - slot, RULE_MAX_PORTS);
	}
}

static void facts_add_paths(struct peer_facts *facts, const struct device *device,
			    const struct addr *peer)
{
	const struct trace *own = tracer_find(device->tracer, peer);
	const struct paths *paths;

	if (!own || !own->paths.n || !own->usec)
		return;
	paths = &borrow_trace(device->borrow, peer)->paths;
	facts->views = steer_path_views(device->steer, peer, paths);
	/* Only the policy knows when a borrowed path may be used. */
	facts->paths = facts->views ? paths : &own->paths;
	/* To take a rule away would move live QPs, where the actuator can. */
	facts->stale = own->stale && !device->act->ops->move;
}

static void rule_resolve(struct peer_rule *rule, const struct device *device)
{
	const struct pin *pin = device_find_pin(device, &rule->peer);
	const struct placement *placements[RULE_MAX_PORTS];
	struct peer_facts facts = {
		.pin = pin ? pin->port : 0,
		.pin_path = -1,
		.placements = placements,
		.nr_placements = rule->nr_slots,
		.busy_qps =
			MAX(usage_busy_qps(device, &rule->peer), rule->job ? rule->job->qps : 0),
		/* An actuator that sees packets lets QPs draw their ports by themselves. */
		.deals = !device->act->ops->spread && !device->agent->config.observe,
		.seed = hash_bytes(&rule->peer, sizeof(rule->peer),
				   device->seed + loop_now() / RESHUFFLE_GAP),
	};

	facts_add_paths(&facts, device, &rule->peer);
	if (pin && facts.views)
		facts.pin_path = tracer_locate(device->tracer, &rule->peer, pin->port);
	for (uint32_t i = 0; i < rule->nr_slots; i++) {
		placements[i] = &rule->slots[i].place;
		rule->load = MAX(rule->load, rule->job->open_ended ? 1 : placements[i]->load);
		if (placements[i]->port)
			rule->plan_id = mix64(rule->plan_id + placements[i]->port) | 1;
	}
	if (pin) {
		rule->plan_id = mix64(pin->port) | 1;
		rule->load = 1;
		rule->job = NULL;
	}
	resolve_peer(&rule->resolution, &facts);
}

void rules_resolve(struct rule_table *table, const struct device *device)
{
	const struct trace *trace;

	*table = (struct rule_table){ .peers = INTERN_INIT(struct addr) };
	vec_for_each(pin, &device->pins)
		rules_add(table, &pin->peer);
	vec_for_each(job, &device->agent->jobs)
		rules_add_job(table, device, *job);
	for (size_t i = 0; (trace = tracer_nth(device->tracer, i)); i++)
		rules_add(table, &trace->peer);
	vec_for_each(rule, &table->list)
		rule_resolve(rule, device);
}

/* Live QPs follow a new plan or pin, and under a policy that moves them, a detour too. */
static bool rule_is_new_only(const struct peer_rule *rule, const struct device *device)
{
	const struct peer_rule *old = rules_find(&device->rules, &rule->peer);
	const struct resolution *now = &rule->resolution;

	if (!rule->plan_id || now->reason == PORTS_PIN_AVOIDED)
		return true;
	if (!old || old->plan_id != rule->plan_id)
		return false;
	if (!memcmp(&old->resolution, now, sizeof(*now)))
		return old->new_only;
	return !steer_moves_qps(device->steer) ||
	       (now->reason != PORTS_DETOURED && old->resolution.reason != PORTS_DETOURED);
}

int rules_apply(struct device *device, struct error *err)
{
	VEC(struct rule) rules = {};
	struct rule_table table;
	size_t nr_planned = 0;
	int ret;

	rules_resolve(&table, device);
	vec_for_each(entry, &table.list) {
		const struct resolution *resolution = &entry->resolution;
		struct rule *rule;

		entry->new_only = rule_is_new_only(entry, device);
		entry->job = NULL;
		entry->slots = NULL;
		if (!resolution->nr_ports || (!entry->plan_id && rules.n >= RULES_MAX))
			continue;
		nr_planned += entry->plan_id != 0;
		rule = vec_push(&rules);
		rule->peer = entry->peer;
		rule->new_only = entry->new_only;
		rule->nr_ports = resolution->nr_ports;
		memcpy(rule->ports, resolution->ports, sizeof(rule->ports));
	}
	ret = device->act->ops->apply(device->act, rules.at, rules.n, err);
	rules_free(ret ? &table : &device->rules);
	if (!ret) {
		device->rules = table;
		device->nr_rules = nr_planned;
	}
	if (ret || table.list.n)
		loop_hasten(device->rules_timer, ret ? USEC_PER_SEC : RESHUFFLE_GAP);
	vec_free(&rules);
	return ret;
}

void rules_outdate(struct device *device)
{
	loop_hasten(device->rules_timer, SETTLE_DELAY);
}

int rules_due(sd_event_source *timer, uint64_t usec, void *context)
{
	struct device *device = context;
	struct error err = {};

	if (rules_apply(device, &err) && strcmp(err.text, device->refusal.text) != 0)
		agent_log("%s: its rules are out of date: %s", device->nic.name, err.text);
	device->refusal = err;
	return 0;
}
