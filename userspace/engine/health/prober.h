/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_HEALTH_PROBER_H
#define ROCEMP_ENGINE_HEALTH_PROBER_H

#include "engine/state/state.h"

/* Probes every path from one NIC to its peers, within a budget, and tells the health model. */
struct prober;

struct prober *prober_create(struct device *device);
/* Opens its sockets. If that fails, the rest still works, and peers stay unknown. */
int prober_start(struct prober *prober, struct error *err);
void prober_destroy(struct prober *prober);
/* Takes the device's tunables. */
void prober_configure(struct prober *prober);
/* Probes these paths from now on. With none, it forgets the peer. */
void prober_set_paths(struct prober *prober, struct peer *entry, const struct paths *paths);
/* A busy peer is probed about eight times as often as an idle one. */
void prober_set_busy(struct peer *entry, bool busy);
/* A QP has appeared, and may send before any poll shows it. */
void prober_expect_traffic(struct prober *prober);
/* Reads replies and sends probes. Gives the time to wait before the next call. */
uint64_t prober_run(struct prober *prober, uint64_t now_ns);

#endif
