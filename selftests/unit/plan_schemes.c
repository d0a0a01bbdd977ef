// SPDX-License-Identifier: GPL-2.0-only
/* The schemes that route one flow at a time, and what all schemes owe their caller. */
#include "plan_case.h"

static struct plan_request request_for(const char *scheme, uint64_t seed)
{
	return (struct plan_request){ .scheme = scheme, .seed = seed };
}

static double case_load(struct plan_case *c, const char *scheme, uint64_t seed)
{
	struct plan plan = case_plan(c, request_for(scheme, seed));
	double load = plan.max_link_load;

	plan_free(&plan);
	return load;
}

static void test_mod_k_spells_one_end(void **state)
{
	struct plan by_src, by_dst;
	struct plan_case c;

	case_init(&c, "xgft(3;4,3,5;1,3,2)", 0);
	case_add(&c, 7, 58);
	by_src = case_plan(&c, request_for("s-mod-k", 0));
	by_dst = case_plan(&c, request_for("d-mod-k", 0));
	assert_true(route_equal(by_src.routes, &(struct route){ 3, .up = { 0, 1, 0 } }));
	assert_true(route_equal(by_dst.routes, &(struct route){ 3, .up = { 0, 1, 1 } }));
	plan_free(&by_dst);
	plan_free(&by_src);
	case_free(&c);
}

static void test_transpose(void **state)
{
	struct plan_case c;

	case_init(&c, "xgft(2;16,16;1,16)", 0);
	for (uint32_t i = 0; i < 256; i++)
		case_add(&c, i, i % 16 * 16 + i / 16);
	case_expect(&c, request_for("s-mod-k", 0), 15, 1);
	case_expect(&c, request_for("d-mod-k", 0), 15, 1);
	case_expect(&c, request_for("optimal", 0), 1, 1);
	for (uint64_t seed = 0; seed < 10; seed++) {
		assert_in_range(case_load(&c, "nca-up", seed), 2, 8);
		assert_in_range(case_load(&c, "nca-down", seed), 2, 8);
	}
	case_free(&c);
}

/* Whatever the seed, the hosts of one pod take every top switch once. */
static void test_relabelling_keeps_the_balance(void **state)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		bool up = seed % 2, taken[3][5] = {};
		struct plan_case c;
		struct plan plan;

		case_init(&c, "xgft(3;3,5,2;1,3,5)", seed);
		for (uint32_t host = 15; host < 30; host++)
			case_add(&c, up ? host : 0, up ? 0 : host);
		plan = case_plan(&c, request_for(up ? "nca-up" : "nca-down", seed));
		for (size_t f = 0; f < c.flows.n; f++) {
			assert_false(taken[plan.routes[f].up[1]][plan.routes[f].up[2]]);
			taken[plan.routes[f].up[1]][plan.routes[f].up[2]] = true;
		}
		plan_free(&plan);
		case_free(&c);
	}
}

/* An agent that knows only its own flows must agree with a plan of them all. */
static void test_oblivious_routes_ignore_other_flows(void **state)
{
	struct error err;
	const char *name;

	for (unsigned int i = 0; (name = plan_scheme_name(i)); i++) {
		struct plan_case c, alone;
		struct plan all;

		if (plan_scheme_kind(name, &err) != SCHEME_OBLIVIOUS)
			continue;
		case_init(&c, "xgft(3;2,2,3;1,3,2;1,2,1)+missing(s1.0-s2.1,s3.0)", i);
		for (int n = 0; n < 60; n++)
			case_add_any(&c);
		all = case_plan(&c, request_for(name, 5));
		for (size_t f = 0; f < c.flows.n; f++) {
			struct plan one;

			alone = (struct plan_case){ .topo = c.topo,
						    .flows = { &c.flows.at[f], 1, 1 } };
			one = case_plan(&alone, request_for(name, 5));
			assert_true(route_equal(one.routes, &all.routes[f]));
			plan_free(&one);
		}
		plan_free(&all);
		case_free(&c);
	}
}

static void test_ecmp_hashes_each_qp(void **state)
{
	struct plan_case c;

	case_init(&c, "leaf-spine(2,1,4)", 0);
	for (int i = 0; i < 4000; i++)
		case_add(&c, 0, 1);
	assert_in_range(case_load(&c, "ecmp", 0), 1001, 1100);
	assert_int_equal(case_load(&c, "random", 0), 4000);
	case_free(&c);
}

/* case_plan() checks that every route is open. */
static void test_every_scheme_keeps_to_its_choices(void **state)
{
	const char *name;

	for (unsigned int i = 0; (name = plan_scheme_name(i)); i++) {
		struct plan first, second;
		struct plan_case c;

		case_init(&c, "xgft(3;2,2,3;1,2,3;1,2,1)", i);
		case_add_permutation(&c, 0);
		vec_for_each(flow, &c.flows)
			case_restrict(&c, flow, keep_half);
		first = case_plan(&c, request_for(name, 3));
		second = case_plan(&c, request_for(name, 3));
		for (size_t f = 0; f < c.flows.n; f++)
			assert_true(route_equal(&first.routes[f], &second.routes[f]));
		plan_free(&second);
		plan_free(&first);
		case_free(&c);
	}
}

static void case_refuse(struct plan_case *c, const char *scheme, const char *reason)
{
	struct plan_request request = { &c->topo, &c->flows, .scheme = scheme };
	struct error err;
	struct plan plan;

	assert_int_equal(plan_make(&plan, &request, &err), -1);
	assert_non_null(strstr(err.text, reason));
	assert_null(plan.routes);
}

static void test_bad_requests(void **state)
{
	struct plan_case c;
	struct flow *flow;

	case_init(&c, "leaf-spine(2,2,2)", 0);
	case_expect(&c, request_for(NULL, 0), 0, 0);
	flow = case_add(&c, 0, 4);
	case_refuse(&c, "best", "choose from ecmp, random");
	case_refuse(&c, NULL, "host 4 is out of range");
	flow->dst = 3;
	flow->nr_choices = 1;
	flow->choices = &(struct route){ 2, .up = { 0, 2 } };
	case_refuse(&c, NULL, "not in the topology");
	flow->choices = &(struct route){ .height = 1 };
	case_refuse(&c, NULL, "not in the topology");
	case_free(&c);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_mod_k_spells_one_end),
		cmocka_unit_test(test_transpose),
		cmocka_unit_test(test_relabelling_keeps_the_balance),
		cmocka_unit_test(test_oblivious_routes_ignore_other_flows),
		cmocka_unit_test(test_ecmp_hashes_each_qp),
		cmocka_unit_test(test_every_scheme_keeps_to_its_choices),
		cmocka_unit_test(test_bad_requests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
