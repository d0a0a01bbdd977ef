// SPDX-License-Identifier: GPL-2.0-only
/*
 * A missing reply proves nothing, for the way back may be at fault. A probe is lost only when the
 * peer, answering a much later one, says that it has not come.
 */
#include "engine/health/probe_log.h"

#include <endian.h>

#include "bpf/reflect_abi.h"
#include "base/util.h"

/* NTP may slew each clock by 500 ppm. */
#define MAX_DRIFT_DIVISOR 1000
/* No reply of its own would correct a wrong verdict on a large probe. */
#define LARGE_PATIENCE 8
#define MAX_GROWTH_PATIENCE 3
/* With one of two spines dead, only one probe in four is answered. */
#define SILENT_PROBES 32
#define SILENT_PATIENCE 4

enum {
	UNUSED,
	QUEUED,
	FLYING,
	SEEN,
	LOST,
	ANSWERED
};

bool probe_reply_parse(struct probe_reply *reply, const void *data, size_t len, uint64_t pass)
{
	struct probe_message msg;

	if (len != sizeof(msg))
		return false;
	memcpy(&msg, data, sizeof(msg));
	*reply = (struct probe_reply){
		.seq = ntohl(msg.seq) ^ (uint32_t)pass,
		.ask = ntohl(msg.ask),
		.seen = ntohl(msg.seen),
		.first = ntohl(msg.first),
		.flags = msg.flags,
		.thin = msg.thin,
		.arrived_ns = be64toh(msg.arrived_ns),
	};
	return (ntohl(msg.magic) ^ pass >> 32) == PROBE_MAGIC && msg.version == PROBE_VERSION &&
	       msg.type == PROBE_REPLY;
}

/*
 * The empty times out and back add up to the least round trip, whatever the offset. So the base is
 * at most this probe's time out, and at least the least round trip less its time back. Either bound
 * pushes it along as the clocks drift, and a standing queue moves neither. The lower bound is too
 * high until an empty round trip has been seen, so it may push no faster than a clock can drift,
 * unless it shows a step.
 */
static uint64_t probe_clock_delay(struct probe_clock *clock, uint64_t left_ns,
				  const struct probe_reply *reply)
{
	uint64_t rtt = MAX(reply->heard_ns, left_ns + 1) - left_ns;
	uint64_t out = reply->arrived_ns - left_ns, delay = out - clock->base_ns;
	uint64_t drift = (MAX(left_ns, clock->updated_ns) - clock->updated_ns) / MAX_DRIFT_DIVISOR;

	if (!clock->min_rtt_ns || (int64_t)delay < 0)
		delay = 0;
	clock->min_rtt_ns = MIN(clock->min_rtt_ns ?: rtt, rtt);
	if (delay > rtt)
		delay = rtt - clock->min_rtt_ns;
	else if (delay > rtt - clock->min_rtt_ns)
		delay -= MIN(drift, delay - (rtt - clock->min_rtt_ns));
	clock->base_ns = out - delay;
	clock->updated_ns = MAX(clock->updated_ns, left_ns);
	return delay;
}

static struct probe_record *record_find(struct probe_log *log, uint32_t seq)
{
	struct probe_record *record = &log->records[seq % PROBE_LOG_SIZE];

	return record->state != UNUSED && record->seq == seq ? record : NULL;
}

static void record_leave(struct probe_log *log, struct probe_record *record)
{
	record->state = FLYING;
	if (!record->large && !log->unanswered++)
		log->unanswered_since_ns = record->left_ns;
}

void probe_log_send(struct probe_log *log, uint32_t path, bool large, uint64_t now_ns,
		    bool await_stamp)
{
	struct probe_record *record = &log->records[log->next_seq % PROBE_LOG_SIZE];

	*record = (struct probe_record){
		.sent_ns = now_ns,
		.left_ns = now_ns,
		.seq = log->next_seq++,
		.path = path,
		.state = QUEUED,
		.large = large,
	};
	if (!await_stamp)
		record_leave(log, record);
}

void probe_log_skip(struct probe_log *log)
{
	log->records[log->next_seq++ % PROBE_LOG_SIZE].state = UNUSED;
}

void probe_log_stamp(struct probe_log *log, uint32_t seq, uint64_t left_ns)
{
	struct probe_record *record = record_find(log, seq);

	if (!record || record->stamped)
		return;
	record->stamped = true;
	record->left_ns = left_ns;
	if (record->state == QUEUED)
		record_leave(log, record);
}

/*
 * Mostly the oldest small probe, which holds up the verdicts on later ones. Otherwise any, at
 * random: a fixed turn could leave one block to be asked about on a dead path only.
 */
uint32_t probe_log_ask(const struct probe_log *log, uint64_t *seed)
{
	uint32_t ask = log->next_seq, total = 0;
	bool oldest = rng_below(seed, 4);

	for (uint32_t i = 0; i < PROBE_LOG_SIZE; i++) {
		const struct probe_record *record =
			&log->records[(log->next_seq + i) % PROBE_LOG_SIZE];

		if (record->state != FLYING)
			continue;
		if (oldest && !record->large)
			return record->seq;
		if (!rng_below(seed, ++total))
			ask = record->seq;
	}
	return ask;
}

