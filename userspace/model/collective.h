/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_MODEL_COLLECTIVE_H
#define ROCEMP_MODEL_COLLECTIVE_H

/* Names a collective from what one NIC exchanges with its peers. */

#include "model/rhythm.h"

#define COLLECTIVE_MAX_STEPS 64

enum collective_kind {
	COLLECTIVE_UNKNOWN,
	COLLECTIVE_RING,
	COLLECTIVE_TREE,
	COLLECTIVE_HALVING_DOUBLING,
	COLLECTIVE_ALL_TO_ALL,
};

/* A QP that sends data. */
struct collective_flow {
	struct addr peer;
	uint64_t bytes;
	uint32_t step; /* different steps never overlap, and all hosts number them alike */
	uint64_t packets, first_us, last_us; /* as in struct tally */
};

struct collective {
	enum collective_kind kind;
	const char *note; /* why the kind is unknown, or what else it may be; or NULL */
	bool mixed; /* its steps are numbered from 1 by their shapes, which may differ among hosts
		     */
	VEC(struct collective_flow) flows; /* in order of step, then of peer */
	VEC(struct addr) sources; /* the peers that send us data and get none, in order */
};

/* Overwrites @collective. */
void collective_find(struct collective *collective, const struct activity *activity,
		     const struct rhythm *rhythm);
void collective_free(struct collective *collective);
const char *collective_name(enum collective_kind kind);

#endif
