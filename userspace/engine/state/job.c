// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/job.h"

/* Events that come close together are handled in one pass over the job. */
#define WAKE_DELAY (20 * USEC_PER_MSEC)

struct job *job_find(const struct engine *engine, const char *name, struct error *err)
{
	vec_for_each(job, &engine->jobs)
		if (!strcmp((*job)->spec.name, name))
			return *job;
	if (err)
		error_set(err, "no job '%.80s'; 'rocemp job show' lists them", name);
	return NULL;
}

int request_job(const struct request *request, struct job **job)
{
	const struct engine *engine = request->engine;
	size_t nr_declared = 0;

	if (request->name) {
		*job = job_find(engine, request->name, request->err);
		return *job ? 0 : -1;
	}
	*job = NULL;
	vec_for_each(each, &engine->jobs)
		if (!(*each)->spec.learned && !nr_declared++)
			*job = *each;
	if (nr_declared > 1)
		return error_set(request->err, "the agent has %zu jobs; name one", nr_declared);
	return 0;
}

static int member_find(const void *addr, const void *member)
{
	return addr_compare(addr, &((const struct member *)member)->addr);
}

struct member *job_member(const struct job *job, const struct addr *addr)
{
	return bsearch(addr, job->members.at, job->members.n, sizeof(struct member), member_find);
}

bool engine_has_member(const struct engine *engine, const struct addr *addr)
{
	vec_for_each(job, &engine->jobs)
		if (job_member(*job, addr))
			return true;
	return false;
}

struct member *job_local(const struct job *job, const struct device *device)
{
	vec_for_each(member, &job->locals)
		if ((*member)->device == device)
			return *member;
	return NULL;
}

static int pair_find(const void *dst, const void *pair)
{
	return COMPARE(*(const uint32_t *)dst, ((const struct pair *)pair)->dst);
}

struct pair *job_pair(const struct job *job, uint32_t src, uint32_t dst)
{
	const struct member *member = &job->members.at[src];

	if (!member->nr_pairs)
		return NULL;
	return bsearch(&dst, member->pairs, member->nr_pairs, sizeof(struct pair), pair_find);
}

struct member *member_on_rail(const struct member *member, uint32_t rail)
{
	const struct job *job = member->job;
	uint32_t nic = job->rails.nics[(size_t)member->rank * job->rails.nr_rails + rail];

	return nic == RAIL_NONE ? NULL : &job->members.at[nic];
}

const struct member *job_lacks_rail(const struct job *job, uint32_t rail, size_t *n)
{
	const struct member *first = NULL;

	*n = 0;
	vec_for_each(member, &job->members) {
		uint32_t lowest = 0;

		while (!member_on_rail(member, lowest))
			lowest++;
		if (member->rail == lowest && !member_on_rail(member, rail) && !(*n)++)
			first = member;
	}
	return first;
}

void job_wake(struct job *job)
{
	timer_hasten(&job->timer, WAKE_DELAY);
}

static bool pair_plans_alike(const struct pair *pair, const struct paths *paths, bool failed)
{
	return pair->failed == failed && paths_equal(&pair->paths, paths) &&
	       paths_equally_fast(&pair->paths, paths);
}

bool pair_is_as_told(const struct pair *pair, const struct paths *paths, bool failed)
{
	return pair->paths.draft == paths->draft && pair_plans_alike(pair, paths, failed);
}

/* Whether a proof has only added paths to the draft, so that a plan on the draft still holds. */
static bool pair_is_extended(const struct pair *pair, const struct paths *paths, bool failed)
{
	const struct paths *draft = &pair->paths;

	if (!draft->draft || paths->draft || failed || pair->failed || paths->n <= draft->n ||
	    paths->loose || paths_are_partial(paths) != paths_are_partial(draft))
		return false;
	for (uint32_t i = 0; i < draft->n; i++)
		if (paths_find_hops(paths, path_hops(draft, i), draft->nr_hops) < 0)
			return false;
	return true;
}

static bool pair_differs(const struct pair *pair, const struct paths *paths, bool failed)
{
	if (!pair_plans_alike(pair, paths, failed))
		return true;
	for (uint32_t i = 0; paths->ports && i < paths->n; i++)
		if (pair->paths.ports[i][PORT_ROCE] != paths->ports[i][PORT_ROCE])
			return true;
	return false;
}

void job_settle(struct job *job, struct pair *pair, struct paths *paths, bool failed)
{
	if (pair_is_extended(pair, paths, failed))
		job->extended = true;
	else
		job->dirty |= pair_differs(pair, paths, failed);
	job->members.at[pair->src].nr_unsettled -= !pair->settled;
	job->nr_paths += paths->n;
	job->nr_paths -= pair->paths.n;
	paths_free(&pair->paths);
	pair->paths = *paths;
	pair->failed = failed;
	pair->settled = true;
}

int placement_compare(const struct job_placement *a, const struct job_placement *b)
{
	return addr_compare(&a->local, &b->local) ?: addr_compare(&a->peer, &b->peer);
}
