// SPDX-License-Identifier: GPL-2.0-only
/*
 * One rank's process. Before each step it computes, and at a step's first use it connects. Ranks
 * wait for each other only through their messages, and at the end of an iteration.
 */
#include <err.h>
#include <time.h>
#include <unistd.h>

#include "selftests/train/train.h"

/* A ring's chunk is this many messages, and a rank passes a chunk on only as it arrives. */
#define CHUNK_MESSAGES 2

/* A rank's part in a step. */
struct part {
	const struct step *step;
	VEC(struct end *) ends;
	bool connected;
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* NCCL's proxy serves all connections at once, so they come up in no fixed order. */
static void part_connect(struct rank *rank, struct part *part)
{
	for (size_t i = 0; i < part->step->nr_conns; i++) {
		size_t index = part->step->first_conn + i, place;
		const struct conn *conn = &rank->job->conns.at[index];

		if (conn->ranks[SENDER] != rank->number && conn->ranks[RECEIVER] != rank->number)
			continue;
		rank->ends[index] = end_open(rank, conn);
		*vec_push(&part->ends) = NULL;
		place = rng_below(&rank->rng, part->ends.n);
		part->ends.at[part->ends.n - 1] = part->ends.at[place];
		part->ends.at[place] = rank->ends[index];
	}
	vec_for_each(end, &part->ends)
		end_connect(rank, *end);
	vec_for_each(end, &part->ends)
		end_await_peer(*end);
	part->connected = true;
}

/* How many of the step's messages @end has the data for. */
static uint64_t part_limit(const struct part *part, const struct end *end)
{
	if (!part->step->relays || end->side == RECEIVER)
		return UINT64_MAX;
	vec_for_each(other, &part->ends)
		if ((*other)->side == RECEIVER && (*other)->conn->channel == end->conn->channel)
			return (*other)->arrived - (*other)->first + CHUNK_MESSAGES;
	return 0;
}

/* Gives false once the part is done. Clear-to-send messages go first, or they would wait for data.
 */
static bool part_advance(const struct rank *rank, const struct part *part)
{
	bool busy = false;

	vec_for_each(end, &part->ends)
		if ((*end)->side == RECEIVER)
			end_post(rank, *end, UINT64_MAX);
	vec_for_each(end, &part->ends) {
		end_post(rank, *end, part_limit(part, *end));
		busy |= !end_is_done(*end);
	}
	return busy;
}

static void part_run(struct rank *rank, struct part *part, struct lap *lap)
{
	double began = now();
	struct ibv_wc wc;

	if (!part->connected) {
		part_connect(rank, part);
		lap->connecting += now() - began;
	}
	vec_for_each(end, &part->ends) {
		(*end)->first = (*end)->posted;
		(*end)->unposted = (*end)->conn->bytes;
	}
	while (part_advance(rank, part)) {
		if (!nic_wait(rank, &wc))
			errx(EXIT_BROKEN, "rank %u has stalled for %g s", rank->number,
			     rank->job->config.timeout);
		end_complete(rank, rank->ends[wc.wr_id], &wc);
	}
}

static void rank_compute(struct rank *rank, struct lap *lap)
{
	const struct config *config = &rank->job->config;
	double sway = (double)rng_next(&rank->rng) / 0x1p63 - 1;
	double seconds = config->compute * (1 + config->jitter * sway);
	time_t whole = (time_t)seconds;

	nanosleep(&(struct timespec){ whole, (long)((seconds - (double)whole) * 1e9) }, NULL);
	lap->computing += seconds;
}

void rank_run(const struct job *job, uint32_t number, int laps)
{
	struct rank rank = { .job = job, .number = number };
	struct part *parts = xcalloc(job->steps.n, sizeof(*parts));

	rank.rng = mix64(job->config.seed * MAX_RANKS + number);
	rank.ends = xcalloc(job->conns.n, sizeof(struct end *));
	for (size_t i = 0; i < job->steps.n; i++)
		parts[i].step = &job->steps.at[i];
	nic_open(&rank);
	part_run(&rank, &parts[0], &(struct lap){});
	for (uint64_t iteration = 0; iteration < job->config.iterations; iteration++) {
		struct lap lap = {};

		pthread_barrier_wait(&job->shared->barrier);
		lap.began = now();
		for (size_t i = 1; i < job->steps.n; i++) {
			rank_compute(&rank, &lap);
			part_run(&rank, &parts[i], &lap);
		}
		lap.ended = now();
		if (write(laps, &lap, sizeof(lap)) != sizeof(lap))
			err(EXIT_BROKEN, "rank %u cannot report", number);
	}
	/* Its QPs may still have to acknowledge a message again, so the launcher ends it. */
	for (;;)
		pause();
}
