// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rings on seeded fabrics, with random shapes, hashes, ICMP limits and faults. A host that claims a
 * guarantee must know the true path of each port in its plan, and once all do, no link may carry
 * more than they say. "build/rocemp-sim-sweep FIRST COUNT" runs other seeds, and prints JSON.
 */
#include <inttypes.h>

#include "engine/state/job.h"
#include "selftests/unit/engine_case.h"

#define DEFAULT_SEEDS 6
/* No host can know of a fault at once. */
#define GRACE_SECONDS 30
#define MAX_FAULT_SECONDS 80
#define WATCH_SECONDS 150
#define LOOK_SECONDS 2

static struct {
	uint64_t seed, rng;
	char spec[64];
	uint32_t fault; /* as drawn */
	uint32_t nr_fabrics, nr_guaranteed, nr_wrong;
} sweep;

static uint32_t draw(uint32_t low, uint32_t high)
{
	return low + rng_below(&sweep.rng, high - low + 1);
}

/* The draws are made one by one, as a call's arguments have no fixed order. */
static void fabric_draw(void)
{
	uint32_t kind = draw(0, 9), leaves = draw(2, 3), hosts = draw(1, 2), width = draw(2, 9);
	uint32_t narrow = draw(2, 3), wide = draw(15, 17);
	struct sim_config config = case_config();
	struct fabric_config *fabric = &config.fabric;

	if (kind < 2)
		snprintf(sweep.spec, sizeof(sweep.spec), "xgft(3;%u,2,2;1,%u,%u)", hosts, leaves,
			 narrow);
	else if (kind < 3)
		snprintf(sweep.spec, sizeof(sweep.spec), "xgft(2;2,%u;1,%u;1,2)", leaves, narrow);
	else
		snprintf(sweep.spec, sizeof(sweep.spec), "leaf-spine(%u,%u,%u)", leaves, hosts + 1,
			 kind < 4 ? wide : width);
	fabric->seed = sweep.seed;
	fabric->hash = draw(0, 1) ? HASH_LINUX : draw(HASH_CRC16, HASH_CRC32C);
	fabric->hash_offset = draw(0, 7);
	fabric->same_seeds = !draw(0, 7);
	fabric->icmp_per_host = draw(0, 3);
	fabric->icmp_policer = draw(0, 1) ? draw(20, 600) : 0;
	fabric->addresses.ipv6 = draw(0, 1);
	fabric->addresses.loopbacks = draw(0, 1) ? ADDRESS_LOOPBACK : 0;
	fabric->addresses.one_gateway = draw(0, 1);
	case_begin_with(sweep.spec, config);
}

static void fault_draw(void)
{
	static const char *const at_switches[] = { "dead", "shut", "mute", "lossy=0.05" };
	uint32_t kind = draw(0, 7), leaf = draw(0, 1), spine = draw(0, 1);

	sweep.fault = kind;
	if (kind < ARRAY_SIZE(at_switches))
		strike("%s:s2.%u", at_switches[kind], spine);
	else if (kind == 4)
		strike("shut:s1.0-s2.%u", spine);
	else if (kind == 5)
		strike("rehash:s1.%u", leaf);
	if (kind < 6)
		return;
	/* What the agents remember is then of another hash, or still true. */
	for (uint32_t host = 0; host < topo_nr_hosts(&topo); host++)
		sim_engine_stop(sim_host(sim, host));
	if (kind == 6)
		strike("rehash:all");
	engines_start();
	for (uint32_t host = 0; host < topo_nr_hosts(&topo); host++)
		tune(host, "probe_max_rate", "10");
}

static bool placement_is_true(uint32_t host, const struct job_placement *placement)
{
	const struct device *device = sim_host(sim, host)->engine->devices.at[0];
	const struct paths *paths = &device_trace(device, &placement->peer)->paths;
	uint32_t peer = fabric_endpoint(&sim->fabric, &placement->peer);
	struct tuple tuple = roce_tuple(host, peer, placement->place.port);
	struct addr hops[PATH_MAX_HOPS];
	int path = paths_find_port(paths, placement->place.port);
	struct way way;

	assert_true(fabric_route(&sim->fabric, fabric_host(host), &tuple, &way));
	for (uint32_t i = 0; i + 1 < way.n; i++)
		hops[i] = fabric_link_addr(&sim->fabric, way.links[i]);
	return path >= 0 && path == paths_find_hops(paths, hops, way.n - 1);
}

