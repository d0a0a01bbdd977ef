/* SPDX-License-Identifier: GPL-2.0-only */
/* Probes every path from one NIC to its peers, within a budget, and tells the health model. */
#ifndef ROCEMP_ENGINE_HEALTH_PROBER_H
#define ROCEMP_ENGINE_HEALTH_PROBER_H

#include "base/error.h"
#include "base/key.h"
#include "model/nic.h"
#include "model/path.h"
#include "engine/health/probe_log.h"
#include "model/probe_pace.h"

struct prober;

struct prober_config {
	uint32_t share_ppm; /* of the link's rate, for probes and replies together */
	uint32_t max_rate; /* small probes a second, and as many large ones */
	struct health_config health; /* its packet time and patience are measured instead */
};

struct prober *prober_create(const struct nic *nic, const struct key *key,
			     const struct prober_config *config);
/* Opens its sockets. If that fails, the rest still works, and peers stay unknown. */
int prober_start(struct prober *prober, struct error *err);
void prober_destroy(struct prober *prober);
void prober_configure(struct prober *prober, const struct prober_config *config);

/* @links is as for health_peer_set(). No paths: forget the peer. */
void prober_peer_set(struct prober *prober, const struct addr *addr, const struct paths *paths,
		     const struct link_key *links);
/* A busy peer is probed about eight times as often as an idle one. */
void prober_peer_use(struct prober *prober, const struct addr *addr, bool busy,
		     uint8_t traffic_class);
bool prober_peer_answers(const struct prober *prober, const struct addr *addr);
/* The PROBE_F_ flags of its latest reply, or 0 if it does not answer. */
uint8_t prober_peer_flags(const struct prober *prober, const struct addr *addr);

/* Reads replies and sends probes. Gives the time to wait before the next call. */
uint64_t prober_run(struct prober *prober, uint64_t now_ns);

struct health *prober_health(const struct prober *prober);
const struct probe_pace *prober_pace(const struct prober *prober);
/* Indexed by enum probe_counter. */
const uint64_t *prober_counters(const struct prober *prober);

#endif
