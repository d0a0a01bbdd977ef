// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/cpu_budget.h"

#include <time.h>

#include "linux/loop.h"
#include "base/number.h"

#define TUNABLE "cpu_share_ppm"
#define MILLION 1000000
#define AGENT_SHARE_PPM 8000
/* The work may run this far ahead of its share, so small tables never wait. */
#define CREDIT_NS (500 * NSEC_PER_MSEC)
/* Peers are forgotten, and QPs taken for idle, if they are not seen for much longer. */
#define MAX_PAUSE_NS (8 * NSEC_PER_SEC)
/* Tasks of one tick share a round, even if there is credit for two. */
#define SAME_TICK_NS NSEC_PER_MSEC

static uint64_t cpu_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

void ration_init(struct ration *ration, size_t nr_devices)
{
	*ration = (struct ration){ .share_ppm = AGENT_SHARE_PPM / nr_devices };
}

void ration_free(struct ration *ration)
{
	vec_free(&ration->qps);
}

bool ration_begin(struct ration *ration, enum ration_task task, bool urgent)
{
	uint64_t now_ns = loop_now() * NSEC_PER_USEC;
	bool served = ration->served & 1 << task;
	bool affordable = !ration_wait_us(ration);

	if ((urgent || affordable) && (served || now_ns - ration->round_ns > SAME_TICK_NS)) {
		ration->round_ns = now_ns;
		ration->served = 0;
		ration->listed_us = 0;
	} else if (served) {
		return false;
	}
	ration->served |= 1 << task;
	ration->cpu_ns = cpu_now();
	return true;
}

void ration_end(struct ration *ration)
{
	uint64_t cost_ns = (cpu_now() - ration->cpu_ns) * MILLION / ration->share_ppm;

	ration->paid_ns = MIN(MAX(ration->paid_ns, ration->round_ns) + cost_ns,
			      ration->round_ns + CREDIT_NS + MAX_PAUSE_NS);
}

uint64_t ration_wait_us(const struct ration *ration)
{
	uint64_t covered_ns = loop_now() * NSEC_PER_USEC + CREDIT_NS;

	return (MAX(ration->paid_ns, covered_ns) - covered_ns) / NSEC_PER_USEC;
}

const struct qp_list *ration_qps(struct ration *ration, struct actuator *act)
{
	if (ration->listed_us)
		return &ration->qps;
	ration->listed_us = loop_now();
	ration->qps.n = 0;
	ration->failure = (struct error){};
	if (act->ops->list(act, &ration->qps, &ration->failure))
		ration->qps.n = 0;
	return &ration->qps;
}

void ration_tunables(const struct ration *ration, json_t *out)
{
	json_object_set_new(out, TUNABLE, json_integer((json_int_t)ration->share_ppm));
}

int ration_tune(struct ration *ration, const char *name, const char *text, struct error *err)
{
	uint64_t value;

	if (strcmp(name, TUNABLE) != 0)
		return 1;
	if (number_parse(&value, text, 100, MILLION, name, err))
		return -1;
	ration->share_ppm = value;
	ration->paid_ns = 0;
	return 0;
}
