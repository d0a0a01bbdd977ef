/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_FORMATS_CLUSTER_RECORD_H
#define ROCEMP_FORMATS_CLUSTER_RECORD_H

/* Claims and plans, as agents send them or keep them in etcd. Documentation/internals/protocols.md
 * gives the formats. */

#include <jansson.h>

#include "decide/joint.h"

#define RECORD_VERSION 1
/* Keys, after the prefix. A NIC's two follow RECORD_NICS and its address. */
#define RECORD_LEADER "/leader"
#define RECORD_NICS "/nics/"
#define RECORD_CLAIM "claim"
#define RECORD_PLAN "plan"

#define RECORD_MAX_SIZE (1 << 20)
#define RECORD_FORMAT (JSON_COMPACT | JSON_REAL_PRECISION(12))

bool record_is_current(const json_t *record);
/* Its length as text. */
size_t record_size(const json_t *record);

/* Without @whole, it leaves out what may change unannounced: the rhythm, and movable QPs' paths. */
json_t *record_pack_claim(const struct claim *claim, bool whole);
/* Leaves the NIC's address to the caller. False, with nothing to free, if it is malformed. */
bool record_unpack_claim(json_t *record, struct claim *claim);

/* @revision is that of the claim. */
json_t *record_pack_plan(const struct claim *claim, int64_t revision, const struct joint_nic *nic);
/* That of the claim which it answers; 0 if there is no @record. */
int64_t record_plan_revision(const json_t *record);
/*
 * Gives a place for each QP of @claim, which may be newer than the plan, in an array to be freed.
 * Gives NULL if there is no @record, or it is malformed.
 */
struct joint_place *record_unpack_plan(json_t *record, const struct claim *claim);
/* The place among @paths of the ACKs of the @n-th QP from @peer. Its set, if any, is put in @set.
 */
struct joint_place record_unpack_mirror(json_t *record, const struct addr *peer, uint32_t n,
					const struct paths *paths, struct joint_set *set);

#endif
