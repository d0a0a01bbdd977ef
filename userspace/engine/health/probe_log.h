/* SPDX-License-Identifier: GPL-2.0-only */
/* What became of the latest probes to one peer. No I/O and no clock. */
#ifndef ROCEMP_ENGINE_HEALTH_PROBE_LOG_H
#define ROCEMP_ENGINE_HEALTH_PROBE_LOG_H

#include <stddef.h>

#include "model/health.h"
#include "model/probe_pace.h"

#define PROBE_LOG_SIZE 256

/* In host order. */
struct probe_reply {
	uint32_t seq, ask, seen, first;
	uint8_t flags, thin;
	uint64_t arrived_ns; /* on the peer's clock */
	uint64_t heard_ns;
};

struct probe_record {
	uint64_t sent_ns;
	uint64_t left_ns; /* until it is stamped, when it was sent */
	uint64_t arrived_ns; /* on our clock; until its own reply comes, the latest possible */
	uint32_t seq;
	uint16_t path;
	uint8_t state;
	bool large : 1, stamped : 1;
};

/* Finds queueing delay in one-way times that carry an unknown, drifting offset between clocks. */
struct probe_clock {
	uint64_t base_ns; /* the one-way time of a probe that met no queue; it may wrap */
	uint64_t min_rtt_ns, updated_ns;
};

struct probe_log {
	/* The caller sets these. */
	struct addr peer;
	struct health *health;
	uint64_t *counters;
	uint32_t next_seq;

	bool answering;
	uint8_t flags, thin; /* from the latest reply */
	uint32_t unanswered;
	uint64_t unanswered_since_ns, rtt_ns;
	struct probe_clock clock;
	struct probe_record records[PROBE_LOG_SIZE];
};

bool probe_reply_parse(struct probe_reply *reply, const void *data, size_t len, uint64_t pass);

/* Logs probe @log->next_seq. With @await_stamp, it cannot be lost before it has been stamped. */
void probe_log_send(struct probe_log *log, uint32_t path, bool large, uint64_t now_ns,
		    bool await_stamp);
/* Passes over that number. */
void probe_log_skip(struct probe_log *log);
void probe_log_stamp(struct probe_log *log, uint32_t seq, uint64_t left_ns);
/* What the next probe should ask about. */
uint32_t probe_log_ask(const struct probe_log *log, uint64_t *seed);
/* Tells the model all that the reply proves. Gives its probe, or NULL if it was ignored. */
const struct probe_record *probe_log_reply(struct probe_log *log, const struct probe_reply *reply,
					   uint64_t patience_ns);
void probe_log_check_silence(struct probe_log *log, uint64_t now_ns, uint64_t patience_ns);
/* For when the paths change. */
void probe_log_forget(struct probe_log *log);

#endif
