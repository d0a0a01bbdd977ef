/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps the work that grows with a device's QPs and paths within a share of a core. That work goes
 * in rounds, which share one listing of the QPs. Rounds start on demand until the share is spent.
 */
#ifndef ROCEMP_ENGINE_STATE_CPU_BUDGET_H
#define ROCEMP_ENGINE_STATE_CPU_BUDGET_H

#include "engine/actuator.h"

enum ration_task {
	RATION_REVIEW,
	RATION_STEER,
	RATION_PHASES
};

struct ration {
	uint64_t share_ppm;
	uint64_t paid_ns; /* when the share will have paid for the work so far */
	uint64_t round_ns; /* when the latest round began */
	uint64_t cpu_ns; /* when the task that is running began */
	unsigned int served; /* a bit for each task that has run in this round */
	uint64_t listed_us; /* 0 until the round has listed the QPs */
	struct error failure; /* of the listing; empty if there was none */
	struct qp_list qps;
};

/* The default share is divided among the agent's devices. */
void ration_init(struct ration *ration, size_t nr_devices);
void ration_free(struct ration *ration);

/* Whether the task may run now, as it always may if it is @urgent. If so, call ration_end(). */
bool ration_begin(struct ration *ration, enum ration_task task, bool urgent);
void ration_end(struct ration *ration);
/* The time until the share allows another round. */
uint64_t ration_wait_us(const struct ration *ration);
/* The QPs as of this round. Empty if the actuator fails. */
const struct qp_list *ration_qps(struct ration *ration, struct actuator *act);

void ration_tunables(const struct ration *ration, json_t *out);
/* Gives 1 if there is no such tunable. */
int ration_tune(struct ration *ration, const char *name, const char *text, struct error *err);

#endif