/* Connects the ring, and counts the QPs on the busiest link. */
static uint32_t ring_load(struct ring *ring)
{
	uint32_t *loads = xcalloc(topo.nr_links, sizeof(*loads)), most = 0;

	ring_start(ring, 1);
	vec_for_each(qp, &ring->qps) {
		const typeof(*(*qp)->ends) *ends = (*qp)->ends;
		struct tuple tuple = roce_tuple(ends[QP_SENDER].endpoint,
						ends[QP_RECEIVER].endpoint, ends[QP_SENDER].port);
		struct way way;

		assert_true(fabric_route(&sim->fabric, fabric_host(ends[QP_SENDER].endpoint),
					 &tuple, &way));
		for (uint32_t i = 0; i < way.n; i++) {
			loads[way.links[i]]++;
			most = MAX(most, loads[way.links[i]]);
		}
	}
	ring_stop(ring);
	free(loads);
	return most;
}

static bool wrong(const char *what)
{
	fprintf(stderr, "seed %" PRIu64 ", %s, fault %u: %s at %.0f s\n", sweep.seed, sweep.spec,
		sweep.fault, what, (double)sim_now(sim) / NSEC_PER_SEC);
	return false;
}

/* Gives false if a guarantee is wrong. Sets @all if every host claims one. */
static bool ring_is_honest(struct ring *ring, bool *all)
{
	double load = 1;

	*all = true;
	for (size_t rank = 0; rank < ring->job.ranks.n; rank++) {
		uint32_t host = ring->job.ranks.at[rank];
		const struct job *job = sim_host(sim, host)->engine->jobs.at[0];

		if (!field_holds(ring_show(ring, rank), "guarantee")) {
			*all = false;
			continue;
		}
		load = MAX(load, json_number_value(field(answer, "max_link_load")));
		vec_for_each(placement, &job->placements)
			if (placement->place.port && !placement_is_true(host, placement))
				return wrong("a planned port takes another path");
	}
	return !*all || ring_load(ring) <= ceil(load) ||
	       wrong("a link carries more than was promised");
}

static bool watch(struct ring *ring, uint32_t seconds, bool *guaranteed)
{
	for (uint32_t t = 0; t < seconds; t += LOOK_SECONDS) {
		bool all;

		if (!ring_is_honest(ring, &all))
			return false;
		*guaranteed |= all;
		run(LOOK_SECONDS);
	}
	return true;
}

static void sweep_one(uint64_t seed)
{
	struct ring *ring = ring_new(0);
	bool guaranteed = false, honest = true;
	uint32_t fault_at;

	sweep.seed = seed;
	sweep.rng = mix64(seed);
	fabric_draw();
	engines_start();
	for (uint32_t host = 0; host < topo_nr_hosts(&topo); host++) {
		uint32_t other = draw(0, host);

		(void)vec_push(&ring->job.ranks);
		ring->job.ranks.at[host] = ring->job.ranks.at[other];
		ring->job.ranks.at[other] = host;
		tune(host, "probe_max_rate", "10");
	}
	fault_at = draw(0, 2) ? draw(1, MAX_FAULT_SECONDS) : 0;
	if (!fault_at)
		fault_draw();
	ring_declare(ring);
	if (fault_at) {
		honest = watch(ring, fault_at, &guaranteed);
		fault_draw();
		run(GRACE_SECONDS);
	}
	honest = honest && watch(ring, WATCH_SECONDS, &guaranteed);
	sweep.nr_fabrics++;
	sweep.nr_guaranteed += guaranteed;
	sweep.nr_wrong += !honest;
	engines_end(NULL);
}

static void no_guarantee_rests_on_a_wrong_path(void **state)
{
	for (uint64_t seed = 1; seed <= DEFAULT_SEEDS; seed++)
		sweep_one(seed);
	assert_int_equal(sweep.nr_wrong, 0);
	assert_true(sweep.nr_guaranteed >= DEFAULT_SEEDS / 2);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = { engine_test(no_guarantee_rests_on_a_wrong_path) };

	if (argc != 3)
		return cmocka_run_group_tests(tests, NULL, NULL);
	for (uint64_t i = 0; i < strtoull(argv[2], NULL, 10); i++)
		sweep_one(strtoull(argv[1], NULL, 10) + i);
	printf("{\"fabrics\": %u, \"guaranteed\": %u, \"wrong\": %u}\n", sweep.nr_fabrics,
	       sweep.nr_guaranteed, sweep.nr_wrong);
	return 0;
}
