// SPDX-License-Identifier: GPL-2.0-only
#include "model/search.h"

#include <inttypes.h>

#include "model/roce.h"
#include "sim/fabric.h"
#include "plan_case.h"

#define WINDOW 8

/* From the first host of a tree to its last. */
struct trial {
	const char *spec;
	unsigned int loopbacks;
	uint32_t loss; /* percent of replies */
	bool dead_spine; /* the first parent of the first leaf answers and passes nothing */
	bool mute_spine; /* it passes everything, and answers nothing */
	uint16_t kept[13]; /* ends with 0 */
	struct plan_case c;
	struct fabric fabric;
	uint64_t nr_ports, nr_replies, nr_by_hop[PATH_MAX_HOPS];
};

static void trial_begin(struct trial *t, uint64_t seed)
{
	const struct topo *topo = &t->c.topo;

	case_init(&t->c, t->spec, seed);
	fabric_init(&t->fabric,
		    &(struct fabric_config){ topo, seed, FABRIC_MAX_MBIT,
					     .addresses = *ADDRESSES_HARDEST(t->loopbacks) });
	if (t->dead_spine)
		t->fabric.links[(size_t)2 * topo_uplink(topo, 1, 0, 0)].dead = true;
	if (t->mute_spine)
		t->fabric.switches[2][0].mute = true;
}

static void trial_end(struct trial *t)
{
	fabric_free(&t->fabric);
	case_free(&t->c);
}

static struct tuple trial_tuple(const struct trial *t, uint16_t port, int kind)
{
	return (struct tuple){ fabric_addr(&t->fabric, 0),
			       fabric_addr(&t->fabric, t->c.topo.nr_endpoints - 1), port,
			       kind == PORT_ECHO ? ROCEMP_PORT : ROCE_UDP_PORT,
			       .protocol = IPPROTO_UDP };
}

static void trial_hops(const struct trial *t, uint16_t port, int kind, struct addr *hops)
{
	const struct tuple tuple = trial_tuple(t, port, kind);
	struct way way;

	assert_true(fabric_route(&t->fabric, fabric_host(0), &tuple, &way));
	for (uint32_t i = 0; i + 1 < way.n; i++)
		hops[i] = fabric_link_addr(&t->fabric, way.links[i]);
}

static void trial_deliver(struct trial *t, struct search *search, const struct search_probe *probe)
{
	const struct tuple tuple = trial_tuple(t, probe->port, probe->kind);
	struct icmp_error error;

	if (!fabric_trace(&t->fabric, 0, &tuple, probe->ttl, false, 0, &error)) {
		search_lost(search, probe, true);
		return;
	}
	if (rng_below(&t->c.rng, 100) < t->loss) {
		search_lost(search, probe, true);
		/* Some are only late. */
		if (rng_below(&t->c.rng, 4))
			return;
	}
	search_answer(search, probe, &error.from);
	t->nr_replies++;
	t->nr_by_hop[probe->ttl - 1]++;
}

static void trial_check_spares(struct trial *t, const struct paths *paths, uint32_t path)
{
	uint32_t n = paths_nr_ports(paths, path);

	assert_int_equal(paths_port(paths, path, n), paths->ports[path][PORT_ROCE]);
	for (uint32_t i = 0; i < n; i++) {
		uint16_t port = paths_port(paths, path, i);
		struct addr hops[PATH_MAX_HOPS];

		trial_hops(t, port, PORT_ROCE, hops);
		assert_int_equal(paths_find_hops(paths, hops, paths->nr_hops), path);
		assert_int_equal(paths_find_port(paths, port), path);
		for (uint32_t other = 0; other < i; other++)
			assert_int_not_equal(paths_port(paths, path, other), port);
	}
	t->nr_ports += n;
}

/* Checks each path that it finds, and gives their number. Replies come in any order. */
static uint32_t trial_run(struct trial *t, bool echo, uint64_t seed)
{
	struct search_probe window[WINDOW];
	struct search *search;
	struct paths paths;
	uint32_t n = 0;

	trial_begin(t, seed);
	search = search_new(2 * t->c.topo.height - 1, echo);
	for (int i = 0; t->kept[i]; i++)
		search_keep(search, t->kept[i]);
	for (;;) {
		uint32_t i;

		while (n < WINDOW && search_next(search, &window[n]))
			n++;
		if (!n)
			break;
		i = rng_below(&t->c.rng, n);
		trial_deliver(t, search, &window[i]);
		window[i] = window[--n];
	}
	search_paths(search, &paths);
	if (paths.n) {
		assert_int_equal(paths_are_partial(&paths), t->mute_spine);
		assert_int_equal(paths.dead > 0, t->dead_spine);
		assert_int_equal(paths.silent.ttl, t->dead_spine || t->mute_spine ? 2 : 0);
	}
	for (n = 0; n < paths.n; n++) {
		for (int kind = 0; kind <= echo; kind++) {
			struct addr hops[PATH_MAX_HOPS];

			assert_in_range(paths.ports[n][kind], 0xc000, 0xffff);
			trial_hops(t, paths.ports[n][kind], kind, hops);
			assert_int_equal(paths_find_hops(&paths, hops, paths.nr_hops), n);
		}
		trial_check_spares(t, &paths, n);
	}
	for (int i = 0; t->kept[i] && !t->dead_spine && !t->mute_spine; i++)
		assert_true(paths_find_port(&paths, t->kept[i]) >= 0);
	paths_free(&paths);
	search_free(search);
	trial_end(t);
	return n;
}