/* @delay_ns is NULL if it is not known. */
static void record_tell(struct probe_log *log, struct probe_record *record, int state,
			const uint64_t *delay_ns)
{
	struct probe_result result = {
		.fate = state == LOST ? FATE_LOST : FATE_ARRIVED,
		.large = record->large,
		.timed = delay_ns,
		.sent_ns = record->sent_ns,
		.left_ns = record->left_ns,
		.empty_rtt_ns = log->clock.min_rtt_ns,
		.delay_ns = delay_ns ? *delay_ns : 0,
	};

	if (record->state == LOST)
		result.fate = FATE_LATE;
	else if (record->state == SEEN)
		result.fate = FATE_TIMED;
	log->counters[PROBES_LOST] += result.fate == FATE_LOST;
	log->counters[PROBES_LATE] += result.fate == FATE_LATE;
	record->state = state;
	health_probe(log->health, &log->peer, record->path, &result);
}

/* The small probe that went before on the same path, if it is still in the log. */
static const struct probe_record *record_before(struct probe_log *log,
						const struct probe_record *record)
{
	for (uint32_t back = 1; back < PROBE_LOG_SIZE; back++) {
		const struct probe_record *before = record_find(log, record->seq - back);

		if (before && before->path == record->path && !before->large)
			return before;
	}
	return NULL;
}

/*
 * A path keeps order, so its probes are judged in order. A queue may have grown since the last one
 * that got through, by twice the time between them if three flows met.
 */
static bool record_is_overdue(struct probe_log *log, const struct probe_record *record,
			      uint64_t asked_ns, uint64_t patience_ns)
{
	uint64_t due_ns = record->left_ns + patience_ns * (record->large ? LARGE_PATIENCE : 1);
	uint64_t queue_ns, growth_ns = MAX_GROWTH_PATIENCE * patience_ns;
	const struct probe_record *before;

	if (asked_ns <= due_ns)
		return false;
	queue_ns = health_path(log->health, &log->peer, record->path).delay_ns * 3 / 2;
	before = record_before(log, record);
	if (before && before->state == FLYING)
		return false;
	if (before && before->state == LOST) {
		growth_ns = 0;
	} else if (before) {
		growth_ns = MIN(growth_ns, 2 * (record->left_ns - before->left_ns));
		queue_ns =
			MAX(queue_ns, MAX(before->arrived_ns, before->left_ns) - before->left_ns);
	}
	return asked_ns > due_ns + queue_ns + growth_ns;
}

/* @asked_ns is when the peer looked, on our clock. Arrivals go first, as the model wants. */
static void block_settle(struct probe_log *log, const struct probe_reply *reply, uint64_t asked_ns,
			 uint64_t patience_ns)
{
	uint32_t base = reply->ask - reply->ask % PROBE_BLOCK;

	for (uint32_t i = 0; i < PROBE_BLOCK; i++) {
		struct probe_record *record = record_find(log, base + i);

		if (!record || !(reply->seen >> i & 1) || record->state == SEEN ||
		    record->state == ANSWERED)
			continue;
		record->arrived_ns = asked_ns;
		record_tell(log, record, SEEN, NULL);
	}
	for (uint32_t i = 0; i < PROBE_BLOCK; i++) {
		struct probe_record *record = record_find(log, base + i);

		if (!record || record->state != FLYING)
			continue;
		if ((int32_t)(record->seq - reply->first) < 0)
			record->state = UNUSED;
		else if (record_is_overdue(log, record, asked_ns, patience_ns))
			record_tell(log, record, LOST, NULL);
	}
}

/* What went missing while the peer was away says nothing about any one path. */
static void log_resume(struct probe_log *log, uint64_t left_ns)
{
	for (size_t i = 0; i < PROBE_LOG_SIZE; i++)
		if (log->records[i].state == FLYING && log->records[i].left_ns < left_ns)
			log->records[i].state = UNUSED;
	log->answering = true;
}

const struct probe_record *probe_log_reply(struct probe_log *log, const struct probe_reply *reply,
					   uint64_t patience_ns)
{
	struct probe_record *record = record_find(log, reply->seq);
	uint64_t delay_ns;

	if (!record || record->large || record->state == ANSWERED) {
		log->counters[!record	    ? REPLIES_STALE :
			      record->large ? REPLIES_MALFORMED :
					      REPLIES_DUPLICATE]++;
		return NULL;
	}
	log->counters[REPLIES_GOOD]++;
	log->counters[PROBES_UNSTAMPED] += !record->stamped;
	if (!log->answering)
		log_resume(log, record->left_ns);
	log->unanswered = 0;
	log->flags = reply->flags;
	log->thin = reply->thin;
	log->rtt_ns = MAX(reply->heard_ns, record->left_ns) - record->left_ns;
	delay_ns = probe_clock_delay(&log->clock, record->left_ns, reply);
	record->arrived_ns = record->left_ns + delay_ns;
	record_tell(log, record, ANSWERED, &delay_ns);
	block_settle(log, reply, record->arrived_ns, patience_ns);
	return record;
}

void probe_log_check_silence(struct probe_log *log, uint64_t now_ns, uint64_t patience_ns)
{
	if (!log->answering || log->unanswered < SILENT_PROBES ||
	    now_ns < log->unanswered_since_ns + SILENT_PATIENCE * patience_ns + 2 * log->rtt_ns)
		return;
	log->answering = false;
	log->flags = log->thin = 0;
	health_peer_silent(log->health, &log->peer);
}

void probe_log_forget(struct probe_log *log)
{
	memset(log->records, 0, sizeof(log->records));
	log->clock = (struct probe_clock){};
}
