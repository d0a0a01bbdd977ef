/* SPDX-License-Identifier: GPL-2.0-only */
/* What a declared job's leader tells each of its hosts about the job as a whole. */
#ifndef ROCEMP_FORMATS_OUTCOME_RECORD_H
#define ROCEMP_FORMATS_OUTCOME_RECORD_H

#include <jansson.h>

#include "decide/joint.h"

/* NICs, by their numbers in the job. */
struct member_list {
	uint32_t *at;
	size_t n, cap;
};

struct outcome {
	struct error failure; /* empty if there is a plan */
	struct joint_survey survey;
	uint32_t nr_unplanned; /* flows */
	struct member_list unreachable, absent;
	struct sighting failed; /* a pair that could not be traced */
	struct addr off; /* a NIC whose host has one that is switched off; or none */
	struct error why_absent; /* of the first that is */
};

json_t *outcome_pack(const struct outcome *outcome);
/* False, with nothing to free, if it is malformed. */
bool outcome_unpack(json_t *record, uint32_t nr_members, struct outcome *outcome);
void outcome_free(struct outcome *outcome);

json_t *member_list_pack(const struct member_list *list);
/* Adds to @list, and stops at the first item that is malformed. */
bool member_list_unpack(const json_t *items, uint32_t nr_members, struct member_list *list);

#endif
