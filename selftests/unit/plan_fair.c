// SPDX-License-Identifier: GPL-2.0-only
#include "model/fair.h"
#include "plan_case.h"

#define MAX_FLOWS 100
#define MAX_LINKS 128

struct reference {
	size_t n;
	double left[MAX_FLOWS], rates[MAX_FLOWS];
	uint32_t links[MAX_FLOWS][ROUTE_MAX_LINKS], nr_links[MAX_FLOWS];
};

struct times {
	double fair, ideal;
};

static struct times case_times(struct plan_case *c, const struct route *routes)
{
	struct traffic traffic;
	struct times times;

	traffic_init(&traffic, &c->topo, &c->flows);
	times = (struct times){ fair_time(&traffic, routes), fair_ideal_time(&traffic) };
	traffic_free(&traffic);
	return times;
}

static void test_by_hand(void **state)
{
	const struct route routes[] = {
		{ .height = 2 }, { .height = 2 }, { .height = 1 }, { .height = 2 }, {}
	};
	struct plan_case c;
	struct times times;

	/*
	 * Two flows share the slow uplink, and leave the third 0.75 of host 0's link for 400 units.
	 * The first then takes half of it until 600, and the third ends alone at 800.
	 */
	case_init(&c, "leaf-spine(2,3,1)+speed(0.5;s1.0-s2.0)", 0);
	case_add(&c, 0, 3)->bytes = 200;
	case_add(&c, 1, 4)->bytes = 100;
	case_add(&c, 0, 2)->bytes = 600;
	*case_add(&c, 3, 0) = (struct flow){ 3, 0, .phase = 1, .bytes = 50 };
	case_add(&c, 5, 5)->bytes = 9999;
	times = case_times(&c, routes);
	assert_float_equal(times.fair, 800 + 100, 1e-3);
	assert_float_equal(times.ideal, 800 + 50, 1e-3);
	case_free(&c);
}

/* Raises all rates together, and stops those that cross a full link. */
static void reference_find_rates(struct reference *r, const struct topo *topo)
{
	bool full[MAX_LINKS] = {};

	memset(r->rates, 0, sizeof(r->rates));
	for (;;) {
		double used[MAX_LINKS] = {}, rising[MAX_LINKS] = {}, rise = INFINITY;
		bool rises[MAX_FLOWS] = {};
		uint32_t next = 0;

		for (size_t f = 0; f < r->n; f++) {
			rises[f] = r->left[f] > 0;
			for (uint32_t i = 0; i < r->nr_links[f]; i++)
				rises[f] &= !full[r->links[f][i]];
			for (uint32_t i = 0; i < r->nr_links[f]; i++) {
				used[r->links[f][i]] += r->rates[f];
				rising[r->links[f][i]] += rises[f];
			}
		}
		for (uint32_t link = 0; link < topo->nr_links; link++) {
			double room = topo_link_speed(topo, link) - used[link];

			if (rising[link] && room / rising[link] < rise) {
				rise = room / rising[link];
				next = link;
			}
		}
		if (isinf(rise))
			return;
		full[next] = true;
		for (size_t f = 0; f < r->n; f++)
			r->rates[f] += rises[f] ? rise : 0;
	}
}

/* Of the first @n flows. */
static double reference_time(const struct plan_case *c, const struct route *routes, size_t n)
{
	struct reference r = { .n = n };
	double time = 0;

	for (size_t f = 0; f < n; f++) {
		const struct flow *flow = &c->flows.at[f];

		r.nr_links[f] =
			topo_route_links(&c->topo, flow->src, flow->dst, &routes[f], r.links[f]);
		r.left[f] = r.nr_links[f] ? (double)flow->bytes : 0;
	}
	for (;;) {
		double step = INFINITY;

		reference_find_rates(&r, &c->topo);
		for (size_t f = 0; f < n; f++)
			step = r.left[f] > 0 ? fmin(step, r.left[f] / r.rates[f]) : step;
		if (isinf(step))
			return time;
		time += step;
		for (size_t f = 0; f < n; f++)
			r.left[f] -= r.left[f] > 0 ? r.rates[f] * step + 1e-9 : 0;
	}
}

static struct plan case_draw(struct plan_case *c, uint64_t seed, size_t n)
{
	case_init(c, "xgft(3;3,2,3;1,2,2)+speed(0.5;s3.1)", seed);
	while (c->flows.n < n)
		case_add_any(c)->bytes = draw(&c->rng, 1, 1000);
	return case_plan(c, (struct plan_request){ .scheme = "ecmp", .seed = seed });
}

static void test_against_a_plain_simulation(void **state)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct plan_case c;
		struct plan plan = case_draw(&c, seed, 1 + seed);
		struct times times = case_times(&c, plan.routes);

		assert_float_equal(times.fair, reference_time(&c, plan.routes, c.flows.n), 1e-2);
		assert_true(times.ideal <= times.fair + 1e-6);
		plan_free(&plan);
		case_free(&c);
	}
}

/* Flows from a host to itself take no time, but make the job large enough for the longest steps. */
static void test_long_steps_stay_close(void **state)
{
	for (uint64_t seed = 0; seed < 4; seed++) {
		struct plan_case c;
		struct plan plan = case_draw(&c, seed, 100);
		double exact = reference_time(&c, plan.routes, 100), time;
		struct route *routes = xcalloc(1 << 17, sizeof(*routes));

		memcpy(routes, plan.routes, 100 * sizeof(*routes));
		while (c.flows.n < 1 << 17)
			case_add(&c, 0, 0);
		time = case_times(&c, routes).fair;
		print_message("long steps: %.4f of the exact time\n", time / exact);
		assert_true(time >= exact * 0.999 && time <= exact * 1.05);
		free(routes);
		plan_free(&plan);
		case_free(&c);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_by_hand),
		cmocka_unit_test(test_against_a_plain_simulation),
		cmocka_unit_test(test_long_steps_stay_close),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
