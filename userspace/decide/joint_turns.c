// SPDX-License-Identifier: GPL-2.0-only
/* Finds the jobs that never communicate at the same time. */
#include "decide/joint_private.h"

/* Periods that differ by less than one part in this many are the same. */
#define PERIOD_PARTS 10
/* Bursts jitter and clocks differ, so bursts are apart if they share less of the shorter one. */
#define OVERLAP_PARTS 4
/* Each job is compared with this many before it, which keeps the time linear. */
#define MAX_COMPARED 256

static bool rhythms_apart(const struct claim_rhythm *a, const struct claim_rhythm *b)
{
	const struct claim_rhythm *early = a->start_us < b->start_us ? a : b;
	const struct claim_rhythm *late = early == a ? b : a;
	uint64_t period = early->period_us, from, to, overlap = 0;

	if (!a->period_us || !b->period_us ||
	    MAX(a->period_us, b->period_us) - MIN(a->period_us, b->period_us) >
		    period / PERIOD_PARTS)
		return false;
	/* Time counts from the last of the early one's bursts to begin before the late one's. */
	from = (late->start_us - early->start_us) % period;
	to = from + late->busy_us;
	if (from < early->busy_us)
		overlap += MIN(to, early->busy_us) - from;
	if (to > period)
		overlap += MIN(to - period, early->busy_us);
	return overlap < MIN(a->busy_us, b->busy_us) / OVERLAP_PARTS;
}

/* The first rota whose jobs are all apart from @group, or a new one. */
static uint32_t group_rota(struct joint_problem *problem, const struct group *group,
			   const uint32_t *sizes)
{
	size_t n = group - problem->groups.at;
	uint32_t nr_apart[MAX_COMPARED] = {};

	for (const struct group *other = group - MIN(n, MAX_COMPARED); other < group; other++) {
		uint32_t age = problem->rotas.n - 1 - other->rota;

		if (age < MAX_COMPARED && rhythms_apart(&group->rhythm, &other->rhythm) &&
		    ++nr_apart[age] == sizes[other->rota])
			return other->rota;
	}
	vec_push(&problem->rotas)->stride = 1;
	return problem->rotas.n - 1;
}

void joint_find_turns(struct joint_problem *problem)
{
	uint32_t *sizes = xcalloc(problem->groups.n, sizeof(*sizes));

	vec_for_each(group, &problem->groups) {
		group->rota = group_rota(problem, group, sizes);
		sizes[group->rota]++;
		group->first_phase = problem->rotas.at[group->rota].nr_phases;
		problem->rotas.at[group->rota].nr_phases += group->nr_phases;
	}
	free(sizes);
}
