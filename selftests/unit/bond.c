// SPDX-License-Identifier: GPL-2.0-only
/* Bonded hosts, from the search for their paths to the plan. Two hashes pick the members. */
#include "sim/address.h"
#include "model/learned.h"
#include "model/search.h"
#include "plan_case.h"

#define MAX_HOSTS 16
#define MEMBERS 2

struct world {
	struct plan_case c;
	unsigned int loopbacks;
	uint32_t nr_hosts, ring[MAX_HOSTS];
	struct paths paths[2 * MAX_HOSTS];
	struct pair_paths traced[2 * MAX_HOSTS];
};

/* What really happens to a packet. */
struct way {
	struct path_ends ends;
	uint32_t src, dst, nr_hops;
	struct route route;
	struct addr hops[PATH_MAX_HOPS];
};

/* A leaf that has the host never sends its packets up, and planes never meet. */
static struct way world_way(const struct world *w, uint32_t src, uint32_t dst, uint16_t port,
			    int kind)
{
	uint64_t rng = (uint64_t)src << 48 | (uint64_t)dst << 32 | port << 1 | kind;
	const struct topo *topo = &w->c.topo;
	uint8_t near = rng_below(&rng, MEMBERS), far = rng_below(&rng, MEMBERS);
	struct way way = { .src = topo_rail_port(topo, src, near) };
	unsigned int height = topo_route_height(topo, way.src, topo_rail_port(topo, dst, near));

	if (height < topo->rail_level)
		far = near;
	way.dst = topo_rail_port(topo, dst, far);
	way.ends = (struct path_ends){ near + 1, far + 1 };
	way.route = route_nth(topo, height, rng_next(&rng) % route_count(topo, height));
	way.nr_hops = address_hops(topo, ADDRESSES_HARDEST(w->loopbacks), way.src, way.dst,
				   &way.route, way.hops);
	return way;
}

static void world_trace(struct world *w, size_t s, uint32_t src, uint32_t dst)
{
	struct search *search = search_new(world_way(w, src, dst, 0, 0).nr_hops, true);
	struct paths *paths = &w->paths[s];
	struct search_probe probe;

	search_span_bonds(search);
	while (search_next(search, &probe)) {
		struct way way = world_way(w, src, dst, probe.port, probe.kind);

		if (probe.ttl == SEARCH_ENDS)
			search_answer_ends(search, &probe, way.ends);
		else
			search_answer(search, &probe, &way.hops[probe.ttl - 1]);
	}
	search_paths(search, paths);
	search_free(search);
	for (uint32_t i = 0; i < paths->n * NR_PORT_KINDS; i++) {
		uint32_t path = i / NR_PORT_KINDS, kind = i % NR_PORT_KINDS;
		struct way way = world_way(w, src, dst, paths->ports[path][kind], (int)kind);

		assert_memory_equal(&way.ends, &paths->ends[path], sizeof(way.ends));
		assert_memory_equal(way.hops, path_hops(paths, path),
				    way.nr_hops * sizeof(*way.hops));
	}
	w->traced[s] = (struct pair_paths){ src, dst, .paths = paths };
}

static void world_init(struct world *w, const char *spec, unsigned int loopbacks, uint64_t seed)
{
	*w = (struct world){ .loopbacks = loopbacks };
	case_init(&w->c, spec, seed);
	w->nr_hosts = topo_nr_hosts(&w->c.topo);
	for (uint32_t i = 0; i < w->nr_hosts; i++) {
		uint32_t j = rng_below(&w->c.rng, i + 1);

		w->ring[i] = w->ring[j];
		w->ring[j] = i;
	}
	for (size_t i = 0; i < w->nr_hosts; i++) {
		world_trace(w, 2 * i, w->ring[i], w->ring[(i + 1) % w->nr_hosts]);
		world_trace(w, 2 * i + 1, w->ring[(i + 1) % w->nr_hosts], w->ring[i]);
	}
}

