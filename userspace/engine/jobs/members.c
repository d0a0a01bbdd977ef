// SPDX-License-Identifier: GPL-2.0-only
/* Turns a job's description into its hosts, its flows, and the pairs that must be traced. */
#include "engine/state/device.h"
#include "engine/jobs/job.h"
#include "decide/plan.h"
#include "base/intern.h"
#include "base/text.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

struct pair_key {
	uint32_t src, dst;
};

static int member_compare(const void *a, const void *b)
{
	return addr_compare(&((const struct member *)a)->addr, &((const struct member *)b)->addr);
}

static int pair_compare(const void *a, const void *b)
{
	const struct pair *x = a, *y = b;

	return COMPARE(x->src, y->src) ?: COMPARE(x->dst, y->dst);
}

struct member *job_member(const struct job *job, const struct addr *addr)
{
	return bsearch(&(struct member){ .addr = *addr }, job->members.at, job->members.n,
		       sizeof(struct member), member_compare);
}

struct member *job_local(const struct job *job, const struct device *device)
{
	vec_for_each(member, &job->locals)
		if ((*member)->device == device)
			return *member;
	return NULL;
}

struct pair *job_pair(const struct job *job, uint32_t src, uint32_t dst)
{
	const struct member *member = &job->members.at[src];

	if (!member->nr_pairs)
		return NULL;
	return bsearch(&(struct pair){ .src = src, .dst = dst }, member->pairs, member->nr_pairs,
		       sizeof(struct pair), pair_compare);
}

static int job_add_member(struct job *job, struct intern *seen, const json_t *host,
			  struct error *err)
{
	struct addr addr;

	if (!addr_from_json(&addr, host))
		return error_set(err, "a host of the job is not an address");
	if (!addr_is_routable(&addr))
		return error_set(err, "host %s has no routable address; give that of its RoCE NIC",
				 addr_str(&addr));
	if (job->members.n && addr_family(&addr) != addr_family(&job->members.at->addr))
		return error_set(err, "hosts %s and %s differ in IP version; use one throughout",
				 addr_str(&job->members.at->addr), addr_str(&addr));
	if (intern_add(seen, &addr) < job->members.n)
		return 0;
	if (job->members.n == JOB_MAX_HOSTS)
		return error_set(err, "the job has over %d hosts; split it", JOB_MAX_HOSTS);
	*vec_push(&job->members) =
		(struct member){ job, addr, .device = agent_device(job->agent, &addr),
				 .rank = RAIL_NONE };
	return 0;
}

static int job_add_host(struct job *job, struct intern *seen, const json_t *host, struct error *err)
{
	size_t nr_rails = MAX(json_array_size(host), 1);

	if (nr_rails > TOPO_MAX_RAILS)
		return error_set(err, "a host has %zu rails; give at most %d", nr_rails,
				 TOPO_MAX_RAILS);
	job->rails.nr_rails = MAX(job->rails.nr_rails, nr_rails);
	for (uint32_t rail = 0; rail < nr_rails; rail++)
		if (host_nic_json(host, rail) &&
		    job_add_member(job, seen, host_nic_json(host, rail), err))
			return -1;
	return 0;
}

static int job_parse_members(struct job *job, const json_t *hosts, struct error *err)
{
	struct intern seen = INTERN_INIT(struct addr);
	int ret = 0;

	if (json_array_size(hosts) > TOPO_MAX_ENDPOINTS)
		return error_set(err, "the job has over %u ranks; split it", TOPO_MAX_ENDPOINTS);
	for (size_t i = 0; !ret && i < json_array_size(hosts); i++)
		ret = job_add_host(job, &seen, json_array_get(hosts, i), err);
	intern_free(&seen);
	if (ret)
		return -1;
	if (job->members.n)
		qsort(job->members.at, job->members.n, sizeof(struct member), member_compare);
	vec_for_each(member, &job->members)
		if (member->device)
			*vec_push(&job->locals) = member;
	/* A device that is absent may come back with one. */
	if (!job->locals.n && job->agent->devices.n == job->agent->config.nr_devs)
		return error_set(err, "no host of the job has an address of this agent; list the "
				      "RoCE addresses, which 'rocemp status' shows");
	return job_parse_rails(job, hosts, err);
}

