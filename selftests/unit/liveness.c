// SPDX-License-Identifier: GPL-2.0-only
/* Checks of four paths, host - leaf - spine - far leaf, whose switches limit replies like Linux. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "model/liveness.h"

#define MS 1000000ULL
#define SPINES 4
#define FAR_LEAF SPINES
#define FIRST_PORT 50000
#define BURST_MS 6000

static const struct addr peer = { .bytes[15] = 99 };

static struct world {
	struct addr hops[SPINES][3];
	uint16_t ports[SPINES][NR_PORT_KINDS];
	struct paths paths;
	struct liveness liveness;
	uint64_t now_ms, seed;
	uint32_t nr_visits, credit_ms[SPINES + 1], nr_replies[SPINES + 1];
	bool dead[SPINES], downlink_dead[SPINES], mute[SPINES + 1];
	uint32_t rival; /* the percentage of ticks in which another program asks each switch */
} world;

static void world_start(uint64_t seed)
{
	static const struct health_config config = {
		MS, 400 * MS, 5000 * MS, 60000 * MS, 1000, 16
	};
	struct link_key keys[SPINES][3] = {};

	if (world.liveness.health)
		health_destroy(world.liveness.health);
	world = (struct world){ .liveness.health = health_create(&config), .seed = seed };
	for (int s = 0; s < SPINES; s++) {
		world.ports[s][PORT_ROCE] = FIRST_PORT + s;
		for (int hop = 0; hop < 3; hop++) {
			world.hops[s][hop].bytes[15] = hop ? 10 * hop + s : 1;
			keys[s][hop].to = world.hops[s][hop];
		}
	}
	world.paths = (struct paths){ SPINES, 3, world.hops[0], .ports = world.ports };
	health_peer_set(world.liveness.health, &peer, SPINES, 3, keys[0], NULL);
	health_peer_traceable(world.liveness.health, &peer, true);
	liveness_begin(&world.liveness, &peer, &world.paths, 0, 0);
}

static bool switch_answers(int node)
{
	if (world.mute[node] || world.credit_ms[node] < 1000)
		return false;
	world.credit_ms[node] -= 1000;
	return true;
}

static void deliver(const struct search_probe *probe)
{
	int s = probe->port - FIRST_PORT, node = probe->ttl == 3 ? FAR_LEAF : s;

	if (world.dead[s] || (node == FAR_LEAF && world.downlink_dead[s]) || !switch_answers(node))
		return;
	world.nr_replies[node]++;
	assert_true(liveness_answer(&world.liveness, probe, &world.hops[s][probe->ttl - 1],
				    world.now_ms * MS));
}

static void run(uint64_t ms)
{
	for (uint64_t end = world.now_ms + ms; world.now_ms < end;) {
		struct search_probe probes[LIVENESS_MAX_PROBES];
		int n;

		world.now_ms += LIVENESS_TICK_MS;
		for (int node = 0; node <= FAR_LEAF; node++) {
			world.credit_ms[node] =
				MIN(world.credit_ms[node] + LIVENESS_TICK_MS, BURST_MS);
			if (rng_below(&world.seed, 100) < world.rival)
				switch_answers(node);
		}
		n = liveness_tick(&world.liveness, probes, world.now_ms * MS);
		for (int i = 0; i < n; i++)
			deliver(&probes[i]);
		if (n < 0) {
			world.nr_visits++;
			liveness_begin(&world.liveness, &peer, &world.paths,
				       world.nr_visits % SPINES, world.nr_visits);
		}
		health_update(world.liveness.health, world.now_ms * MS);
	}
}

/* The first letter of each path's state. */
static const char *states(void)
{
	static char text[SPINES + 1];

	for (int s = 0; s < SPINES; s++)
		text[s] = *health_state_name(health_path(world.liveness.health, &peer, s).state);
	return text;
}

static void a_dead_spine_is_found_and_found_healed(void **state)
{
	for (int i = 0; i < 32; i++) {
		world_start(1);
		world.mute[FAR_LEAF] = i % 2;
		run(10000 + 300 * i);
		assert_string_equal(states(), "oooo");
		world.dead[2] = true;
		run(world.mute[FAR_LEAF] ? 12000 : 8000);
		assert_string_equal(states(), "oodo");
		run(60000);
		assert_string_equal(states(), "oodo");
		world.dead[2] = false;
		run(12000);
		assert_string_equal(states(), "oooo");
	}
}

static void a_dead_downlink_and_a_second_spine_are_found(void **state)
{
	world_start(1);
	run(10000);
	world.downlink_dead[1] = true;
	run(15000);
	assert_string_equal(states(), "odoo");
	world.dead[0] = true;
	run(10000);
	assert_string_equal(states(), "ddoo");
}

static void replies_that_a_dead_spine_loses_condemn_no_other_path(void **state)
{
	world_start(1);
	run(10000);
	/* This is how it looks when the far leaf's replies to path 3 return by spine 0. */
	world.dead[0] = world.downlink_dead[3] = true;
	run(60000);
	assert_string_equal(states(), "dooo");
}

static void checks_leave_replies_for_others(void **state)
{
	world_start(1);
	run(100000);
	for (int node = 0; node <= FAR_LEAF; node++)
		assert_in_range(world.nr_replies[node], 45, 55);
}

static void no_limit_and_no_mute_switch_passes_for_a_death(void **state)
{
	for (uint32_t rival = 0; rival <= 100; rival += 10) {
		world_start(rival);
		world.rival = rival;
		world.mute[1] = !rival;
		run(3600000);
		assert_true(world.nr_visits > 100);
		assert_int_equal(health_generation(world.liveness.health), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_dead_spine_is_found_and_found_healed),
		cmocka_unit_test(a_dead_downlink_and_a_second_spine_are_found),
		cmocka_unit_test(replies_that_a_dead_spine_loses_condemn_no_other_path),
		cmocka_unit_test(checks_leave_replies_for_others),
		cmocka_unit_test(no_limit_and_no_mute_switch_passes_for_a_death),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
