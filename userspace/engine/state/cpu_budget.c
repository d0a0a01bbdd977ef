// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/state.h"

#define MILLION 1000000
/* The work may run this far ahead of its share, so small tables never wait. */
#define CREDIT_NS (500 * NSEC_PER_MSEC)
/* Peers are forgotten, and QPs taken for idle, if they are not seen for much longer. */
#define MAX_PAUSE_NS (8 * NSEC_PER_SEC)
/* Tasks of one tick share a round, even if there is credit for two. */
#define SAME_TICK_NS NSEC_PER_MSEC

bool budget_begin(struct device *device, enum budget_task task, bool urgent)
{
	struct cpu_budget *budget = &device->budget;
	uint64_t now_ns = device_now_ns(device);
	bool served = budget->served & 1 << task;
	bool affordable = !budget_wait_us(device);

	if ((urgent || affordable) && (served || now_ns - budget->round_ns > SAME_TICK_NS)) {
		budget->round_ns = now_ns;
		budget->served = 0;
		device->listed_us = 0;
	} else if (served) {
		return false;
	}
	budget->served |= 1 << task;
	budget_resume(device);
	return true;
}

void budget_resume(struct device *device)
{
	device->budget.cpu_ns = device->io->ops->cpu_ns(device->io);
}

void budget_end(struct device *device)
{
	struct cpu_budget *budget = &device->budget;
	uint64_t spent_ns = device->io->ops->cpu_ns(device->io) - budget->cpu_ns;
	uint64_t cost_ns = spent_ns * MILLION / device->tunables[TUNABLE_CPU_SHARE_PPM];

	budget->paid_ns = MIN(MAX(budget->paid_ns, budget->round_ns) + cost_ns,
			      budget->round_ns + CREDIT_NS + MAX_PAUSE_NS);
}

uint64_t budget_wait_us(const struct device *device)
{
	uint64_t covered_ns = device_now_ns(device) + CREDIT_NS;

	return (MAX(device->budget.paid_ns, covered_ns) - covered_ns) / NSEC_PER_USEC;
}
