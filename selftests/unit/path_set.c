// SPDX-License-Identifier: GPL-2.0-only
/* Path sets and the resolver, judged by the links that the QPs of a rule would cross. */
#include "decide/resolve.h"
#include "selftests/unit/plan_case.h"

#define NR_SPINES 4
#define PORT(path, n) (0xc000 + 0x100 * (path) + (n))

struct job_case {
	struct plan_case c;
	struct set_request request;
	struct set_plan plan;
};

static void job_add_flow(struct job_case *job, uint32_t src, uint32_t dst, uint32_t phase)
{
	unsigned int height = topo_route_height(&job->c.topo, src, dst);
	struct flow *flow = case_add(&job->c, src, dst);
	uint32_t n = route_count(&job->c.topo, height);
	struct route *routes = *vec_push(&job->c.owned) = xcalloc(n, sizeof(*routes));

	for (uint32_t i = 0; i < n; i++)
		routes[i] = route_nth(&job->c.topo, height, i);
	*flow = (struct flow){ src, dst, phase, 1000, routes, n };
}

/* A ring through @n hosts drawn at random, with @copies flows a peer. */
static void job_add_ring(struct job_case *job, uint32_t n, uint32_t copies)
{
	uint32_t *hosts = xcalloc(job->c.topo.nr_endpoints, sizeof(*hosts));

	for (uint32_t i = 0; i < job->c.topo.nr_endpoints; i++) {
		uint32_t other = rng_below(&job->c.rng, i + 1);

		hosts[i] = hosts[other];
		hosts[other] = i;
	}
	for (uint32_t i = 0; i < n * copies; i++)
		job_add_flow(job, hosts[i / copies], hosts[(i / copies + 1) % n], 0);
	free(hosts);
}

static void job_plan(struct job_case *job, enum flow_meaning meaning, const char *scheme,
		     bool partial)
{
	uint8_t *widths = xcalloc(job->c.flows.n, sizeof(*widths));
	struct error err;

	memset(widths, (int)job->c.topo.lanes[0], job->c.flows.n);
	job->request =
		(struct set_request){ &job->c.topo, &job->c.flows, meaning, partial, scheme, 0 };
	job->plan = (struct set_plan){ .request = &job->request };
	strands_make(&job->plan.strands, &job->plan.flows, &job->c.flows, meaning, widths);
	assert_int_equal(set_plan_route(&job->plan, &err), 0);
	free(widths);
}

static void job_free(struct job_case *job)
{
	set_plan_free(&job->plan);
	case_free(&job->c);
}

/* Adds 1 to each link between switches on the strand's path. Gives the highest count. */
static uint32_t job_cross(const struct job_case *job, const struct strand *strand, uint32_t path,
			  uint32_t *counts)
{
	const struct flow *flow = &job->c.flows.at[strand->flow];
	uint32_t links[ROUTE_MAX_LINKS], most = 0;
	unsigned int n =
		topo_route_links(&job->c.topo, flow->src, flow->dst, &flow->choices[path], links);

	for (unsigned int i = 1; i + 1 < n; i++) {
		counts[links[i]]++;
		most = MAX(most, counts[links[i]]);
	}
	return most;
}

/* The most pairs on one link, if every pair uses all of its set. */
static uint32_t job_most_pairs(const struct job_case *job)
{
	uint32_t *counts = xcalloc(job->c.topo.nr_links, sizeof(*counts)), most = 0;

	vec_for_each(strand, &job->plan.strands) {
		uint32_t n = job_cross(job, strand, strand->path, counts);

		most = MAX(most, n);
		vec_for_each(path, &strand->extras) {
			n = job_cross(job, strand, *path, counts);
			most = MAX(most, n);
		}
	}
	free(counts);
	return most;
}

static void no_two_pairs_meet_however_many_qps_a_file_lists(void **state)
{
	static const char *const trees[] = { "leaf-spine(4,4,4)", "leaf-spine(5,2,7)",
					     "fat-tree(4)", "xgft(2;4,3;1,2;1,2)" };

	for (uint64_t seed = 0; seed < 80; seed++) {
		struct job_case job;
		uint32_t n;

		case_init(&job.c, trees[seed % ARRAY_SIZE(trees)], seed);
		n = draw(&job.c.rng, 2, job.c.topo.nr_endpoints);
		job_add_ring(&job, n, draw(&job.c.rng, 1, 4));
		job_plan(&job, FLOW_IS_EXPECTED_QP, "optimal", false);
		assert_int_equal(job.plan.strands.n, n);
		assert_true(job_most_pairs(&job) <= 1);
		job_free(&job);
	}
}

static void a_small_job_covers_all_spines_under_any_scheme(void **state)
{
	for (unsigned int i = 1; plan_scheme_name(i); i++) {
		struct job_case job;

		case_init(&job.c, "leaf-spine(2,1,4)", i);
		job_add_ring(&job, 2, 1);
		job_plan(&job, FLOW_IS_PAIR, plan_scheme_name(i), i % 2 && plan_scheme_name(i + 1));
		vec_for_each(strand, &job.plan.strands)
			assert_int_equal(strand->extras.n, 3);
		job_free(&job);
	}
}

