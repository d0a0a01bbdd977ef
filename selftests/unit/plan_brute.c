// SPDX-License-Identifier: GPL-2.0-only
/* The bound and the plan against the best of all placements, on small cases of every kind. */
#include "plan_case.h"

#define NR_CASES 700
#define MAX_FLOWS 8
#define MAX_PHASES 2
#define MAX_LINKS 256

struct brute {
	struct plan_case *c;
	bool fixed_qps;
	struct route routes[MAX_FLOWS];
	double best;
};

static double flow_weight(const struct flows *flows, const struct flow *flow)
{
	uint64_t largest = 0;

	vec_for_each(other, flows)
		if (other->phase == flow->phase)
			largest = MAX(largest, other->bytes);
	return (double)flow->bytes / (double)largest;
}

/* The load that the first @n flows make. */
static double routes_load(const struct plan_case *c, const struct route *routes, size_t n)
{
	double sums[MAX_PHASES][MAX_LINKS] = {}, max = 0;

	for (size_t f = 0; f < n; f++) {
		const struct flow *flow = &c->flows.at[f];
		uint32_t links[ROUTE_MAX_LINKS];
		unsigned int len =
			topo_route_links(&c->topo, flow->src, flow->dst, &routes[f], links);

		for (unsigned int i = 1; i + 1 < len; i++) {
			sums[flow->phase][links[i]] += flow_weight(&c->flows, flow);
			max = fmax(max, sums[flow->phase][links[i]] /
						topo_link_speed(&c->topo, links[i]));
		}
	}
	return max;
}

static unsigned int flow_ordinal(const struct flows *flows, const struct flow *flow)
{
	unsigned int n = 0;

	for (const struct flow *other = flows->at; other < flow; other++)
		n += other->src == flow->src && other->dst == flow->dst &&
		     other->phase == flow->phase;
	return n;
}

static bool routes_keep_qp(const struct flows *flows, const struct route *routes, size_t f)
{
	const struct flow *flow = &flows->at[f];

	for (const struct flow *other = flows->at; other < flow; other++)
		if (other->src == flow->src && other->dst == flow->dst &&
		    flow_ordinal(flows, other) == flow_ordinal(flows, flow))
			return route_equal(&routes[other - flows->at], &routes[f]);
	return true;
}

static void brute_search(struct brute *b, size_t f)
{
	const struct topo *topo = &b->c->topo;
	double load = routes_load(b->c, b->routes, f);
	const struct flow *flow = &b->c->flows.at[f];
	unsigned int height;

	if (f == b->c->flows.n)
		b->best = MIN(b->best, load);
	if (load >= b->best)
		return;
	height = topo_route_height(topo, flow->src, flow->dst);
	for (uint64_t i = 0; i < route_count(topo, height); i++) {
		b->routes[f] = route_nth(topo, height, i);
		if (route_is_open(topo, flow, &b->routes[f]) &&
		    (!b->fixed_qps || routes_keep_qp(&b->c->flows, b->routes, f)))
			brute_search(b, f + 1);
	}
}

/* The bits of @seed say which complications the case has. */
static void case_draw(struct plan_case *c, uint64_t seed)
{
	static const char *const specs[] = { "leaf-spine(3,2,2)",   "leaf-spine(3,1,3)",
					     "xgft(3;1,2,2;1,2,1)", "xgft(3;1,2,2;1,2,2)",
					     "xgft(2;1,3;2,2)",	    "leaf-spine(3,1,1,2)",
					     "xgft(3;1,2,3;1,1,2)" };

	case_init(c, specs[seed % ARRAY_SIZE(specs)], seed);
	for (int i = 0; i < 2 && seed & 1; i++)
		topo_set_speed(&c->topo,
			       draw(&c->rng, c->topo.first_cable[1], c->topo.nr_links / 2 - 1),
			       0.25 * draw(&c->rng, 0, 2));
	for (uint32_t i = 0, n = draw(&c->rng, 4, MAX_FLOWS - 1); i < n; i++) {
		struct flow *flow = case_add_any(c);

		flow->bytes = seed & 2 ? draw(&c->rng, 1, 9) : 1;
		flow->phase = seed & 4 ? i % MAX_PHASES : 0;
		if (seed & 8 && !(seed & 16))
			case_restrict(c, flow, keep_half);
	}
}

static void test_against_brute_force(void **state)
{
	unsigned int solved = 0, optimal = 0, tight = 0;

	for (uint64_t seed = 0; seed < NR_CASES; seed++) {
		struct plan_case c;
		struct brute b = { .c = &c, .fixed_qps = seed & 16, .best = INFINITY };
		struct plan_request request = { &c.topo, &c.flows, .fixed_qps = b.fixed_qps };
		struct error err;
		struct plan plan;

		case_draw(&c, seed);
		brute_search(&b, 0);
		if (isinf(b.best)) {
			assert_int_equal(plan_make(&plan, &request, &err), -1);
			assert_non_null(strstr(err.text, "lacks a cable"));
			case_free(&c);
			continue;
		}
		plan = case_plan(&c, request);
		for (size_t f = 0; f < c.flows.n && b.fixed_qps; f++)
			assert_true(routes_keep_qp(&c.flows, plan.routes, f));
		assert_float_equal(plan.max_link_load, routes_load(&c, plan.routes, c.flows.n),
				   1e-6);
		assert_true(plan.lower_bound <= b.best + 1e-9);
		solved++;
		optimal += plan.max_link_load <= b.best + 1e-6;
		tight += plan.lower_bound >= b.best - 1e-6;
		plan_free(&plan);
		case_free(&c);
	}
	print_message("%u cases: the plan is optimal in %u, the bound exact in %u\n", solved,
		      optimal, tight);
	assert_true(optimal >= 0.98 * solved);
	assert_true(tight >= 0.7 * solved);
}

static void test_guarantee_against_brute_force(void **state)
{
	static const char *const specs[] = { "leaf-spine(3,2,2)", "leaf-spine(2,3,3)",
					     "leaf-spine(3,1,1,2)", "xgft(2;1,3;2,1)" };

	for (uint64_t seed = 0; seed < 200; seed++) {
		struct plan_case c;
		struct brute b = { .c = &c, .best = INFINITY };

		case_init(&c, specs[seed % ARRAY_SIZE(specs)], seed);
		while (c.flows.n < MAX_FLOWS - 1)
			case_add_any(&c);
		brute_search(&b, 0);
		case_expect(&c, (struct plan_request){ .seed = seed }, b.best, b.best);
		case_free(&c);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_against_brute_force),
		cmocka_unit_test(test_guarantee_against_brute_force),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
