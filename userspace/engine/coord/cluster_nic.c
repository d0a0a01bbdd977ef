// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/cluster_nic.h"

void cluster_nic_take_claim(struct cluster_nic *nic, struct claim *claim, bool anyway)
{
	json_t *whole = record_pack_claim(claim, true), *digest;

	nic->too_large = record_size(whole) > RECORD_MAX_SIZE;
	json_decref(whole);
	if (nic->too_large)
		claim_free(claim);
	claim_free(&nic->claim);
	nic->claim = *claim;
	digest = record_pack_claim(claim, false);
	nic->unsent |= anyway || !json_equal(digest, nic->digest);
	json_decref(nic->digest);
	nic->digest = digest;
}

bool cluster_nic_take_plan(struct cluster_nic *nic, json_t *record)
{
	struct joint_place *places = record_unpack_plan(record, &nic->claim);

	if (!places)
		return false;
	free(places);
	json_incref(record);
	json_decref(nic->plan);
	nic->plan = record;
	return true;
}

bool cluster_nic_is_settled(const struct cluster_nic *nic)
{
	return nic->revision && !nic->unsent && !nic->too_large &&
	       record_plan_revision(nic->plan) == nic->revision;
}

void cluster_nic_free(struct cluster_nic *nic)
{
	claim_free(&nic->claim);
	json_decref(nic->digest);
	json_decref(nic->plan);
	*nic = (struct cluster_nic){};
}
