/* SPDX-License-Identifier: GPL-2.0-only */
/* A NIC's side of the exchange with a planner: the claim that it makes, and the plan that it gets.
 */
#ifndef ROCEMP_ENGINE_COORD_CLUSTER_NIC_H
#define ROCEMP_ENGINE_COORD_CLUSTER_NIC_H

#include "formats/cluster_record.h"

struct cluster_nic {
	struct claim claim;
	bool too_large; /* to be sent, so the claim is empty */
	json_t *digest; /* of the claim; NULL until there is one */
	bool unsent;
	int64_t revision; /* under which the planner has what was sent; else 0 */
	json_t *plan; /* the last sound one, which outlasts the planner; or NULL */
};

/* Takes @claim. It is to be sent if it differs in more than paths and rhythm, or with @anyway. */
void cluster_nic_take_claim(struct cluster_nic *nic, struct claim *claim, bool anyway);
/* Borrows @record. Gives false if it is malformed. */
bool cluster_nic_take_plan(struct cluster_nic *nic, json_t *record);
/* Whether it has the plan that answers its claim. */
bool cluster_nic_is_settled(const struct cluster_nic *nic);
void cluster_nic_free(struct cluster_nic *nic);

#endif
