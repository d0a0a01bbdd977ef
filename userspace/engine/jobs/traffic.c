// SPDX-License-Identifier: GPL-2.0-only
/*
 * Polls what each QP has sent, from the actuator's counts or else from its PSNs, and learns the
 * device's collective and its rhythm from that.
 *
 * Polls are quick while a QP is busy, and slow otherwise. The engine goes on while PSNs are being
 * read, and the next poll is not due until they have been. Once a second the activity is reviewed.
 * Traffic that repeats or holds steady becomes the learned job, until it proves wrong or expires.
 */
#include "engine/jobs/jobs.h"

/* A pause is so many times as long as the poll before it took of the firmware, and of a CPU. */
#define FIRMWARE_PAUSE 3
#define CPU_PAUSE 20
#define REVIEW_GAP_US USEC_PER_SEC
/* A QP that has waited longer for an ACK is stuck, or gone. */
#define IN_FLIGHT_NS (2 * NSEC_PER_SEC)
#define MIN_PATH_MTU 256
#define MAX_PATH_MTU 4096
#define MAX_HEADERS 96

struct traffic_meter {
	struct timer timer;
	struct psn_reader *psns;
	struct psn_poll poll; /* it has queries only while they are being answered */
	uint64_t asked_us;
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

/* It ends the task that budget_begin() began. */
static void traffic_conclude(struct device *device, uint64_t now_us, uint64_t pause_us)
{
	struct traffic_meter *traffic = device->traffic;

	usage_count(device);
	if (now_us >= traffic->review_due_us)
		traffic_review(device, now_us);
	device->in_burst = traffic->rhythm.state == RHYTHM_REPEATING &&
			   rhythm_in_burst(&traffic->rhythm, &device->meter.activity);
	engine_tell(device->engine, device_metered, device);
	budget_end(device);
	timer_arm(&traffic->timer, MAX(meter_delay(&device->meter), pause_us));
}

/* The reader lives only while there are QPs: an RDMA device that comes back has another index. */
static void traffic_close_reader(struct device *device)
{
	struct traffic_meter *traffic = device->traffic;

	if (traffic->psns)
		device->io->ops->psn_close(traffic->psns);
	traffic->psns = NULL;
	vec_free(&traffic->poll.queries);
}

/* All answers count as of the poll's start. Some QPs may have gone since, or come anew. */
static void traffic_answered(void *context)
{
	struct device *device = context;
	struct traffic_meter *traffic = device->traffic;
	struct psn_poll *poll = &traffic->poll;

	budget_resume(device);
	vec_for_each(query, &poll->queries) {
		struct queue_pair *qp =
			qp_find(device, &(struct qp_info){ .peer = query->name.peer,
							   .qpn = query->qpn,
							   .peer_qpn = query->name.peer_qpn });

		if (qp && qp->metered.added_us <= traffic->asked_us)
			meter_read(&device->meter, &qp->metered, query->answer, &query->psns,
				   nic_path_mtu(&device->nic), traffic->asked_us);
	}
	meter_time_queries(&device->meter, poll->queries.n, poll->took_us);
	poll->queries.n = 0;
	for (struct queue_pair *qp = device->qps; qp && device->meter.sample.on; qp = qp->hh.next)
		meter_estimate(&device->meter, &qp->metered, nic_path_mtu(&device->nic),
			       traffic->asked_us);
	meter_end_poll(&device->meter, traffic->asked_us, false);
	if (!device->meter.nr_qps)
		traffic_close_reader(device);
	traffic_conclude(device, traffic->asked_us,
			 MAX(FIRMWARE_PAUSE * poll->took_us,
			     CPU_PAUSE * device->engine->devices.n * poll->cpu_us));
}

static void traffic_query(struct device *device, uint64_t now_us)
{
	struct traffic_meter *traffic = device->traffic;
	const struct io_ops *ops = device->io->ops;
	struct psn_poll *poll = &traffic->poll;
	bool readable;

	device->why_no_meter = device->unlisted;
	device->meter.packet_ns = pace_packet_ns(&device->pace);
	readable = !nic_check_psns(&device->nic, &device->why_no_meter);
	if (readable && device->qps && !traffic->psns) {
		traffic->psns = ops->psn_open(device->io, &device->nic, &device->why_no_meter);
		readable = traffic->psns;
	}
	if (!readable) {
		traffic_conclude(device, now_us, 0);
		return;
	}
	traffic->asked_us = now_us;
	poll->took_us = poll->cpu_us = 0;
	device_for_each_qp(qp, device) {
		/* A QP can move only in a pause that has been seen in its own PSNs. */
		qp->metered.watched = qp->due.to_port && !device->in_burst;
		if (meter_is_due(&device->meter, &qp->metered, now_us))
			*vec_push(&poll->queries) =
				(struct psn_query){ qp->info.qpn, .name = qp->metered.total.qp };
	}
	budget_end(device);
	if (poll->queries.n)
		ops->psn_read(traffic->psns, poll);
	else
		traffic_answered(device);
}

static void traffic_poll(void *context)
{
	struct device *device = context;
	struct traffic_meter *traffic = device->traffic;
	uint64_t now_us = io_now(device->io);

	if (!device->tunables[TUNABLE_LEARN_ENABLED] || traffic->poll.queries.n)
		return;
	if (!budget_begin(device, BUDGET_TRAFFIC, false)) {
		timer_arm(&traffic->timer, MAX(budget_wait_us(device), METER_MIN_INTERVAL_US));
	} else if (device->ops->counts) {
		traffic_count(device);
		traffic_conclude(device, now_us, CPU_PAUSE * (io_now(device->io) - now_us));
	} else {
		traffic_query(device, now_us);
	}
}

void traffic_qp_seen(struct queue_pair *qp)
{
	struct device *device = qp->peer->device;

	/* A poll that is under way has missed the QP, and must not end in a long pause. */
	device->meter.next_nr_busy += !!device->traffic->poll.queries.n;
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
	traffic_close_reader(device);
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
	device->traffic->poll = (struct psn_poll){ .done = traffic_answered, .context = device };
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
	traffic_close_reader(device);
	free(device->traffic);
}
