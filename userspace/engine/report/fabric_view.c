// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/fabric_view.h"

#include "engine/state/device.h"
#include "engine/jobs/job.h"
#include "model/load.h"

static int host_compare(const void *a, const void *b)
{
	return addr_compare(a, b);
}

static void survey_sight(struct survey *survey, struct intern *seen, const struct addr *src,
			 const struct addr *dst, const struct paths *paths)
{
	struct sighting *sighting = vec_push(&survey->sightings);

	sighting->src = intern_add(seen, src);
	sighting->dst = intern_add(seen, dst);
	sighting->paths = paths;
}

static uint32_t survey_host(const struct survey *survey, const struct addr *addr)
{
	const struct addr *found =
		bsearch(addr, survey->hosts.at, survey->hosts.n, sizeof(*addr), host_compare);

	return found - survey->hosts.at;
}

static void survey_collect(struct survey *survey, const struct agent *agent)
{
	struct intern seen = INTERN_INIT(struct addr);
	const struct trace *trace;

	vec_for_each(job, &agent->jobs)
		vec_for_each(pair, &(*job)->pairs)
			survey_sight(survey, &seen, &(*job)->members.at[pair->src].addr,
				     &(*job)->members.at[pair->dst].addr, &pair->paths);
	vec_for_each(device, &agent->devices)
		for (size_t i = 0; (trace = tracer_nth((*device)->tracer, i)); i++)
			survey_sight(survey, &seen, device_addr(*device, &trace->peer),
				     &trace->peer, &trace->paths);
	for (uint32_t i = 0; i < seen.n; i++)
		*vec_push(&survey->hosts) = *(const struct addr *)intern_key(&seen, i);
	if (survey->hosts.n)
		qsort(survey->hosts.at, survey->hosts.n, sizeof(struct addr), host_compare);
	vec_for_each(sighting, &survey->sightings) {
		sighting->src = survey_host(survey, intern_key(&seen, sighting->src));
		sighting->dst = survey_host(survey, intern_key(&seen, sighting->dst));
	}
	intern_free(&seen);
}

/* Of the cluster's plan, an agent knows its own part alone. Gives -1 for the rest. */
static int flow_path(const struct job *job, const struct planned_flow *flow)
{
	if (!job->joint.placed && !job->learned)
		return (int)flow->path;
	if (flow->slot >= job->slots.n)
		return -1;
	return paths_follow_port(&job_pair(job, flow->src, flow->dst)->paths,
				 job->slots.at[flow->slot].place.port);
}

static void survey_add_loads(struct survey *survey, const struct job *job,
			     const struct sighting *sightings)
{
	const struct learned *learned = &survey->learned;
	struct intern phases = INTERN_INIT(uint32_t);
	VEC(struct route) routes = {};
	struct flows flows = {};
	struct traffic traffic;
	double *loads;

	vec_for_each(flow, &job->planned_flows) {
		const struct sighting *s =
			&sightings[job_pair(job, flow->src, flow->dst) - job->pairs.at];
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
		survey->loads[link] += loads[link];
	free(loads);
	traffic_free(&traffic);
	intern_free(&phases);
	vec_free(&flows);
	vec_free(&routes);
}

int survey_init(struct survey *survey, const struct agent *agent, struct error *err)
{
	size_t first = 0;

	*survey = (struct survey){};
	survey_collect(survey, agent);
	if (learned_init(&survey->learned, survey->sightings.at, survey->sightings.n,
			 MAX(survey->hosts.n, 1), 0, err))
		return -1;
	survey->loads = xcalloc(survey->learned.topo.nr_links, sizeof(*survey->loads));
	vec_for_each(job, &agent->jobs) {
		if ((*job)->planned_flows.n && !(*job)->open_ended)
			survey_add_loads(survey, *job, &survey->sightings.at[first]);
		first += (*job)->pairs.n;
	}
	return 0;
}

void survey_free(struct survey *survey)
{
	learned_free(&survey->learned);
	vec_free(&survey->hosts);
	vec_free(&survey->sightings);
	free(survey->loads);
}
