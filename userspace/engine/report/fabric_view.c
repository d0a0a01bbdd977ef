// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/fabric_view.h"

#include "engine/state/job.h"
#include "model/load.h"

/* A job's flows, each on its planned route. */
struct routed {
	const struct learned *learned;
	struct intern phases;
	struct flows flows;
	VEC(struct route) routes;
};

static int host_compare(const void *a, const void *b)
{
	return addr_compare(a, b);
}

static void fabric_view_sight(struct fabric_view *view, struct intern *seen, const struct addr *src,
			      const struct addr *dst, const struct paths *paths)
{
	struct pair_paths *pair_paths = vec_push(&view->traced);

	pair_paths->src = intern_add(seen, src);
	pair_paths->dst = intern_add(seen, dst);
	pair_paths->paths = paths;
}

static uint32_t fabric_view_host(const struct fabric_view *view, const struct addr *addr)
{
	const struct addr *found =
		bsearch(addr, view->hosts.at, view->hosts.n, sizeof(*addr), host_compare);

	return found - view->hosts.at;
}

static void fabric_view_collect(struct fabric_view *view, const struct engine *engine)
{
	struct intern seen = INTERN_INIT(struct addr);

	vec_for_each(job, &engine->jobs) {
		vec_for_each(pair, &(*job)->pairs)
			fabric_view_sight(view, &seen, &(*job)->members.at[pair->src].addr,
					  &(*job)->members.at[pair->dst].addr, &pair->paths);
		vec_for_each(claim, &(*job)->layout)
			for (uint32_t i = 0; i < claim->peers.n; i++)
				fabric_view_sight(view, &seen, &claim->nic,
						  &claim->peers.at[i].addr, claim_paths(claim, i));
	}
	vec_for_each(device, &engine->devices)
		device_for_each_peer(peer, *device)
			if (peer->trace)
				fabric_view_sight(view, &seen, device_addr(*device, &peer->addr),
						  &peer->addr, &peer->trace->paths);
	for (uint32_t i = 0; i < seen.n; i++)
		*vec_push(&view->hosts) = *(const struct addr *)intern_key(&seen, i);
	if (view->hosts.n)
		qsort(view->hosts.at, view->hosts.n, sizeof(struct addr), host_compare);
	vec_for_each(pair_paths, &view->traced) {
		pair_paths->src = fabric_view_host(view, intern_key(&seen, pair_paths->src));
		pair_paths->dst = fabric_view_host(view, intern_key(&seen, pair_paths->dst));
	}
	intern_free(&seen);
}

static void routed_add(struct routed *routed, const struct pair_paths *s, uint32_t path,
		       uint32_t phase, uint64_t bytes)
{
	const uint32_t *endpoints = routed->learned->endpoints;

	if (!s->routes || path >= s->paths->n)
		return;
	*vec_push(&routed->routes) = s->routes[path];
	*vec_push(&routed->flows) =
		(struct flow){ endpoints[s->src], endpoints[s->dst],
			       intern_add(&routed->phases, &phase), .bytes = bytes };
}

/* The job's traces begin at @first. Gives the place of the next job's. */
static size_t fabric_view_add_loads(struct fabric_view *view, const struct job *job, size_t first)
{
	struct routed routed = { &view->learned, .phases = INTERN_INIT(uint32_t) };
	struct traffic traffic;
	double *loads;

	vec_for_each(send, &job->sends) {
		const struct pair *pair = job_pair(job, send->src, send->dst);

		routed_add(&routed, &view->traced.at[first + (pair - job->pairs.at)],
			   paths_follow_port(&pair->paths,
					     job->placements.at[send->placement].place.port),
			   send->phase, send->bytes);
	}
	first += job->pairs.n;
	vec_for_each(claim, &job->layout) {
		/* Of the cluster's plan, an agent knows its own part alone. */
		for (size_t i = 0; !job->joint.placed && i < claim->sends.n; i++) {
			const struct claim_send *send = &claim->sends.at[i];
			const struct claim_qp *qp = &claim->qps.at[send->qp];

			routed_add(&routed, &view->traced.at[first + qp->peer], qp->path,
				   send->phase, send->bytes);
		}
		first += claim->peers.n;
	}
	traffic_init(&traffic, &view->learned.topo, &routed.flows);
	loads = load_links(&traffic, routed.routes.at);
	for (uint32_t link = 0; !job->open_ended && link < view->learned.topo.nr_links; link++)
		view->loads[link] += loads[link];
	free(loads);
	traffic_free(&traffic);
	intern_free(&routed.phases);
	vec_free(&routed.flows);
	vec_free(&routed.routes);
	return first;
}

int fabric_view_init(struct fabric_view *view, const struct engine *engine, struct error *err)
{
	size_t first = 0;

	*view = (struct fabric_view){};
	fabric_view_collect(view, engine);
	if (learned_init(&view->learned, view->traced.at, view->traced.n, MAX(view->hosts.n, 1), 0,
			 err))
		return -1;
	view->loads = xcalloc(view->learned.topo.nr_links, sizeof(*view->loads));
	vec_for_each(job, &engine->jobs)
		first = fabric_view_add_loads(view, *job, first);
	return 0;
}

void fabric_view_free(struct fabric_view *view)
{
	learned_free(&view->learned);
	vec_free(&view->hosts);
	vec_free(&view->traced);
	free(view->loads);
}
