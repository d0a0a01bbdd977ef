// SPDX-License-Identifier: GPL-2.0-only
#include "decide/schedule.h"

#include "plan_case.h"

#define MAX_HOSTS 128

static void case_send(struct plan_case *c, uint32_t src, uint32_t dst, uint64_t bytes)
{
	*vec_push(&c->flows) = (struct flow){ .src = src, .dst = dst, .bytes = bytes };
}

/* Some hosts send to some others, with repeats, and with sizes over several orders of magnitude. */
static void case_draw(struct plan_case *c, uint32_t n, uint32_t max_shift)
{
	uint32_t hosts = c->topo.nr_endpoints;
	uint32_t senders = draw(&c->rng, 1, hosts), receivers = draw(&c->rng, 1, hosts);

	while (n--) {
		uint32_t src = rng_below(&c->rng, senders), dst = rng_below(&c->rng, receivers);
		uint32_t shift = draw(&c->rng, 0, max_shift);

		case_send(c, src, hosts - 1 - dst, draw(&c->rng, 1, 1U << shift));
	}
}

static void case_all_to_all(struct plan_case *c)
{
	for (uint32_t src = 0; src < c->topo.nr_endpoints; src++)
		for (uint32_t dst = 0; dst < c->topo.nr_endpoints; dst++)
			case_send(c, src, dst, 4096ULL * draw(&c->rng, 1, 256));
}

static uint64_t busiest_endpoint(const struct plan_case *c)
{
	uint64_t out[MAX_HOSTS] = {}, in[MAX_HOSTS] = {}, most = 0;

	vec_for_each(flow, &c->flows) {
		if (flow->src == flow->dst)
			continue;
		out[flow->src] += flow->bytes;
		in[flow->dst] += flow->bytes;
		most = MAX(most, MAX(out[flow->src], in[flow->dst]));
	}
	return most;
}

static void round_check(const struct plan_case *c, const struct schedule *schedule,
			const struct round *round, uint64_t *sent)
{
	bool sends[MAX_HOSTS] = {}, receives[MAX_HOSTS] = {};
	bool *used = xcalloc(c->topo.nr_links, sizeof(*used));
	uint32_t links[ROUTE_MAX_LINKS];

	assert_true(round->nr_transfers);
	for (uint32_t i = 0; i < round->nr_transfers; i++) {
		const struct transfer *transfer = &schedule->transfers.at[round->first + i];
		const struct flow *flow = &c->flows.at[transfer->message];
		unsigned int n =
			topo_route_links(&c->topo, flow->src, flow->dst, &transfer->route, links);

		assert_true(route_is_open(&c->topo, flow, &transfer->route));
		assert_false(sends[flow->src] || receives[flow->dst]);
		sends[flow->src] = receives[flow->dst] = true;
		assert_in_range(transfer->bytes, 1, round->length);
		assert_int_equal(transfer->offset, sent[transfer->message]);
		sent[transfer->message] += transfer->bytes;
		while (n--) {
			assert_false(used[links[n]]);
			used[links[n]] = true;
			assert_true((double)transfer->bytes <=
				    (double)round->length * topo_link_speed(&c->topo, links[n]) +
					    1e-6);
		}
	}
	free(used);
}

/* Checks all that a schedule promises on any tree. */
static struct schedule case_schedule(const struct plan_case *c)
{
	uint64_t *sent = xcalloc(c->flows.n, sizeof(*sent)), length = 0;
	struct schedule schedule;
	struct error err;

	if (schedule_make(&schedule, &c->topo, &c->flows, &err))
		fail_msg("%s", err.text);
	vec_for_each(round, &schedule.rounds) {
		round_check(c, &schedule, round, sent);
		length += round->length;
	}
	vec_for_each(flow, &c->flows)
		assert_int_equal(sent[flow - c->flows.at],
				 flow->src == flow->dst ? 0 : flow->bytes);
	assert_int_equal(schedule.length, length);
	assert_in_range(schedule.lower_bound, busiest_endpoint(c), length);
	free(sent);
	return schedule;
}

static void case_end(struct plan_case *c, struct schedule *schedule)
{
	schedule_free(schedule);
	case_free(c);
}

