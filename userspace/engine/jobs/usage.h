/* SPDX-License-Identifier: GPL-2.0-only */
/* What a device's QPs really send, by peer, and whether that is what its jobs have planned. */
#ifndef ROCEMP_ENGINE_JOBS_USAGE_H
#define ROCEMP_ENGINE_JOBS_USAGE_H

#include "engine/state/device.h"
#include "model/meter.h"

/* After each poll of the meter. */
void usage_count(struct device *device, const struct meter *meter);
/* Now and then: sets each job's doubt about its traffic. */
void usage_check_jobs(struct device *device, const struct meter *meter);
void usage_free(struct usage *usage);

/* How many QPs were busy at once when the peer last had any. */
uint32_t usage_busy_qps(const struct device *device, const struct addr *peer);
/* Whether a QP that was there at @then_us has sent data to the peer since, and lately. */
bool usage_predates(const struct device *device, const struct addr *peer, uint64_t then_us);

#endif