static void check_finds(struct trial trial, uint32_t nr_paths)
{
	for (uint64_t seed = 0; seed < 10; seed++)
		assert_int_equal(trial_run(&trial, seed % 2, seed), nr_paths);
}

static void every_path_is_found_with_ports_that_take_it(void **state)
{
	for (uint32_t loss = 0; loss <= 40; loss += 40) {
		check_finds((struct trial){ "xgft(1;2;1)", .loss = loss }, 1);
		check_finds((struct trial){ "xgft(2;1,2;1,5)", .loss = loss }, 5);
		check_finds((struct trial){ "xgft(2;1,2;1,32)", ADDRESS_LOOPBACK, .loss = loss },
			    32);
		check_finds((struct trial){ "xgft(2;1,2;1,3;1,2)", .loss = loss }, 12);
		check_finds((struct trial){ "xgft(3;1,2,2;1,4,3)", .loss = loss }, 12);
		check_finds((struct trial){ "xgft(3;1,2,2;1,4,3)", ADDRESS_LOOPBACK, .loss = loss },
			    12);
	}
}

static void a_dead_spine_hides_only_its_own_paths(void **state)
{
	check_finds((struct trial){ "xgft(2;1,2;1,4)", .dead_spine = true }, 3);
	check_finds((struct trial){ "xgft(2;1,2;1,2)", .dead_spine = true }, 1);
	check_finds((struct trial){ "xgft(2;1,2;1,1)", .dead_spine = true }, 0);
}

static void a_mute_spine_is_told_from_a_dead_one_and_from_losses(void **state)
{
	for (uint32_t loss = 0; loss <= 40; loss += 40) {
		check_finds((struct trial){ "xgft(2;1,2;1,4)", .loss = loss, .mute_spine = true },
			    3);
		check_finds((struct trial){ "xgft(2;1,2;1,4)", .loss = loss, .dead_spine = true },
			    3);
		check_finds((struct trial){ "xgft(2;1,2;1,32)", ADDRESS_LOOPBACK, loss,
					    .mute_spine = true },
			    31);
	}
	check_finds((struct trial){ "xgft(2;1,2;1,2)", .mute_spine = true, .kept = { 50000 } }, 1);
	check_finds((struct trial){ "xgft(3;1,2,2;1,4,3)", .mute_spine = true }, 9);
}

static void a_port_in_use_stands_for_its_path(void **state)
{
	check_finds((struct trial){ "xgft(1;2;1)", .kept = { 50000 } }, 1);
	check_finds((struct trial){ "xgft(2;1,2;1,5)", .loss = 40, .kept = { 65535, 49152 } }, 5);
	check_finds((struct trial){ "xgft(3;1,2,2;1,4,3)", .loss = 40, .kept = { 50001 } }, 12);
	check_finds(
		(struct trial){ "xgft(2;1,2;1,2)", .dead_spine = true, .kept = { 50000, 50001 } },
		1);
}

static void every_port_in_use_is_listed(void **state)
{
	struct trial trial = { "xgft(2;1,2;1,2)", .loss = 40 };

	for (size_t i = 0; i + 1 < ARRAY_SIZE(trial.kept); i++)
		trial.kept[i] = 60000 + i;
	check_finds(trial, 2);
	trial.spec = "xgft(3;1,2,2;1,4,3)";
	check_finds(trial, 12);
}

static void a_path_has_several_ports_and_a_peer_a_bounded_number(void **state)
{
	struct trial narrow = { .spec = "xgft(2;1,2;1,4)" }, wide = { .spec = "xgft(2;1,2;1,128)" };

	assert_int_equal(trial_run(&narrow, true, 1), 4);
	assert_in_range(narrow.nr_ports, 4 * 8, 4 * PATH_MAX_PORTS);
	assert_int_equal(trial_run(&wide, true, 1), 128);
	assert_in_range(wide.nr_ports, 4 * 128, 128 + 512);
}

/* Following every sample to the end would take three replies each. */
static void hops_without_a_choice_cost_few_replies(void **state)
{
	struct trial trial = { .spec = "xgft(2;1,2;1,32)" };

	assert_int_equal(trial_run(&trial, false, 1), 32);
	assert_in_range(trial.nr_replies, 300, 600);
}

/* Prints the counts that Documentation/internals/tracing.md quotes. */
static void check_cost(const char *spec, uint32_t nr_paths, uint32_t per_path)
{
	struct trial trial = { .spec = spec };
	const uint64_t runs = 5;

	for (uint64_t seed = 0; seed < runs; seed++)
		assert_int_equal(trial_run(&trial, true, seed), nr_paths);
	print_message("# %s: replies by hop:", spec);
	for (int hop = 0; trial.nr_by_hop[hop]; hop++)
		print_message(" %" PRIu64, trial.nr_by_hop[hop] / runs);
	print_message("\n");
	assert_in_range(trial.nr_replies / runs, nr_paths, nr_paths * per_path);
}

static void echo_ports_share_the_work(void **state)
{
	check_cost("xgft(2;1,2;1,32)", 32, 24);
	check_cost("xgft(3;1,2,2;1,32,16)", 512, 40);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_path_is_found_with_ports_that_take_it),
		cmocka_unit_test(a_dead_spine_hides_only_its_own_paths),
		cmocka_unit_test(a_mute_spine_is_told_from_a_dead_one_and_from_losses),
		cmocka_unit_test(a_port_in_use_stands_for_its_path),
		cmocka_unit_test(every_port_in_use_is_listed),
		cmocka_unit_test(a_path_has_several_ports_and_a_peer_a_bounded_number),
		cmocka_unit_test(hops_without_a_choice_cost_few_replies),
		cmocka_unit_test(echo_ports_share_the_work),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
