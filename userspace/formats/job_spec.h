/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A job as it was declared or learned, and the JSON in which the CLI sends it and the store keeps
 * it.
 */
#ifndef ROCEMP_FORMATS_JOB_SPEC_H
#define ROCEMP_FORMATS_JOB_SPEC_H

#include <jansson.h>

#include "model/claim.h"
#include "model/pattern.h"

#define JOB_MAX_NAME CLAIM_MAX_NAME
#define JOB_MAX_HOSTS 65536
#define JOB_MAX_RANKS (1U << 20)
#define JOB_MAX_FLOWS (1U << 20)
#define JOB_MAX_QPS 65536
#define JOB_PATTERN_BYTES (1U << 30)
/* A learned job is named for its device. No declared job's name has a colon. */
#define JOB_LEARNED_PREFIX "learned:"
#define JOB_LEARNED_PHASES 64

struct job_spec {
	char *name, *scheme;
	char *pattern; /* or NULL */
	uint64_t seed;
	uint32_t qps; /* busy ones a peer; 0 if the operator has not said */
	bool learned; /* from one device's traffic, so no other host knows of it */
	uint32_t nr_ranks, nr_rails;
	struct addr *nics; /* nr_rails for each rank in turn; none where it has none */
	bool has_flows;
	struct flows flows; /* between ranks */
};

/* @scheme is for a job that names none. Leaves nothing to free if it fails. */
int job_spec_unpack(struct job_spec *spec, json_t *json, const char *scheme, struct error *err);
json_t *job_spec_pack(const struct job_spec *spec);
void job_spec_copy(struct job_spec *to, const struct job_spec *from);
/* Sizes that differ by less than @slack, a fraction, count as the same. */
bool job_specs_agree(const struct job_spec *a, const struct job_spec *b, double slack);
/* Equal on all hosts that were given the same job under the same name. It is never negative. */
int64_t job_spec_digest(const struct job_spec *spec);
void job_spec_free(struct job_spec *spec);

int job_check_size(size_t nr_flows, struct error *err);

/* How the agent expands a job's pattern. The command line checks and prints the same flows. */
static inline struct pattern_request job_pattern_request(const char *spec, uint32_t nr_ranks,
							 const struct rails *rails)
{
	return (struct pattern_request){
		.spec = spec,
		.nr_ranks = nr_ranks,
		.bytes = JOB_PATTERN_BYTES,
		.rails = rails,
		.skip_local = true,
		.max_flows = JOB_MAX_FLOWS,
	};
}

#endif
