// SPDX-License-Identifier: GPL-2.0-only
#include "plan_case.h"

#define OPTIMAL ((struct plan_request){})

static void test_two_levels_meet_the_bound(void **state)
{
	for (uint64_t seed = 0; seed < 400; seed++) {
		uint32_t out[9] = {}, in[9] = {}, most = 0, links;
		uint64_t rng = seed;
		struct plan_case c;
		char spec[64];

		snprintf(spec, sizeof(spec), "xgft(2;%u,9;%u,%u;1,%u)", draw(&rng, 1, 7),
			 seed % 4 ? 1 : 2, draw(&rng, 1, 13), seed % 3 ? 1 : 3);
		case_init(&c, spec, seed);
		for (uint32_t n = rng_below(&rng, 200); n; n--) {
			const struct flow *flow = case_add_any(&c);
			uint32_t from = flow->src / c.topo.span[1], to = flow->dst / c.topo.span[1];

			out[from] += from != to;
			in[to] += from != to;
			most = MAX(most, MAX(out[from], in[to]));
		}
		links = c.topo.planes[2] * c.topo.lanes[1];
		most = DIV_ROUND_UP(most, links);
		case_expect(&c, OPTIMAL, most, most);
		case_free(&c);
	}
}

static void test_a_spine_that_is_not_needed_stays_idle(void **state)
{
	unsigned int ever_idle = 0;

	for (uint64_t seed = 0; seed < 40; seed++) {
		unsigned int idle = 0x1f;
		struct plan_case c;
		struct plan plan;

		case_init(&c, "leaf-spine(9,4,5)", seed);
		case_add_permutation(&c, 0);
		plan = case_plan(&c, OPTIMAL);
		assert_true(plan.max_link_load == 1);
		for (size_t f = 0; f < c.flows.n; f++)
			if (plan.routes[f].height == 2)
				idle &= ~(1U << plan.routes[f].up[1]);
		assert_true(idle);
		ever_idle |= idle;
		plan_free(&plan);
		case_free(&c);
	}
	assert_int_equal(ever_idle, 0x1f);
}

static bool keep_all(struct plan_case *c, const struct route *route)
{
	return true;
}

static void test_permutations_never_collide(void **state)
{
	static const char *const specs[] = {
		"k-ary(2,6)",	       "k-ary(3,4)",	      "fat-tree(10)",
		"xgft(3;5,3,7;1,5,3)", "xgft(3;3,2,4;1,4,3)", "xgft(3;4,3,3;1,2,2;1,2,3)",
	};

	for (uint64_t seed = 0; seed < 10 * ARRAY_SIZE(specs); seed++) {
		struct plan free_plan, listed;
		struct plan_case c;

		case_init(&c, specs[seed % ARRAY_SIZE(specs)], seed);
		case_add_permutation(&c, 0);
		case_add_permutation(&c, 1);
		free_plan = case_plan(&c, OPTIMAL);
		assert_true(free_plan.max_link_load == 1);
		vec_for_each(flow, &c.flows)
			case_restrict(&c, flow, keep_all);
		listed = case_plan(&c, OPTIMAL);
		for (size_t f = 0; f < c.flows.n; f++)
			assert_true(route_equal(&free_plan.routes[f], &listed.routes[f]));
		plan_free(&listed);
		plan_free(&free_plan);
		case_free(&c);
	}
}

/* Partial ones too, on trees of any shape: a tier with room to spare must not crowd the next. */
static void test_permutations_stay_within_the_oversubscription(void **state)
{
	for (uint64_t seed = 0; seed < 150; seed++) {
		uint32_t limit = 0;
		uint64_t rng = seed;
		struct plan_case c = { .topo.height = draw(&rng, 3, 4), .rng = seed };
		struct error err;
		struct plan plan;

		for (unsigned int l = 0; l < c.topo.height; l++) {
			c.topo.children[l] = draw(&rng, 2, 5);
			c.topo.parents[l] = l ? draw(&rng, 2, 6) : 1 + !(seed % 5);
			c.topo.lanes[l] = 1 + !rng_below(&rng, 4);
		}
		assert_int_equal(topo_init(&c.topo, &err), 0);
		for (unsigned int l = 1; l < c.topo.height; l++)
			limit = MAX(limit, DIV_ROUND_UP(c.topo.span[l],
							c.topo.planes[l + 1] * c.topo.lanes[l]));
		case_add_permutation(&c, 0);
		c.flows.n -= seed % 3 ? 0 : rng_below(&rng, c.flows.n / 4);
		plan = case_plan(&c, OPTIMAL);
		assert_true(plan.max_link_load <= limit);
		plan_free(&plan);
		case_free(&c);
	}
}

