// SPDX-License-Identifier: GPL-2.0-only
/*
 * Polls what each QP has sent, from the actuator's counts or else from its PSNs, and learns the
 * device's collective and its rhythm from that.
 *
 * Polls are quick while a QP is busy, and slow otherwise. Once a second the activity is reviewed.
 * Traffic that repeats or holds steady becomes the learned job, until it proves wrong or expires.
 */
#include "engine/jobs/jobs.h"

/* A poll is followed by a pause so many times as long, which bounds the firmware's load. */
#define PAUSE_FACTOR 20
#define REVIEW_GAP_US USEC_PER_SEC
/* A QP that has waited longer for an ACK is stuck, or gone. */
#define IN_FLIGHT_NS (2 * NSEC_PER_SEC)
#define MIN_PATH_MTU 256
#define MAX_PATH_MTU 4096
#define MAX_HEADERS 96

struct traffic_meter {
	struct timer timer;
	struct psn_reader *psns;
	struct rhythm rhythm; /* as of the last review */
	uint64_t review_due_us, learned_us;
	uint64_t odd_us; /* for how long other traffic has run since then */
};

static uint32_t nic_path_mtu(const struct nic *nic)
{
	uint32_t mtu = MAX_PATH_MTU;

	while (mtu > MIN_PATH_MTU && mtu + MAX_HEADERS > nic->mtu)
		mtu /= 2;
	return mtu;
}

/* The counts are as old as the round. */
static void traffic_count(struct device *device)
{
	bool in_flight = false;

	device->why_no_meter = (struct error){};
	if (device_list_qps(device, false, &device->why_no_meter))
		return;
	device_for_each_qp(qp, device) {
		const struct qp_info *info = &qp->info;
		struct tally total = { qp->metered.total.qp, info->packets, info->received,
				       .bytes = info->bytes };

		meter_count(&device->meter, &qp->metered, &total, device->listed_us);
		in_flight |= info->waiting_ns && info->waiting_ns < IN_FLIGHT_NS;
	}
	meter_end_poll(&device->meter, device->listed_us, in_flight);
}

/* The reader lives only while there are QPs: an RDMA device that comes back has another index. */
static void traffic_query(struct device *device, uint64_t now_us)
{
	struct traffic_meter *traffic = device->traffic;
	const struct io_ops *ops = device->io->ops;

	device->why_no_meter = device->unlisted;
	device->meter.packet_ns = pace_packet_ns(&device->pace);
	if (nic_check_psns(&device->nic, &device->why_no_meter))
		return;
	if (device->qps && !traffic->psns) {
		traffic->psns = ops->psn_open(device->io, &device->nic, &device->why_no_meter);
		if (!traffic->psns)
			return;
	}
	device_for_each_qp(qp, device) {
		enum meter_answer answer;
		struct psns psns;

		if (!meter_is_due(&device->meter, &qp->metered, now_us))
			continue;
		answer = ops->psn_read(traffic->psns, qp->info.qpn, &qp->metered.total.qp, &psns);
		meter_read(&device->meter, &qp->metered, answer, &psns, nic_path_mtu(&device->nic),
			   now_us);
	}
	meter_end_poll(&device->meter, now_us, false);
	if (traffic->psns && !device->meter.nr_qps) {
		ops->psn_close(traffic->psns);
		traffic->psns = NULL;
	}
}

static void traffic_withdraw(struct device *device)
{
	device->beat = (struct claim_rhythm){};
	device_learn(device, &(struct collective){});
}

static void traffic_review(struct device *device, uint64_t now_us)
{
	struct traffic_meter *traffic = device->traffic;
	struct rhythm *rhythm = &traffic->rhythm;

	traffic->review_due_us = now_us + REVIEW_GAP_US;
	usage_check_jobs(device);
	rhythm_find(rhythm, &device->meter.activity);
	device->pause_us = rhythm->state == RHYTHM_REPEATING ? rhythm->quiet_us : USEC_PER_SEC;
	if (rhythm->state < RHYTHM_STEADY) {
		if (device->meter.activity.spans.n &&
		    activity_silence(&device->meter.activity) < REVIEW_GAP_US)
			traffic->odd_us += REVIEW_GAP_US;
		if (device_has_outlived_job(device, traffic->learned_us, traffic->odd_us))
			traffic_withdraw(device);
		return;
	}
	collective_free(&device->learned);
	collective_find(&device->learned, &device->meter.activity, rhythm);
	traffic->learned_us = now_us;
	traffic->odd_us = 0;
	device_learn(device, &device->learned);
	device->beat = (struct claim_rhythm){};
	if (rhythm->period_us)
		device->beat = (struct claim_rhythm){ rhythm->period_us, rhythm->start_us,
						      rhythm->busy_us };
}

static void traffic_poll(void *context)
{
	struct device *device = context;
	struct traffic_meter *traffic = device->traffic;
	uint64_t now_us = io_now(device->io), cost_us;

	if (!device->tunables[TUNABLE_LEARN_ENABLED])
		return;
	if (!budget_begin(device, BUDGET_TRAFFIC, false)) {
		timer_arm(&traffic->timer, MAX(budget_wait_us(device), METER_MIN_INTERVAL_US));
		return;
	}
	if (device->ops->counts)
		traffic_count(device);
	else
		traffic_query(device, now_us);
	cost_us = io_now(device->io) - now_us;
	usage_count(device);
	if (now_us >= traffic->review_due_us)
		traffic_review(device, now_us);
	device->in_burst = traffic->rhythm.state == RHYTHM_REPEATING &&
			   rhythm_in_burst(&traffic->rhythm, &device->meter.activity);
	engine_tell(device->engine, device_metered, device);
	budget_end(device);
	timer_arm(&traffic->timer, MAX(meter_delay(&device->meter), PAUSE_FACTOR * cost_us));
}

void traffic_qp_seen(struct queue_pair *qp)
{
	struct device *device = qp->peer->device;

	if (!device->meter.nr_busy)
		timer_hasten(&device->traffic->timer, METER_MIN_INTERVAL_US);
}

void traffic_tuned(struct device *device, enum tunable tunable)
{
	if (tunable != TUNABLE_LEARN_ENABLED)
		return;
	if (device->tunables[tunable]) {
		timer_hasten(&device->traffic->timer, 0);
		return;
	}
	meter_free(&device->meter);
	meter_init(&device->meter);
	device_for_each_qp(qp, device)
		qp->metered = (struct meter_qp){ .total.qp = qp->metered.total.qp };
	device->traffic->review_due_us = 0;
	device->in_burst = false;
	traffic_withdraw(device);
	engine_tell(device->engine, device_metered, device);
}

int traffic_start(struct device *device, struct error *err)
{
	device->traffic = xcalloc(1, sizeof(*device->traffic));
	/* Flows that an earlier agent learned get their grace. */
	device->traffic->learned_us = io_now(device->io);
	timer_init(&device->traffic->timer, device->io, traffic_poll, device);
	timer_arm(&device->traffic->timer, 0);
	return 0;
}

void traffic_close(struct device *device, bool keep)
{
	if (!device->traffic)
		return;
	/* Only its device's reviews would end the learned job. */
	if (!keep)
		traffic_withdraw(device);
	timer_free(&device->traffic->timer);
	if (device->traffic->psns)
		device->io->ops->psn_close(device->traffic->psns);
	free(device->traffic);
}
