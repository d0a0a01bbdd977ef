// SPDX-License-Identifier: GPL-2.0-only
/* A fluid model: rates are found by progressive filling, and found anew as flows end. */
#include "model/fair.h"

#include <math.h>

/*
 * New rates for each flow that ends would take quadratic time. A phase has FAIR_WORK / all flows
 * steps, but at least FAIR_MIN_STEPS. With more flows than steps, rates hold for a step's share of
 * the busiest link's time, so that what a flow frees may lie idle for that long.
 */
#define FAIR_WORK (1U << 22)
#define FAIR_MIN_STEPS 32

struct stream {
	double left; /* bytes */
	double rate; /* 0 until it is found */
	uint32_t nr_pipes;
	uint32_t pipes[ROUTE_MAX_LINKS];
};

/* A link that the phase uses. */
struct pipe {
	double speed, room;
	uint32_t link;
	uint32_t nr_waiting; /* streams on it that have no rate yet */
	uint32_t first, end; /* in fluid.members */
};

struct offer {
	double share;
	uint32_t pipe;
};

struct fluid {
	uint32_t *pipe_ids; /* one a link: its pipe plus one, or 0 */
	VEC(struct stream) streams; /* those that have not ended */
	VEC(struct pipe) pipes;
	uint32_t *members; /* streams, pipe by pipe */
	struct offer *heap; /* least share first */
	uint32_t nr_offers;
};

static void heap_sift(struct fluid *fluid, uint32_t i)
{
	struct offer *heap = fluid->heap, offer = heap[i];

	for (uint32_t child; (child = 2 * i + 1) < fluid->nr_offers; i = child) {
		child += child + 1 < fluid->nr_offers && heap[child + 1].share < heap[child].share;
		if (heap[child].share >= offer.share)
			break;
		heap[i] = heap[child];
	}
	heap[i] = offer;
}

static void fluid_list_members(struct fluid *fluid)
{
	uint32_t next = 0;

	vec_for_each(stream, &fluid->streams)
		for (uint32_t i = 0; i < stream->nr_pipes; i++)
			fluid->pipes.at[stream->pipes[i]].nr_waiting++;
	vec_for_each(pipe, &fluid->pipes) {
		pipe->room = pipe->speed;
		pipe->first = pipe->end = next;
		next += pipe->nr_waiting;
		if (pipe->nr_waiting)
			fluid->heap[fluid->nr_offers++] =
				(struct offer){ pipe->room / pipe->nr_waiting,
						pipe - fluid->pipes.at };
	}
	vec_for_each(stream, &fluid->streams) {
		stream->rate = 0;
		for (uint32_t i = 0; i < stream->nr_pipes; i++)
			fluid->members[fluid->pipes.at[stream->pipes[i]].end++] =
				stream - fluid->streams.at;
	}
}

static void pipe_fill(struct fluid *fluid, const struct pipe *pipe, double share)
{
	for (uint32_t member = pipe->first; member < pipe->end; member++) {
		struct stream *stream = &fluid->streams.at[fluid->members[member]];

		if (stream->rate)
			continue;
		stream->rate = share;
		for (uint32_t i = 0; i < stream->nr_pipes; i++) {
			fluid->pipes.at[stream->pipes[i]].room -= share;
			fluid->pipes.at[stream->pipes[i]].nr_waiting--;
		}
	}
}

/* A pipe's share only ever grows, so a stale offer is put right when it comes to the top. */
static void fluid_find_rates(struct fluid *fluid)
{
	fluid_list_members(fluid);
	for (uint32_t i = fluid->nr_offers / 2; i--;)
		heap_sift(fluid, i);
	while (fluid->nr_offers) {
		struct offer *top = fluid->heap;
		const struct pipe *pipe = &fluid->pipes.at[top->pipe];

		if (pipe->nr_waiting && pipe->room / pipe->nr_waiting > top->share) {
			top->share = pipe->room / pipe->nr_waiting;
		} else {
			if (pipe->nr_waiting)
				pipe_fill(fluid, pipe, top->share);
			*top = fluid->heap[--fluid->nr_offers];
		}
		heap_sift(fluid, 0);
	}
}

/* Runs until a stream ends, and for at least @min_step unless all end sooner. Gives the time. */
static double fluid_step(struct fluid *fluid, double min_step)
{
	double first = INFINITY, last = 0, step;
	size_t kept = 0;

	fluid_find_rates(fluid);
	vec_for_each(stream, &fluid->streams) {
		first = MIN(first, stream->left / stream->rate);
		last = MAX(last, stream->left / stream->rate);
	}
	step = MAX(first, MIN(min_step, last));
	vec_for_each(stream, &fluid->streams) {
		if (stream->left / stream->rate <= step * (1 + 1e-9))
			continue;
		stream->left -= stream->rate * step;
		fluid->streams.at[kept++] = *stream;
	}
	fluid->streams.n = kept;
	return step;
}

