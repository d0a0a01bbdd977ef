// SPDX-License-Identifier: GPL-2.0-only
/* Learned flows become a job of the device's own, which only the cluster's plan steers. */
#include "engine/jobs/jobs.h"

/* Sizes that differ by less than this part are the same. */
#define SIZE_SLACK 0.25

static int flow_compare(const void *a, const void *b)
{
	const struct collective_flow *x = a, *y = b;
	int order = addr_compare(&x->peer, &y->peer) ?: COMPARE(y->step, x->step);

	return order ?: COMPARE(y->bytes, x->bytes);
}

static bool peer_is_declared(const struct device *device, const struct addr *peer)
{
	vec_for_each(job, &device->engine->jobs)
		if (!(*job)->spec.learned && !(*job)->members_only && job_member(*job, peer) &&
		    job_local(*job, device))
			return true;
	return false;
}

/* A job has one IP version: that of the first flow. Gives how many are left, in order. */
static size_t flows_select(const struct device *device, struct collective_flow *flows, size_t n)
{
	size_t kept = 0;

	qsort(flows, n, sizeof(*flows), flow_compare);
	for (const struct collective_flow *flow = flows; flow < flows + n; flow++) {
		const struct addr *peer = &flow->peer, *local = device_addr(device, peer);

		if (!flow->bytes || peer_is_declared(device, peer) || !addr_is_routable(peer) ||
		    addr_is_none(local) || addr_equal(local, peer))
			continue;
		if (kept && addr_family(peer) != addr_family(&flows->peer))
			continue;
		if (kept < RULE_MAX_PORTS || !addr_equal(&flows[kept - RULE_MAX_PORTS].peer, peer))
			flows[kept++] = *flow;
	}
	return kept;
}

/* A QP is known by its rank in each phase, so one byte holds its place while a later one sends. */
static void spec_add_peer(struct job_spec *spec, const struct collective_flow *flows, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		for (size_t later = n; later-- > i;) {
			uint32_t step = flows[later].step;

			if (later + 1 == n || step != flows[later + 1].step)
				*vec_push(&spec->flows) = (struct flow){
					.dst = spec->nr_ranks,
					.phase = step,
					.bytes = step == flows[i].step ? MAX(flows[i].bytes, 2) : 1,
				};
		}
	}
	spec->nics[spec->nr_ranks++] = flows->peer;
}

static int device_add_job(struct device *device, const char *name,
			  const struct collective_flow *flows, size_t n, struct error *err)
{
	const struct job *old = job_find(device->engine, name, NULL);
	struct job_spec spec = {
		.name = xstrdup(name),
		.scheme = xstrdup(PLAN_DEFAULT_SCHEME),
		.learned = true,
		.nr_ranks = 1,
		.nr_rails = 1,
		.nics = xcalloc(n + 1, sizeof(*spec.nics)),
		.has_flows = true,
	};

	spec.nics[0] = *device_addr(device, &flows->peer);
	for (size_t first = 0, end = 0; first < n; first = end) {
		while (end < n && addr_equal(&flows[end].peer, &flows[first].peer))
			end++;
		spec_add_peer(&spec, flows + first, end - first);
	}
	if (!old || !job_specs_agree(&old->spec, &spec, SIZE_SLACK))
		return job_add(device->engine, &spec, err);
	job_spec_free(&spec);
	return 0;
}

void device_learn(struct device *device, const struct collective_flow *flows, size_t n)
{
	struct engine *engine = device->engine;
	struct collective_flow *selected;
	struct error err;
	char *name;

	if (!engine->cluster)
		return;
	name = xasprintf(JOB_LEARNED_PREFIX "%s", device->nic.name);
	selected = xcalloc(n, sizeof(*selected));
	for (size_t i = 0; i < n; i++)
		selected[i] = flows[i];
	n = flows_select(device, selected, n);
	if (n ? device_add_job(device, name, selected, n, &err) :
		job_find(engine, name, NULL) && job_delete(engine, name, &err))
		io_log(engine->io, "job %s: %s", name, err.text);
	free(selected);
	free(name);
}
