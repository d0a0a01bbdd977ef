// SPDX-License-Identifier: GPL-2.0-only
/*
 * Learned flows become a job of the device's own, which only a planner's answer steers. It is
 * replaced when other traffic has been learned. With no etcd it outlasts its QPs, so that the next
 * start of the same traffic is placed from its first packet.
 */
#include "engine/jobs/jobs.h"

/* Sizes that differ by less than this part are the same. */
#define SIZE_SLACK 0.25
/* One odd iteration, such as a checkpoint, must not undo the plan. */
#define GRACE (60 * USEC_PER_SEC)
#define MEMORY (UINT64_C(24) * 3600 * USEC_PER_SEC)
/* Longer than it takes a host to restart. */
#define PEER_PATIENCE (600 * USEC_PER_SEC)

static char *learned_name(const struct device *device)
{
	return xasprintf(JOB_LEARNED_PREFIX "%s", device->nic.name);
}

static struct job *device_learned_job(const struct device *device)
{
	char *name = learned_name(device);
	struct job *job = job_find(device->engine, name, NULL);

	free(name);
	return job;
}

static bool job_expects_only_acks(const struct job *job, const struct addr *local,
				  const struct addr *peer)
{
	vec_for_each(placement, &job->placements)
		if (addr_equal(&placement->local, local) && addr_equal(&placement->peer, peer))
			return placement->place.acks;
	return false;
}

/* A description is a hint, so only the flows that it names are its own. */
static bool peer_is_declared(const struct device *device, const struct addr *addr, bool sends)
{
	vec_for_each(job, &device->engine->jobs) {
		const struct member *local = job_local(*job, device),
				    *peer = job_member(*job, addr);
		const struct member *first = (*job)->members.at;

		if ((*job)->spec.learned || !local || !peer)
			continue;
		if ((*job)->kind != SCHEME_GLOBAL ||
		    (job_pair(*job, local - first, peer - first) &&
		     !(sends && job_expects_only_acks(*job, &local->addr, addr))))
			return true;
	}
	return false;
}

/* Gives its rank, or 0 if it is left out. A job has one IP version: that of its first peer. */
static uint32_t spec_add_peer(struct job_spec *spec, const struct device *device,
			      const struct addr *peer, bool sends)
{
	const struct addr *local = device_addr(device, peer);

	if (addr_equal(&spec->nics[spec->nr_ranks - 1], peer))
		return spec->nr_ranks - 1;
	if (!addr_is_routable(peer) || addr_is_none(local) || addr_equal(local, peer) ||
	    (spec->nr_ranks > 1 && !addr_equal(local, spec->nics)) ||
	    peer_is_declared(device, peer, sends))
		return 0;
	spec->nics[0] = *local;
	spec->nics[spec->nr_ranks] = *peer;
	return spec->nr_ranks++;
}

static int flow_compare(const void *a, const void *b)
{
	const struct collective_flow *x = a, *y = b;

	return addr_compare(&x->peer, &y->peer) ?: COMPARE(x->step, y->step);
}

/* The QPs to one peer in one step are one flow. */
static void spec_add_flows(struct job_spec *spec, const struct device *device,
			   const struct collective *collective)
{
	VEC(struct collective_flow) flows = {};

	vec_for_each(flow, &collective->flows) {
		*vec_push(&flows) = *flow;
		/* Other hosts may have told the steps apart differently, so their sum must fit too.
		 */
		if (collective->mixed)
			*vec_push(&flows) =
				(struct collective_flow){ flow->peer, .bytes = flow->bytes };
	}
	if (flows.n)
		qsort(flows.at, flows.n, sizeof(*flows.at), flow_compare);
	vec_for_each(flow, &flows) {
		uint32_t rank = flow->bytes ? spec_add_peer(spec, device, &flow->peer, true) : 0;
		struct flow *last = spec->flows.n ? &spec->flows.at[spec->flows.n - 1] : NULL;

		if (!rank)
			continue;
		if (last && last->dst == rank && last->phase == flow->step)
			last->bytes += flow->bytes;
		else
			*vec_push(&spec->flows) = (struct flow){ .dst = rank,
								 .phase = flow->step,
								 .bytes = flow->bytes };
	}
	vec_free(&flows);
}

/*
 * NICs measure over different spans of time, so their counts cannot be compared. Each is taken to
 * fill its link in each step.
 */
static void spec_scale_flows(struct job_spec *spec)
{
	double totals[COLLECTIVE_MAX_STEPS] = {};

	vec_for_each(flow, &spec->flows)
		totals[flow->phase] += (double)flow->bytes;
	vec_for_each(flow, &spec->flows)
		flow->bytes =
			(uint64_t)((double)flow->bytes / totals[flow->phase] * JOB_PATTERN_BYTES) +
			1;
}

void device_learn(struct device *device, const struct collective *collective)
{
	static const struct collective none;
	const struct job *old = device_learned_job(device);
	struct engine *engine = device->engine;
	struct job_spec spec;
	struct error err;
	int ret = 0;

	/* The policy may have changed since the old job was learned. */
	if (!engine_has_etcd(engine) && !device_plans_in_group(device))
		collective = &none;
	spec = (struct job_spec){
		.name = learned_name(device),
		.scheme = xstrdup(PLAN_DEFAULT_SCHEME),
		.learned = true,
		.nr_ranks = 1,
		.nr_rails = 1,
		.nics = xcalloc(collective->flows.n + collective->sources.n + 1,
				sizeof(*spec.nics)),
		.has_flows = true,
	};
	spec_add_flows(&spec, device, collective);
	spec_scale_flows(&spec);
	vec_for_each(source, &collective->sources)
		spec_add_peer(&spec, device, source, false);
	if (spec.nr_ranks > 1 && (!old || !job_specs_agree(&old->spec, &spec, SIZE_SLACK))) {
		ret = job_add(engine, &spec, &err);
	} else {
		if (old && spec.nr_ranks == 1)
			ret = job_delete(engine, spec.name, &err);
		job_spec_free(&spec);
	}
	if (ret)
		io_log(engine->io, "job " JOB_LEARNED_PREFIX "%s: %s", device->nic.name, err.text);
}

/* Whether the peer shows that the job, which has no traffic of its own just now, is over. */
static bool peer_refutes(const struct peer *peer, const struct job *job, uint64_t learned_us)
{
	uint64_t now_us = io_now(peer->device->io);

	if (job_member(job, &peer->addr))
		return !peer->nr_qps && !peer->answers && peer_has_choice(peer) &&
		       now_us > MAX(learned_us, peer->answered_ns / NSEC_PER_USEC) + PEER_PATIENCE;
	return peer->usage.nr_busy && peer->usage.sent_us > learned_us &&
	       peer->usage.oldest_us > learned_us &&
	       !peer_is_declared(peer->device, &peer->addr, true);
}

bool device_has_outlived_job(const struct device *device, uint64_t learned_us, uint64_t odd_us)
{
	const struct job *job = device_learned_job(device);
	uint64_t age_us = io_now(device->io) - learned_us;

	/* In a cluster, a job that has ended must not keep links from the others. */
	if (!job || engine_has_etcd(device->engine))
		return age_us > GRACE;
	device_for_each_peer(peer, device)
		if (peer_refutes(peer, job, learned_us))
			return true;
	return odd_us > GRACE || age_us > MEMORY;
}
