// SPDX-License-Identifier: GPL-2.0-only
/* Checks of four paths, host - leaf - spine - far leaf, whose switches limit replies like Linux. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "model/liveness.h"
#include "model/roce.h"
#include "sim/fabric.h"

#define MS 1000000ULL
#define SPINES 4
#define FAR_LEAF SPINES

static struct topo topo;
static struct addr peer;

static struct world {
	struct fabric fabric;
	struct way ways[SPINES];
	struct addr hops[SPINES][3];
	uint16_t ports[SPINES][NR_PORT_KINDS];
	struct paths paths;
	struct liveness liveness;
	uint64_t now_ms, seed;
	uint32_t nr_visits, nr_replies[SPINES + 1];
	uint32_t rival; /* the percentage of ticks in which another program asks each switch */
} world;

static struct tuple tuple_from(uint16_t port)
{
	return (struct tuple){ fabric_addr(&world.fabric, 0), peer, port, ROCE_UDP_PORT,
			       .protocol = IPPROTO_UDP };
}

/* These two lead towards the peer, so no reply is lost on them. */
static struct fabric_link *uplink(int spine)
{
	return &world.fabric.links[world.ways[spine].links[1]];
}

static struct fabric_link *downlink(int spine)
{
	return &world.fabric.links[world.ways[spine].links[2]];
}

static void world_start(uint64_t seed)
{
	static const struct health_config config = { MS,   400 * MS, 5000 * MS, 60000 * MS,
						     1000, 16,	     false };
	struct link_key keys[SPINES][3] = {};
	struct error err;

	if (world.liveness.health) {
		health_destroy(world.liveness.health);
		fabric_free(&world.fabric);
	} else {
		assert_int_equal(topo_parse(&topo, "xgft(2;1,2;1,4)", &err), 0);
	}
	world = (struct world){ .liveness.health = health_create(&config), .seed = seed };
	fabric_init(&world.fabric, &(struct fabric_config){ &topo, FABRIC_DEFAULTS });
	peer = fabric_addr(&world.fabric, 1);
	for (uint32_t s = 0, port = ROCE_PORT_MIN; s < SPINES; port++) {
		struct tuple tuple = tuple_from(port);

		assert_true(fabric_route(&world.fabric, fabric_host(0), &tuple, &world.ways[s]));
		if (uplink((int)s)->end.number != s)
			continue;
		for (int hop = 0; hop < 3; hop++)
			keys[s][hop].to = world.hops[s][hop] =
				fabric_link_addr(&world.fabric, world.ways[s].links[hop]);
		world.ports[s++][PORT_ROCE] = port;
	}
	world.paths = (struct paths){ SPINES, 3, world.hops[0], .ports = world.ports };
	health_peer_set(world.liveness.health, &peer, SPINES, 3, keys[0], NULL);
	health_peer_traceable(world.liveness.health, &peer, true);
	liveness_begin(&world.liveness, &peer, &world.paths, 0, 0);
}

static bool ask(uint16_t port, uint8_t ttl, struct icmp_error *error)
{
	struct tuple tuple = tuple_from(port);

	return fabric_trace(&world.fabric, 0, &tuple, ttl, false, world.now_ms * MS, error);
}

static void deliver(const struct search_probe *probe)
{
	struct icmp_error error;

	if (!ask(probe->port, probe->ttl, &error))
		return;
	world.nr_replies[probe->ttl == 3 ? FAR_LEAF : paths_find_port(&world.paths, probe->port)]++;
	assert_true(liveness_answer(&world.liveness, probe, &error.from, world.now_ms * MS));
}

static void run(uint64_t ms)
{
	for (uint64_t end = world.now_ms + ms; world.now_ms < end;) {
		struct search_probe probes[LIVENESS_MAX_PROBES];
		int n;

		world.now_ms += LIVENESS_TICK_MS;
		for (int node = 0; node <= FAR_LEAF; node++)
			if (rng_below(&world.seed, 100) < world.rival)
				ask(world.ports[node % SPINES][PORT_ROCE], node == FAR_LEAF ? 3 : 2,
				    &(struct icmp_error){});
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
		world.fabric.switches[1][1].mute = i % 2;
		run(10000 + 300 * i);
		assert_string_equal(states(), "oooo");
		uplink(2)->dead = true;
		run(i % 2 ? 12000 : 8000);
		assert_string_equal(states(), "oodo");
		run(60000);
		assert_string_equal(states(), "oodo");
		uplink(2)->dead = false;
		run(12000);
		assert_string_equal(states(), "oooo");
	}
}

static void a_dead_downlink_and_a_second_spine_are_found(void **state)
{
	world_start(1);
	run(10000);
	downlink(1)->dead = true;
	run(15000);
	assert_string_equal(states(), "odoo");
	uplink(0)->dead = true;
	run(10000);
	assert_string_equal(states(), "ddoo");
}

static void replies_that_a_dead_spine_loses_condemn_no_other_path(void **state)
{
	world_start(1);
	run(10000);
	/* This is how it looks when the far leaf's replies to path 3 return by spine 0. */
	uplink(0)->dead = downlink(3)->dead = true;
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
		world.fabric.switches[2][1].mute = !rival;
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