static int job_check_size(size_t nr_flows, struct error *err)
{
	if (nr_flows <= JOB_MAX_FLOWS)
		return 0;
	return error_set(err, "the job has %zu flows and the limit is %u; split it", nr_flows,
			 JOB_MAX_FLOWS);
}

static int job_parse_flows(struct job *job, const json_t *list, size_t nr_ranks, struct error *err)
{
	size_t n = json_array_size(list), i;
	json_t *item;

	if (job_check_size(n * job->rails.nr_rails, err))
		return -1;
	json_array_foreach(list, i, item) {
		json_int_t src, dst, bytes, phase;

		if (json_unpack(item, "[IIII]", &src, &dst, &bytes, &phase) ||
		    (size_t)src >= nr_ranks || (size_t)dst >= nr_ranks || bytes < 1 ||
		    (size_t)phase >= MAX(n, JOB_LEARNED_PHASES))
			return error_set(err, "flow %zu of the job is malformed", i + 1);
		*vec_push(&job->flows) =
			(struct flow){ .src = src, .dst = dst, .phase = phase, .bytes = bytes };
	}
	return 0;
}

/* Ranks become members. Traffic between the ranks of one host never reaches a cable. */
static void job_place_flows(struct job *job)
{
	size_t n = 0;

	job->strays = rails_stripe(&job->rails, &job->flows);
	vec_for_each(flow, &job->flows)
		if (flow->src != flow->dst)
			job->flows.at[n++] = *flow;
	job->flows.n = n;
}

static int job_place_pattern(struct job *job, size_t nr_ranks, struct error *err)
{
	struct pattern_request request = job_pattern_request(job->pattern, nr_ranks, &job->rails);
	struct pattern_size size;

	if (pattern_place(&job->flows, &size, &request, err))
		return -1;
	job->strays = size.strays;
	return 0;
}

static int job_flow_everywhere(struct job *job, struct error *err)
{
	size_t nr_on_rail[TOPO_MAX_RAILS] = {}, nr_flows = 0;

	vec_for_each(member, &job->members)
		nr_on_rail[member->rail]++;
	vec_for_each(local, &job->locals)
		nr_flows += nr_on_rail[(*local)->rail] - 1;
	if (job_check_size(nr_flows, err))
		return -1;
	for (uint32_t src = 0; src < job->members.n; src++)
		for (uint32_t dst = 0; job->members.at[src].device && dst < job->members.n; dst++)
			if (src != dst && job->members.at[src].rail == job->members.at[dst].rail)
				*vec_push(&job->flows) =
					(struct flow){ .src = src, .dst = dst, .bytes = 1 };
	return 0;
}

/* Each source counts its flows, and refuses too many, before it stores any. */
static int job_make_flows(struct job *job, const json_t *list, size_t nr_ranks, struct error *err)
{
	if (job->pattern)
		return job_place_pattern(job, nr_ranks, err);
	if (job->open_ended)
		return job_flow_everywhere(job, err);
	if (job_parse_flows(job, list, nr_ranks, err))
		return -1;
	job_place_flows(job);
	return 0;
}

static int job_check_flows(const struct job *job, struct error *err)
{
	uint32_t *ordinals;
	int ret = 0;

	ordinals = flows_number_qps(&job->flows);
	for (size_t f = 0; !ret && f < job->flows.n; f++)
		if (ordinals[f] == RULE_MAX_PORTS)
			ret = error_set(err, "over %d flows go from %s to %s at once; list fewer",
					RULE_MAX_PORTS,
					addr_str(&job->members.at[job->flows.at[f].src].addr),
					addr_str(&job->members.at[job->flows.at[f].dst].addr));
	free(ordinals);
	return ret;
}

