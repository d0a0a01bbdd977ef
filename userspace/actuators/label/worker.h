/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ACTUATORS_LABEL_WORKER_H
#define ROCEMP_ACTUATORS_LABEL_WORKER_H

#include "actuators/label/module.h"

/* A request to the module that may wait for a NIC's firmware. */
struct errand {
	/* This runs in the worker's thread, with the worker's own connection. */
	int (*run)(struct module *mod, struct errand *errand);
	/* This runs in the loop afterwards. */
	void (*done)(void *context, const struct errand *errand);
	const struct nic *nic;
	struct qp_info qp;
	uint16_t port;
	uint64_t asked_us, ended_us;
	bool failed;
	struct error err;
};

/* A thread that runs errands in the order in which they were added. */
struct worker;

/* Each done() gets @context. */
struct worker *worker_open(const struct actuator_config *config, void *context, struct error *err);
/* Waits for the errand that is running, and drops the others. No done() is called. */
void worker_close(struct worker *worker);
void worker_add(struct worker *worker, const struct errand *errand);
/* Sets @moving in each QP that has an errand which is not yet done. */
void worker_mark_moving(struct worker *worker, struct qp_info *qps, size_t n);

#endif
