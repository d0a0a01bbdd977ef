// SPDX-License-Identifier: GPL-2.0-only
/* A prober's log against a simulated peer, four paths away, whose clock is its own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bpf/reflect_abi.h"
#include "base/util.h"
#include "engine/health/probe_log.h"

#define MS 1000000ULL
#define STEP_NS (50 * MS)
#define PATIENCE_NS (400 * MS)
#define WIRE_NS 30000
#define PATHS 4
#define MAX_PROBES 4096
#define FIRST_SEQ 0xffffff85 /* it wraps */

static struct world {
	struct probe_log log;
	uint64_t counters[NR_PROBE_COUNTERS];
	uint64_t now, seed, peer_offset_ns;
	int64_t drift_ppm;
	uint64_t host_queue_ns, queue_ns[PATHS], back_queue_ns;
	bool dead[PATHS];
	uint32_t replies_lost; /* in 4 */
	uint32_t n, first;
	struct flight {
		uint32_t ask;
		uint64_t left, arrived, heard; /* 0 for never */
		struct probe_reply reply;
	} flights[MAX_PROBES];
} world;

static int world_start(void **state)
{
	static const struct health_config config = {
		.packet_ns = 3 * MS,
		.patience_ns = PATIENCE_NS,
		.hold_ns = 5000 * MS,
		.memory_ns = 60000 * MS,
		.lossy_ppm = 1000,
		.slow_packets = 16,
	};
	struct link_key keys[PATHS][2] = {};

	memset(&world, 0, sizeof(world));
	world.now = STEP_NS;
	world.peer_offset_ns = -12345 * MS;
	world.log.health = health_create(&config);
	world.log.counters = world.counters;
	world.log.next_seq = FIRST_SEQ;
	for (int i = 0; i < PATHS; i++)
		keys[i][1].to.bytes[0] = 1 + i;
	world.log.peer.bytes[0] = 99;
	health_peer_set(world.log.health, &world.log.peer, PATHS, 2, keys[0], NULL);
	return 0;
}

static int world_end(void **state)
{
	health_destroy(world.log.health);
	return 0;
}

static bool is_now(uint64_t ns)
{
	return ns && ns <= world.now && ns > world.now - STEP_NS;
}

static void peer_answer(uint32_t n)
{
	struct flight *flight = &world.flights[n];

	flight->reply = (struct probe_reply){
		.seq = FIRST_SEQ + n,
		.ask = flight->ask,
		.first = FIRST_SEQ + world.first,
		.arrived_ns = flight->arrived + world.peer_offset_ns +
			      (int64_t)flight->arrived * world.drift_ppm / 1000000,
		.heard_ns = flight->arrived + WIRE_NS + world.back_queue_ns,
	};
	for (uint32_t i = world.first; i < world.n; i++)
		if ((FIRST_SEQ + i) / PROBE_BLOCK == flight->ask / PROBE_BLOCK &&
		    world.flights[i].arrived && world.flights[i].arrived <= flight->arrived)
			flight->reply.seen |= 1U << (FIRST_SEQ + i) % PROBE_BLOCK;
	if (rng_below(&world.seed, 4) >= world.replies_lost)
		flight->heard = flight->reply.heard_ns;
}

static void run(uint64_t ms)
{
	for (uint64_t end = world.now + ms * MS; world.now < end;) {
		struct flight *flight = &world.flights[world.n];
		uint32_t path = world.n++ % PATHS;

		flight->ask = probe_log_ask(&world.log, &world.seed);
		flight->left = world.now + 1 + world.host_queue_ns;
		flight->arrived =
			world.dead[path] ? 0 : flight->left + WIRE_NS + world.queue_ns[path];
		probe_log_send(&world.log, path, false, world.now, true);
		world.now += STEP_NS;
		for (uint32_t i = world.n - MIN(world.n, PROBE_LOG_SIZE); i < world.n; i++) {
			if (is_now(world.flights[i].left))
				probe_log_stamp(&world.log, FIRST_SEQ + i, world.flights[i].left);
			if (is_now(world.flights[i].arrived))
				peer_answer(i);
			if (is_now(world.flights[i].heard))
				probe_log_reply(&world.log, &world.flights[i].reply, PATIENCE_NS);
		}
		probe_log_check_silence(&world.log, world.now, PATIENCE_NS);
		health_update(world.log.health, world.now);
	}
}

static struct path_health path(uint32_t index)
{
	return health_path(world.log.health, &world.log.peer, index);
}

static void test_standing_queues_are_measured_through_drift(void **state)
{
	run(1000);
	for (int i = 0; i < PATHS; i++)
		world.queue_ns[i] = (i + 1) * MS;
	world.drift_ppm = 500;
	run(60000);
	assert_in_range(path(2).delay_ns, 3 * MS - 50000, 3 * MS + 50000);
	/* The peer's clock steps back by 60 ms here, and then runs slow. */
	world.drift_ppm = -500;
	world.queue_ns[0] = 0;
	run(60000);
	assert_in_range(path(2).delay_ns, 3 * MS - 100000, 3 * MS + 50000);
	world.peer_offset_ns += 7777 * MS;
	run(400);
	assert_in_range(path(2).delay_ns, 3 * MS - 100000, 3 * MS + 50000);
}

