/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_SESSION_H
#define ROCEMP_ENGINE_COORD_SESSION_H

/* One agent's part in the cluster: its lease, its NICs' records, and its campaign to lead. */

#include "decide/joint.h"
#include "engine/coord/etcd_kv.h"
#include "engine/engine.h"

/* One address of a NIC. All of it is the session's to change. */
struct cluster_nic {
	struct session *session;
	struct claim claim;
	bool too_large; /* for etcd, so the claim is empty */
	json_t *plan; /* the last sound one, which outlasts etcd; or NULL */

	struct etcd_watch watch;
	json_t *digest, *sent; /* of the claim, and as it was last written */
	int64_t revision; /* at which etcd holds what was sent; else 0 */
	bool listed, unsent, writing;
};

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

/* Takes @claim. It is written if it differs in more than paths and rhythm, or with @anyway. */
void nic_claim(struct cluster_nic *nic, struct claim *claim, bool anyway);

#endif
