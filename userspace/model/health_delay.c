// SPDX-License-Identifier: GPL-2.0-only
/*
 * Queues. A link can hold no more than the least delay of any path across it. Links take that
 * much from the ends of a path inwards, because the outer ones are shared by more paths.
 *
 * A queue counts from so many packets at line rate, but on a fast link these take less time than
 * timestamps can show. The least that they can show is measured too.
 */
#include <math.h>

#include "model/health_private.h"

/* The errors of software timestamps lie within these. A greater jitter is made by traffic. */
#define MAX_NOISE_NS 25000
#define MIN_NOISE_NS 250
/* Noise seldom lengthens three samples in a row by so many times the jitter. */
#define RESOLUTION_JITTERS 4
#define MAX_RESOLUTION_NS (RESOLUTION_JITTERS * MAX_NOISE_NS)
#define JITTER_MIN_SAMPLES 16
#define JITTER_SAMPLES 64

uint64_t health_resolution_ns(const struct health *health)
{
	return health->resolution_ns ?: MAX_RESOLUTION_NS;
}

bool health_delay_is_slow(const struct health *health, uint64_t delay_ns)
{
	return delay_ns > MAX(health->config.slow_packets * health->config.packet_ns,
			      2 * health_resolution_ns(health));
}

bool health_delay_is_queue(const struct health *health, uint64_t delay_ns)
{
	return delay_ns >
	       MAX(GAUGE_QUEUED_PACKETS * health->config.packet_ns, health_resolution_ns(health));
}

/* Noise only ever adds to a delay. Where it may outlast a packet, the least of three counts. */
static uint64_t path_filter_delay(const struct health *health, struct health_path *path,
				  uint64_t delay_ns)
{
	uint64_t least_ns = MIN(delay_ns, MIN(path->samples_ns[0], path->samples_ns[1]));
	double step_ns = fabs((double)delay_ns - (double)path->samples_ns[0]);

	/* A rare spike is filtered out, so it must not pass for the noise of all samples. */
	step_ns = MIN(step_ns, MAX_RESOLUTION_NS);
	if (path->nr_samples >= JITTER_MIN_SAMPLES)
		step_ns = MIN(step_ns, RESOLUTION_JITTERS * MAX(path->jitter_ns, MIN_NOISE_NS));
	path->nr_samples += path->nr_samples < JITTER_SAMPLES;
	path->jitter_ns += (step_ns - path->jitter_ns) / path->nr_samples;
	path->samples_ns[1] = path->samples_ns[0];
	path->samples_ns[0] = delay_ns;
	return health->config.packet_ns < MAX_NOISE_NS ? least_ns : delay_ns;
}

void health_delay_add(const struct health *health, struct health_path *path,
		      const struct probe_result *result)
{
	uint64_t delay_ns;
	bool waited;
	double share = 1;

	if (result->left_ns < path->sampled_ns)
		return;
	delay_ns = path_filter_delay(health, path, result->delay_ns);
	waited = delay_ns > MAX(health->config.packet_ns / 16, health_resolution_ns(health) / 2);
	/* A sample counts for the time since the last, so a rarely probed path does not lag. */
	if (path->sampled_ns)
		share = (double)(result->left_ns - path->sampled_ns) /
			(double)(2 * health->config.patience_ns);
	share = MIN(share, 1);
	path->mean_delay_ns =
		(uint64_t)(share * (double)delay_ns + (1 - share) * (double)path->mean_delay_ns);
	path->waiting += share / 2 * (waited - path->waiting);
	path->gauge.longest_ns = MAX(path->gauge.longest_ns, delay_ns);
	path->empty_rtt_ns = MIN(result->empty_rtt_ns, UINT32_MAX);
	path->delay_ns = delay_ns;
	path->sampled_ns = result->left_ns;
	path->sent_ns = result->sent_ns;
	path->queued_ns =
		health_delay_is_queue(health, delay_ns) ? path->queued_ns ?: result->left_ns : 0;
}

