// SPDX-License-Identifier: GPL-2.0-only
#include "formats/job_spec.h"

#include <math.h>

#include "base/text.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

int job_check_size(size_t nr_flows, struct error *err)
{
	if (nr_flows <= JOB_MAX_FLOWS)
		return 0;
	return error_set(err, "the job has %zu flows and the limit is %u; split it", nr_flows,
			 JOB_MAX_FLOWS);
}

/* It becomes part of a file's name. The name of a learned job's device has no slash either. */
static int check_name(const char *name, bool learned, struct error *err)
{
	size_t len = strlen(name);

	if (learned && !strncmp(name, JOB_LEARNED_PREFIX, strlen(JOB_LEARNED_PREFIX)) &&
	    !strchr(name, '/') && len <= JOB_MAX_NAME)
		return 0;
	if (!learned && len && len <= JOB_MAX_NAME && strspn(name, NAME_LETTERS) == len &&
	    *name != '.')
		return 0;
	return error_set(
		err, "bad job name '%.80s'; use up to %d letters, digits, '_', '-' and inner '.'",
		name, JOB_MAX_NAME);
}

/* A host is an address, or a list that has an address or null for each rail. */
static int unpack_hosts(struct job_spec *spec, const json_t *hosts, struct error *err)
{
	size_t nr_rails = 1, rank;
	json_t *host;

	json_array_foreach(hosts, rank, host)
		nr_rails = MAX(nr_rails, json_array_size(host));
	if (nr_rails > TOPO_MAX_RAILS)
		return error_set(err, "a host has %zu rails; give at most %d", nr_rails,
				 TOPO_MAX_RAILS);
	if (json_array_size(hosts) > JOB_MAX_RANKS)
		return error_set(err, "the job has over %u ranks; split it", JOB_MAX_RANKS);
	spec->nr_ranks = json_array_size(hosts);
	spec->nr_rails = nr_rails;
	spec->nics = xcalloc(spec->nr_ranks * nr_rails, sizeof(*spec->nics));
	json_array_foreach(hosts, rank, host) {
		for (size_t rail = 0; rail < (json_is_array(host) ? json_array_size(host) : 1);
		     rail++) {
			const json_t *nic = json_is_array(host) ? json_array_get(host, rail) : host;
			struct addr *addr = &spec->nics[rank * nr_rails + rail];

			if (json_is_null(nic))
				continue;
			if (!addr_from_json(addr, nic))
				return error_set(err, "a host of the job is not an address");
			if (!addr_is_routable(addr))
				return error_set(
					err,
					"host %s has no routable address; give that of its RoCE NIC",
					addr_str(addr));
		}
	}
	return 0;
}

static int unpack_flows(struct job_spec *spec, const json_t *list, struct error *err)
{
	size_t n = json_array_size(list), i;
	json_t *item;

	if (job_check_size(n * spec->nr_rails, err))
		return -1;
	json_array_foreach(list, i, item) {
		json_int_t src, dst, bytes, phase;

		if (json_unpack(item, "[IIII]", &src, &dst, &bytes, &phase) ||
		    (size_t)src >= spec->nr_ranks || (size_t)dst >= spec->nr_ranks || bytes < 1 ||
		    (size_t)phase >= MAX(n, JOB_LEARNED_PHASES))
			return error_set(err, "flow %zu of the job is malformed", i + 1);
		*vec_push(&spec->flows) =
			(struct flow){ .src = src, .dst = dst, .phase = phase, .bytes = bytes };
	}
	return 0;
}

int job_spec_unpack(struct job_spec *spec, json_t *json, const char *scheme, struct error *err)
{
	const char *name, *pattern = NULL;
	json_t *hosts, *flows = NULL;
	json_int_t seed = 0, qps = 0;
	int learned = false;

	if (json_unpack(json, "{ss s?s so s?s s?o}", "name", &name, "scheme", &scheme, "hosts",
			&hosts, "pattern", &pattern, "flows", &flows) ||
	    json_unpack(json, "{s?I s?b s?I}", "seed", &seed, "learned", &learned, "qps", &qps) ||
	    (uint64_t)qps > JOB_MAX_QPS)
		return error_set(err, "the job's description is malformed");
	if (check_name(name, learned, err))
		return -1;
	*spec = (struct job_spec){
		.name = xstrdup(name),
		.scheme = xstrdup(scheme),
		.pattern = pattern ? xstrdup(pattern) : NULL,
		.seed = seed,
		.qps = qps,
		.learned = learned,
		.has_flows = flows && !pattern,
	};
	if (!unpack_hosts(spec, hosts, err) && (pattern || !unpack_flows(spec, flows, err)))
		return 0;
	job_spec_free(spec);
	return -1;
}