static void job_add_pair(struct job *job, struct intern *seen, uint32_t src, uint32_t dst,
			 bool private)
{
	if (src != dst && intern_add(seen, &(struct pair_key){ src, dst }) == job->pairs.n)
		*vec_push(&job->pairs) = (struct pair){ src, dst, .private = private };
}

/* The way back shows which hosts share a leaf, and which addresses a switch. */
static void job_share_pair(struct job *job, struct intern *seen, uint32_t a, uint32_t b)
{
	job_add_pair(job, seen, a, b, false);
	job_add_pair(job, seen, b, a, false);
}

/* A star and a chain are enough for all hosts to number the tree alike. */
static void job_share_rail(struct job *job, struct intern *seen, uint32_t rail)
{
	uint32_t first = RAIL_NONE, last = 0;

	for (uint32_t host = 0; host < job->members.n; host++) {
		if (job->members.at[host].rail != rail)
			continue;
		if (first == RAIL_NONE)
			first = last = host;
		job_share_pair(job, seen, first, host);
		job_share_pair(job, seen, last, host);
		last = host;
	}
}

static void job_list_pairs(struct job *job)
{
	struct intern seen = INTERN_INIT(struct pair_key);

	for (uint32_t rail = 0; job->open_ended && rail < job->rails.nr_rails; rail++)
		job_share_rail(job, &seen, rail);
	vec_for_each(flow, &job->flows) {
		if (job->open_ended || job->learned)
			job_add_pair(job, &seen, flow->src, flow->dst, true);
		else
			job_share_pair(job, &seen, flow->src, flow->dst);
	}
	intern_free(&seen);
	if (job->pairs.n)
		qsort(job->pairs.at, job->pairs.n, sizeof(struct pair), pair_compare);
	vec_for_each(pair, &job->pairs) {
		struct member *member = &job->members.at[pair->src];

		member->pairs = member->pairs ?: pair;
		member->nr_unsettled = ++member->nr_pairs;
	}
}

static int job_check_name(const char *name, struct error *err)
{
	size_t len = strlen(name);

	if (len && len <= JOB_MAX_NAME && strspn(name, NAME_LETTERS) == len && *name != '.')
		return 0;
	return error_set(err,
			 "bad job name '%.80s'; use up to %d letters, digits, '_', '-' and "
			 "inner '.'",
			 name, JOB_MAX_NAME);
}

static int job_check_learned(const struct job *job, struct error *err)
{
	size_t len = strlen(JOB_LEARNED_PREFIX);

	vec_for_each(device, &job->agent->devices)
		if (job->agent->cluster && !strncmp(job->name, JOB_LEARNED_PREFIX, len) &&
		    !strcmp(job->name + len, (*device)->nic.name))
			return 0;
	return error_set(err, "a learned job needs --etcd, and the device that it was learned on");
}

int job_parse(struct job *job, json_t *spec, struct error *err)
{
	json_t *hosts, *flows = NULL;
	json_int_t seed = 0, qps = 0;
	int learned = false;

	job->spec = json_incref(spec);
	if (json_unpack(spec, "{ss ss so s?s s?o s?I s?b s?I}", "name", &job->name, "scheme",
			&job->scheme, "hosts", &hosts, "pattern", &job->pattern, "flows", &flows,
			"seed", &seed, "learned", &learned, "qps", &qps) ||
	    (uint64_t)qps > JOB_MAX_QPS)
		return error_set(err, "the job's description is malformed");
	job->seed = seed;
	job->learned = learned;
	job->qps = qps;
	job->kind = plan_scheme_kind(job->scheme, err);
	if (job->kind < 0 ||
	    (learned ? job_check_learned(job, err) : job_check_name(job->name, err)))
		return -1;
	job->members_only = !job->pattern && !flows && job->kind == SCHEME_GLOBAL;
	job->open_ended = !job->pattern && !flows && !job->members_only;
	if (job_parse_members(job, hosts, err))
		return -1;
	if (job_make_flows(job, flows, json_array_size(hosts), err))
		return -1;
	if (job_check_flows(job, err))
		return -1;
	if (job->kind != SCHEME_HANDS_OFF)
		job_list_pairs(job);
	return 0;
}
