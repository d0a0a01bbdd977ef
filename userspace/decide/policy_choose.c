// SPDX-License-Identifier: GPL-2.0-only
/* Which paths to use. Every choice is random, so that hosts which see the same do not herd. */
#include <math.h>

#include "decide/policy_parts.h"

#define FULL_MEMORY_TICKS 64

double policy_weigh_score(const struct policy_host *host, const struct policy_path *path)
{
	return path->shunned ? 0 : path->health.weight;
}

double policy_weigh_sound(const struct policy_host *host, const struct policy_path *path)
{
	return !path->shunned;
}

static double fraction_of(uint64_t bits)
{
	return ldexp((double)(bits >> 11), -53);
}

void policy_share(const struct policy_host *host, const struct policy_peer *peer,
		  policy_weigh_t *weigh, struct offer *offer)
{
	uint32_t used = 0, shares = POLICY_MAX_SHARES;
	double total = 0, reached;

	vec_for_each(path, &peer->paths) {
		total += weigh(host, path);
		used += weigh(host, path) > 0;
	}
	if (!used)
		return;
	/* So that equal weights get equal shares. */
	if (used < shares)
		shares -= shares % used;
	/* Hosts round differently from each other, but each alike every time. */
	reached = 0.01 + 0.98 * fraction_of(mix64(peer->paths.at[0].port));
	vec_for_each(path, &peer->paths) {
		reached += weigh(host, path) / total * shares;
		while (offer->nr_ports < MIN((uint32_t)reached, shares))
			offer->ports[offer->nr_ports++] = path->port;
	}
}

/*
 * A link that one flow fills shows no queue. But a burst of anyone's leaves a short one there, and
 * where two flows have collided, one has most likely stayed. So the longer since a probe last had
 * to wait on a path, the better the bet.
 */
static double path_promise(const struct policy_host *host, const struct policy_path *path)
{
	if (!policy_within(host, path->full_ns, FULL_MEMORY_TICKS))
		return 1;
	return pow((double)(host->now_ns - MIN(path->full_ns, host->now_ns) + 1) /
			   (double)(FULL_MEMORY_TICKS * host->tick_ns),
		   4);
}

int policy_choose(struct policy_host *host, const struct policy_peer *peer,
		  const struct policy_flow *flow, uint64_t max_delay_ns)
{
	uint32_t fewest = UINT32_MAX;
	int chosen = POLICY_NO_PATH;
	double total = 0;

	for (int i = 0; i < (int)peer->paths.n; i++) {
		const struct policy_path *path = &peer->paths.at[i];
		double weight = path_promise(host, path);

		if (i == flow->seen.path || path->shunned || path->nr_flows > fewest ||
		    policy_path_delay(path) > max_delay_ns)
			continue;
		if (path->nr_flows < fewest)
			total = 0;
		fewest = path->nr_flows;
		total += weight;
		if (fraction_of(rng_next(&host->seed)) * total < weight)
			chosen = i;
	}
	return chosen;
}
