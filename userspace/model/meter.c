// SPDX-License-Identifier: GPL-2.0-only
/*
 * Firmware may take so long over hundreds of QPs that polls of them all would be too far apart to
 * show a rhythm. Each poll is then a sample. It reads a few scouts, which are the first QPs to
 * have moved, and the others in turn. A job's QPs keep step, so each of the others is taken to have
 * moved its usual multiple of what the scouts have.
 */
#include "model/meter.h"

#include <math.h>

#define PSN_MASK 0xffffff
/* Go-back-N sets a send PSN back, by a window at most. */
#define PSN_WINDOW (1 << 16)
/* The interval is the time in which the NIC moves so many packets. */
#define PACKETS_PER_POLL 256
/* A queue that empties may deliver somewhat more than the line's rate between two polls. */
#define LEAP_FACTOR 2
#define SAMPLE_SCOUTS 4
#define SAMPLE_WATCHED 16
/* Watched QPs take some of these. */
#define SAMPLE_TURNS 24
/* A QP's multiple is that of so long a time, which holds several of a job's iterations. */
#define SAMPLE_MEMORY_US 60e6

void meter_init(struct meter *meter)
{
	*meter = (struct meter){ .interval_us = METER_MAX_INTERVAL_US };
}

void meter_free(struct meter *meter)
{
	vec_free(&meter->moved);
	activity_free(&meter->activity);
}

void meter_add(struct meter_qp *qp, const struct qp_name *name, uint64_t now_us)
{
	*qp = (struct meter_qp){ .total.qp = *name, .added_us = now_us };
}

bool meter_is_busy(const struct meter_qp *qp, uint64_t now_us)
{
	return qp->moved_us && now_us - qp->moved_us < METER_BUSY_US;
}

/* A QP is announced a moment before it can send, and what it sends before it is read is lost. */
static bool qp_is_urgent(const struct meter_qp *qp, uint64_t now_us)
{
	return meter_is_busy(qp, now_us) ||
	       (!qp->based && now_us - qp->added_us < METER_IDLE_INTERVAL_US);
}

/* Gives false for a QP that has gone, or is past the limit. */
static bool meter_admit(struct meter *meter, const struct meter_qp *qp, uint64_t now_us)
{
	if (qp->gone || meter->next_nr_qps == METER_MAX_QPS)
		return false;
	meter->next_nr_qps++;
	meter->next_nr_busy += qp_is_urgent(qp, now_us);
	return true;
}

/*
 * It quickens at once and slackens slowly, because a burst's first and last polls are part empty.
 */
static void meter_pace(struct meter *meter, uint64_t elapsed_us)
{
	uint64_t packets = 0, fitting;

	vec_for_each(tally, &meter->moved)
		packets += MAX(tally->sent, tally->received);
	if (!packets)
		return;
	fitting = MIN(elapsed_us * PACKETS_PER_POLL / packets, meter->interval_us * 9 / 8);
	meter->interval_us = MAX(MIN(fitting, METER_MAX_INTERVAL_US), METER_MIN_INTERVAL_US);
}

void meter_end_poll(struct meter *meter, uint64_t now_us, bool in_flight)
{
	meter_pace(meter, now_us - meter->activity.polled_us);
	activity_record(&meter->activity, now_us, meter->moved.at, meter->moved.n, in_flight);
	meter->moved.n = 0;
	meter->nr_qps = meter->next_nr_qps;
	meter->nr_busy = meter->next_nr_busy;
	meter->next_nr_qps = meter->next_nr_busy = 0;
	meter->sample.on = meter->nr_qps > METER_SAMPLED_QPS &&
			   meter->nr_qps * meter->query_ns / 1000 > METER_SAMPLED_US;
	meter->sample.round += meter->sample.nr_watched + meter->sample.nr_turns < SAMPLE_TURNS;
	meter->sample.nr_watched = meter->sample.nr_turns = 0;
	meter->sample.nr_scouts = meter->sample.next_nr_scouts;
	meter->sample.next_nr_scouts = 0;
	meter->sample.scouted_before = meter->sample.scouted;
}

static void meter_record(struct meter *meter, const struct tally *moved)
{
	meter->nr_sent += moved->sent;
	*vec_push(&meter->moved) = *moved;
}

static void meter_note(struct meter *meter, struct meter_qp *qp, const struct tally *moved,
		       uint64_t now_us)
{
	if (!moved->sent && !moved->received)
		return;
	meter->next_nr_busy += !qp_is_urgent(qp, now_us);
	qp->moved_us = now_us;
	if (!meter->sample.on || qp->scout)
		meter_record(meter, moved);
}

static bool sample_takes(struct meter *meter, struct meter_qp *qp, uint64_t now_us)
{
	typeof(meter->sample) *sample = &meter->sample;

	qp->scout &= meter_is_busy(qp, now_us);
	if (qp->scout)
		return true;
	if (qp->watched && sample->nr_watched < SAMPLE_WATCHED) {
		sample->nr_watched++;
		return true;
	}
	if (qp->round == sample->round || sample->nr_watched + sample->nr_turns >= SAMPLE_TURNS)
		return false;
	sample->nr_turns++;
	qp->round = sample->round;
	return true;
}

