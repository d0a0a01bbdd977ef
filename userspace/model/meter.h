/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_METER_H
#define ROCEMP_MODEL_METER_H

/* Turns QPs' PSNs or counters into activity, and decides which to ask about, and when. */

#include "model/activity.h"

#define METER_MAX_QPS 16384
#define METER_MIN_INTERVAL_US 5000
#define METER_MAX_INTERVAL_US 100000
/* Less than the 1.4 s in which a PSN can wrap at 400 Gbit/s. */
#define METER_IDLE_INTERVAL_US 1000000
/* A QP is busy for so long after it has moved anything. */
#define METER_BUSY_US 30000000

struct psns {
	uint32_t send, receive;
};

enum meter_answer {
	METER_READ,
	METER_NOT_READY, /* it cannot send yet, so it has no send PSN */
	METER_GONE,
};

typedef enum meter_answer meter_read_fn(void *context, uint32_t qpn, const struct qp_name *name,
					struct psns *psns);

struct meter_qp {
	struct tally total; /* as counted, or as polled since it was added */
	uint32_t qpn;
	struct psns psns;
	bool based, gone;
	uint64_t added_us, asked_us, moved_us;
};

/* Start from meter_init(). */
struct meter {
	struct intern names;
	VEC(struct meter_qp) qps;
	VEC(struct tally) moved; /* in this poll */
	uint64_t interval_us;
	uint64_t nr_queries;
	size_t nr_busy;
	struct activity activity;
};

void meter_init(struct meter *meter);
void meter_free(struct meter *meter);

/* A QP to poll. With @fresh, it replaces any of that name. */
void meter_add(struct meter *meter, const struct qp_name *name, uint32_t qpn, bool fresh,
	       uint64_t now_us);
/* Reads the PSNs that are due. Each packet is taken to carry @payload bytes. */
void meter_poll(struct meter *meter, uint64_t now_us, uint32_t payload, meter_read_fn *read,
		void *context);

/* In place of those two: the totals of every QP. Those of a first call are no activity. */
void meter_count(struct meter *meter, uint64_t now_us, const struct tally *totals, size_t n,
		 bool in_flight);

/* Gives NULL if there is no such QP. */
const struct meter_qp *meter_find(const struct meter *meter, const struct qp_name *name);
bool meter_is_busy(const struct meter_qp *qp, uint64_t now_us);

/* The time to the next poll. */
uint64_t meter_delay(const struct meter *meter);

#endif