static void test_full_bisection_is_exact(void **state)
{
	static const char *const specs[] = {
		"xgft(1;7;1)",	     "leaf-spine(4,4,4)",
		"leaf-spine(5,3,4)", "leaf-spine(3,4,2,2)",
		"k-ary(3,3)",	     "fat-tree(4)",
		"xgft(2;4,3;2,2)",   "xgft(3;2,4,3;1,1,4;1,2,2)",
	};

	for (uint64_t seed = 0; seed < 400; seed++) {
		struct schedule schedule;
		struct plan_case c;

		case_init(&c, specs[seed % ARRAY_SIZE(specs)], seed);
		if (seed % 25)
			case_draw(&c, rng_below(&c.rng, 150), seed % 3 * 12);
		else
			case_all_to_all(&c);
		schedule = case_schedule(&c);
		assert_int_equal(schedule.length, busiest_endpoint(&c));
		vec_for_each(transfer, &schedule.transfers)
			assert_true(seed % 25 || !(transfer->offset % 4096));
		case_end(&c, &schedule);
	}
}

/* No end has slack, so every round must be a perfect matching. */
static void test_sums_of_permutations(void **state)
{
	for (uint64_t seed = 0; seed < 50; seed++) {
		struct schedule schedule;
		struct plan_case c;

		case_init(&c, "leaf-spine(4,4,4)", seed);
		for (uint32_t i = 0; i < 8; i++) {
			uint32_t factor = 2 * rng_below(&c.rng, 8) + 1,
				 bytes = draw(&c.rng, 1, 1000);

			/* An odd factor permutes, and an odd term leaves no host in place. */
			for (uint32_t src = 0; src < 16; src++)
				case_send(&c, src, (factor * src + 2 * i + 1) % 16, bytes);
		}
		schedule = case_schedule(&c);
		assert_int_equal(schedule.length, busiest_endpoint(&c));
		assert_int_equal(schedule.transfers.n, 16 * schedule.rounds.n);
		case_end(&c, &schedule);
	}
}

static void test_other_trees_come_near_the_bound(void **state)
{
	static const char *const specs[] = {
		"leaf-spine(4,4,2)",
		"leaf-spine(4,4,1)",
		"leaf-spine(3,5,3)",
		"xgft(3;2,3,3;1,2,1)",
		"leaf-spine(4,4,4)+missing(s1.0-s2.3,s1.1-s2.0)",
		"leaf-spine(4,4,4)+speed(0.3;s2.1)+speed(2;s2.0)",
		"leaf-spine(2,3,3)+speed(0.5;h1)",
	};

	for (uint64_t seed = 0; seed < 210; seed++) {
		struct schedule schedule;
		struct plan_case c;

		case_init(&c, specs[seed % ARRAY_SIZE(specs)], seed);
		if (seed % 5)
			case_draw(&c, rng_below(&c.rng, 100), 20);
		else
			case_all_to_all(&c);
		schedule = case_schedule(&c);
		assert_true(schedule.length <= schedule.lower_bound * (seed % 5 ? 150 : 115) / 100);
		vec_for_each(transfer, &schedule.transfers)
			assert_true(seed % 5 || !(transfer->offset % 4096));
		case_end(&c, &schedule);
	}
}

static void test_three_messages_split_over_two_spines(void **state)
{
	struct schedule schedule;
	struct plan_case c;

	case_init(&c, "leaf-spine(2,3,2)", 0);
	for (uint32_t src = 0; src < 3; src++)
		case_send(&c, src, src + 3, 1 << 20);
	schedule = case_schedule(&c);
	assert_int_equal(schedule.lower_bound, 3 << 19);
	assert_true(schedule.length < (3 << 19) * 21 / 20);
	case_end(&c, &schedule);
}

static void test_phases_run_in_turn(void **state)
{
	struct schedule schedule;
	struct plan_case c;

	case_init(&c, "leaf-spine(2,2,2)", 0);
	case_send(&c, 0, 2, 5);
	case_send(&c, 3, 1, 7);
	c.flows.at[0].phase = 1;
	schedule = case_schedule(&c);
	assert_int_equal(schedule.lower_bound, 12);
	assert_int_equal(schedule.transfers.at[0].message, 1);
	case_end(&c, &schedule);
}

