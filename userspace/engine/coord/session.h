/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_SESSION_H
#define ROCEMP_ENGINE_COORD_SESSION_H

/* One agent's part in the cluster: its lease, its NICs' records, and its campaign to lead. */

#include "engine/coord/cluster_nic.h"
#include "engine/coord/etcd_kv.h"
#include "engine/engine.h"

/* Called when a plan has come. */
typedef void session_planned_t(void *context);

/* The agent goes by the first of @addrs. */
struct session *session_open(const struct cluster_config *config, struct io *io,
			     const struct addr *addrs, size_t nr_addrs, session_planned_t *planned,
			     void *context, struct error *err);
/* Its records stay until the lease expires, so that the next agent can take them over. */
void session_close(struct session *session);
struct cluster_nic *session_nic(struct session *session, size_t nic);

/* Why no plan can be expected just now, or NULL. */
const char *session_trouble(const struct session *session);
bool session_is_connected(const struct session *session);
/* Whether each NIC has the plan that answers its claim. */
bool session_settled(const struct session *session);
json_t *session_report(const struct session *session);

/* Writes the claims that have changed. */
void session_wake(struct session *session);

#endif