static void test_other_queues_are_neither_delay_nor_loss(void **state)
{
	run(1000);
	world.host_queue_ns = 5000 * MS;
	world.back_queue_ns = 900 * MS;
	run(20000);
	assert_true(path(0).sampled_ns > world.now - 1200 * MS);
	assert_int_equal(path(0).mean_delay_ns, 0);
	assert_int_equal(world.counters[PROBES_LOST], 0);
}

static void test_dead_return_paths_condemn_nothing(void **state)
{
	world.replies_lost = 2;
	run(60000);
	assert_int_equal(world.counters[PROBES_LOST], 0);
	world.dead[1] = true;
	run(2000);
	for (int i = 0; i < PATHS; i++)
		assert_int_equal(path(i).state, i == 1 ? HEALTH_DEAD : HEALTH_OK);
}

static void test_death_is_seen_soon_wherever_a_block_ends(void **state)
{
	world.replies_lost = 1;
	for (int outage = 0; outage < 2 * PROBE_BLOCK; outage++) {
		world.dead[1] = false;
		run(1050);
		assert_int_not_equal(path(1).state, HEALTH_DEAD);
		world.dead[1] = true;
		run(1600);
		assert_int_equal(path(1).state, HEALTH_DEAD);
	}
}

static void test_sudden_queue_is_forgiven(void **state)
{
	run(1000);
	world.queue_ns[3] = 2000 * MS;
	run(1500);
	assert_int_equal(path(3).state, HEALTH_DEAD);
	run(5000);
	assert_int_equal(path(3).state, HEALTH_SLOW);
	assert_int_equal(world.counters[PROBES_LOST], world.counters[PROBES_LATE]);
}

/* Four flows meet on one link, and the replies queue too, so its last known delay is stale. */
static void test_growing_queue_raises_no_alarm(void **state)
{
	run(1000);
	world.back_queue_ns = 1000 * MS;
	run(2000);
	world.replies_lost = 2;
	for (int step = 0; step < 2000; step++) {
		uint64_t *queue_ns = &world.queue_ns[3];

		if (step % 100 < 12)
			*queue_ns += 3 * STEP_NS;
		else
			*queue_ns -= MIN(*queue_ns, STEP_NS);
		run(STEP_NS / MS);
		assert_in_range(path(3).state, HEALTH_OK, HEALTH_SLOW);
	}
}

static void test_absent_peer_is_not_loss(void **state)
{
	for (int spell = 0; spell < 2; spell++) {
		memset(world.dead, true, sizeof(world.dead));
		run(3000);
		assert_int_equal(path(0).state, HEALTH_UNKNOWN);
		memset(world.dead, false, sizeof(world.dead));
		run(3000);
		assert_int_equal(path(0).state, HEALTH_OK);
	}
	/* A reflector that is replaced within a second. */
	memset(world.dead, true, sizeof(world.dead));
	run(800);
	memset(world.dead, false, sizeof(world.dead));
	world.first = world.n;
	run(3000);
	assert_int_equal(world.counters[PROBES_LOST], 0);
}

static void test_bad_replies_are_counted_and_ignored(void **state)
{
	struct probe_message msg = { .magic = htonl(PROBE_MAGIC),
				     .version = PROBE_VERSION,
				     .type = PROBE_REPLY };
	struct probe_reply reply;

	run(20000);
	reply = world.flights[world.n - 1].reply;
	reply.flags = PROBE_F_REORDERS;
	assert_null(probe_log_reply(&world.log, &reply, PATIENCE_NS));
	reply.seq -= PROBE_LOG_SIZE;
	assert_null(probe_log_reply(&world.log, &reply, PATIENCE_NS));
	reply.seq = world.log.next_seq;
	assert_null(probe_log_reply(&world.log, &reply, PATIENCE_NS));
	probe_log_send(&world.log, 0, true, world.now, false);
	assert_null(probe_log_reply(&world.log, &reply, PATIENCE_NS));
	assert_int_equal(world.counters[REPLIES_DUPLICATE], 1);
	assert_int_equal(world.counters[REPLIES_STALE], 2);
	assert_int_equal(world.counters[REPLIES_MALFORMED], 1);
	assert_int_equal(world.log.flags, 0);

	assert_true(probe_reply_parse(&reply, &msg, sizeof(msg), 0));
	assert_false(probe_reply_parse(&reply, &msg, sizeof(msg), 1ULL << 32));
	assert_false(probe_reply_parse(&reply, &msg, sizeof(msg) - 1, 0));
	for (size_t i = 0; i < offsetof(struct probe_message, flags); i++) {
		uint8_t bytes[sizeof(msg)];

		memcpy(bytes, &msg, sizeof(msg));
		bytes[i] ^= 2;
		assert_false(probe_reply_parse(&reply, bytes, sizeof(bytes), 0));
	}
}

int main(void)
{
#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, world_start, world_end)
	const struct CMUnitTest tests[] = {
		WORLD_TEST(test_standing_queues_are_measured_through_drift),
		WORLD_TEST(test_other_queues_are_neither_delay_nor_loss),
		WORLD_TEST(test_dead_return_paths_condemn_nothing),
		WORLD_TEST(test_death_is_seen_soon_wherever_a_block_ends),
		WORLD_TEST(test_sudden_queue_is_forgiven),
		WORLD_TEST(test_growing_queue_raises_no_alarm),
		WORLD_TEST(test_absent_peer_is_not_loss),
		WORLD_TEST(test_bad_replies_are_counted_and_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