/* What the agent does with the flows: one route a QP, for all rounds. */
static void test_fixed_qps_overload_no_link(void **state)
{
	static const char *const specs[] = { "leaf-spine(4,4,4)", "leaf-spine(4,4,2)",
					     "k-ary(2,4)" };

	for (uint64_t seed = 0; seed < 6; seed++) {
		struct flows flows;
		struct plan_case c;
		struct plan_request request = { &c.topo, &flows, .fixed_qps = true };
		struct schedule schedule;
		struct error err;
		struct plan plan;

		case_init(&c, specs[seed % ARRAY_SIZE(specs)], seed);
		case_all_to_all(&c);
		schedule = case_schedule(&c);
		assert_int_equal(schedule_to_flows(&flows, &schedule, &c.topo, &c.flows, &err), 0);
		assert_int_equal(flows.at[flows.n - 1].phase + 1, schedule.rounds.n);
		assert_int_equal(plan_make(&plan, &request, &err), 0);
		assert_float_equal(plan.max_link_load, 1, 0.01);
		plan_free(&plan);
		vec_free(&flows);
		case_end(&c, &schedule);
	}
}

static void expect_error(struct plan_case *c, const char *cause)
{
	struct schedule schedule;
	struct error err;

	assert_int_equal(schedule_make(&schedule, &c->topo, &c->flows, &err), -1);
	if (!strstr(err.text, cause))
		fail_msg("%s", err.text);
	case_free(c);
}

/* Each of the first @nr_roots hosts receives from, or sends to, all of the later ones. */
static double steps_a_message(const char *spec, uint32_t nr_roots, bool gather, bool scatter)
{
	struct schedule schedule;
	struct plan_case c;
	struct error err;
	double steps;

	case_init(&c, spec, 1);
	for (uint32_t root = 0; root < nr_roots; root++) {
		for (uint32_t host = nr_roots; host < c.topo.nr_endpoints; host++) {
			if (gather)
				case_send(&c, host, root, 4096);
			if (scatter)
				case_send(&c, root, host, 4096);
		}
	}
	assert_int_equal(schedule_make(&schedule, &c.topo, &c.flows, &err), 0);
	assert_in_range(schedule.length, schedule.lower_bound, schedule.lower_bound * 1.1);
	assert_true(schedule.nr_steps >= c.flows.n);
	steps = (double)schedule.nr_steps / (double)c.flows.n;
	case_end(&c, &schedule);
	return steps;
}

static void test_gathers_take_linear_work(void **state)
{
	static const struct {
		const char *small, *large;
		uint32_t nr_roots;
		bool gather, scatter;
	} cases[] = {
		{ "leaf-spine(8,32,32)", "leaf-spine(32,32,32)", 1, true, false },
		{ "leaf-spine(8,32,32)", "leaf-spine(32,32,32)", 1, false, true },
		{ "leaf-spine(8,32,32)", "leaf-spine(32,32,32)", 3, true, true },
		{ "leaf-spine(8,32,2)+speed(0.5;h0)", "leaf-spine(8,128,2)+speed(0.5;h0)", 1, true,
		  false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		double small = steps_a_message(cases[i].small, cases[i].nr_roots, cases[i].gather,
					       cases[i].scatter);
		double large = steps_a_message(cases[i].large, cases[i].nr_roots, cases[i].gather,
					       cases[i].scatter);

		if (large > 1.5 * small)
			fail_msg("case %zu: %g steps a message grow to %g", i, small, large);
	}
}

static void test_refusals(void **state)
{
	struct plan_case c;

	case_init(&c, "leaf-spine(2,2,1)+missing(s2.0)", 0);
	case_send(&c, 0, 2, 1);
	expect_error(&c, "lacks a cable");
	case_init(&c, "leaf-spine(2,2,1)", 0);
	case_send(&c, 0, 4, 1);
	expect_error(&c, "out of range");
	case_init(&c, "leaf-spine(2,2,1)", 0);
	for (uint32_t i = 0; i < 9000; i++)
		case_send(&c, 0, 1, 1ULL << 40);
	expect_error(&c, "longer than 8 PiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_full_bisection_is_exact),
		cmocka_unit_test(test_sums_of_permutations),
		cmocka_unit_test(test_other_trees_come_near_the_bound),
		cmocka_unit_test(test_three_messages_split_over_two_spines),
		cmocka_unit_test(test_phases_run_in_turn),
		cmocka_unit_test(test_fixed_qps_overload_no_link),
		cmocka_unit_test(test_gathers_take_linear_work),
		cmocka_unit_test(test_refusals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
