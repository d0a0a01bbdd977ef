/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Engines in the simulator, with rings for jobs. Traffic is judged by what the switches do to it.
 */
#ifndef ROCEMP_SELFTESTS_ENGINE_CASE_H
#define ROCEMP_SELFTESTS_ENGINE_CASE_H

#include "selftests/unit/sim_case.h"

#define MAX_RINGS 64

/* Each rank sends to the next. */
struct ring {
	struct sim_job job;
	VEC(struct fluid_qp *) qps;
};

static struct ring rings[MAX_RINGS];
static json_t *answer;

#define engine_test(test) cmocka_unit_test_teardown(test, engines_end)

static inline int engines_end(void **state)
{
	for (struct ring *ring = rings; ring < rings + MAX_RINGS; ring++) {
		vec_free(&ring->job.ranks);
		vec_free(&ring->qps);
	}
	json_decref(answer);
	answer = NULL;
	return case_end(state);
}

static inline void engines_start(void)
{
	for (uint32_t host = 0; host < topo_nr_hosts(&topo); host++)
		assert_ok(sim_engine_start(sim_host(sim, host), &err));
}

/* Takes @args. The answer is valid until the next question. */
static inline json_t *ask(uint32_t host, const char *command, json_t *args)
{
	json_decref(answer);
	answer = sim_command(sim_host(sim, host), command, args, &err);
	assert_ok(!answer);
	return answer;
}

static inline void ask_in_vain(uint32_t host, const char *command, json_t *args, const char *why)
{
	assert_null(sim_command(sim_host(sim, host), command, args, &err));
	if (!strstr(err.text, why))
		fail_msg("%s: %s", command, err.text);
}

static inline void tune(uint32_t host, const char *name, const char *value)
{
	ask(host, "set", json_pack("{ss ss}", "name", name, "value", value));
}

static inline json_t *peer_args(uint32_t endpoint)
{
	struct addr addr = fabric_addr(&sim->fabric, endpoint);

	return json_pack("{so}", "peer", addr_json(&addr));
}

/* The field of an object, or of the first in a list. It must be there. */
static inline json_t *field(const json_t *value, const char *key)
{
	json_t *found = json_object_get(json_array_get(value, 0) ?: value, key);

	if (!found)
		fail_msg("no %s in %s", key, json_dumps(value, 0));
	return found;
}

static inline bool field_is(const json_t *value, const char *key, const char *text)
{
	return !strcmp(json_string_value(field(value, key)) ?: "", text);
}

static inline bool field_holds(const json_t *value, const char *key)
{
	const json_t *found = field(value, key);

	return json_is_true(found);
}

static inline size_t count_rows(const json_t *rows, const char *key, const char *text)
{
	size_t n = 0, i;
	json_t *row;

	json_array_foreach(rows, i, row)
		n += field_is(row, key, text);
	return n;
}

/* Empties ring @n, which has no QPs, and names it. */
static inline struct ring *ring_new(size_t n)
{
	snprintf(rings[n].job.name, sizeof(rings[n].job.name), "ring%zu", n);
	rings[n].job.ranks.n = 0;
	return &rings[n];
}

static inline struct ring *ring_from(size_t n, const uint32_t *endpoints, size_t nr_ranks)
{
	struct ring *ring = ring_new(n);

	for (size_t rank = 0; rank < nr_ranks; rank++)
		*vec_push(&ring->job.ranks) = endpoints[rank];
	return ring;
}

#define ring_of(n, ...) \
	ring_from(n, (uint32_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint32_t[]){ __VA_ARGS__ })))

static inline void ring_declare(const struct ring *ring)
{
	assert_ok(sim_job_add(sim, &ring->job, json_pack("{ss}", "pattern", "ring"), &err));
}

static inline void ring_await(const struct ring *ring)
{
	assert_ok(
		sim_job_await(sim, &ring->job, sim_now(sim) + SIM_SECONDS(MAX_PLAN_SECONDS), &err));
}

static inline struct ring *ring_add(struct ring *ring)
{
	ring_declare(ring);
	ring_await(ring);
	return ring;
}

/* What the host of @rank says of the job. It is valid until the next question. */
static inline json_t *ring_show(const struct ring *ring, size_t rank)
{
	json_decref(answer);
	answer = sim_job_show(sim, &ring->job, rank, &err);
	assert_ok(!answer);
	return answer;
}

static inline void ring_stop(struct ring *ring)
{
	while (ring->qps.n)
		sim_qp_close(sim, ring->qps.at[--ring->qps.n]);
}

/* Replaces its QPs with new ones that send without end, @nr_qps from each rank in turn. */
static inline struct ring *ring_start(struct ring *ring, size_t nr_qps)
{
	const uint32_t *ranks = ring->job.ranks.at;
	size_t n = ring->job.ranks.n;

	ring_stop(ring);
	for (size_t i = 0; i < n * nr_qps; i++) {
		struct fluid_qp *qp =
			sim_qp_connect(sim, ranks[i / nr_qps], ranks[(i / nr_qps + 1) % n]);

		*vec_push(&ring->qps) = qp;
		fluid_send(&sim->fluid, qp, INFINITY);
	}
	return ring;
}

/* The slowest flow's share of what it would get alone. A flow is divided evenly over its QPs. */
static inline double ring_share(const struct ring *ring)
{
	double slowest = INFINITY;

	assert_true(ring->qps.n);
	vec_for_each(qp, &ring->qps) {
		double share = fluid_share(&sim->fluid, *qp);

		slowest = MIN(slowest, share);
	}
	return slowest * (double)ring->qps.n / (double)ring->job.ranks.n / LINE_RATE;
}

#define assert_line_rate(ring) assert_near(ring_share(ring), 1, 1e-6)

static inline size_t ring_nr_steered(const struct ring *ring)
{
	size_t n = 0;

	vec_for_each(qp, &ring->qps)
		n += (*qp)->ends[QP_SENDER].steered;
	return n;
}

/* Gives the host that leads the cluster, or -1. */
static inline int find_leader(void)
{
	int leader = -1;

	for (uint32_t host = 0; host < topo_nr_hosts(&topo); host++) {
		if (!sim_host(sim, host)->engine ||
		    !field_holds(ask(host, "cluster-show", NULL), "leading"))
			continue;
		assert_int_equal(leader, -1);
		leader = (int)host;
	}
	return leader;
}

#endif
