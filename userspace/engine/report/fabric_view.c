// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/fabric_view.h"

#include "engine/state/job.h"
#include "model/load.h"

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

	vec_for_each(job, &engine->jobs)
		vec_for_each(pair, &(*job)->pairs)
			fabric_view_sight(view, &seen, &(*job)->members.at[pair->src].addr,
					  &(*job)->members.at[pair->dst].addr, &pair->paths);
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

/* Of the cluster's plan, an agent knows its own part alone. Gives -1 for the rest. */
static int flow_path(const struct job *job, const struct planned_flow *flow)
{
	if (!job->joint.placed && !job->spec.learned)
		return (int)flow->path;
	if (flow->placement >= job->placements.n)
		return -1;
	return paths_follow_port(&job_pair(job, flow->src, flow->dst)->paths,
				 job->placements.at[flow->placement].place.port);
}

static void fabric_view_add_loads(struct fabric_view *view, const struct job *job,
				  const struct pair_paths *traced)
{
	const struct learned *learned = &view->learned;
	struct intern phases = INTERN_INIT(uint32_t);
	VEC(struct route) routes = {};
	struct flows flows = {};
	struct traffic traffic;
	double *loads;

	vec_for_each(flow, &job->outcome.flows) {
		const struct pair_paths *s =
			&traced[job_pair(job, flow->src, flow->dst) - job->pairs.at];
		uint32_t path = flow_path(job, flow);

		if (!s->routes || path >= s->paths->n)
			continue;
		*vec_push(&routes) = s->routes[path];
		*vec_push(&flows) =
			(struct flow){ learned->endpoints[s->src], learned->endpoints[s->dst],
				       intern_add(&phases, &flow->phase), .bytes = flow->bytes };
	}
	traffic_init(&traffic, &learned->topo, &flows);
	loads = load_links(&traffic, routes.at);
	for (uint32_t link = 0; link < learned->topo.nr_links; link++)
		view->loads[link] += loads[link];
	free(loads);
	traffic_free(&traffic);
	intern_free(&phases);
	vec_free(&flows);
	vec_free(&routes);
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
	vec_for_each(job, &engine->jobs) {
		if ((*job)->outcome.flows.n && !(*job)->open_ended)
			fabric_view_add_loads(view, *job, &view->traced.at[first]);
		first += (*job)->pairs.n;
	}
	return 0;
}

void fabric_view_free(struct fabric_view *view)
{
	learned_free(&view->learned);
	vec_free(&view->hosts);
	vec_free(&view->traced);
	free(view->loads);
}
