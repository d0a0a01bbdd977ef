// SPDX-License-Identifier: GPL-2.0-only
/* How the hosts of a ring behave together, on the simulated fabric. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy_fabric.h"

#define ROUND 512
#define RINGS 10

static void rings_with_a_spare_spine_settle_and_then_stay(void **state)
{
	int settled = 0;

	for (uint64_t seed = 0; seed < RINGS; seed++) {
		struct fabric *f = fabric_new(&policy_adaptive, 5, seed);
		double share = 0;
		uint64_t moves;

		for (int round = 0; round < 12 && share < 0.95; round++)
			share = fabric_round(f, ROUND);
		moves = f->moves;
		if (share >= 0.95) {
			settled++;
			assert_true(fabric_round(f, 4 * ROUND) >= 0.95);
			assert_int_equal(f->moves, moves);
		}
		fabric_free(f);
	}
	assert_in_range(settled, RINGS * 7 / 10, RINGS);
}

static uint64_t moves_in_rounds(struct fabric *f, int rounds)
{
	uint64_t before = f->moves;

	while (rounds--)
		fabric_round(f, ROUND);
	return f->moves - before;
}

static void a_fabric_without_room_calms_down(void **state)
{
	struct fabric *f = fabric_new(&policy_adaptive, 3, 1);
	uint64_t early = moves_in_rounds(f, 8);

	moves_in_rounds(f, 24);
	assert_in_range(moves_in_rounds(f, 8), 0, early / 2);
	fabric_free(f);
}

static void a_dead_spine_starts_no_hunt(void **state)
{
	struct fabric *whole = fabric_new(&policy_adaptive, 3, 1);
	struct fabric *broken = fabric_new(&policy_adaptive, 3, 1);

	fabric_add_dead_spine(broken);
	assert_in_range(moves_in_rounds(broken, 6), 1, moves_in_rounds(whole, 6) * 3 / 4);
	fabric_free(whole);
	fabric_free(broken);
}

static double spray_share(bool slow_spine, uint64_t seed)
{
	struct fabric *f = fabric_new(&policy_spray, 4, seed);
	double share;

	f->slow_spine = slow_spine;
	fabric_round(f, 6 * ROUND);
	share = fabric_round(f, 2 * ROUND);
	fabric_free(f);
	return share;
}

/* With one spine of four at half speed, there is room for 0.875. Equal shares would give 0.5. */
static void a_spray_fills_the_fabric_whatever_its_speeds(void **state)
{
	for (uint64_t seed = 0; seed < 2; seed++) {
		assert_true(spray_share(false, seed) > 0.95);
		assert_true(spray_share(true, seed) > 0.78);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rings_with_a_spare_spine_settle_and_then_stay),
		cmocka_unit_test(a_fabric_without_room_calms_down),
		cmocka_unit_test(a_dead_spine_starts_no_hunt),
		cmocka_unit_test(a_spray_fills_the_fabric_whatever_its_speeds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