static void hosts_that_know_only_their_own_flows_keep_apart(void **state)
{
	struct job_case job;

	case_init(&job.c, "leaf-spine(2,3,7)", 1);
	for (uint32_t host = 0; host < 6; host++)
		job_add_flow(&job, host, (host + 3) % 6, 0);
	job_plan(&job, FLOW_IS_PAIR, "s-mod-k", true);
	assert_int_equal(job.plan.strands.at->extras.n, 1);
	assert_int_equal(job_most_pairs(&job), 1);
	job_free(&job);
}

static void every_turn_of_the_rotation_is_free_of_collisions(void **state)
{
	static const char *const trees[] = { "leaf-spine(4,4,4)", "fat-tree(4)",
					     "xgft(2;4,3;1,2;1,2)" };

	for (uint64_t seed = 0; seed < 12; seed++) {
		struct job_case job;

		case_init(&job.c, trees[seed % ARRAY_SIZE(trees)], seed);
		job_add_ring(&job, job.c.topo.nr_endpoints, 1);
		job_plan(&job, FLOW_IS_PAIR, "optimal", false);
		for (uint32_t turn = 0; turn < topo_nr_uplinks(&job.c.topo, 1); turn++) {
			uint32_t *counts = xcalloc(job.c.topo.nr_links, sizeof(*counts));

			vec_for_each(strand, &job.plan.strands) {
				uint32_t paths[PATH_SET_MAX];
				uint32_t n = strand_rotation(&job.plan, strand, paths);

				assert_int_equal(paths[0], strand->path);
				assert_true(job_cross(&job, strand, paths[turn % n], counts) <= 1);
			}
			free(counts);
		}
		job_free(&job);
	}
}

static void phases_keep_apart_where_there_is_room(void **state)
{
	struct job_case job;

	case_init(&job.c, "leaf-spine(2,4,4)", 1);
	for (uint32_t host = 0; host < 4; host++)
		job_add_flow(&job, host, host + 4, host % 2);
	job_plan(&job, FLOW_IS_PAIR, "optimal", false);
	assert_int_equal(job_most_pairs(&job), 1);
	job_free(&job);
}

static void a_schedules_qps_are_planned_one_by_one(void **state)
{
	struct job_case job;

	case_init(&job.c, "leaf-spine(2,2,2)", 1);
	job_add_flow(&job, 0, 2, 0);
	job_add_flow(&job, 0, 2, 1);
	job_add_flow(&job, 0, 2, 1);
	job.c.flows.at[1].bytes = 1;
	job_plan(&job, FLOW_IS_EXPECTED_QP, "optimal", false);
	assert_int_equal(job.plan.strands.n, 2);
	assert_true(job.plan.strands.at[1].is_qp);
	job_free(&job);
}

static void acks_take_the_cables_of_their_data(void **state)
{
	struct job_case job;
	struct flow *there, *back;

	case_init(&job.c, "xgft(3;2,2,2;1,2,2;1,2,1)", 1);
	job_add_flow(&job, 0, 7, 0);
	job_add_flow(&job, 7, 0, 0);
	there = &job.c.flows.at[0];
	back = &job.c.flows.at[1];
	for (uint32_t i = 0; i < there->nr_choices; i++) {
		uint32_t mirror =
			route_find_mirror(&there->choices[i], back->choices, back->nr_choices);
		uint32_t data[ROUTE_MAX_LINKS], acks[ROUTE_MAX_LINKS];
		unsigned int n = topo_route_links(&job.c.topo, 0, 7, &there->choices[i], data);

		assert_int_equal(topo_route_links(&job.c.topo, 7, 0, &back->choices[mirror], acks),
				 n);
		for (unsigned int hop = 0; hop < n; hop++)
			assert_int_equal(data[hop] ^ 1, acks[n - 1 - hop]);
	}
	case_free(&job.c);
}

/* Four spines with four ports each. The plan gives the peer spine 1, and spine 3 besides. */
struct peer_case {
	struct paths paths;
	uint16_t ports[NR_SPINES][NR_PORT_KINDS], spares[NR_SPINES][3];
	struct policy_path views[NR_SPINES];
	struct placement placement;
	const struct placement *placements[1];
	struct peer_facts facts;
	struct resolution resolution;
};

