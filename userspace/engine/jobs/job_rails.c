// SPDX-License-Identifier: GPL-2.0-only
/* A job's members are NICs. This knows which of them make one host. */
#include "engine/jobs/job.h"
#include "base/text.h"

const json_t *host_nic_json(const json_t *host, uint32_t rail)
{
	const json_t *nic = json_is_array(host) ? json_array_get(host, rail) : rail ? NULL : host;

	return json_is_null(nic) ? NULL : nic;
}

static int job_place_nic(struct job *job, const json_t *nic, uint32_t rank, uint32_t rail,
			 struct error *err)
{
	uint32_t *slot = &job->rails.nics[(size_t)rank * job->rails.nr_rails + rail];
	struct member *member;
	struct addr addr;

	*slot = RAIL_NONE;
	if (!addr_from_json(&addr, nic))
		return 0;
	member = job_member(job, &addr);
	*slot = member - job->members.at;
	if (member->rank == RAIL_NONE) {
		member->rank = rank;
		member->rail = rail;
	}
	if (member->rail != rail)
		return error_set(err, "%s is on rails %u and %u; give each NIC one place",
				 addr_str(&addr), member->rail, rail);
	return 0;
}

/* The ranks of one host must agree on its rails. */
static int job_check_rank(const struct job *job, uint32_t rank, struct error *err)
{
	size_t n = job->rails.nr_rails;
	const uint32_t *nics = &job->rails.nics[rank * n];

	for (uint32_t rail = 0; rail < n; rail++) {
		const struct member *member =
			nics[rail] == RAIL_NONE ? NULL : &job->members.at[nics[rail]];

		if (member &&
		    memcmp(nics, &job->rails.nics[member->rank * n], n * sizeof(*nics)) != 0)
			return error_set(err, "%s is a rail of two hosts; give each its own",
					 addr_str(&member->addr));
	}
	return 0;
}

int job_parse_rails(struct job *job, const json_t *hosts, struct error *err)
{
	size_t nr_ranks = json_array_size(hosts);

	job->rails.nics = xcalloc(nr_ranks * job->rails.nr_rails, sizeof(*job->rails.nics));
	for (uint32_t rank = 0; rank < nr_ranks; rank++) {
		for (uint32_t rail = 0; rail < job->rails.nr_rails; rail++)
			if (job_place_nic(job, host_nic_json(json_array_get(hosts, rank), rail),
					  rank, rail, err))
				return -1;
		if (job_check_rank(job, rank, err))
			return -1;
	}
	return 0;
}

struct member *member_on_rail(const struct member *member, uint32_t rail)
{
	const struct job *job = member->job;
	uint32_t nic = job->rails.nics[(size_t)member->rank * job->rails.nr_rails + rail];

	return nic == RAIL_NONE ? NULL : &job->members.at[nic];
}

struct device *member_way(const struct member *member, unsigned int n, const struct addr **to)
{
	const struct job *job = member->job;
	const struct member *local;
	size_t first = 0;

	while (first + 1 < job->locals.n && job->locals.at[first]->rail != member->rail)
		first++;
	for (size_t i = 0; i < job->locals.n; i++) {
		local = job->locals.at[(first + n + i) % job->locals.n];
		if (member_on_rail(member, local->rail)) {
			*to = &member_on_rail(member, local->rail)->addr;
			return local->device;
		}
	}
	*to = &member->addr;
	return job->locals.at[0]->device;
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
