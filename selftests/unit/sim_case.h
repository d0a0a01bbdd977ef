/* SPDX-License-Identifier: GPL-2.0-only */
/* What the tests that run in the simulator share. Each test has one simulation at a time. */
#ifndef ROCEMP_SELFTESTS_SIM_CASE_H
#define ROCEMP_SELFTESTS_SIM_CASE_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "model/roce.h"
#include "sim/fault.h"
#include "sim/job.h"

/* What a flow that is alone on its path gets, with 58 bytes of headers. */
#define LINE_RATE (4096.0 / 4154)
#define MAX_PLAN_SECONDS 600

static struct topo topo;
static struct sim *sim;
static struct error err;

#define assert_ok(call)                                      \
	do {                                                 \
		if (call)                                    \
			fail_msg("%s: %s", #call, err.text); \
	} while (0)

#define assert_near(value, wanted, margin)                                           \
	do {                                                                         \
		double got = (value);                                                \
		if (!(fabs(got - (wanted)) <= (margin)))                             \
			fail_msg("%s is %g, not %g", #value, got, (double)(wanted)); \
	} while (0)

/* Runs until @condition holds, and fails if that takes over @seconds. */
#define run_until(condition, seconds)                                                         \
	for (uint64_t limit_ns = sim_now(sim) + SIM_SECONDS(seconds); !(condition); run(0.1)) \
		if (sim_now(sim) > limit_ns)                                                  \
	fail_msg("not within %g s: %s", (double)(seconds), #condition)

#define sim_test(test) cmocka_unit_test_teardown(test, case_end)

static inline int case_end(void **state)
{
	if (sim)
		sim_destroy(sim);
	sim = NULL;
	topo_free(&topo);
	return 0;
}

/* ICMP is not limited, which makes tracing quick. SIM_LOG in the environment shows the logs. */
static inline struct sim_config case_config(void)
{
	struct sim_config config = { SIM_DEFAULTS, .log = getenv("SIM_LOG") ? stderr : NULL };

	config.fabric.icmp_per_host = false;
	return config;
}

static inline void case_begin_with(const char *spec, struct sim_config config)
{
	case_end(NULL);
	assert_ok(topo_parse(&topo, spec, &err));
	config.fabric.topo = &topo;
	assert_ok(fabric_check(&config.fabric, &err));
	sim = sim_create(&config);
}

static inline void case_begin(const char *spec)
{
	case_begin_with(spec, case_config());
}

static inline void run(double seconds)
{
	sim_run(sim, SIM_SECONDS(seconds));
}

static inline __attribute__((format(printf, 1, 2))) void strike(const char *format, ...)
{
	struct fault fault;
	char text[64];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	assert_ok(fault_parse(&fault, text, &topo, &err));
	assert_ok(fault_strike(&fault, sim, &err));
}

static inline struct tuple roce_tuple(uint32_t src, uint32_t dst, uint16_t port)
{
	return (struct tuple){ fabric_addr(&sim->fabric, src), fabric_addr(&sim->fabric, dst), port,
			       ROCE_UDP_PORT, .protocol = IPPROTO_UDP };
}

/* The top switch to which the fabric sends RoCE from @port. */
static inline uint32_t spine_of(uint32_t src, uint32_t dst, uint16_t port)
{
	struct tuple tuple = roce_tuple(src, dst, port);
	struct way way;

	assert_true(fabric_route(&sim->fabric, fabric_host(src), &tuple, &way));
	return sim->fabric.links[way.links[way.n / 2 - 1]].end.number;
}

static inline uint32_t qp_spine(const struct fluid_qp *qp)
{
	return spine_of(qp->ends[QP_SENDER].endpoint, qp->ends[QP_RECEIVER].endpoint,
			qp->ends[QP_SENDER].port);
}

#endif