/* What a new scout has moved may be seconds old, so it counts from its next poll on. */
static void sample_note(struct meter *meter, struct meter_qp *qp, const struct tally *moved,
			uint64_t now_us)
{
	typeof(meter->sample) *sample = &meter->sample;
	double kept = exp(-(double)(now_us - qp->sampled_us) / SAMPLE_MEMORY_US);

	if (qp->scout) {
		sample->scouted += moved->sent + moved->received;
	} else if (moved->sent + moved->received && sample->nr_scouts < SAMPLE_SCOUTS) {
		qp->scout = true;
		sample->nr_scouts++;
	} else if (qp->scouted) {
		qp->lately.sent = kept * qp->lately.sent + (double)moved->sent;
		qp->lately.received = kept * qp->lately.received + (double)moved->received;
		qp->lately.scouted =
			kept * qp->lately.scouted + (double)(sample->scouted - qp->scouted);
	}
	qp->scouted = sample->scouted;
	qp->sampled_us = now_us;
}

void meter_estimate(struct meter *meter, struct meter_qp *qp, uint32_t payload, uint64_t now_us)
{
	uint64_t scouted = meter->sample.scouted - meter->sample.scouted_before;
	struct tally moved = { .qp = qp->total.qp };

	meter->sample.next_nr_scouts += qp->scout && !qp->gone;
	if (!scouted || qp->scout || qp->gone || qp->lately.scouted < 1 ||
	    !meter_is_busy(qp, now_us))
		return;
	moved.sent = llround(qp->lately.sent / qp->lately.scouted * (double)scouted);
	moved.received = llround(qp->lately.received / qp->lately.scouted * (double)scouted);
	moved.bytes = moved.sent * payload;
	meter_record(meter, &moved);
}

/* @highest stays put while the QP sends packets again. */
static uint32_t psn_advance(uint32_t *highest, uint32_t psn, bool may_have_wrapped)
{
	uint32_t ahead = (psn - *highest) & PSN_MASK;

	if (ahead > PSN_MASK - PSN_WINDOW && !may_have_wrapped)
		return 0;
	*highest = psn;
	return ahead;
}

static bool poll_takes(struct meter *meter, struct meter_qp *qp, uint64_t now_us)
{
	if (meter->sample.on)
		return sample_takes(meter, qp, now_us);
	return qp_is_urgent(qp, now_us) ||
	       now_us + meter->interval_us >= qp->asked_us + METER_IDLE_INTERVAL_US;
}

bool meter_is_due(struct meter *meter, struct meter_qp *qp, uint64_t now_us)
{
	return meter_admit(meter, qp, now_us) && poll_takes(meter, qp, now_us);
}

static void meter_note_query(struct meter *meter, struct meter_qp *qp, uint64_t now_us)
{
	qp->may_have_wrapped =
		qp->based && meter->packet_ns &&
		(now_us - qp->asked_us) * 1000 / meter->packet_ns > PSN_MASK - PSN_WINDOW;
	qp->asked_us = now_us;
	meter->nr_queries++;
}

/* A READ takes a PSN for each packet of its answer, and the responder passes them all at once. */
static void meter_find_leap(const struct meter *meter, struct meter_qp *qp, uint64_t received,
			    uint64_t now_us)
{
	if (qp->leapt && !received)
		qp->long_read_us = now_us;
	qp->leapt = qp->moved_us != qp->read_us &&
		    received * meter->packet_ns / 1000 > LEAP_FACTOR * (now_us - qp->read_us);
	qp->read_us = now_us;
}

bool meter_may_be_answering(const struct meter_qp *qp)
{
	return qp->leapt || (qp->long_read_us && qp->read_us - qp->long_read_us < METER_BUSY_US);
}

void meter_read(struct meter *meter, struct meter_qp *qp, enum meter_answer answer,
		const struct psns *psns, uint32_t payload, uint64_t now_us)
{
	struct tally moved = { .qp = qp->total.qp };

	meter_note_query(meter, qp, now_us);
	qp->gone = answer == METER_GONE;
	if (answer != METER_READ)
		return;
	if (!qp->based)
		qp->psns = *psns;
	moved.sent = psn_advance(&qp->psns.send, psns->send, qp->may_have_wrapped);
	moved.received = psn_advance(&qp->psns.receive, psns->receive, qp->may_have_wrapped);
	moved.bytes = moved.sent * payload;
	qp->total.sent += moved.sent;
	qp->total.received += moved.received;
	qp->total.bytes += moved.bytes;
	meter_find_leap(meter, qp, moved.received, now_us);
	meter_note(meter, qp, &moved, now_us);
	if (meter->sample.on)
		sample_note(meter, qp, &moved, now_us);
	qp->based = true;
}

/* The scheduler can only lengthen a poll, so the time falls at once and rises slowly. */
void meter_time_queries(struct meter *meter, uint64_t n, uint64_t took_us)
{
	if (n)
		meter->query_ns = MIN(took_us * 1000 / n, meter->query_ns * 9 / 8 ?: UINT64_MAX);
}

/* A count that has fallen has started again. */
static uint64_t count_advance(uint64_t before, uint64_t now)
{
	return now < before ? now : now - before;
}

void meter_count(struct meter *meter, struct meter_qp *qp, const struct tally *total,
		 uint64_t now_us)
{
	struct tally moved = {
		.qp = total->qp,
		.sent = count_advance(qp->total.sent, total->sent),
		.received = count_advance(qp->total.received, total->received),
		.bytes = count_advance(qp->total.bytes, total->bytes),
	};

	qp->based = true;
	if (!meter_admit(meter, qp, now_us))
		return;
	qp->total = *total;
	if (meter->activity.polled_us)
		meter_note(meter, qp, &moved, now_us);
}

uint64_t meter_delay(const struct meter *meter)
{
	if (meter->sample.on)
		return METER_MAX_INTERVAL_US;
	return meter->nr_busy ? meter->interval_us : METER_IDLE_INTERVAL_US;
}
