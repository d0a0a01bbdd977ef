// SPDX-License-Identifier: GPL-2.0-only
#include "engine/jobs/usage.h"

#include "engine/paths/alt_nic.h"
#include "engine/jobs/job.h"
#include "engine/steer/rules.h"
#include "linux/loop.h"

/* QPs that have moved data within this time of each other are busy at once. */
#define AT_ONCE USEC_PER_SEC
/* A count holds for this long against a lower one, as at the start or end of a burst. */
#define COUNT_HOLDS (10 * USEC_PER_SEC)
#define FORGET_AFTER (600 * USEC_PER_SEC)
/* A QP that moves less than this part of what the busiest does carries only credits or notes. */
#define LIGHT_PART 8

static const struct peer_usage *usage_find(const struct device *device, const struct addr *peer)
{
	uint32_t i = intern_find(&device->usage.peers, peer);

	return i == INTERN_NONE ? NULL : &device->usage.list.at[i];
}

uint32_t usage_busy_qps(const struct device *device, const struct addr *peer)
{
	const struct peer_usage *usage = usage_find(device, peer);

	return usage ? usage->nr_busy : 0;
}

bool usage_predates(const struct device *device, const struct addr *peer, uint64_t then_us)
{
	const struct peer_usage *usage = usage_find(device, peer);

	return usage && usage->sent_us > then_us && usage->oldest_us < then_us &&
	       loop_now() - usage->sent_us < METER_BUSY_US;
}

static uint64_t meter_most_moved(const struct meter *meter, uint64_t now_us)
{
	uint64_t most = 0;

	vec_for_each(qp, &meter->qps)
		if (now_us - qp->moved_us < AT_ONCE)
			most = MAX(most, MAX(qp->total.sent, qp->total.received));
	return most;
}

static bool count_is_data(const struct meter_qp *qp, uint64_t count, uint64_t most, uint64_t now_us)
{
	return count && now_us - qp->moved_us < AT_ONCE && count >= most / LIGHT_PART;
}

static bool qp_sends_data(const struct meter_qp *qp, uint64_t most, uint64_t now_us)
{
	return count_is_data(qp, qp->total.sent, most, now_us) &&
	       qp->total.sent * ACTIVITY_BACKFLOW > qp->total.received;
}

static void usage_forget(struct usage *usage, uint64_t now_us)
{
	struct intern kept = INTERN_INIT(struct addr);

	for (uint32_t i = 0; i < usage->list.n; i++)
		if (now_us - usage->list.at[i].counted_us < FORGET_AFTER)
			usage->list.at[intern_add(&kept, intern_key(&usage->peers, i))] =
				usage->list.at[i];
	intern_free(&usage->peers);
	usage->peers = kept;
	usage->list.n = kept.n;
	usage->swept_us = now_us;
}

/* Gives whether the resolver may now answer otherwise. */
static bool peer_settle(struct peer_usage *peer, uint64_t now_us)
{
	uint32_t n = peer->nr_sending ?: peer->nr_receiving, before = peer->nr_busy;

	if (n >= peer->nr_busy || (n && now_us - peer->counted_us > COUNT_HOLDS)) {
		peer->nr_busy = n;
		peer->counted_us = now_us;
	}
	peer->nr_sending = peer->nr_receiving = 0;
	return peer->nr_busy != before;
}

void usage_count(struct device *device, const struct meter *meter)
{
	uint64_t now_us = loop_now(), most = meter_most_moved(meter, now_us);
	struct usage *usage = &device->usage;

	vec_for_each(qp, &meter->qps) {
		bool sends = qp_sends_data(qp, most, now_us);
		struct peer_usage *peer;
		uint32_t i;

		if (!sends && !count_is_data(qp, qp->total.received, most, now_us))
			continue;
		i = intern_add(&usage->peers, &qp->total.qp.peer);
		peer = i == usage->list.n ? vec_push(&usage->list) : &usage->list.at[i];
		if (!sends) {
			peer->nr_receiving++;
			continue;
		}
		peer->oldest_us =
			peer->nr_sending++ ? MIN(peer->oldest_us, qp->added_us) : qp->added_us;
		peer->sent_us = MAX(peer->sent_us, qp->moved_us);
	}
	vec_for_each(peer, &usage->list)
		if (peer_settle(peer, now_us))
			rules_outdate(device);
	if (now_us - usage->swept_us > FORGET_AFTER)
		usage_forget(usage, now_us);
}

/* Fails if the QP, which sends data beyond its leaf, is not where the job's plan would have it. */
static int job_check_qp(const struct job *job, const struct peer_rule *rule,
			const struct paths *paths, const struct qp_info *qp, struct error *why)
{
	if (!rule || rule->job != job || rule->slots->place.acks)
		return error_set(why, "a QP sends data to %s, which the plan does not expect",
				 addr_str(&qp->peer));
	if (qp->sprayed || !resolution_covers(&rule->resolution, paths, qp->port))
		return error_set(why, "a QP to %s is not on a planned path; see 'rocemp flow show'",
				 addr_str(&qp->peer));
	return 0;
}

void usage_check_jobs(struct device *device, const struct meter *meter)
{
	uint64_t now_us = loop_now(), most = meter_most_moved(meter, now_us);
	struct rule_table table;

	if (!most || !device->agent->jobs.n)
		return;
	rules_resolve(&table, device);
	vec_for_each(job, &device->agent->jobs) {
		struct member *local = job_local(*job, device);
		struct error why = {};
		bool sends = false;

		if (!local || !(*job)->planned)
			continue;
		vec_for_each(qp, ration_qps(&device->ration, device->act)) {
			const struct meter_qp *metered =
				meter_find(meter, &(struct qp_name){ qp->peer, qp->peer_qpn });
			const struct trace *trace = borrow_trace(device->borrow, &qp->peer);

			if (!metered || !qp_sends_data(metered, most, now_us) ||
			    metered->moved_us < (*job)->planned_us ||
			    addr_equal(&qp->peer, &local->addr) ||
			    (trace && trace->paths.n && !paths_offer_choice(&trace->paths)))
				continue;
			sends = true;
			if (job_check_qp(*job, rules_find(&table, &qp->peer),
					 trace ? &trace->paths : NULL, qp, &why))
				break;
		}
		if (!sends)
			continue;
		free(local->doubt);
		local->doubt = *why.text ? xstrdup(why.text) : NULL;
	}
	rules_free(&table);
}

void usage_free(struct usage *usage)
{
	intern_free(&usage->peers);
	vec_free(&usage->list);
}