/* Too large for the repair to hide a fault in the colouring. */
static void test_full_bisection_with_uneven_tiers(void **state)
{
	struct plan_case c;

	case_init(&c, "xgft(3;15,16,16;1,16,15)", 0);
	case_add_permutation(&c, 0);
	case_expect(&c, OPTIMAL, 1, 1);
	case_free(&c);
}

/* As the agent asks: every route listed, in any order and with repeats, for QPs that stay put. */
static void test_complete_choices_change_nothing(void **state)
{
	struct plan_request request = { .fixed_qps = true };
	struct plan free_plan, listed;
	struct route routes[2 * 12];
	struct plan_case c;

	case_init(&c, "leaf-spine(5,6,3,2)", 0);
	for (uint32_t i = 0; i < 2 * 40; i++) {
		uint32_t src = i / 2 % 30;

		case_add(&c, src, (src + 6 + i / 2 % 17) % 30)->phase = i % 2;
	}
	free_plan = case_plan(&c, request);
	assert_true(free_plan.max_link_load == 2 && free_plan.lower_bound == 2);
	for (uint32_t i = 0; i < ARRAY_SIZE(routes); i++)
		routes[i] = route_nth(&c.topo, 2, i * 5 % 12);
	vec_for_each(flow, &c.flows) {
		flow->choices = routes;
		flow->nr_choices = ARRAY_SIZE(routes);
	}
	listed = case_plan(&c, request);
	for (size_t f = 0; f < c.flows.n; f++)
		assert_true(route_equal(&free_plan.routes[f], &listed.routes[f]));
	/* As long a list as the tree has routes, but of one route. */
	for (uint32_t i = 0; i < ARRAY_SIZE(routes); i++)
		routes[i] = routes[0];
	case_expect(&c, request, 12, 12);
	plan_free(&listed);
	plan_free(&free_plan);
	case_free(&c);
}

static bool keep_most(struct plan_case *c, const struct route *route)
{
	return rng_below(&c->rng, 8);
}

static void test_tracing_may_miss_some_routes(void **state)
{
	static const char *const specs[] = { "fat-tree(12)", "leaf-spine(16,16,16)",
					     "leaf-spine(8,16,4,4)", "xgft(3;8,4,8;1,4,4;1,2,2)" };

	for (uint64_t seed = 0; seed < 2 * ARRAY_SIZE(specs); seed++) {
		struct plan_case c;

		case_init(&c, specs[seed % ARRAY_SIZE(specs)], seed);
		case_add_permutation(&c, 0);
		vec_for_each(flow, &c.flows)
			case_restrict(&c, flow, keep_most);
		case_expect(&c, (struct plan_request){ .fixed_qps = true }, 1, 1);
		case_free(&c);
	}
}

static void test_unequal_flows_stay_within_one_of_the_bound(void **state)
{
	for (uint64_t seed = 0; seed < 4; seed++) {
		struct plan_case c;
		struct plan plan;

		case_init(&c, "leaf-spine(6,4,3,2)", seed);
		for (int i = 0; i < 300; i++)
			case_add_any(&c)->bytes = draw(&c.rng, 1, 1000);
		plan = case_plan(&c, OPTIMAL);
		assert_true(plan.max_link_load <= plan.lower_bound + 1);
		assert_true(plan.max_link_load <= plan.lower_bound * 1.05);
		plan_free(&plan);
		case_free(&c);
	}
}

