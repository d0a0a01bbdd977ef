// SPDX-License-Identifier: GPL-2.0-only
#include "model/meter.h"

#define PSN_MASK 0xffffff
/* Go-back-N sets a send PSN back, by a window at most. */
#define PSN_WINDOW (1 << 16)
/* The interval is the time in which the NIC moves so many packets. */
#define PACKETS_PER_POLL 256

void meter_init(struct meter *meter)
{
	*meter = (struct meter){
		.names = INTERN_INIT(struct qp_name),
		.interval_us = METER_MAX_INTERVAL_US,
	};
}

void meter_free(struct meter *meter)
{
	intern_free(&meter->names);
	vec_free(&meter->qps);
	vec_free(&meter->moved);
	activity_free(&meter->activity);
}

/* Adds it if it is new. Gives NULL past the limit. */
static struct meter_qp *meter_qp(struct meter *meter, const struct qp_name *name)
{
	uint32_t i = meter->qps.n < METER_MAX_QPS ? intern_add(&meter->names, name) :
						    intern_find(&meter->names, name);

	if (i == meter->qps.n)
		vec_push(&meter->qps)->total.qp = *name;
	return i == INTERN_NONE ? NULL : &meter->qps.at[i];
}

void meter_add(struct meter *meter, const struct qp_name *name, uint32_t qpn, bool fresh,
	       uint64_t now_us)
{
	struct meter_qp *qp = meter_qp(meter, name);

	if (qp && (fresh || qp->qpn != qpn))
		*qp = (struct meter_qp){ .total.qp = *name, .qpn = qpn, .added_us = now_us };
}

const struct meter_qp *meter_find(const struct meter *meter, const struct qp_name *name)
{
	uint32_t i = intern_find(&meter->names, name);

	return i == INTERN_NONE ? NULL : &meter->qps.at[i];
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

static void meter_sweep(struct meter *meter, uint64_t now_us)
{
	size_t kept = 0;

	meter->nr_busy = 0;
	vec_for_each(qp, &meter->qps) {
		if (qp->gone)
			continue;
		meter->nr_busy += qp_is_urgent(qp, now_us);
		meter->qps.at[kept++] = *qp;
	}
	if (kept == meter->qps.n)
		return;
	meter->qps.n = kept;
	intern_free(&meter->names);
	vec_for_each(qp, &meter->qps)
		intern_add(&meter->names, &qp->total.qp);
}

/* It quickens at once and slackens slowly, because a burst's first and last polls are part empty.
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

static void meter_end_poll(struct meter *meter, uint64_t now_us, bool in_flight)
{
	meter_pace(meter, now_us - meter->activity.polled_us);
	activity_record(&meter->activity, now_us, meter->moved.at, meter->moved.n, in_flight);
	meter->moved.n = 0;
	meter_sweep(meter, now_us);
}

static void meter_note(struct meter *meter, struct meter_qp *qp, const struct tally *moved,
		       uint64_t now_us)
{
	if (!moved->sent && !moved->received)
		return;
	qp->moved_us = now_us;
	*vec_push(&meter->moved) = *moved;
}

/* @highest stays put while the QP sends packets again. */
static uint32_t psn_advance(uint32_t *highest, uint32_t psn)
{
	uint32_t ahead = (psn - *highest) & PSN_MASK;

	if (ahead > PSN_MASK - PSN_WINDOW)
		return 0;
	*highest = psn;
	return ahead;
}

void meter_poll(struct meter *meter, uint64_t now_us, uint32_t payload, meter_read_fn *read,
		void *context)
{
	vec_for_each(qp, &meter->qps) {
		struct tally moved = { .qp = qp->total.qp };
		enum meter_answer answer;
		struct psns psns;

		if (!qp_is_urgent(qp, now_us) &&
		    now_us + meter->interval_us < qp->asked_us + METER_IDLE_INTERVAL_US)
			continue;
		qp->asked_us = now_us;
		meter->nr_queries++;
		answer = read(context, qp->qpn, &moved.qp, &psns);
		qp->gone = answer == METER_GONE;
		if (answer != METER_READ)
			continue;
		if (!qp->based)
			qp->psns = psns;
		qp->based = true;
		moved.sent = psn_advance(&qp->psns.send, psns.send);
		moved.received = psn_advance(&qp->psns.receive, psns.receive);
		moved.bytes = moved.sent * payload;
		qp->total.sent += moved.sent;
		qp->total.bytes += moved.bytes;
		meter_note(meter, qp, &moved, now_us);
	}
	meter_end_poll(meter, now_us, false);
}

/* A count that has fallen has started again. */
static uint64_t count_advance(uint64_t before, uint64_t now)
{
	return now < before ? now : now - before;
}

void meter_count(struct meter *meter, uint64_t now_us, const struct tally *totals, size_t n,
		 bool in_flight)
{
	vec_for_each(qp, &meter->qps)
		qp->gone = true;
	for (const struct tally *total = totals; total < totals + n; total++) {
		struct meter_qp *qp = meter_qp(meter, &total->qp);
		struct tally moved = { .qp = total->qp };

		if (!qp)
			continue;
		moved.sent = count_advance(qp->total.sent, total->sent);
		moved.received = count_advance(qp->total.received, total->received);
		moved.bytes = count_advance(qp->total.bytes, total->bytes);
		qp->total = *total;
		qp->added_us = qp->added_us ?: now_us;
		qp->based = true;
		qp->gone = false;
		if (meter->activity.polled_us)
			meter_note(meter, qp, &moved, now_us);
	}
	meter_end_poll(meter, now_us, in_flight);
}

uint64_t meter_delay(const struct meter *meter)
{
	return meter->nr_busy ? meter->interval_us : METER_IDLE_INTERVAL_US;
}
