// SPDX-License-Identifier: GPL-2.0-only
#include "model/pattern.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define MAX_RANKS 64 /* the bits of a set */
#define BYTES (720720ULL << 10)

#define for_each_size(n) for (uint32_t n = 1; n <= MAX_RANKS; n++)

/* Valid until the next call. Checks what holds for every pattern. */
static const struct flows *expand(const char *spec, uint32_t n)
{
	static struct flows flows;
	struct error err;

	flows.n = 0;
	if (pattern_expand(&flows, spec, n, BYTES, &err))
		fail_msg("%s", err.text);
	vec_for_each(flow, &flows) {
		assert_true(flow->src < n && flow->dst < n && flow->src != flow->dst &&
			    flow->bytes);
		assert_in_range(flow->phase - (flow > flows.at ? flow[-1].phase : 0), 0,
				flow > flows.at);
	}
	return &flows;
}

static uint32_t nr_phases(const struct flows *flows)
{
	return flows->n ? flows->at[flows->n - 1].phase + 1 : 0;
}

static uint64_t sent_by(const struct flows *flows, uint32_t rank)
{
	uint64_t sum = 0;

	vec_for_each(flow, flows)
		sum += flow->src == rank ? flow->bytes : 0;
	return sum;
}

/* Whether every rank hears of every rank, if data may cross @hops flows in each phase. */
static bool all_reach_all(const struct flows *flows, uint32_t n, uint32_t hops)
{
	uint64_t knows[MAX_RANKS], knew[MAX_RANKS], all = UINT64_MAX;

	for (uint32_t rank = 0; rank < n; rank++)
		knows[rank] = 1ULL << rank;
	for (uint32_t step = 0; step < nr_phases(flows) * hops; step++) {
		memcpy(knew, knows, sizeof(knew));
		vec_for_each(flow, flows)
			if (flow->phase == step / hops)
				knows[flow->dst] |= knew[flow->src];
	}
	for (uint32_t rank = 0; rank < n; rank++)
		all &= knows[rank];
	return all == UINT64_MAX >> (MAX_RANKS - n);
}

/* Flows as "SRC>DST", with "|" between phases. */
static void expect(const char *spec, uint32_t n, const char *expected)
{
	const struct flows *flows = expand(spec, n);
	char text[512] = "";
	int len = 0;

	vec_for_each(flow, flows)
		len += snprintf(text + len, sizeof(text) - len, "%s%u>%u",
				!len			      ? "" :
				flow->phase != flow[-1].phase ? "|" :
								" ",
				flow->src, flow->dst);
	assert_string_equal(text, expected);
}

static void test_rings(void **state)
{
	for_each_size(n)
	{
		assert_true(all_reach_all(expand("ring", n), n, n - 1));
		assert_true(n < 2 || !all_reach_all(expand("ring", n), n, n - 2));
		assert_true(all_reach_all(expand("all-reduce", n), n, n - 1));
		assert_true(all_reach_all(expand("all-gather", n), n, n - 1));
		assert_true(all_reach_all(expand("reduce-scatter", n), n, n - 1));
	}
	assert_int_equal(sent_by(expand("ring", 5), 4), BYTES);
	assert_int_equal(sent_by(expand("all-reduce", 5), 4), BYTES * 8 / 5);
	assert_int_equal(sent_by(expand("AllGather", 5), 4), BYTES * 4 / 5);
	assert_int_equal(sent_by(expand("reduce_scatter", 5), 4), BYTES * 4 / 5);
}

static void expect_parents(uint32_t n, unsigned int tree, const int *parents)
{
	const struct flow *up = expand("tree", n)->at + (size_t)tree * 2 * (n - 1);

	for (uint32_t i = 1; i < n; i++, up += 2)
		assert_int_equal(up->dst, parents[up->src]);
}

static void test_double_binary_tree(void **state)
{
	for_each_size(n)
	{
		const struct flows *flows = expand("double-binary-tree", n);
		struct flows first = { flows->at, flows->n / 2, 0 };
		struct flows second = { flows->at + first.n, first.n, 0 };
		uint32_t depth = 32 - __builtin_clz(n);

		assert_int_equal(flows->n, 4 * (n - 1));
		assert_true(all_reach_all(&first, n, 2 * depth) &&
			    all_reach_all(&second, n, 2 * depth));
		/* The point of two trees: no rank has children in both. */
		for (uint32_t rank = 0; rank < n; rank++)
			assert_true(sent_by(flows, rank) <= 2 * BYTES);
	}
	/* The trees that NCCL draws in src/graph/trees.cc. */
	expect_parents(14, 0, (int[]){ -1, 2, 4, 2, 8, 6, 4, 6, 0, 10, 12, 10, 8, 12 });
	expect_parents(12, 1, (int[]){ 1, 3, 1, 11, 5, 7, 5, 3, 9, 7, 9, -1 });
	expect_parents(13, 1, (int[]){ 9, -1, 3, 5, 3, 9, 7, 5, 7, 1, 11, 0, 11 });
}