static json_t *pack_host(const struct addr *nics, uint32_t nr_rails)
{
	json_t *list = json_array();

	for (uint32_t rail = 0; rail < nr_rails; rail++)
		json_array_append_new(list, addr_is_none(&nics[rail]) ? json_null() :
									addr_json(&nics[rail]));
	if (nr_rails > 1 || addr_is_none(nics))
		return list;
	json_decref(list);
	return addr_json(nics);
}

json_t *job_spec_pack(const struct job_spec *spec)
{
	json_t *hosts = json_array(), *flows = spec->has_flows ? json_array() : NULL, *json;

	for (size_t rank = 0; rank < spec->nr_ranks; rank++)
		json_array_append_new(
			hosts, pack_host(&spec->nics[rank * spec->nr_rails], spec->nr_rails));
	vec_for_each(flow, &spec->flows)
		json_array_append_new(flows, json_pack("[iiIi]", flow->src, flow->dst,
						       (json_int_t)flow->bytes, flow->phase));
	json = json_pack("{so ss so ss* so*}", "name", text_json(spec->name), "scheme",
			 spec->scheme, "hosts", hosts, "pattern", spec->pattern, "flows", flows);
	json_set_count(json, "seed", spec->seed);
	json_set_count(json, "qps", spec->qps);
	json_object_set_new(json, "learned", json_boolean(spec->learned));
	return json;
}

static size_t spec_nics_size(const struct job_spec *spec)
{
	return (size_t)spec->nr_ranks * spec->nr_rails * sizeof(*spec->nics);
}

void job_spec_copy(struct job_spec *to, const struct job_spec *from)
{
	*to = *from;
	to->name = xstrdup(from->name);
	to->scheme = xstrdup(from->scheme);
	to->pattern = from->pattern ? xstrdup(from->pattern) : NULL;
	to->nics = memcpy(xcalloc(1, spec_nics_size(from)), from->nics, spec_nics_size(from));
	to->flows = (struct flows){};
	vec_for_each(flow, &from->flows)
		*vec_push(&to->flows) = *flow;
}

bool job_specs_agree(const struct job_spec *a, const struct job_spec *b, double slack)
{
	if (strcmp(a->scheme, b->scheme) != 0 || strcmp(a->pattern ?: "", b->pattern ?: "") != 0 ||
	    a->seed != b->seed || a->nr_ranks != b->nr_ranks || a->nr_rails != b->nr_rails ||
	    memcmp(a->nics, b->nics, spec_nics_size(a)) != 0 || a->flows.n != b->flows.n)
		return false;
	for (size_t f = 0; f < a->flows.n; f++) {
		const struct flow *x = &a->flows.at[f], *y = &b->flows.at[f];

		if (x->src != y->src || x->dst != y->dst || x->phase != y->phase ||
		    fabs((double)x->bytes - (double)y->bytes) > slack * (double)x->bytes)
			return false;
	}
	return true;
}

int64_t job_spec_digest(const struct job_spec *spec)
{
	const char *texts[] = { spec->name, spec->scheme, spec->pattern ?: "" };
	uint64_t sum = hash_bytes(spec->nics, spec_nics_size(spec), spec->seed + spec->nr_rails);

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		sum = hash_bytes(texts[i], strlen(texts[i]) + 1, sum);
	vec_for_each(flow, &spec->flows)
		sum = mix64(mix64(mix64(mix64(sum + flow->src) + flow->dst) + flow->phase) +
			    flow->bytes);
	return (int64_t)(sum >> 1);
}

void job_spec_free(struct job_spec *spec)
{
	free(spec->name);
	free(spec->scheme);
	free(spec->pattern);
	free(spec->nics);
	vec_free(&spec->flows);
	*spec = (struct job_spec){};
}
