// SPDX-License-Identifier: GPL-2.0-only
/* Learned flows become a job of the device's own, which only the cluster's plan steers. */
#include "engine/jobs/learned.h"

#include "engine/coord/cluster_private.h"
#include "base/text.h"

/* Sizes that differ by less than one part in this many are the same. */
#define SIZE_PARTS 4

static int busy_compare(const void *a, const void *b)
{
	const struct busy_qp *x = a, *y = b;

	return addr_compare(&x->peer, &y->peer)	   ?:
		       COMPARE(y->steps, x->steps) ?:
						     COMPARE(y->bytes, x->bytes);
}

static bool peer_is_declared(const struct device *device, const struct addr *peer)
{
	vec_for_each(job, &device->agent->jobs)
		if (!(*job)->learned && job_member(*job, peer) &&
		    job_member(*job, device_addr(device, peer)))
			return true;
	return false;
}

/* A job has one IP version: that of the first QP. Gives how many are left, in order. */
static size_t busy_select(const struct device *device, struct busy_qp *qps, size_t n)
{
	size_t kept = 0;

	qsort(qps, n, sizeof(*qps), busy_compare);
	for (size_t i = 0; i < n; i++) {
		if (qps[i].bytes && qps[i].steps && !peer_is_declared(device, &qps[i].peer) &&
		    !addr_equal(device_addr(device, &qps[i].peer), &qps[i].peer) &&
		    addr_family(&qps[i].peer) == addr_family(&qps[kept ? 0 : i].peer) &&
		    (kept < RULE_MAX_PORTS ||
		     !addr_equal(&qps[kept - RULE_MAX_PORTS].peer, &qps[i].peer)))
			qps[kept++] = qps[i];
	}
	return kept;
}

/* A QP is known by its rank in each phase, so one byte holds its place while a later one sends. */
static void busy_pack_flows(json_t *flows, size_t host, const struct busy_qp *qps, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		uint64_t bytes = MAX(qps[i].bytes / __builtin_popcountll(qps[i].steps), 2),
			 steps = 0;

		for (size_t later = i; later < n; later++)
			steps |= qps[later].steps;
		for (int step = 0; step < JOB_LEARNED_PHASES; step++)
			if (steps >> step & 1)
				json_array_append_new(
					flows,
					json_pack(
						"[iIIi]", 0, (json_int_t)host,
						(json_int_t)(qps[i].steps >> step & 1 ? bytes : 1),
						step));
	}
}

static json_t *busy_pack(const struct device *device, const char *name, const struct busy_qp *qps,
			 size_t n)
{
	json_t *hosts = json_pack("[o]", addr_json(device_addr(device, &qps->peer)));
	json_t *flows = json_array();

	for (size_t first = 0, end = 0; first < n; first = end) {
		while (end < n && addr_equal(&qps[end].peer, &qps[first].peer))
			end++;
		busy_pack_flows(flows, json_array_size(hosts), qps + first, end - first);
		json_array_append_new(hosts, addr_json(&qps[first].peer));
	}
	return json_pack("{so ss sb so so}", "name", text_json(name), "scheme", PLAN_DEFAULT_SCHEME,
			 "learned", true, "hosts", hosts, "flows", flows);
}

static bool specs_alike(json_t *a, json_t *b)
{
	json_t *flows[] = { json_object_get(a, "flows"), json_object_get(b, "flows") };

	if (!json_equal(json_object_get(a, "hosts"), json_object_get(b, "hosts")) ||
	    json_array_size(flows[0]) != json_array_size(flows[1]))
		return false;
	for (size_t f = 0; f < json_array_size(flows[0]); f++) {
		json_int_t src, dst[2] = {}, bytes[2] = {}, phase[2] = {};

		for (int i = 0; i < 2; i++)
			json_unpack(json_array_get(flows[i], f), "[IIII]", &src, &dst[i], &bytes[i],
				    &phase[i]);
		if (dst[0] != dst[1] || phase[0] != phase[1] ||
		    llabs(bytes[0] - bytes[1]) > bytes[0] / SIZE_PARTS)
			return false;
	}
	return true;
}

static void device_learn(struct device *device, const char *name, struct busy_qp *qps, size_t n)
{
	struct error err;
	struct job *job = job_find(device->agent, name, &err);
	json_t *spec;

	n = busy_select(device, qps, n);
	if (!n) {
		if (job && job_delete(device->agent, name, &err))
			agent_log("job %s: %s", name, err.text);
		return;
	}
	spec = busy_pack(device, name, qps, n);
	if ((!job || !specs_alike(job->spec, spec)) && !job_add(device->agent, spec, &err))
		agent_log("job %s: %s", name, err.text);
	json_decref(spec);
}

void cluster_learn_flows(struct device *device, const struct busy_qp *qps, size_t n)
{
	struct busy_qp *copy;
	char *name;

	if (!device->agent->cluster)
		return;
	name = xasprintf(JOB_LEARNED_PREFIX "%s", device->nic.name);
	copy = xcalloc(n, sizeof(*copy));
	for (size_t i = 0; i < n; i++)
		copy[i] = qps[i];
	device_learn(device, name, copy, n);
	free(copy);
	free(name);
}

void cluster_learn_rhythm(struct device *device, const struct claim_rhythm *rhythm)
{
	if (!device->agent->cluster)
		return;
	vec_for_each(post, &device->agent->cluster->posts)
		if (addr_equal(device_addr(device, &post->addr), &post->addr))
			post->rhythm = *rhythm;
}

void cluster_set_busy(struct device *device, bool busy)
{
	if (!device->agent->cluster)
		return;
	vec_for_each(post, &device->agent->cluster->posts) {
		if (!addr_equal(device_addr(device, &post->addr), &post->addr))
			continue;
		post->busy = busy;
		if (!busy && post->waiting_since)
			cluster_wake(device->agent);
	}
}
