// SPDX-License-Identifier: GPL-2.0-only
#include "model/meter.h"

#define PSN_MASK 0xffffff
/* Go-back-N sets a send PSN back, by a window at most. */
#define PSN_WINDOW (1 << 16)
/* The interval is the time in which the NIC moves so many packets. */
#define PACKETS_PER_POLL 256
/* A queue that empties may deliver somewhat more than the line's rate between two polls. */
#define LEAP_FACTOR 2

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
}

static void meter_note(struct meter *meter, struct meter_qp *qp, const struct tally *moved,
		       uint64_t now_us)
{
	if (!moved->sent && !moved->received)
		return;
	meter->next_nr_busy += !qp_is_urgent(qp, now_us);
	meter->nr_sent += moved->sent;
	qp->moved_us = now_us;
	*vec_push(&meter->moved) = *moved;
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

bool meter_is_due(struct meter *meter, struct meter_qp *qp, uint64_t now_us)
{
	return meter_admit(meter, qp, now_us) &&
	       (qp_is_urgent(qp, now_us) ||
		now_us + meter->interval_us >= qp->asked_us + METER_IDLE_INTERVAL_US);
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
	qp->based = true;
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
	return meter->nr_busy ? meter->interval_us : METER_IDLE_INTERVAL_US;
}