/* Some of a collision-free plan's flows are pinned, and the others lose about half their routes. */
static void test_repair_finds_a_hidden_plan(void **state)
{
	static const char *const specs[] = { "leaf-spine(4,4,4)", "leaf-spine(8,7,7)", "k-ary(2,4)",
					     "fat-tree(4)", "leaf-spine(5,4,2,2)" };

	for (uint64_t seed = 0; seed < 10 * ARRAY_SIZE(specs); seed++) {
		struct plan_case c;
		struct plan hidden;

		case_init(&c, specs[seed % ARRAY_SIZE(specs)], seed);
		case_add_permutation(&c, 0);
		hidden = case_plan(&c, (struct plan_request){ .seed = 1 });
		for (size_t f = 0; f < c.flows.n; f++) {
			struct flow *flow = &c.flows.at[f];

			if (rng_below(&c.rng, 4))
				case_restrict(&c, flow, keep_half);
			if (!flow->nr_choices || !route_is_open(&c.topo, flow, &hidden.routes[f])) {
				flow->choices = &hidden.routes[f];
				flow->nr_choices = 1;
			}
		}
		case_expect(&c, OPTIMAL, 1, 1);
		plan_free(&hidden);
		case_free(&c);
	}
}

static bool keep_polarised(struct plan_case *c, const struct route *route)
{
	return route->height < 3 || route->up[1] == route->up[2];
}

static void test_polarised_hash_raises_the_bound(void **state)
{
	struct plan_case c;

	case_init(&c, "fat-tree(8)", 0);
	for (uint32_t i = 0; i < 128; i++)
		case_restrict(&c, case_add(&c, i, (i + 64) % 128), keep_polarised);
	case_expect(&c, OPTIMAL, 4, 4);
	case_free(&c);
}

/* Every switch cuts the range of one hash into as many parts as it has next hops. */
static bool keep_one_hash(struct plan_case *c, const struct route *route)
{
	double from = 0, to = 1;

	for (unsigned int l = 1; l < route->height; l++) {
		double nr_up = topo_nr_uplinks(&c->topo, l), nr_down = c->topo.lanes[l];
		uint32_t up = route->up[l] * c->topo.lanes[l] + route->up_lane[l];

		from = fmax(from, fmax(up / nr_up, route->down_lane[l] / nr_down));
		to = fmin(to, fmin((up + 1) / nr_up, (route->down_lane[l] + 1) / nr_down));
	}
	return from < to;
}

static void test_polarised_fabrics_meet_the_bound(void **state)
{
	static const char *const specs[] = { "xgft(3;6,4,4;1,6,4)", "xgft(3;4,6,4;1,4,6)",
					     "leaf-spine(8,12,3,4)" };

	for (uint64_t seed = 0; seed < ARRAY_SIZE(specs); seed++) {
		struct plan_case c;
		struct plan plan;

		case_init(&c, specs[seed], seed);
		case_add_permutation(&c, 0);
		vec_for_each(flow, &c.flows)
			case_restrict(&c, flow, keep_one_hash);
		plan = case_plan(&c, (struct plan_request){ .fixed_qps = true });
		assert_true(plan.lower_bound > 1 && plan.max_link_load == plan.lower_bound);
		plan_free(&plan);
		case_free(&c);
	}
}

static void test_slow_and_missing_cables(void **state)
{
	struct plan_case c;

	/* The leaves have three uplinks each, but only two spines in common. */
	case_init(&c, "leaf-spine(2,6,4)+missing(s1.0-s2.0,s1.1-s2.1)+speed(0.5;s2.2)", 0);
	for (uint32_t i = 0; i < 6; i++)
		case_add(&c, i, 6 + i);
	case_expect(&c, OPTIMAL, 4, 4);
	case_free(&c);
}

/* The switches that lack an uplink must get the few flows that stay in their pod. */
static void test_a_full_tree_absorbs_a_lost_top_switch(void **state)
{
	static const char *const specs[] = { "xgft(3;8,8,8;1,8,8)+missing(s3.0)",
					     "xgft(3;8,8,8;1,8,8)+missing(s2.1-s3.9,s2.10-s3.16)" };

	for (uint64_t seed = 0; seed < 3 * ARRAY_SIZE(specs); seed++) {
		struct plan_case c;

		case_init(&c, specs[seed % ARRAY_SIZE(specs)], seed);
		case_add_permutation(&c, 0);
		case_expect(&c, OPTIMAL, 1, 1);
		case_free(&c);
	}
}