/* A calm probe clears the links that it crosses. Of the rest, the queue is where most share it. */
uint16_t health_delay_clear_links(const struct health *health, const struct health_path *path)
{
	uint32_t nr_sharing[PATH_MAX_HOPS + 1] = {}, most = 0;
	uint16_t cleared = 1;

	health_for_each_path(other, health) {
		bool shares = 2 * other->delay_ns >= path->delay_ns;

		for (uint32_t hop = 1; other->sampled_ns >= path->queued_ns && hop < path->nr_links;
		     hop++) {
			if (!path_crosses(other, path->links[hop]))
				continue;
			nr_sharing[hop] += shares;
			cleared |= (!shares && !other->queued_ns) << hop;
		}
	}
	for (uint32_t hop = 1; hop < path->nr_links; hop++)
		most = MAX(most, cleared >> hop & 1 ? 0 : nr_sharing[hop]);
	for (uint32_t hop = 1; hop < path->nr_links; hop++)
		cleared |= (nr_sharing[hop] < most) << hop;
	return cleared;
}

/* The last link, the second, the last but one, and so on. Probes are stamped past the first. */
static struct health_link *path_link_by_rank(const struct health_path *path, uint32_t rank)
{
	if (!path->sampled_ns || rank + 1 >= MAX(path->nr_links, 2))
		return NULL;
	return path->links[rank % 2 ? 1 + rank / 2 : path->nr_links - 1 - rank / 2];
}

static void link_find_twin(struct health_link *link, const struct health_path *path, uint32_t rank)
{
	for (uint32_t outer = 0; outer < rank && !link->twin; outer++) {
		struct health_link *other = path_link_by_rank(path, outer);

		if (other && other->signature == link->signature) {
			link->twin = other;
			link->has_twin = other->has_twin = true;
		}
	}
}

static void rank_assign(struct health *health, uint32_t rank)
{
	struct health_link *link;

	health_for_each_path(path, health)
		if ((link = path_link_by_rank(path, rank)))
			link->delay_ns = UINT64_MAX;
	health_for_each_path(path, health)
		if ((link = path_link_by_rank(path, rank)))
			link->delay_ns = MIN(link->delay_ns, path->unexplained_ns);
	health_for_each_path(path, health) {
		if ((link = path_link_by_rank(path, rank))) {
			path->unexplained_ns -= link->delay_ns;
			link_find_twin(link, path, rank);
		}
	}
}

/*
 * Traffic adds to the jitter, so the calmest path tells the noise. No two empty paths differ by
 * more than the whole way out. Gives 0 if there are too few samples.
 */
static uint64_t peer_resolution_ns(const struct health_peer *peer)
{
	uint64_t least_ns = UINT64_MAX;

	vec_for_each(path, &peer->paths)
		if (path->sampled_ns && path->nr_samples >= JITTER_MIN_SAMPLES)
			least_ns =
				MIN(least_ns, MAX((uint64_t)(RESOLUTION_JITTERS * path->jitter_ns),
						  path->empty_rtt_ns / 2));
	return least_ns == UINT64_MAX ? 0 : MIN(least_ns, MAX_RESOLUTION_NS);
}

void health_delay_update(struct health *health)
{
	uint32_t longest = 0;
	uint64_t seed = 0;

	health->resolution_ns = 0;
	vec_for_each(peer, &health->peers) {
		uint64_t resolution_ns = peer_resolution_ns(peer);

		health->resolution_ns = MAX(health->resolution_ns, resolution_ns);
	}
	health_for_each_link(link, health) {
		link->delay_ns = link->signature = 0;
		link->twin = NULL;
		link->has_twin = false;
	}
	health_for_each_path(path, health) {
		uint64_t mark = rng_next(&seed);

		/* The last sample of a dead path grows stale. */
		if (health_outage_covers(path, UINT64_MAX))
			path->sampled_ns = path->delay_ns = path->mean_delay_ns = 0;
		if (!path->sampled_ns)
			continue;
		path->unexplained_ns = path->mean_delay_ns;
		longest = MAX(longest, path->nr_links);
		path_for_each_link(link, path)
			link->signature += mark;
	}
	for (uint32_t rank = 0; rank < longest; rank++)
		rank_assign(health, rank);
}