/* Counts how often each rank's data is in each sum: an all-reduce adds it exactly once. */
static void test_halving_doubling(void **state)
{
	for_each_size(n)
	{
		const struct flows *flows = expand("halving-doubling", n);
		uint32_t reducing = nr_phases(flows) / 2;
		uint64_t sum[MAX_RANKS], was[MAX_RANKS];

		assert_true(all_reach_all(flows, n, 1));
		for (uint32_t rank = 0; rank < n; rank++)
			sum[rank] = 1ULL << rank;
		for (uint32_t phase = 0; phase < reducing; phase++) {
			memcpy(was, sum, sizeof(was));
			vec_for_each(flow, flows) {
				if (flow->phase != phase)
					continue;
				assert_false(sum[flow->dst] & was[flow->src]);
				sum[flow->dst] |= was[flow->src];
			}
		}
		assert_int_equal(sum[n - 1], UINT64_MAX >> (MAX_RANKS - n));
	}
	expect("halving-doubling", 3, "0>1|1>2 2>1|1>2 2>1|1>0");
	assert_int_equal(sent_by(expand("halving-doubling", 16), 3), 2 * BYTES * 15 / 16);
}

static void test_hierarchical(void **state)
{
	char spec[32];

	for_each_size(n)
	{
		for (uint32_t size = 1; size < 10; size++) {
			snprintf(spec, sizeof(spec), "hierarchical(%u)", size);
			assert_true(
				all_reach_all(expand(spec, n), n, MAX(size - 1, (n - 1) / size)));
		}
	}
	expect("hierarchical:2", 5, "0>1 1>0 2>3 3>2|0>2 1>3 2>4 3>4 4>0 4>1|0>1 1>0 2>3 3>2");
	assert_int_equal(sent_by(expand("hierarchical(3)", 12), 7), 2 * BYTES * 11 / 12);
}

static void expect_permutations(const struct flows *flows)
{
	uint64_t senders[MAX_RANKS] = {}, receivers[MAX_RANKS] = {};

	vec_for_each(flow, flows) {
		assert_false(senders[flow->phase] >> flow->src & 1);
		assert_false(receivers[flow->phase] >> flow->dst & 1);
		senders[flow->phase] |= 1ULL << flow->src;
		receivers[flow->phase] |= 1ULL << flow->dst;
	}
	assert_memory_equal(senders, receivers, sizeof(senders));
}

static void test_exchanges(void **state)
{
	for_each_size(n)
	{
		const struct flows *flows = expand("all-to-all", n);

		assert_true(flows->n == (size_t)n * (n - 1) && nr_phases(flows) <= 1);
		assert_true(all_reach_all(flows, n, 1));
		flows = expand("all-to-all-pairwise", n);
		assert_true(flows->n == (size_t)n * (n - 1) && nr_phases(flows) == n - 1);
		expect_permutations(flows);
		expect_permutations(expand("shift(5)", n));
		expect_permutations(expand("transpose", n));
	}
	expect("all-to-all-pairwise", 3, "0>1 1>2 2>0|0>2 1>0 2>1");
	expect("shift:7", 5, "0>2 1>3 2>4 3>0 4>1");
	expect("transpose", 9, "1>3 2>6 3>1 5>7 6>2 7>5");
	expect("transpose(3)", 6, "1>3 2>1 3>4 4>2");
}

static void test_data_pipeline(void **state)
{
	expect("data-pipeline(2)", 6, "0>3 3>0 1>4 4>1 2>5 5>2|0>1 1>2 2>0 3>4 4>5 5>3");
	expect("data-pipeline(3)", 3, "0>1 1>0 1>2 2>1");
	expect("data-pipeline( 1, 2 )", 6, "0>2 2>4 4>0 1>3 3>5 5>1");
}

/* Host h has @slots adjacent ranks, and NIC 10h + r on each rail r but for the NIC @absent. */
static void expect_on_rails(const char *spec, uint32_t nr_hosts, uint32_t slots, uint32_t nr_rails,
			    uint32_t absent, const char *expected)
{
	uint32_t nics[MAX_RANKS];
	struct rails rails = { nr_rails, nics };
	struct pattern_request request = { spec, nr_hosts * slots, BYTES, &rails, true, 0 };
	struct pattern_size size;
	struct flows flows = {};
	char text[512] = "";
	struct error err;
	int len = 0;

	for (uint32_t i = 0; i < request.nr_ranks * nr_rails; i++) {
		nics[i] = i / nr_rails / slots * 10 + i % nr_rails;
		nics[i] = nics[i] == absent ? RAIL_NONE : nics[i];
	}
	assert_int_equal(pattern_place(&flows, &size, &request, &err), 0);
	assert_int_equal(size.nr_flows, flows.n);
	vec_for_each(flow, &flows)
		len += snprintf(text + len, sizeof(text) - len, " %u>%u@%u", flow->src, flow->dst,
				flow->phase);
	assert_string_equal(text + 1, expected);
	vec_free(&flows);
	request.max_flows = size.nr_flows - 1;
	assert_int_equal(pattern_place(&flows, &size, &request, &err), -1);
	assert_null(flows.at);
}

