// SPDX-License-Identifier: GPL-2.0-only
#include "model/audit.h"

#include "plan_case.h"

#define NR_RUNS 2000
#define FIRST_PORT 50000

/* A leaf, whose uplink N is taken by port FIRST_PORT + N if it hashes no more than that. */
struct leaf {
	uint32_t nr_uplinks;
	bool hashes_qp, sprays;
	uint32_t flaps_at; /* this one reply, counted from 1, comes from the wrong spine */
	uint32_t loss_percent;
};

static struct addr spine_addr(uint32_t n)
{
	return (struct addr){ { 0xfd, [15] = n + 1 } };
}

static struct paths leaf_paths(const struct leaf *leaf)
{
	struct paths paths = { leaf->nr_uplinks, 3,
			       .hops = xcalloc(3UL * leaf->nr_uplinks, sizeof(*paths.hops)),
			       .ports = xcalloc(leaf->nr_uplinks, sizeof(*paths.ports)) };

	for (uint32_t i = 0; i < paths.n; i++) {
		paths.hops[3 * i + 1] = spine_addr(i);
		paths.ports[i][PORT_ROCE] = FIRST_PORT + i;
	}
	return paths;
}

static enum audit_verdict leaf_audit(const struct leaf *leaf, uint64_t *rng)
{
	struct paths paths = leaf_paths(leaf);
	struct audit *audit = audit_new(&paths, paths_telling_hop(&paths));
	enum audit_verdict verdict;

	for (uint32_t nr_replies = 0; !audit->verdict;) {
		struct search_probe probe;
		uint32_t qpn = audit_next(audit, &probe, rng), way = probe.port - FIRST_PORT;
		struct addr hop;

		assert_int_equal(probe.ttl, 2);
		assert_true(qpn != 1 && qpn < 0xffffff);
		if (rng_below(rng, 100) < leaf->loss_percent) {
			audit_lost(audit, true);
			continue;
		}
		way += ++nr_replies == leaf->flaps_at;
		way += leaf->hashes_qp ? mix64(qpn) % leaf->nr_uplinks : 0;
		way += leaf->sprays ? rng_below(rng, leaf->nr_uplinks) : 0;
		hop = spine_addr(way % leaf->nr_uplinks);
		audit_answer(audit, &hop);
	}
	verdict = audit->verdict;
	audit_free(audit);
	return verdict;
}

static uint32_t count_verdicts(struct leaf leaf, enum audit_verdict verdict)
{
	uint64_t rng = 2;
	uint32_t n = 0;

	for (int run = 0; run < NR_RUNS; run++)
		n += leaf_audit(&leaf, &rng) == verdict;
	return n;
}

static void a_sound_leaf_passes_despite_loss_and_a_flap(void **state)
{
	for (uint32_t at = 0; at < 8; at++)
		assert_int_equal(
			count_verdicts((struct leaf){ 2 + at, .flaps_at = at, .loss_percent = 30 },
				       AUDIT_FIRM),
			NR_RUNS);
}

static void a_hash_of_the_qp_is_named(void **state)
{
	for (uint32_t n = 2; n <= 32; n *= 2)
		assert_in_range(
			count_verdicts((struct leaf){ n, .hashes_qp = true, .loss_percent = 30 },
				       AUDIT_BY_QP),
			NR_RUNS - 1, NR_RUNS);
}

static void spraying_is_told_from_it(void **state)
{
	assert_in_range(count_verdicts((struct leaf){ 2, .sprays = true }, AUDIT_UNSTEADY),
			NR_RUNS - 1, NR_RUNS);
}

static void silence_is_no_pass(void **state)
{
	assert_int_equal(count_verdicts((struct leaf){ 4, .loss_percent = 100 }, AUDIT_SILENT),
			 NR_RUNS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sound_leaf_passes_despite_loss_and_a_flap),
		cmocka_unit_test(a_hash_of_the_qp_is_named),
		cmocka_unit_test(spraying_is_told_from_it),
		cmocka_unit_test(silence_is_no_pass),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
