/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_METER_H
#define ROCEMP_MODEL_METER_H

/* Turns QPs' PSNs or counters into activity, and decides which to ask about, and when. */

#include "model/activity.h"

#define METER_MAX_QPS 16384
#define METER_MIN_INTERVAL_US 5000
#define METER_MAX_INTERVAL_US 100000
#define METER_IDLE_INTERVAL_US 1000000
/* A QP is busy for so long after it has moved anything. */
#define METER_BUSY_US 30000000

/* If there are more QPs than this, and asking them all takes longer than this, polls are samples.
 */
#define METER_SAMPLED_QPS 128
#define METER_SAMPLED_US 25000

struct psns {
	uint32_t send, receive;
};

enum meter_answer {
	METER_READ,
	METER_NOT_READY, /* it cannot send yet, so it has no send PSN */
	METER_GONE,
};

struct meter_qp {
	struct tally total; /* as counted, or as polled since it was added */
	struct psns psns;
	bool based, gone;
	bool may_have_wrapped; /* since it was last asked, so its counts may be too low */
	bool leapt; /* its receive PSN stood still, and then passed more than the line can carry */
	uint64_t added_us, asked_us, moved_us;
	uint64_t read_us; /* when its PSNs were last read */
	uint64_t long_read_us; /* when it last stood still again after such a leap */

	/* While polls are samples: */
	bool watched; /* the caller wants it in each of them */
	bool scout;
	uint32_t round; /* in which it last had its turn */
	uint64_t sampled_us, scouted; /* when it was last read, and the scouts' count by then */
	struct {
		double sent, received, scouted;
	} lately; /* what it has moved, and the scouts meanwhile; these fade together */
};

/* Start from meter_init(). */
struct meter {
	VEC(struct tally) moved; /* in this poll */
	uint64_t packet_ns; /* at line rate, as the caller knows it; or 0 */
	uint64_t query_ns; /* that it takes to ask for a QP's PSNs; 0 until known */
	uint64_t interval_us;
	uint64_t nr_queries, nr_sent; /* the latter in packets */
	size_t nr_qps, nr_busy; /* in the last poll */
	size_t next_nr_qps, next_nr_busy; /* so far in this one */
	struct activity activity;

	struct {
		bool on;
		uint32_t round;
		uint32_t nr_scouts;
		uint32_t next_nr_scouts, nr_watched, nr_turns; /* so far in this poll */
		uint64_t scouted,
			scouted_before; /* packets that scouts have moved; before this poll */
	} sample;
};

void meter_init(struct meter *meter);
void meter_free(struct meter *meter);

void meter_add(struct meter_qp *qp, const struct qp_name *name, uint64_t now_us);

/* A poll goes through every QP in one of two ways, and then ends. */

/* The first way: whether to ask for the QP's PSNs now, and what came of that. */
bool meter_is_due(struct meter *meter, struct meter_qp *qp, uint64_t now_us);
/* Each packet is taken to carry @payload bytes. */
void meter_read(struct meter *meter, struct meter_qp *qp, enum meter_answer answer,
		const struct psns *psns, uint32_t payload, uint64_t now_us);
void meter_time_queries(struct meter *meter, uint64_t n, uint64_t took_us);
/* Then, for every QP if the poll is a sample: counts what those that it left out will have moved.
 */
void meter_estimate(struct meter *meter, struct meter_qp *qp, uint32_t payload, uint64_t now_us);
/* The second way: the QP's totals. Those of a first poll are no activity. */
void meter_count(struct meter *meter, struct meter_qp *qp, const struct tally *total,
		 uint64_t now_us);
/* @in_flight is as for activity_record(). */
void meter_end_poll(struct meter *meter, uint64_t now_us, bool in_flight);

/* A QP that moves less than this part of what the busiest does carries only credits or notes. */
#define METER_LIGHT_PART 8

/* Whether it has moved anything within METER_BUSY_US. */
bool meter_is_busy(const struct meter_qp *qp, uint64_t now_us);

/* Whether it has lately answered READs so long that its PSNs stand still while it sends. */
bool meter_may_be_answering(const struct meter_qp *qp);

/* The time to the next poll. */
uint64_t meter_delay(const struct meter *meter);

#endif
