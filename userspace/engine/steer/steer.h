/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs one device's policy: shows it the paths and the QPs, and has the actuator do as it says. */
#ifndef ROCEMP_ENGINE_STEER_STEER_H
#define ROCEMP_ENGINE_STEER_STEER_H

#include "engine/state/device.h"

/* Fails if there is no such policy, or @ops cannot serve it. A NULL @policy is the default. */
struct steer *steer_new(struct device *device, const struct actuator_ops *ops, const char *policy,
			struct error *err);
void steer_free(struct steer *steer);
/* @changed: a path may have become, or ceased to be, bad. */
void steer_run(struct steer *steer, bool changed);

/* steer_detour.c */
/* What the policy makes of each of @paths; NULL unless they are those that it last saw. */
const struct policy_path *steer_path_views(const struct steer *steer, const struct addr *addr,
					   const struct paths *paths);
bool steer_moves_qps(const struct steer *steer);

/* steer_report.c */
void steer_move_ended(struct steer *steer, const struct move_report *report);
/* Why the policy has the QP where it is, or NULL if it had no part in that. */
json_t *steer_flow_reason(const struct steer *steer, const struct qp_info *qp);
/* Adds to a row of "status" and to its counters. */
void steer_status(const struct steer *steer, json_t *row, json_t *counters);

/* steer_tunable.c */
void steer_tunables(const struct steer *steer, json_t *out);
/* Gives 1 if there is no such tunable. */
int steer_tune(struct steer *steer, const char *name, const char *text, struct error *err);

#endif