static void world_free(struct world *w)
{
	for (size_t s = 0; s < ARRAY_SIZE(w->paths); s++)
		paths_free(&w->paths[s]);
	case_free(&w->c);
}

static void assert_alone_on_links(const struct world *w, const struct pair_paths *s,
				  const struct route *route, bool *used)
{
	uint32_t links[ROUTE_MAX_LINKS], path = 0;
	struct way way;

	while (!route_equal(&s->routes[path], route))
		path++;
	way = world_way(w, s->src, s->dst, s->paths->ports[path][PORT_ROCE], PORT_ROCE);
	for (unsigned int n = topo_route_links(&w->c.topo, way.src, way.dst, &way.route, links);
	     n--;) {
		assert_false(used[links[n]]);
		used[links[n]] = true;
	}
}

/* At full load, with a QP for each member, no two share a real link: not even a host's. */
static void check_ring(const char *spec, unsigned int loopbacks, uint64_t seed)
{
	struct learned learned;
	struct error err;
	struct plan plan;
	struct world w;
	bool *used;

	world_init(&w, spec, loopbacks, seed);
	assert_int_equal(learned_init(&learned, w.traced, 2UL * w.nr_hosts, w.nr_hosts, 0, &err),
			 0);
	for (size_t f = 0; f < (size_t)MEMBERS * w.nr_hosts; f++) {
		const struct pair_paths *s = &w.traced[f / MEMBERS * 2];

		*vec_push(&w.c.flows) =
			(struct flow){ learned.endpoints[s->src], learned.endpoints[s->dst],
				       .bytes = 1, .choices = s->routes,
				       .nr_choices = s->paths->n };
	}
	assert_int_equal(
		plan_make(&plan,
			  &(struct plan_request){ .topo = &learned.topo, .flows = &w.c.flows },
			  &err),
		0);
	used = xcalloc(w.c.topo.nr_links, sizeof(*used));
	for (size_t f = 0; f < w.c.flows.n; f++)
		assert_alone_on_links(&w, &w.traced[f / MEMBERS * 2], &plan.routes[f], used);
	free(used);
	plan_free(&plan);
	learned_free(&learned);
	world_free(&w);
}

static void check_rings(const char *spec)
{
	for (uint64_t seed = 0; seed < 8; seed++)
		check_ring(spec, seed % 2 ? ADDRESS_LOOPBACK : ADDRESS_INBOUND, seed);
}

static void on_one_leaf(void **state)
{
	check_rings("leaf-spine(4,4,4)+rails(2,leaf)");
	check_rings("leaf-spine(1,8,1)+rails(2,leaf)");
}

static void on_two_leaves(void **state)
{
	check_rings("leaf-spine(4,4,4)+rails(2,pod)");
	check_rings("leaf-spine(8,4,4)+rails(2,pod)");
}

static void on_two_planes(void **state)
{
	check_rings("leaf-spine(8,4,4)+rails(2,planes)");
}

static void paths_outlive_a_member(void **state)
{
	struct paths left;
	struct world w;

	world_init(&w, "leaf-spine(2,2,3)+rails(2,leaf)", ADDRESS_INBOUND, 0);
	assert_int_equal(w.paths->n, 3 * MEMBERS * MEMBERS);
	paths_through(&left, w.paths, (struct path_ends){ .near = 2, .far = 3 });
	assert_int_equal(left.n, 3 * MEMBERS);
	for (uint32_t i = 0; i < left.n; i++) {
		int path = paths_find_port(w.paths, left.ports[i][PORT_ROCE]);

		assert_int_equal(left.ends[i].near, 2);
		assert_int_equal(left.ends[i].far, w.paths->ends[path].far);
		assert_memory_equal(path_hops(&left, i), path_hops(w.paths, path),
				    3 * sizeof(struct addr));
	}
	paths_free(&left);
	world_free(&w);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(on_one_leaf),
		cmocka_unit_test(on_two_leaves),
		cmocka_unit_test(on_two_planes),
		cmocka_unit_test(paths_outlive_a_member),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
