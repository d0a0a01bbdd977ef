// SPDX-License-Identifier: GPL-2.0-only
/*
 * Who sends to whom. Ranks are numbered as in Megatron: by rail within a host, then by replica
 * within a pipeline stage, then by stage. A rank talks only to ranks on its own rail.
 */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/number.h"
#include "selftests/train/train.h"

#define MAX_CONNS 65536
/* The all-reduce with which a job starts, for which NCCL chooses a tree. */
#define TREE_BYTES 8

static uint32_t job_replicas(const struct job *job)
{
	return job->hosts.n / job->config.rails / job->config.stages;
}

static uint32_t replica_of(const struct job *job, uint32_t rank)
{
	return rank / job->config.rails % job_replicas(job);
}

/* The rank that has @rank's stage and rail in another replica. */
static uint32_t rank_in(const struct job *job, uint32_t rank, uint32_t replica)
{
	return rank + (replica - replica_of(job, rank)) * job->config.rails;
}

static void step_begin(struct job *job, bool relays)
{
	*vec_push(&job->steps) = (struct step){ .first_conn = job->conns.n, .relays = relays };
}

static void step_add(struct job *job, uint32_t from, uint32_t to, uint32_t channel, uint64_t bytes)
{
	*vec_push(&job->conns) = (struct conn){ { from, to }, channel, bytes };
	job->steps.at[job->steps.n - 1].nr_conns++;
}

static void step_add_channels(struct job *job, uint32_t from, uint32_t to, uint64_t bytes)
{
	for (uint32_t channel = 0; channel < job->config.channels; channel++)
		step_add(job, from, to, channel, DIV_ROUND_UP(bytes, job->config.channels));
}

/* In a binary tree whose nodes are numbered from left to right, under the root 0. */
static uint32_t tree_parent(uint32_t node, uint32_t nr_nodes)
{
	uint32_t height = node & -node;

	return node & 2 * height || node + height >= nr_nodes ? node - height : node + height;
}

/* Odd channels use the tree's mirror image. */
static void lay_out_tree(struct job *job)
{
	uint32_t last = job_replicas(job) - 1;

	step_begin(job, false);
	for (uint32_t rank = 0; rank < job->hosts.n; rank++) {
		for (uint32_t channel = 0; channel < job->config.channels; channel++) {
			uint32_t replica = replica_of(job, rank);
			uint32_t node = channel % 2 ? last - replica : replica;
			uint32_t parent = tree_parent(node, last + 1);

			if (!node)
				continue;
			parent = rank_in(job, rank, channel % 2 ? last - parent : parent);
			step_add(job, rank, parent, channel, TREE_BYTES);
			step_add(job, parent, rank, channel, TREE_BYTES);
		}
	}
}

static void lay_out_rings(struct job *job)
{
	step_begin(job, true);
	for (uint32_t rank = 0; rank < job->hosts.n; rank++) {
		uint32_t next = (replica_of(job, rank) + 1) % job_replicas(job);

		step_add_channels(job, rank, rank_in(job, rank, next), job->config.bytes);
	}
}

/* All stages send at once, as they do while the pipeline is full. */
static void lay_out_pipeline(struct job *job, bool forward)
{
	uint32_t stride = job->hosts.n / job->config.stages;

	step_begin(job, false);
	for (uint32_t early = 0, late = stride; late < job->hosts.n; early++, late++)
		step_add_channels(job, forward ? early : late, forward ? late : early,
				  job->config.bytes / 2);
}

static void lay_out_experts(struct job *job)
{
	uint32_t n = job_replicas(job);

	step_begin(job, false);
	for (uint32_t rank = 0; rank < job->hosts.n; rank++)
		for (uint32_t shift = 1; shift < n; shift++)
			step_add_channels(job, rank,
					  rank_in(job, rank, (replica_of(job, rank) + shift) % n),
					  job->config.bytes / (n - 1));
}

static int job_read_order(struct job *job, struct error *err)
{
	char *list = xstrdup(job->config.order), *rest = list;
	uint64_t host;
	int ret = 0;

	while (rest && !ret) {
		ret = number_parse(&host, strsep(&rest, ","), 0, UINT16_MAX, "host", err);
		if (!ret)
			*vec_push(&job->hosts) = host;
	}
	free(list);
	if (!ret && job->hosts.n > MAX_RANKS)
		return error_set(err, "%zu ranks are over the limit of %d", job->hosts.n,
				 MAX_RANKS);
	return ret;
}

static int job_share(struct job *job, struct error *err)
{
	size_t size = sizeof(*job->shared) + job->conns.n * sizeof(*job->shared->cards);
	pthread_barrierattr_t attr;

	job->shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (job->shared == MAP_FAILED)
		return error_set(err, "cannot share %zu bytes: %s", size, strerror(errno));
	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->shared->barrier, &attr, job->hosts.n);
	for (size_t i = 0; i < job->conns.n; i++)
		for (int side = 0; side < NR_SIDES; side++)
			sem_init(&job->shared->cards[i][side].progress, true, 0);
	return 0;
}

int job_lay_out(struct job *job, struct error *err)
{
	const struct config *config = &job->config;

	if (job_read_order(job, err))
		return -1;
	if (job->hosts.n % (config->rails * config->stages) || job_replicas(job) < 2)
		return error_set(
			err,
			"%zu ranks do not make two or more replicas of %ju stages on %ju rails",
			job->hosts.n, (uintmax_t)config->stages, (uintmax_t)config->rails);
	lay_out_tree(job);
	if (config->mixed) {
		lay_out_pipeline(job, true);
		lay_out_experts(job);
		lay_out_pipeline(job, false);
	}
	lay_out_rings(job);
	if (job->conns.n * config->qps > MAX_CONNS)
		return error_set(err, "over %d QP pairs; run fewer ranks, --channels or --qps",
				 MAX_CONNS);
	return job_share(job, err);
}

/* The most that one rank sends or receives. */
static uint64_t step_busiest_bytes(const struct job *job, const struct step *step)
{
	uint64_t bytes[MAX_RANKS][NR_SIDES] = {}, most = 0;

	for (size_t i = 0; i < step->nr_conns; i++) {
		const struct conn *conn = &job->conns.at[step->first_conn + i];

		for (int side = 0; side < NR_SIDES; side++) {
			bytes[conn->ranks[side]][side] += conn->bytes;
			most = MAX(most, bytes[conn->ranks[side]][side]);
		}
	}
	return most;
}

double job_least_seconds(const struct job *job)
{
	uint64_t bytes = 0;

	for (size_t i = 1; i < job->steps.n; i++)
		bytes += step_busiest_bytes(job, &job->steps.at[i]);
	return (double)bytes * 8 / (job->config.rate * 1e6);
}
