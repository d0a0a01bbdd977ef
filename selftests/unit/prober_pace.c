// SPDX-License-Identifier: GPL-2.0-only
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "model/probe_pace.h"

#define SMALL 98
#define LARGE 4194

static const struct probe_pace fresh = { SMALL, LARGE, 4200, .share_ppm = 8000, .max_rate = 500 };

static int64_t gap_ns(uint64_t mbit)
{
	return (int64_t)((SMALL + LARGE) * 8000ULL / mbit);
}

static void test_budget_holds_at_any_rate(void **state)
{
	for (uint64_t mbit = 1; mbit <= 100000; mbit *= 10) {
		struct probe_pace pace = fresh;
		double bytes_per_ns;

		assert_int_equal(pace_bits_per_second(&pace), 0);
		for (int i = 0; i < 8; i++)
			pace_sample(&pace, 2000, gap_ns(mbit));
		assert_in_range(pace_bits_per_second(&pace), mbit * 990000, mbit * 1010000);
		bytes_per_ns = 2.0 * SMALL / (double)pace_interval_ns(&pace) +
			       pace_train_length(&pace) * LARGE /
				       (double)pace_train_ns(&pace, pace_train_length(&pace));
		assert_true(bytes_per_ns * 8000 / (double)mbit <= 0.00801);
		assert_true(pace_interval_ns(&pace) >= 2000000);
		assert_int_equal(pace_train_is_felt(&pace), mbit <= 10);
	}
}

static void test_odd_gaps_do_not_sway_it(void **state)
{
	struct probe_pace pace = fresh;

	pace_sample(&pace, 2000, 10);
	assert_int_equal(pace_bits_per_second(&pace), 40000000);
	assert_false(pace_is_known(&pace));
	pace = fresh;
	pace_sample(&pace, gap_ns(10), 4 * gap_ns(10));
	pace_sample(&pace, 2000, 10);
	pace_sample(&pace, 2000, -5);
	pace_sample(&pace, 2000, gap_ns(10));
	pace_sample(&pace, 2000, 9 * gap_ns(10));
	assert_int_equal(pace_bits_per_second(&pace), 10000000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_budget_holds_at_any_rate),
		cmocka_unit_test(test_odd_gaps_do_not_sway_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