static void peer_init(struct peer_case *p)
{
	*p = (struct peer_case){
		.paths = { NR_SPINES, 3, .ports = p->ports, .nr_spares = 3, .spares = *p->spares },
		.placement = { .port = PORT(1, 0),
			       .extras = { 1, { PORT(3, 0) } },
			       .rotation = { 4,
					     { PORT(1, 0), PORT(2, 0), PORT(3, 0), PORT(0, 0) } },
			       .spares = { PORT(0, 0) },
			       .nr_uplinks = NR_SPINES,
			       .load = 1,
			       .job_load = 1 },
		.placements = { &p->placement },
		.facts = { &p->paths, p->views, .placements = p->placements, .nr_placements = 1,
			   .deals = true },
	};
	for (int path = 0; path < NR_SPINES; path++) {
		p->ports[path][PORT_ROCE] = PORT(path, 0);
		for (int n = 0; n < 3; n++)
			p->spares[path][n] = PORT(path, n + 1);
	}
}

static void peer_kill(struct peer_case *p, int path)
{
	p->views[path] = (struct policy_path){ .health.state = HEALTH_DEAD, .shunned = true };
}

/* @spines is the spine of each of the first ports, a digit each. */
static void peer_expect(struct peer_case *p, enum port_reason reason, const char *spines)
{
	resolve_peer(&p->resolution, &p->facts);
	assert_int_equal(p->resolution.reason, reason);
	assert_true(*spines ? p->resolution.nr_ports >= strlen(spines) : !p->resolution.nr_ports);
	for (size_t i = 0; spines[i]; i++)
		assert_int_equal(paths_find_port(&p->paths, p->resolution.ports[i]),
				 spines[i] - '0');
}

static void qps_are_dealt_over_the_set_on_ports_of_their_own(void **state)
{
	struct peer_case p;

	peer_init(&p);
	peer_expect(&p, PORTS_PLANNED, "13131313");
	for (int i = 0; i < 8; i++)
		for (int other = 0; other < i; other++)
			assert_int_not_equal(p.resolution.ports[i], p.resolution.ports[other]);
	p.facts.busy_qps = 3;
	peer_expect(&p, PORTS_PLANNED, "1313");
	p.facts.busy_qps = 4;
	peer_expect(&p, PORTS_WIDENED, "12301230");
	p.views[2].health.speed = 0.5;
	peer_expect(&p, PORTS_WIDENED, "1301230");
}

static void new_qps_keep_off_dead_paths(void **state)
{
	struct peer_case p;

	peer_init(&p);
	peer_kill(&p, 1);
	peer_expect(&p, PORTS_DETOURED, "3333");
	peer_kill(&p, 3);
	peer_expect(&p, PORTS_DETOURED, "0000");
	peer_kill(&p, 0);
	peer_expect(&p, PORTS_DETOURED, "2222");
	p.facts.pin = PORT(1, 2);
	p.facts.pin_path = 1;
	peer_expect(&p, PORTS_PIN_AVOIDED, "2222");
}

static void a_pin_beats_a_plan_and_a_doubtful_trace_leaves_ecmp(void **state)
{
	struct peer_case p;

	peer_init(&p);
	p.facts.stale = true;
	peer_expect(&p, PORTS_STALE, "");
	p.facts.stale = false;
	p.paths.unseen = 0.25;
	peer_expect(&p, PORTS_PARTIAL, "");
	p.facts.pin = PORT(2, 1);
	p.facts.pin_path = 2;
	peer_expect(&p, PORTS_PINNED, "2");
}

static void a_peer_with_no_plan_gets_distinct_paths_in_a_random_order(void **state)
{
	unsigned int firsts = 0;
	struct peer_case p;

	peer_init(&p);
	p.facts.nr_placements = 0;
	for (p.facts.seed = 0; p.facts.seed < 32; p.facts.seed++) {
		unsigned int seen = 0;

		resolve_peer(&p.resolution, &p.facts);
		assert_int_equal(p.resolution.reason, PORTS_DEALT);
		for (int i = 0; i < NR_SPINES; i++)
			seen |= 1U << paths_find_port(&p.paths, p.resolution.ports[i]);
		assert_int_equal(seen, 0xf);
		firsts |= 1U << paths_find_port(&p.paths, p.resolution.ports[0]);
	}
	assert_int_equal(firsts, 0xf);
	p.facts.paths = NULL;
	peer_expect(&p, PORTS_UNKNOWN, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_two_pairs_meet_however_many_qps_a_file_lists),
		cmocka_unit_test(a_small_job_covers_all_spines_under_any_scheme),
		cmocka_unit_test(hosts_that_know_only_their_own_flows_keep_apart),
		cmocka_unit_test(every_turn_of_the_rotation_is_free_of_collisions),
		cmocka_unit_test(phases_keep_apart_where_there_is_room),
		cmocka_unit_test(a_schedules_qps_are_planned_one_by_one),
		cmocka_unit_test(acks_take_the_cables_of_their_data),
		cmocka_unit_test(qps_are_dealt_over_the_set_on_ports_of_their_own),
		cmocka_unit_test(new_qps_keep_off_dead_paths),
		cmocka_unit_test(a_pin_beats_a_plan_and_a_doubtful_trace_leaves_ecmp),
		cmocka_unit_test(a_peer_with_no_plan_gets_distinct_paths_in_a_random_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