static struct pipe *fluid_pipe(struct fluid *fluid, const struct topo *topo, uint32_t link)
{
	if (!fluid->pipe_ids[link]) {
		*vec_push(&fluid->pipes) =
			(struct pipe){ .speed = topo_link_speed(topo, link), .link = link };
		fluid->pipe_ids[link] = fluid->pipes.n;
	}
	return &fluid->pipes.at[fluid->pipe_ids[link] - 1];
}

/* Gives the time that the busiest link needs. */
static double fluid_load(struct fluid *fluid, const struct traffic *traffic,
			 const struct route *routes, uint32_t phase)
{
	double busiest = 0;

	for (uint32_t at = traffic->first[phase]; at < traffic->first[phase + 1]; at++) {
		const struct flow *flow = &traffic->flows[traffic->order[at]];
		struct stream stream = { .left = (double)flow->bytes };

		stream.nr_pipes = topo_route_links(traffic->topo, flow->src, flow->dst,
						   &routes[traffic->order[at]], stream.pipes);
		for (uint32_t i = 0; i < stream.nr_pipes; i++) {
			struct pipe *pipe = fluid_pipe(fluid, traffic->topo, stream.pipes[i]);

			stream.pipes[i] = pipe - fluid->pipes.at;
			pipe->room += stream.left;
			busiest = MAX(busiest, pipe->room / pipe->speed);
		}
		if (stream.nr_pipes)
			*vec_push(&fluid->streams) = stream;
	}
	return busiest;
}

/* Leaves the fluid empty again. */
static double fluid_run_phase(struct fluid *fluid, const struct traffic *traffic,
			      const struct route *routes, uint32_t phase)
{
	uint32_t nr_steps = MAX(FAIR_WORK / traffic->nr_flows, FAIR_MIN_STEPS);
	double busiest = fluid_load(fluid, traffic, routes, phase), time = 0;
	double min_step = fluid->streams.n > nr_steps ? busiest / nr_steps : 0;

	fluid->members = xcalloc(fluid->streams.n * 2 * traffic->topo->height, sizeof(uint32_t));
	fluid->heap = xcalloc(fluid->pipes.n, sizeof(*fluid->heap));
	while (fluid->streams.n)
		time += fluid_step(fluid, min_step);
	free(fluid->heap);
	free(fluid->members);
	vec_for_each(pipe, &fluid->pipes)
		fluid->pipe_ids[pipe->link] = 0;
	fluid->pipes.n = 0;
	return time;
}

double fair_time(const struct traffic *traffic, const struct route *routes)
{
	struct fluid fluid = { .pipe_ids = xcalloc(traffic->topo->nr_links, sizeof(uint32_t)) };
	double time = 0;

	for (uint32_t phase = 0; phase < traffic->nr_phases; phase++)
		time += fluid_run_phase(&fluid, traffic, routes, phase);
	vec_free(&fluid.pipes);
	vec_free(&fluid.streams);
	free(fluid.pipe_ids);
	return time;
}

static double host_speed(const struct topo *topo, uint32_t host)
{
	double speed = 0;

	for (uint32_t uplink = 0; uplink < topo_nr_uplinks(topo, 0); uplink++)
		speed += topo_link_speed(topo, 2 * topo_uplink(topo, 0, host, uplink));
	return speed;
}

double fair_ideal_time(const struct traffic *traffic)
{
	struct tally {
		double bytes;
		uint32_t phase;
	} *tallies = xcalloc(2 * (size_t)traffic->topo->nr_endpoints, sizeof(*tallies));
	double time = 0;

	for (uint32_t phase = 0; phase < traffic->nr_phases; phase++) {
		double busiest = 0;

		for (uint32_t at = traffic->first[phase]; at < traffic->first[phase + 1]; at++) {
			const struct flow *flow = &traffic->flows[traffic->order[at]];

			for (int down = 0; down < 2 && flow->src != flow->dst; down++) {
				uint32_t host = down ? flow->dst : flow->src;
				struct tally *tally = &tallies[2 * host + down];

				if (tally->phase != phase)
					*tally = (struct tally){ .phase = phase };
				tally->bytes += (double)flow->bytes;
				busiest = fmax(busiest,
					       tally->bytes / host_speed(traffic->topo, host));
			}
		}
		time += busiest;
	}
	free(tallies);
	return time;
}
