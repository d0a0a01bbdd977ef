// SPDX-License-Identifier: GPL-2.0-only
#include "model/learned.h"

#include "sim/address.h"
#include "plan_case.h"
#include "model/load.h"

/* A shuffled ring over part of a tree, traced both ways. traced pair 2 * i is flow i. */
struct ring {
	struct plan_case c;
	uint32_t nr_hosts, *endpoints;
	struct paths *paths;
	struct pair_paths *traced;
	struct route **real; /* for each traced pair and path */
	struct learned learned;
};

static void ring_trace(struct ring *r, unsigned int loopbacks, size_t s, uint32_t src, uint32_t dst)
{
	struct flow flow = { .src = r->endpoints[src], .dst = r->endpoints[dst] };
	unsigned int height = topo_route_height(&r->c.topo, flow.src, flow.dst);
	uint32_t n = route_count(&r->c.topo, height), first = rng_below(&r->c.rng, n);
	struct paths *paths = &r->paths[s];

	*paths = (struct paths){ .nr_hops = 2 * height - 1 };
	paths->hops = xcalloc((size_t)n * paths->nr_hops, sizeof(*paths->hops));
	r->real[s] = xcalloc(n, sizeof(struct route));
	for (uint32_t i = 0; i < n; i++) {
		struct route route = route_nth(&r->c.topo, height, (first + i) % n);

		if (!route_is_intact(&r->c.topo, &flow, &route))
			continue;
		address_hops(&r->c.topo, ADDRESSES_HARDEST(loopbacks), flow.src, flow.dst, &route,
			     paths->hops + (size_t)paths->n * paths->nr_hops);
		r->real[s][paths->n++] = route;
	}
	r->traced[s] = (struct pair_paths){ src, dst, .paths = paths };
}

static void ring_init(struct ring *r, const char *spec, unsigned int loopbacks, uint64_t seed)
{
	struct error err;
	size_t n;

	case_init(&r->c, spec, seed);
	n = r->c.topo.nr_endpoints;
	r->endpoints = xcalloc(n, sizeof(*r->endpoints));
	for (uint32_t i = 0; i < n; i++) {
		uint32_t j = rng_below(&r->c.rng, i + 1);

		r->endpoints[i] = r->endpoints[j];
		r->endpoints[j] = i;
	}
	n = r->nr_hosts = seed % 2 ? n : draw(&r->c.rng, 2, n);
	r->paths = xcalloc(2 * n, sizeof(*r->paths));
	r->traced = xcalloc(2 * n, sizeof(*r->traced));
	r->real = xcalloc(2 * n, sizeof(struct route *));
	for (size_t i = 0; i < n; i++) {
		ring_trace(r, loopbacks, 2 * i, i, (i + 1) % n);
		ring_trace(r, loopbacks, 2 * i + 1, (i + 1) % n, i);
		*vec_push(&r->c.flows) =
			(struct flow){ r->endpoints[i], r->endpoints[(i + 1) % n], .bytes = 1 };
	}
	if (learned_init(&r->learned, r->traced, 2 * n, n, 0, &err))
		fail_msg("%s", err.text);
}

static void ring_free(struct ring *r)
{
	for (uint32_t s = 0; s < 2 * r->nr_hosts; s++) {
		paths_free(&r->paths[s]);
		free(r->real[s]);
	}
	learned_free(&r->learned);
	free(r->paths);
	free(r->real);
	free(r->traced);
	free(r->endpoints);
	case_free(&r->c);
}

static void assert_maps_to(uint32_t *map, uint32_t from, uint32_t to)
{
	map[from] = map[from] ?: to + 1;
	assert_int_equal(map[from], to + 1);
}

/* Learned links and real ones correspond one to one. */
static void assert_faithful(const struct ring *r)
{
	const struct learned *learned = &r->learned;
	uint32_t *to_real = xcalloc(learned->topo.nr_links, sizeof(*to_real));
	uint32_t *to_learned = xcalloc(r->c.topo.nr_links, sizeof(*to_learned));

	for (const struct pair_paths *s = r->traced; s < r->traced + 2UL * r->nr_hosts; s++) {
		assert_non_null(s->routes);
		for (uint32_t path = 0; path < s->paths->n; path++) {
			uint32_t real[ROUTE_MAX_LINKS], ours[ROUTE_MAX_LINKS];
			unsigned int n = topo_route_links(&r->c.topo, r->endpoints[s->src],
							  r->endpoints[s->dst],
							  &r->real[s - r->traced][path], real);

			assert_int_equal(n, topo_route_links(&learned->topo,
							     learned->endpoints[s->src],
							     learned->endpoints[s->dst],
							     &s->routes[path], ours));
			while (n--) {
				assert_maps_to(to_real, ours[n], real[n]);
				assert_maps_to(to_learned, real[n], ours[n]);
			}
		}
	}
	free(to_real);
	free(to_learned);
}