static void test_fixed_qps_serve_all_phases(void **state)
{
	static const uint32_t pairs[][2] = { { 0, 1 }, { 1, 2 }, { 2, 0 } };
	struct plan_case c;

	/* Three QPs that meet two at a time cannot keep apart on two spines. */
	case_init(&c, "leaf-spine(2,3,2)", 0);
	for (uint32_t i = 0; i < 6; i++)
		case_add(&c, pairs[i / 2][i % 2], 3)->phase = i / 2;
	case_expect(&c, OPTIMAL, 1, 1);
	case_expect(&c, (struct plan_request){ .fixed_qps = true }, 2, 1);
	c.flows.n -= 2;
	case_expect(&c, (struct plan_request){ .fixed_qps = true }, 1, 1);
	case_free(&c);
}

/* In each phase, the pair's QPs of earlier phases stand by with one byte, and a new one works. */
static void test_idle_qps_tie_no_phases(void **state)
{
	struct plan_case c;
	struct plan plan;

	case_init(&c, "leaf-spine(4,4,4)", 0);
	for (uint32_t phase = 0; phase < 12; phase++) {
		size_t end = c.flows.n;

		for (size_t f = 0; f < end; f++)
			if (c.flows.at[f].bytes > 1)
				case_add(&c, c.flows.at[f].src, c.flows.at[f].dst)->phase = phase;
		case_add_permutation(&c, phase);
		for (size_t f = c.flows.n - 16; f < c.flows.n; f++)
			c.flows.at[f].bytes = 1 << 20;
	}
	plan = case_plan(&c, (struct plan_request){ .fixed_qps = true });
	assert_float_equal(plan.max_link_load, 1, 1e-3);
	plan_free(&plan);
	case_free(&c);
}

static unsigned int replan_count_moves(struct plan_case *c, const struct route *current)
{
	struct plan plan = case_plan(c, (struct plan_request){ .seed = 7, .current = current });
	unsigned int moves = 0;

	assert_true(plan.max_link_load == plan.lower_bound);
	for (size_t f = 0; f < c->flows.n; f++)
		moves += !route_equal(&plan.routes[f], &current[f]);
	plan_free(&plan);
	return moves;
}

static void test_replanning_leaves_good_routes_alone(void **state)
{
	for (uint64_t seed = 0; seed < 10; seed++) {
		struct plan_case c;
		struct plan old;

		case_init(&c, "leaf-spine(16,7,8)", seed);
		case_add_permutation(&c, 0);
		old = case_plan(&c, OPTIMAL);
		assert_int_equal(replan_count_moves(&c, old.routes), 0);
		topo_set_speed(&c.topo, topo_uplink(&c.topo, 1, 0, 3), 0);
		assert_in_range(replan_count_moves(&c, old.routes), 0, 12);
		for (size_t f = 0; f < c.flows.n; f++)
			old.routes[f].up[1] = 0;
		assert_in_range(replan_count_moves(&c, old.routes), 1, c.flows.n - 12);
		plan_free(&old);
		case_free(&c);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_two_levels_meet_the_bound),
		cmocka_unit_test(test_a_spine_that_is_not_needed_stays_idle),
		cmocka_unit_test(test_permutations_never_collide),
		cmocka_unit_test(test_permutations_stay_within_the_oversubscription),
		cmocka_unit_test(test_full_bisection_with_uneven_tiers),
		cmocka_unit_test(test_complete_choices_change_nothing),
		cmocka_unit_test(test_tracing_may_miss_some_routes),
		cmocka_unit_test(test_unequal_flows_stay_within_one_of_the_bound),
		cmocka_unit_test(test_repair_finds_a_hidden_plan),
		cmocka_unit_test(test_polarised_hash_raises_the_bound),
		cmocka_unit_test(test_polarised_fabrics_meet_the_bound),
		cmocka_unit_test(test_slow_and_missing_cables),
		cmocka_unit_test(test_a_full_tree_absorbs_a_lost_top_switch),
		cmocka_unit_test(test_fixed_qps_serve_all_phases),
		cmocka_unit_test(test_idle_qps_tie_no_phases),
		cmocka_unit_test(test_replanning_leaves_good_routes_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
