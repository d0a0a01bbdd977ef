/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A training job that uses the network as NCCL does. The launcher lays out the job's connections
 * and steps, and forks a process for each rank. Ranks exchange QP numbers through shared memory,
 * which stands in for NCCL's bootstrap network.
 */
#ifndef ROCEMP_TRAIN_H
#define ROCEMP_TRAIN_H

#include <infiniband/verbs.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/error.h"
#include "base/util.h"

#define MAX_RANKS 256
#define MAX_QPS 32
/* The messages for which a receiver has room, on each connection. */
#define NR_SLOTS 4
/* The work requests that one end of a connection may have outstanding. */
#define QUEUE_DEPTH (2 * NR_SLOTS)
/* Messages are cut from the source data at this many offsets. */
#define NR_OFFSETS 4093

/* Times are in seconds. */
struct config {
	const char *order, *netns;
	uint64_t iterations, bytes, message, channels, qps, stages, rails;
	uint64_t seed, ack_timeout, tclass;
	double rate; /* Mbit/s */
	double compute, jitter, timeout;
	bool mixed, ipv6;
};

enum side {
	SENDER,
	RECEIVER,
	NR_SIDES
};

/* A buffer that the other end may write to. A clear-to-send message is one of these. */
struct target {
	uint64_t address;
	uint32_t key;
	uint8_t padding[52]; /* to the size of NCCL's */
};

/* What one end of a connection tells the other. */
struct card {
	union ibv_gid gid;
	uint32_t qpns[MAX_QPS];
	struct target fifo;
	sem_t progress; /* posted when the card is filled in, and again when the QPs are connected
			 */
};

/* One channel's one-way connection, and what it carries in each run of its step. */
struct conn {
	uint32_t ranks[NR_SIDES];
	uint32_t channel;
	uint64_t bytes;
};

/* One collective of every rank, on connections of its own. */
struct step {
	size_t first_conn, nr_conns;
	bool relays; /* a rank passes on what it receives, as in a ring */
};

struct shared {
	pthread_barrier_t barrier;
	struct card cards[][NR_SIDES]; /* for each connection */
};

struct job {
	struct config config;
	VEC(unsigned int) hosts; /* for each rank, N of its rxeN */
	VEC(struct conn) conns;
	VEC(struct step) steps; /* the first runs once, and the others in each iteration */
	struct shared *shared;
};

/* What a rank tells the launcher after each iteration. */
struct lap {
	double began, ended; /* since the epoch */
	double computing, connecting;
};

/* A rank's end of a connection. Message n uses slot n % NR_SLOTS and QP n % config.qps. */
struct end {
	const struct conn *conn;
	enum side side;
	struct card *ours, *theirs;
	struct ibv_qp *qps[MAX_QPS];
	struct ibv_mr *fifo, *slots;
	uint32_t lengths[NR_SLOTS];
	bool filled[NR_SLOTS];
	uint32_t nr_unacked;
	uint64_t unposted; /* bytes of this step */

	/* These count messages since the job began. */
	uint64_t first; /* of this step */
	uint64_t posted; /* sent, or cleared by the receiver */
	uint64_t arrived; /* clear-to-send messages, or data with no gap before it */
};

struct rank {
	const struct job *job;
	uint32_t number;
	uint64_t rng;
	struct ibv_context *verbs;
	struct ibv_gid_entry gid;
	enum ibv_mtu mtu;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *source;
	struct end **ends; /* for each connection, once it is open */
};

/* job.c */
int job_lay_out(struct job *job, struct error *err);
/* The time that an iteration's transfers take if only the ranks' own links limit them. */
double job_least_seconds(const struct job *job);

/* The rest runs in a rank, which ends with one of these statuses if anything fails. */
#define EXIT_BROKEN 1
#define EXIT_UNSTARTED 2

/* rank.c: writes a struct lap to @laps after each iteration. */
void rank_run(const struct job *job, uint32_t number, int laps) __attribute__((noreturn));

/* nic.c */
void nic_open(struct rank *rank);
struct ibv_mr *nic_buffer(const struct rank *rank, size_t size);
struct ibv_qp *nic_qp_create(const struct rank *rank);
void nic_qp_connect(const struct rank *rank, struct ibv_qp *qp, const union ibv_gid *gid,
		    uint32_t qpn, unsigned int access);
/* Gives false if nothing completes within the timeout. */
bool nic_wait(const struct rank *rank, struct ibv_wc *wc);

/* end.c */
struct end *end_open(const struct rank *rank, const struct conn *conn);
/* Each of these waits until the other end has made the call before. */
void end_connect(const struct rank *rank, struct end *end);
void end_await_peer(struct end *end);
/* Posts what it can of the step's first @limit messages. */
void end_post(const struct rank *rank, struct end *end, uint64_t limit);
void end_complete(const struct rank *rank, struct end *end, const struct ibv_wc *wc);
bool end_is_done(const struct end *end);

#endif
