// SPDX-License-Identifier: GPL-2.0-only
/* What a device's QPs really send, by peer, and whether that is what its jobs have planned. */
#include "engine/jobs/jobs.h"

/* QPs that have moved data within this time of each other are busy at once. */
#define AT_ONCE USEC_PER_SEC
/* A count holds for this long against a lower one, as at the start or end of a burst. */
#define COUNT_HOLDS (10 * USEC_PER_SEC)
/*
 * A job's hosts must all spread their QPs over every path, or none of them. Polling would catch a
 * brief exchange, such as a library's warm-up, on some hosts only. So QPs count once they have
 * been in use for several of the longest gaps between polls.
 */
#define LASTING (3ULL * METER_IDLE_INTERVAL_US)

static bool qp_is_busy(const struct meter_qp *qp, uint64_t now_us)
{
	return qp->moved_us && !qp->gone && now_us - qp->moved_us < AT_ONCE;
}

/* The least count of packets that is data, and not credits; 0 if no QP is busy. */
static uint64_t device_least_data(const struct device *device, uint64_t now_us)
{
	uint64_t most = 0;

	device_for_each_qp(qp, device)
		if (qp_is_busy(&qp->metered, now_us))
			most = MAX(most, MAX(qp->metered.total.sent, qp->metered.total.received));
	return DIV_ROUND_UP(most, METER_LIGHT_PART);
}

static bool qp_sends_data(const struct meter_qp *qp, uint64_t least, uint64_t now_us)
{
	return qp_is_busy(qp, now_us) && qp->total.sent >= least &&
	       qp->total.sent * ACTIVITY_BACKFLOW > qp->total.received;
}

void usage_count(struct device *device)
{
	uint64_t now_us = io_now(device->io), least = device_least_data(device, now_us);

	if (!least)
		return;
	device_for_each_qp(qp, device) {
		const struct meter_qp *metered = &qp->metered;
		typeof(qp->peer->usage) *usage = &qp->peer->usage;

		usage->lasting |= metered->moved_us > metered->added_us + LASTING;
		if (!qp_sends_data(metered, least, now_us)) {
			usage->nr_receiving +=
				qp_is_busy(metered, now_us) && metered->total.received >= least;
			continue;
		}
		if (!usage->nr_sending++ || metered->added_us < usage->oldest_us) {
			usage->oldest_us = metered->added_us;
			usage->port = qp_traced_port(qp);
		}
		usage->sent_us = MAX(usage->sent_us, metered->moved_us);
	}
	device_for_each_peer(peer, device) {
		typeof(peer->usage) *usage = &peer->usage;
		uint32_t n = usage->lasting ? usage->nr_sending ?: usage->nr_receiving : 0;

		usage->lasting = false;
		usage->nr_sending = usage->nr_receiving = 0;
		if (!n || (n < usage->nr_busy && now_us - usage->counted_us < COUNT_HOLDS))
			continue;
		if (n != usage->nr_busy)
			device_outdate_rules(device);
		usage->nr_busy = n;
		usage->counted_us = now_us;
	}
}

/* Fails if the QP, which sends data beyond its leaf, is not where the job's plan would have it. */
static int job_check_qp(const struct job *job, const struct queue_pair *qp, struct error *why)
{
	const struct peer *peer = qp->peer;

	if (peer->rule.job != job || peer->rule.acks)
		return error_set(why, "a QP sends data to %s, which the plan does not expect",
				 addr_str(&peer->addr));
	if (qp->info.sprayed ||
	    !resolution_covers(&peer->rule.resolution, &peer->paths, qp_traced_port(qp)))
		return error_set(why, "a QP to %s is not on a planned path; see 'rocemp flow show'",
				 addr_str(&peer->addr));
	return 0;
}

/* A doubt lasts until traffic runs again, so that it can still be read once the QPs have gone. */
static void member_check_traffic(struct member *local, uint64_t least, uint64_t now_us)
{
	struct error why = {};
	bool sends = false;

	device_for_each_qp(qp, local->device) {
		const struct peer *peer = qp->peer;

		if (!qp_sends_data(&qp->metered, least, now_us) ||
		    qp->metered.moved_us < local->job->planned_us ||
		    addr_equal(&peer->addr, &local->addr) ||
		    (peer->paths.n && !paths_offer_choice(&peer->paths)))
			continue;
		sends = true;
		if (job_check_qp(local->job, qp, &why))
			break;
	}
	if (!sends)
		return;
	free(local->doubt);
	local->doubt = *why.text ? xstrdup(why.text) : NULL;
}

void usage_check_jobs(struct device *device)
{
	uint64_t now_us = io_now(device->io), least = device_least_data(device, now_us);

	vec_for_each(job, &device->engine->jobs)
		if (least && (*job)->planned && job_local(*job, device))
			member_check_traffic(job_local(*job, device), least, now_us);
}