static void test_each_gpu_uses_its_own_nic(void **state)
{
	expect_on_rails("data-pipeline(1,2)", 2, 2, 2, 99, "0>10@0 10>0@0 1>11@0 11>1@0");
	expect_on_rails("data-pipeline(2,2)", 2, 2, 2, 99, "0>10@0 10>0@0 1>11@0 11>1@0");
	expect_on_rails("hierarchical(2)", 2, 2, 2, 99, "0>10@0 1>11@0 10>0@0 11>1@0");
	/* Two GPUs a NIC, and two NICs a GPU. */
	expect_on_rails("shift(4)", 2, 4, 2, 99,
			"0>10@0 0>10@0 1>11@0 1>11@0 10>0@0 10>0@0 11>1@0 11>1@0");
	expect_on_rails("shift(2)", 2, 2, 4, 99,
			"0>10@0 1>11@0 2>12@0 3>13@0 10>0@0 11>1@0 12>2@0 13>3@0");
	/* Between unlike GPUs, the receiver's rail; where that is absent, another. */
	expect_on_rails("shift(1)", 2, 2, 2, 99, "0>10@0 10>0@0");
	expect_on_rails("shift(2)", 2, 2, 2, 11, "0>10@0 0>10@0 10>0@0 10>0@0");
}

static void test_a_group_uses_the_nics_of_all_its_ranks(void **state)
{
	expect_on_rails("ring", 2, 2, 2, 99, "0>10@0 1>11@0 10>0@0 11>1@0");
	expect_on_rails("ring", 2, 1, 2, 99, "0>10@0 1>11@0 10>0@0 11>1@0");
	expect_on_rails("data-pipeline(1,2)", 2, 4, 4, 99,
			"0>10@0 2>12@0 10>0@0 12>2@0 1>11@0 3>13@0 11>1@0 13>3@0");
	expect_on_rails("tree", 2, 2, 2, 99,
			"0>10@0 1>11@0 10>0@0 11>1@0 10>0@0 11>1@0 0>10@0 1>11@0"
			" 10>0@0 11>1@0 0>10@0 1>11@0 0>10@0 1>11@0 10>0@0 11>1@0");
}

static void test_joined_patterns_run_in_turn(void **state)
{
	expect("ring+shift(2)+transpose", 3, "0>1 1>2 2>0|0>2 1>0 2>1");
	expect("transpose(3)+transpose", 6, "1>3 2>1 3>4 4>2|1>2 2>4 3>1 4>3");
}

static void expect_error(const char *spec, uint32_t n, const char *cause)
{
	struct flows flows = {};
	struct error err;

	assert_int_equal(pattern_expand(&flows, spec, n, 1, &err), -1);
	assert_null(flows.at);
	if (!strstr(err.text, cause))
		fail_msg("%s: %s", spec, err.text);
}

static void test_refusals(void **state)
{
	static const char *const shifts[] = {
		"shift",      "shift(",	  "shift()",
		"shift(0)",   "shift(1",  "shift(1)x",
		"shift(1,2)", "shift:-1", "shift:99999999999999999999",
	};

	for (size_t i = 0; i < ARRAY_SIZE(shifts); i++)
		expect_error(shifts[i], 4, "write shift(DISTANCE)");
	expect_error("", 4, "unknown pattern");
	expect_error("rings", 4, "data-pipeline(STAGES[,TENSOR])");
	expect_error("ring(2)", 4, "write ring alone");
	expect_error("ring+", 4, "unknown pattern");
	expect_error("ring", 0, "has 0 ranks");
	expect_error("transpose(4)", 6, "divisor of 6");
	expect_error("data-pipeline(2,2)", 6, "must divide 6");
	expect_error("all-to-all", TOPO_MAX_ENDPOINTS, "limit of 16777216 flows");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_rings),
		cmocka_unit_test(test_double_binary_tree),
		cmocka_unit_test(test_halving_doubling),
		cmocka_unit_test(test_hierarchical),
		cmocka_unit_test(test_exchanges),
		cmocka_unit_test(test_data_pipeline),
		cmocka_unit_test(test_each_gpu_uses_its_own_nic),
		cmocka_unit_test(test_a_group_uses_the_nics_of_all_its_ranks),
		cmocka_unit_test(test_joined_patterns_run_in_turn),
		cmocka_unit_test(test_refusals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
