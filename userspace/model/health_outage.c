// SPDX-License-Identifier: GPL-2.0-only
/*
 * Dead links. A probe that arrives clears every link of its path, and one that is lost counts
 * against each. Of a path's links, the one with the longest run of losses is taken for dead, so
 * the probes to all peers pool their evidence.
 */
#include "model/health_private.h"

#define DEAD_RUN 3

static void outage_begin(struct health *health, struct outage *outage)
{
	outage->dead = true;
	outage->count++;
	outage->held_before_ns = outage->quarantined_until_ns;
	health->generation++;
}

static void outage_end(struct health *health, struct outage *outage, uint64_t now_ns)
{
	outage->dead = false;
	outage->quarantined = true;
	outage->revived_ns = now_ns;
	outage->quarantined_until_ns =
		now_ns + (health->config.hold_ns << MIN(outage->count - 1, MAX_DOUBLINGS));
}

/* The latest outage was another link's, or only a queue. */
static void outage_pardon(struct health *health, struct outage *outage)
{
	outage->dead = outage->ambiguous = false;
	outage->count--;
	outage->quarantined_until_ns = outage->held_before_ns;
	outage->quarantined = outage->quarantined_until_ns > health->updated_ns;
	outage->revived_ns = outage->first_ns = outage->last_ns = outage->run = 0;
	health->generation++;
}

static void outage_arrival(struct health *health, struct outage *outage,
			   const struct probe_result *result)
{
	bool this_outage =
		outage->dead || (outage->quarantined && outage->revived_ns > outage->last_ns);

	outage->arrived_ns = MAX(outage->arrived_ns, result->left_ns);
	if (result->left_ns < outage->first_ns)
		return;
	if (result->fate == FATE_LATE && this_outage && result->left_ns <= outage->last_ns)
		outage_pardon(health, outage);
	else if (outage->dead)
		outage_end(health, outage, result->left_ns);
	outage->run = 0;
}

static void outage_extend(struct outage *outage, uint64_t left_ns)
{
	if (left_ns < outage->arrived_ns)
		return;
	if (!outage->run++)
		outage->first_ns = outage->last_ns = left_ns;
	outage->first_ns = MIN(outage->first_ns, left_ns);
	outage->last_ns = MAX(outage->last_ns, left_ns);
}

static uint32_t outage_evidence(const struct health *health, const struct outage *outage)
{
	if (outage->run < DEAD_RUN ||
	    outage->last_ns - outage->first_ns < health->config.patience_ns)
		return 0;
	return outage->run;
}

static void path_blame(struct health *health, const struct health_path *path)
{
	uint32_t most = 0, tied = 0;

	path_for_each_link(link, path)
		most = MAX(most, outage_evidence(health, &link->outage));
	if (!most)
		return;
	path_for_each_link(link, path)
		tied += outage_evidence(health, &link->outage) == most;
	path_for_each_link(link, path) {
		struct outage *outage = &link->outage;

		if (outage_evidence(health, outage) == most) {
			if (!outage->dead)
				outage_begin(health, outage);
			outage->ambiguous = tied > 1;
		} else if (outage->ambiguous) {
			outage_pardon(health, outage);
		}
	}
}

static void path_loss(struct health *health, const struct health_path *path, uint64_t left_ns)
{
	bool explained = false;

	path_for_each_link(link, path) {
		if (link->outage.ambiguous)
			continue;
		if (link->outage.dead)
			outage_extend(&link->outage, left_ns);
		explained |= link->outage.dead || left_ns < link->outage.revived_ns;
	}
	path_for_each_link(link, path) {
		if (!explained)
			outage_extend(&link->outage, left_ns);
		else if (link->outage.ambiguous)
			outage_pardon(health, &link->outage);
	}
	if (!explained)
		path_blame(health, path);
}

void health_outage_probe(struct health *health, struct health_path *path,
			 const struct probe_result *result)
{
	if (result->fate != FATE_LOST) {
		path_for_each_link(link, path)
			outage_arrival(health, &link->outage, result);
	} else if (!result->large) {
		path_loss(health, path, result->left_ns);
	}
}

void health_outage_reached(struct health *health, struct health_path *path, uint32_t hop,
			   uint64_t now_ns)
{
	const struct probe_result result = { .fate = FATE_ARRIVED, .left_ns = now_ns };

	path->traced = true;
	for (uint32_t i = 0; i < MIN(hop, path->nr_links - 1); i++) {
		path->links[i]->traced = true;
		outage_arrival(health, &path->links[i]->outage, &result);
	}
}

/* The blame goes to the links before that switch which no other probe has crossed meanwhile. */
void health_outage_unreached(struct health *health, struct health_path *path, uint32_t hop,
			     uint64_t since_ns)
{
	uint32_t end = MIN(hop, path->nr_links - 1), tied = 0;

	for (uint32_t i = 1; i < end; i++)
		tied += path->links[i]->outage.arrived_ns < since_ns;
	for (uint32_t i = 1; i < end; i++) {
		struct outage *outage = &path->links[i]->outage;

		if (outage->arrived_ns >= since_ns || outage->dead)
			continue;
		outage->first_ns = outage->last_ns = since_ns;
		outage->ambiguous = tied > 1;
		outage_begin(health, outage);
	}
}

bool health_outage_covers(const struct health_path *path, uint64_t left_ns)
{
	path_for_each_link(link, path)
		if (link->outage.dead || left_ns < link->outage.revived_ns)
			return true;
	return false;
}

void health_outage_update(struct health *health, uint64_t now_ns)
{
	health_for_each_link(link, health) {
		struct outage *outage = &link->outage;

		/* No probe could ever clear a link with nobody beyond it. */
		if (outage->dead && !link->answering && !link->traceable) {
			outage_end(health, outage, now_ns);
			outage->run = 0;
		}
		if (outage->dead)
			continue;
		if (outage->quarantined && now_ns >= outage->quarantined_until_ns) {
			outage->quarantined = outage->ambiguous = false;
			health->generation++;
		}
		if (now_ns >= outage->quarantined_until_ns + health->config.memory_ns)
			outage->count = 0;
	}
}