static double best_load(const struct topo *topo, const struct flows *flows)
{
	struct plan_request request = { .topo = topo, .flows = flows };
	struct error err;
	struct plan plan;
	double load;

	if (plan_make(&plan, &request, &err))
		fail_msg("%s", err.text);
	load = plan.max_link_load;
	plan_free(&plan);
	return load;
}

static void assert_plans_as_well(const struct ring *r)
{
	struct flows flows = {};

	for (const struct pair_paths *s = r->traced; s < r->traced + 2UL * r->nr_hosts; s += 2)
		*vec_push(&flows) =
			(struct flow){ r->learned.endpoints[s->src], r->learned.endpoints[s->dst],
				       .bytes = 1, .choices = s->routes,
				       .nr_choices = s->paths->n };
	assert_float_equal(best_load(&r->learned.topo, &flows), best_load(&r->c.topo, &r->c.flows),
			   0);
	vec_free(&flows);
}

static void check_rings(const char *spec, unsigned int loopbacks)
{
	for (uint64_t seed = 0; seed < 24; seed++) {
		struct ring ring;

		ring_init(&ring, spec, loopbacks, seed);
		assert_faithful(&ring);
		assert_false(ring.learned.ambiguous);
		assert_plans_as_well(&ring);
		ring_free(&ring);
	}
}

static void regular_trees_are_learned_in_both_reply_modes(void **state)
{
	static const char *const specs[] = {
		"xgft(1;5;1)",	       "xgft(2;4,4;1,4)",     "xgft(2;3,5;1,2)",
		"xgft(2;1,6;1,3)",     "xgft(2;3,3;1,1)",     "xgft(3;2,2,4;1,2,2)",
		"xgft(3;3,2,3;1,3,2)", "xgft(3;2,2,3;1,1,3)", "xgft(4;2,2,2,2;1,2,2,2)",
	};

	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		check_rings(specs[i], ADDRESS_INBOUND);
		check_rings(specs[i], ADDRESS_LOOPBACK);
	}
}

static void parallel_and_missing_cables_are_learned(void **state)
{
	check_rings("xgft(2;4,4;1,2;1,2)", ADDRESS_INBOUND);
	check_rings("xgft(3;2,2,2;1,1,2;1,2,2)", ADDRESS_INBOUND);
	for (unsigned int i = 0; i < 2; i++)
		check_rings("xgft(2;4,4;1,4)+missing(s1.0-s2.1,s1.2-s2.3)",
			    i ? ADDRESS_LOOPBACK : ADDRESS_INBOUND);
}

static void loopback_spines_over_inbound_leaves_are_learned(void **state)
{
	check_rings("xgft(2;4,4;1,4)", 1U << 2);
}

static void inbound_spines_over_loopback_leaves_are_ambiguous(void **state)
{
	struct ring ring;

	ring_init(&ring, "xgft(2;4,4;1,4)", 1U << 1, 1);
	assert_true(ring.learned.ambiguous);
	ring_free(&ring);
}

/* Another agent's traces are input like any other. */
static void arbitrary_traces_give_valid_routes_or_none(void **state)
{
	enum {
		HOSTS = 5,
		TRACED_PAIRS = 8,
		PATHS = 4
	};
	size_t nr_routes = 0;

	for (uint64_t seed = 0, rng = 0; seed < 2000; seed++) {
		struct addr hops[TRACED_PAIRS][PATHS * PATH_MAX_HOPS];
		struct pair_paths traced[TRACED_PAIRS];
		struct paths paths[TRACED_PAIRS];
		struct learned learned;
		struct error err;

		for (int s = 0; s < TRACED_PAIRS; s++) {
			for (size_t i = 0; i < ARRAY_SIZE(hops[s]); i++)
				hops[s][i] = address_make(
					ADDRESSES_HARDEST(0),
					address_shuffle(rng_below(&rng, 2 + seed % 40)));
			paths[s] = (struct paths){ draw(&rng, 0, PATHS),
						   .nr_hops = draw(&rng, 0, seed % 12),
						   .hops = hops[s] };
			traced[s] =
				(struct pair_paths){ rng_below(&rng, HOSTS), rng_below(&rng, HOSTS),
						     .paths = &paths[s] };
		}
		if (learned_init(&learned, traced, TRACED_PAIRS, HOSTS, seed, &err))
			continue;
		for (const struct pair_paths *s = traced; s < traced + TRACED_PAIRS; s++) {
			struct flow flow = { learned.endpoints[s->src],
					     .dst = learned.endpoints[s->dst] };

			for (uint32_t path = 0; s->routes && path < s->paths->n;
			     path++, nr_routes++)
				assert_true(route_is_valid(&learned.topo, &flow, &s->routes[path]));
		}
		learned_free(&learned);
	}
	assert_true(nr_routes > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(regular_trees_are_learned_in_both_reply_modes),
		cmocka_unit_test(parallel_and_missing_cables_are_learned),
		cmocka_unit_test(loopback_spines_over_inbound_leaves_are_learned),
		cmocka_unit_test(inbound_spines_over_loopback_leaves_are_ambiguous),
		cmocka_unit_test(arbitrary_traces_give_valid_routes_or_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
