// SPDX-License-Identifier: GPL-2.0-only
/* Gathers a NIC's traces, flows, QPs and bad links into a claim. */
#include <stdio.h>

#include "engine/coord/cluster_private.h"
#include "engine/health/path_monitor.h"
#include "base/intern.h"
#include "linux/loop.h"

/* An actuator that sees only packets lists a QP long after it is gone. */
#define LIVE_NS (60 * USEC_PER_SEC * 1000)

struct draft {
	struct device *device;
	struct claim *claim;
	struct origins *origins;
	struct intern peers;
};

static void draft_add_peers(struct draft *d)
{
	const struct trace *trace;
	struct paths paths;

	for (size_t i = 0; (trace = tracer_nth(d->device->tracer, i)); i++) {
		/* A first search has taken no time until it ends, and has only some of the paths.
		 */
		if (!trace->usec || addr_family(&trace->peer) != addr_family(&d->claim->nic))
			continue;
		intern_add(&d->peers, &trace->peer);
		device_copy_paths(d->device, trace, &paths);
		claim_add_peer(d->claim, &trace->peer, &paths);
		paths_free(&paths);
	}
}

static uint32_t draft_path(const struct draft *d, uint32_t peer, uint16_t port)
{
	const struct paths *paths =
		&tracer_find(d->device->tracer, intern_key(&d->peers, peer))->paths;

	return (uint32_t)paths_follow_port(paths, port);
}

/* Gives the QP's number in the claim. */
static uint32_t draft_add_qp(struct draft *d, struct job *job, struct slot *slot)
{
	uint32_t peer = intern_find(&d->peers, &slot->peer);
	const struct pin *pin = device_find_pin(d->device, &slot->peer);

	if (slot->device != d->device || peer == INTERN_NONE || slot->place.acks)
		return INTERN_NONE;
	*vec_push(d->origins) = (struct origin){ job, slot };
	*vec_push(&d->claim->qps) = (struct claim_qp){
		.job = d->claim->jobs.n,
		.peer = peer,
		.path = draft_path(d, peer, pin ? pin->port : slot->place.port),
		.state = pin || job->kind != SCHEME_GLOBAL ? CLAIM_FIXED : CLAIM_PLANNED,
	};
	return d->claim->qps.n - 1;
}

static void draft_name_job(struct draft *d, const struct job *job)
{
	struct claim_job *claimed = vec_push(&d->claim->jobs);

	snprintf(claimed->name, sizeof(claimed->name), "%s", job->name);
	claimed->learned = job->learned;
	vec_for_each(member, &job->members)
		claimed->id = hash_bytes(&member->addr, sizeof(member->addr), claimed->id);
}

static void draft_add_job(struct draft *d, struct job *job)
{
	uint32_t *numbers = xcalloc(job->slots.n, sizeof(*numbers));
	size_t first = d->claim->qps.n;

	for (size_t i = 0; i < job->slots.n; i++)
		numbers[i] = draft_add_qp(d, job, &job->slots.at[i]);
	vec_for_each(flow, &job->planned_flows)
		if (flow->slot != JOB_NO_SLOT && numbers[flow->slot] != INTERN_NONE)
			*vec_push(&d->claim->sends) =
				(struct claim_send){ numbers[flow->slot], flow->phase,
						     flow->bytes };
	if (d->claim->qps.n > first)
		draft_name_job(d, job);
	free(numbers);
}

static int send_compare(const void *a, const void *b)
{
	const struct claim_send *x = a, *y = b;

	return COMPARE(x->qp, y->qp) ?: COMPARE(x->phase, y->phase);
}

static void draft_connect(struct draft *d, struct claim_qp *qp, const struct qp_info *info)
{
	qp->state = info->movable ? CLAIM_LIVE : CLAIM_FIXED;
	if (!info->movable || qp->path == CLAIM_NO_PATH)
		qp->path = draft_path(d, qp->peer, info->port);
}

/* Each of the NIC's QPs stands for one planned QP to its peer: one with its port, if there is one.
 */
static void draft_match_qps(struct draft *d, const struct qp_list *live)
{
	uint32_t *heads = xcalloc(d->peers.n, sizeof(*heads)); /* numbers plus one, as are these: */
	uint32_t *nexts = xcalloc(live->n, sizeof(*nexts));

	for (size_t i = 0; i < live->n; i++) {
		uint32_t peer = intern_find(&d->peers, &live->at[i].peer);

		if (peer != INTERN_NONE && live->at[i].idle_ns < LIVE_NS) {
			nexts[i] = heads[peer];
			heads[peer] = i + 1;
		}
	}
	for (int any_port = 0; any_port < 2; any_port++) {
		vec_for_each(qp, &d->claim->qps) {
			uint16_t port = d->origins->at[qp - d->claim->qps.at].slot->place.port;
			uint32_t *link = &heads[qp->peer];

			while (*link && !any_port && live->at[*link - 1].port != port)
				link = &nexts[*link - 1];
			if (!*link || qp->state != CLAIM_PLANNED)
				continue;
			draft_connect(d, qp, &live->at[*link - 1]);
			*link = nexts[*link - 1];
		}
	}
	free(nexts);
	free(heads);
}

static void draft_add_bad_links(struct draft *d)
{
	const struct health *health = watch_health(d->device->watch);
	struct link_health link;

	for (uint32_t cursor = 0; health_link_next(health, &cursor, &link);) {
		struct link_keys *list =
			link.ambiguous ? &d->claim->suspect_links : &d->claim->bad_links;

		if (link.role == LINK_FABRIC && link.state >= HEALTH_LOSSY &&
		    addr_family(&link.key.to) == addr_family(&d->claim->nic))
			*vec_push(list) = link.key;
	}
}

int cluster_draft(struct claim *claim, struct origins *origins, struct device *device,
		  const struct addr *nic)
{
	struct draft d = { device, claim, origins, .peers = INTERN_INIT(struct addr) };
	struct qp_list live = {};
	struct error ignored;

	*claim = (struct claim){ .nic = *nic };
	*origins = (struct origins){};
	if (!device)
		return 0;
	if (device->act->ops->list(device->act, &live, &ignored)) {
		vec_free(&live);
		return -1;
	}
	draft_add_peers(&d);
	vec_for_each(job, &device->agent->jobs)
		if (job_is_claimed(*job))
			draft_add_job(&d, *job);
	if (claim->sends.n)
		qsort(claim->sends.at, claim->sends.n, sizeof(*claim->sends.at), send_compare);
	draft_match_qps(&d, &live);
	draft_add_bad_links(&d);
	intern_free(&d.peers);
	vec_free(&live);
	return 0;
}
