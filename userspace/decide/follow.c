// SPDX-License-Identifier: GPL-2.0-only
#include "decide/follow.h"

#define NOWHERE (-1)

/* A rule's entries, each of which counts for the first one that has the same path. */
struct entries {
	const struct follow_facts *facts;
	int paths[RESOLVE_MAX_PORTS];
	uint32_t firsts[RESOLVE_MAX_PORTS];
	uint32_t quotas[RESOLVE_MAX_PORTS], nr_senders[RESOLVE_MAX_PORTS];
	uint32_t nr_dealt[RESOLVE_MAX_PORTS], next_sender, next_other;
};

static int entries_find(const struct entries *entries, uint16_t port)
{
	const struct resolution *rule = entries->facts->rule;
	int path = paths_find_port(entries->facts->paths, port);

	for (uint32_t i = 0; i < rule->nr_ports; i++)
		if (rule->ports[i] == port || (path >= 0 && entries->paths[i] == path))
			return (int)i;
	return NOWHERE;
}

static void entries_init(struct entries *entries, const struct follow_facts *facts)
{
	const struct resolution *rule = facts->rule;

	*entries = (struct entries){ .facts = facts };
	for (uint32_t i = 0; i < rule->nr_ports; i++) {
		entries->paths[i] = paths_find_port(facts->paths, rule->ports[i]);
		entries->firsts[i] = entries_find(entries, rule->ports[i]);
	}
}

/*
 * Any paths of a set will do, as long as they are used evenly. Where pairs share links, the loads
 * come out as planned only if each takes the first of its paths, as new QPs would.
 */
static void entries_set_quotas(struct entries *entries, uint32_t nr_senders, bool in_order)
{
	uint32_t n = entries->facts->rule->nr_ports;

	for (uint32_t i = 0; i < (in_order ? nr_senders : n); i++)
		entries->quotas[entries->firsts[i % n]]++;
	for (uint32_t i = 0; !in_order && i < n; i++)
		entries->quotas[i] = DIV_ROUND_UP(entries->quotas[i] * nr_senders, n);
}

/*
 * Deals the entries in turn, and passes over those for which a sender is in place already. The
 * quotas add up to at least the number of senders, so this ends.
 */
static uint16_t entries_deal(struct entries *entries, enum qp_use use)
{
	const struct resolution *rule = entries->facts->rule;

	if (use != QP_SENDS)
		return rule->ports[entries->next_other++ % rule->nr_ports];
	for (;;) {
		uint32_t i = entries->next_sender++ % rule->nr_ports, first = entries->firsts[i];

		if (++entries->nr_dealt[first] > entries->nr_senders[first] &&
		    entries->nr_dealt[first] <= entries->quotas[first])
			return rule->ports[i];
	}
}

static void follower_leave(struct follower *qp, enum move_reason reason, enum move_urgency urgency)
{
	qp->reason = reason;
	qp->urgency = urgency;
}

static void follower_check_path(struct follower *qp, const struct follow_facts *facts)
{
	int path = paths_follow_port(facts->paths, qp->port);
	enum health_state state;

	if (path < 0) {
		qp->may_be_stalled = facts->view->has_dead;
		return;
	}
	state = facts->view->paths.at[path].health.state;
	if (!facts->view->paths.at[path].shunned)
		return;
	if (state == HEALTH_DEAD)
		follower_leave(qp, REASON_DEAD, MOVE_NOW);
	else if (state == HEALTH_LOSSY)
		follower_leave(qp, REASON_LOSSY, MOVE_NOW);
	else if (state == HEALTH_DRAINED)
		follower_leave(qp, REASON_DRAINED, MOVE_IF_LASTING);
	else if (state != HEALTH_SILENT)
		follower_leave(qp, REASON_UNSTABLE, MOVE_IF_LASTING);
}

void follow_rule(const struct follow_facts *facts, struct follower *qps, size_t n)
{
	enum port_reason reason = facts->rule->reason;
	bool binds = reason == PORTS_PINNED || reason_is_plan(reason);
	bool in_order = reason == PORTS_WIDENED || reason == PORTS_DETOURED;
	bool pays = !facts->nic_is_full || reason == PORTS_PINNED;
	struct entries entries;
	uint32_t nr_senders = 0;

	if (!facts->rule->nr_ports)
		return;
	entries_init(&entries, facts);
	for (size_t i = 0; i < n; i++)
		nr_senders += qps[i].use == QP_SENDS;
	entries_set_quotas(&entries, nr_senders, in_order);
	for (struct follower *qp = qps; qp < qps + n; qp++) {
		int entry = entries_find(&entries, qp->port);
		bool fits = entry != NOWHERE && (qp->use != QP_SENDS ||
						 entries.nr_senders[entry] < entries.quotas[entry]);

		if (qp->movable && entry == NOWHERE)
			follower_check_path(qp, facts);
		if (qp->movable && !qp->reason && binds && !fits && qp->use != QP_IDLE)
			follower_leave(qp, REASON_PLAN,
				       pays && (entry == NOWHERE || in_order) ? MOVE_IF_LASTING :
										MOVE_IF_FREE);
		if (!qp->reason && qp->may_be_stalled)
			follower_leave(qp, REASON_SUSPECT, MOVE_IF_FREE);
		if (!qp->reason && entry != NOWHERE)
			entries.nr_senders[entry] += qp->use == QP_SENDS;
	}
	for (struct follower *qp = qps; qp < qps + n; qp++)
		if (qp->reason)
			qp->to_port = entries_deal(&entries, qp->use);
}

uint16_t follow_avoid_strangers(const struct follow_facts *facts, const struct follower *qps,
				size_t n, const struct follower *qp, uint64_t since_ns,
				uint64_t *seed)
{
	const struct policy_path *paths = facts->view->paths.at;
	const struct policy_path *best = NULL;
	struct entries entries;
	uint32_t nr_equal = 0;
	uint16_t port = 0;
	int own;

	entries_init(&entries, facts);
	own = entries_find(&entries, qp->port);
	/* Both flows of a collision see its queue, and nothing is gained if both leave. */
	if (own == NOWHERE || entries.paths[own] < 0 ||
	    paths[entries.paths[own]].queued_ns <= since_ns || rng_below(seed, 2))
		return 0;
	for (size_t i = 0; i < n; i++) {
		int entry = entries_find(&entries, qps[i].to_port ?: qps[i].port);

		if (entry != NOWHERE)
			entries.nr_senders[entry] += qps[i].use == QP_SENDS;
	}
	for (uint32_t i = 0; i < facts->rule->nr_ports; i++) {
		const struct policy_path *path;

		if (entries.firsts[i] != i || entries.nr_senders[i] || entries.paths[i] < 0)
			continue;
		path = &paths[entries.paths[i]];
		/* A link that one flow fills has no queue, but a probe sometimes waits there. */
		if (path->queued_ns > since_ns ||
		    (best && best->full_ns <= since_ns && path->full_ns > since_ns))
			continue;
		if (best && best->full_ns > since_ns && path->full_ns <= since_ns)
			nr_equal = 0;
		if (rng_below(seed, ++nr_equal))
			continue;
		best = path;
		port = facts->rule->ports[i];
	}
	return port;
}
