/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps one device's peers probed, and answers their probes. */
#ifndef ROCEMP_ENGINE_HEALTH_PATH_MONITOR_H
#define ROCEMP_ENGINE_HEALTH_PATH_MONITOR_H

#include <jansson.h>

#include "engine/state/device.h"
#include "engine/health/prober.h"
#include "linux/reflector.h"

/* Called after each batch of replies. @changed: a path may have become, or ceased to be, bad. */
typedef void watch_ticked_t(struct device *device, bool changed);

/* Needs the device's actuator. What cannot start is logged and left out. @ticked may be NULL. */
struct watch *watch_open(struct device *device, watch_ticked_t *ticked);
void watch_close(struct watch *watch);

/* Keeps the model's path numbers equal to the tracer's. Call it whenever a trace changes. */
void watch_trace(struct watch *watch, const struct trace *trace);
/* Starts on a new QP's peer without waiting for the next look at the QPs. */
void watch_qp(struct watch *watch, const struct qp_info *qp);

const struct health *watch_health(const struct watch *watch);
const struct probe_pace *watch_pace(const struct watch *watch);
/* PROBE_F_ flags: those that @peer offers us, and those that we offer to all. */
uint8_t watch_peer_flags(const struct watch *watch, const struct addr *peer);
void watch_offer(struct watch *watch, uint8_t flags);

/* watch_report.c */
/* Adds to a row of "status" and to its counters. */
void watch_status(const struct watch *watch, json_t *row, json_t *counters);
/* Adds each link's health to the rows of "link show", and rows for hosts' links that are bad. */
void watch_links(const struct agent *agent, json_t *rows);

/* watch_tunable.c */
void watch_tunables(const struct watch *watch, json_t *out);
/* Gives 1 if there is no such tunable. */
int watch_tune(struct watch *watch, const char *name, const char *text, struct error *err);

#endif
