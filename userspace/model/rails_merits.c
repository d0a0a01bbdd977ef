// SPDX-License-Identifier: GPL-2.0-only
/*
 * With no cable missing, all pairs of hosts that are equally far apart are alike. So one pair
 * stands for each distance: host 0, and the first host that its rails meet at that level.
 */
#include "model/rails.h"

/* More sets of failures than this are sampled, not listed. */
#define MAX_TRIALS 200000

struct failures {
	const struct topo *topo;
	uint32_t first[TOPO_MAX_HEIGHT + 2]; /* the switches are numbered through, level by level */
	uint32_t n, at[RAILS_MAX_FAILURES];
};

/* The hosts whose first ports lie under one switch of @level with host 0's. */
static uint32_t hosts_within(const struct topo *topo, unsigned int level)
{
	return topo->span[level] / (level < topo->rail_level ? 1 : topo->rails);
}

static double share_at(const struct topo *topo, unsigned int level)
{
	return (double)(hosts_within(topo, level) - hosts_within(topo, level - 1)) /
	       (topo_nr_hosts(topo) - 1);
}

static bool failures_have(const struct failures *f, uint32_t n, uint32_t number)
{
	for (uint32_t i = 0; i < n; i++)
		if (f->at[i] == number)
			return true;
	return false;
}

/* Whether the ports meet at or above their ancestors of @level in @plane. */
static bool ports_meet(const struct failures *f, uint32_t a, uint32_t b, unsigned int level,
		       uint32_t plane)
{
	const struct topo *topo = f->topo;
	uint32_t over_a = topo_ancestor(topo, level, a, plane);
	uint32_t over_b = topo_ancestor(topo, level, b, plane);

	if (level && (failures_have(f, f->n, f->first[level] + over_a) ||
		      failures_have(f, f->n, f->first[level] + over_b)))
		return false;
	if (over_a == over_b)
		return true;
	for (uint32_t up = 0; level < topo_cabled_height(topo) && up < topo->parents[level]; up++)
		if (ports_meet(f, a, b, level + 1, plane * topo->parents[level] + up))
			return true;
	return false;
}

static bool hosts_meet(const struct failures *f, uint32_t a, uint32_t b)
{
	const struct topo *topo = f->topo;

	for (uint32_t i = 0; i < topo->rails * topo->rails; i++)
		if (ports_meet(f, topo_rail_port(topo, a, i % topo->rails),
			       topo_rail_port(topo, b, (i + i / topo->rails) % topo->rails), 0, 0))
			return true;
	return false;
}

static double failures_cut_off(const struct failures *f)
{
	double share = 0;

	for (unsigned int level = 1; level <= f->topo->height; level++)
		if (share_at(f->topo, level) && !hosts_meet(f, 0, hosts_within(f->topo, level - 1)))
			share += share_at(f->topo, level);
	return share;
}

/* Steps to the next set in lexical order. The last one has no next. */
static void failures_next(struct failures *f, uint32_t nr_switches)
{
	uint32_t i = f->n - 1;

	while (i && f->at[i] == nr_switches - f->n + i)
		i--;
	f->at[i]++;
	while (++i < f->n)
		f->at[i] = f->at[i - 1] + 1;
}

static void failures_draw(struct failures *f, uint32_t nr_switches, uint64_t *rng)
{
	for (uint32_t i = 0; i < f->n; i++) {
		do
			f->at[i] = rng_below(rng, nr_switches);
		while (failures_have(f, i, f->at[i]));
	}
}

static double mean_cut_off(struct failures *f, uint32_t nr_switches)
{
	double nr_sets = 1, sum = 0;
	uint32_t nr_trials;
	uint64_t rng = 0;

	for (uint32_t i = 0; i < f->n; i++) {
		nr_sets = nr_sets * (nr_switches - i) / (i + 1);
		f->at[i] = i;
	}
	nr_trials = (uint32_t)MIN(nr_sets, MAX_TRIALS);
	for (uint32_t trial = 0; trial < nr_trials; trial++) {
		if (nr_sets > MAX_TRIALS)
			failures_draw(f, nr_switches, &rng);
		else if (trial)
			failures_next(f, nr_switches);
		sum += failures_cut_off(f);
	}
	return sum / nr_trials;
}

/* As many as the narrowest level above a host has cables, or switches. */
static void merits_count_paths(struct rail_merits *merits, const struct topo *topo,
			       unsigned int height)
{
	merits->cable_disjoint = merits->switch_disjoint = UINT32_MAX;
	for (unsigned int l = 0; l < height; l++) {
		uint32_t below = topo->planes[l] * (l < topo->rail_level ? topo->rails : 1);
		uint32_t above = topo->planes[l + 1] * (l + 1 < topo->rail_level ? topo->rails : 1);

		merits->cable_disjoint =
			MIN(merits->cable_disjoint, below * topo_nr_uplinks(topo, l));
		merits->switch_disjoint = MIN(merits->switch_disjoint, above);
	}
}

struct rail_merits rails_merits(const struct topo *topo, uint32_t nr_failures)
{
	struct failures failures = { .topo = topo, .n = nr_failures };
	unsigned int height = topo_cabled_height(topo);
	struct rail_merits merits = { .nr_cables = topo->first_cable[height] };

	for (unsigned int level = 1; level <= height; level++) {
		failures.first[level] = merits.nr_switches;
		merits.nr_switches += topo_nr_nodes(topo, level);
		merits.mean_switches += share_at(topo, level) * (2 * level - 1);
		if (share_at(topo, level))
			merits_count_paths(&merits, topo, level);
	}
	merits.cut_off = mean_cut_off(&failures, merits.nr_switches);
	return merits;
}
