/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LOAD_H
#define ROCEMP_LOAD_H

#include <infiniband/verbs.h>
#include <jansson.h>

#include "base/error.h"
#include "base/util.h"
#include "selftests/load/settings.h"

#define LOAD_MAX_BYTES (1ULL << 40)
#define LOAD_MAX_LABEL 0xfffff
#define LOAD_NR_COUNTERS 4
/* Messages are cut from the source data at this many offsets: a prime above the greatest depth. */
#define LOAD_NR_OFFSETS 65521

/* Times are in seconds. */
struct config {
	const char *order, *hosts, *pattern, *flows, *schedule, *ready, *op;
	enum ibv_wr_opcode opcode;
	uint64_t bytes, message, depth, qps, idle, rounds;
	uint64_t ack_timeout, retries, psn, label, tclass, sl;
	double rate; /* Mbit/s */
	double wait, gap, jitter, phase_gap, duration, interval, timeout;
	bool ipv6, own_labels, pause, pause_again;
};

struct host {
	unsigned int number; /* N of rxeN */
	struct ibv_context *verbs;
	struct ibv_gid_entry gid;
	enum ibv_mtu mtu;
	struct ibv_pd *pd;
	struct ibv_mr *source;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	uint64_t nr_slots; /* of all its QPs */
};

/* One flow in one phase, spread evenly over config.qps connections. */
struct transfer {
	uint32_t src, dst; /* index load.hosts */
	uint32_t phase, label;
	uint32_t index; /* its place in the input */
	uint32_t first_conn;
	uint64_t bytes;
	double start; /* after its phase begins */

	/* The round under way */
	double began, ended;
	uint64_t done, sampled;
	uint32_t nr_busy;
};

/*
 * One direction of a pair of QPs; it has no slots if nothing goes that way. Message n lands in
 * slot n % nr_slots, and is checked when it completes.
 */
struct conn {
	struct conn *reverse;
	struct host *src, *dst;
	struct ibv_qp *src_qp, *dst_qp;
	uint32_t label;
	uint32_t nr_slots, slot_size;
	uint32_t *lengths;
	struct ibv_mr *slots;

	struct transfer *transfer; /* NULL while idle */
	uint64_t unposted; /* bytes */
	uint64_t posted, completed, corrupt; /* messages */
	const char *failure;
};

struct load {
	struct config config;
	VEC(struct host) hosts;
	VEC(struct transfer) transfers; /* by phase, then start */
	VEC(struct conn) conns;
	uint8_t *source;
	json_t *rounds, *timeline;
	int64_t counters[LOAD_NR_COUNTERS];
	bool timed_out;
	struct error err;
};

/* Returns 1 once it has printed the help. */
int config_parse(struct config *config, int argc, char **argv, struct error *err);

/* Reads the input into hosts, transfers and conns. */
int work_prepare(struct load *load);

/* Gives the index of the host that @name means: one GID of one rxe device. */
int host_find(struct load *load, const char *name);
int host_start(struct load *load, struct host *host);

int conn_connect(struct load *load, struct conn *conn);
/* Posts from conn->unposted until @depth messages are in flight, or no slot is free. */
void conn_post(struct load *load, struct conn *conn, uint64_t depth);
void conn_complete(struct load *load, struct conn *conn, const struct ibv_wc *wc);

int run_rounds(struct load *load);

/* Adds @sign times the devices' counters to load->counters. */
int report_count(struct load *load, int sign);
void report_sample(struct load *load, double time);
void report_round(struct load *load, double began, double seconds);
int report_ready(struct load *load);
/* Prints the results, and says whether every byte arrived intact. */
bool report_print(struct load *load);

#endif
