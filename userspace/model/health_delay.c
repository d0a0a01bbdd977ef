// SPDX-License-Identifier: GPL-2.0-only
/*
 * Queues. A link can hold no more than the least delay of any path across it. Links take that
 * much from the ends of a path inwards, because the outer ones are shared by more paths.
 */
#include "model/health_private.h"

/* Software timestamps are no better than this. */
#define NOISE_NS 20000
#define SLOW_MIN_NS (10 * NOISE_NS)

bool health_delay_is_slow(const struct health *health, uint64_t delay_ns)
{
	return delay_ns > MAX(health->config.slow_packets * health->config.packet_ns, SLOW_MIN_NS);
}

void health_delay_add(const struct health *health, struct health_path *path,
		      const struct probe_result *result)
{
	bool waited = result->delay_ns > MAX(health->config.packet_ns / 16, NOISE_NS);
	double share = 1;

	if (result->left_ns < path->sampled_ns)
		return;
	/* A sample counts for the time since the last, so a rarely probed path does not lag. */
	if (path->sampled_ns)
		share = (double)(result->left_ns - path->sampled_ns) /
			(double)(2 * health->config.patience_ns);
	share = MIN(share, 1);
	path->mean_delay_ns = (uint64_t)(share * (double)result->delay_ns +
					 (1 - share) * (double)path->mean_delay_ns);
	path->waiting += share / 2 * (waited - path->waiting);
	path->delay_ns = result->delay_ns;
	path->sampled_ns = result->left_ns;
	path->sent_ns = result->sent_ns;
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

void health_delay_update(struct health *health)
{
	uint32_t longest = 0;
	uint64_t seed = 0;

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
