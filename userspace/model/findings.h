/* SPDX-License-Identifier: GPL-2.0-only */
/* What many NICs have found out about their paths, gathered in one place. */
#ifndef ROCEMP_MODEL_FINDINGS_H
#define ROCEMP_MODEL_FINDINGS_H

#include "model/hop_names.h"

/* A NIC's verdict on a link that is not plainly ok. */
struct finding {
	uint32_t path;
	uint32_t hop; /* the link leads to that switch, from 0, or after the last to the peer */
	struct link_health health; /* with no key, and as of time 0 */
};

struct pair_findings {
	uint32_t src, dst;
	struct paths paths;
	uint16_t *marks; /* a set of enum path_mark for each path */
	VEC(uint32_t) flows; /* the path of each QP that sends data */
	VEC(struct finding) findings; /* in order of path */
	VEC(uint32_t) jobs; /* by the gatherer's numbers */
};

struct findings {
	VEC(struct addr) nics;
	VEC(struct pair_findings) pairs; /* those from one NIC follow each other */
	const struct switch_names *file; /* or NULL */
	struct name_table dns;
	struct name_table ports; /* by shared_hop_key() */
};

/*
 * Like hop_key(), for keys that hosts share. Leaves may all answer from one gateway address, so the
 * link out of the first switch goes by the NIC.
 */
static inline struct link_key shared_hop_key(const struct addr *nic, const struct addr *hops,
					     uint32_t hop)
{
	return hop > 1 ? hop_key(hops, hop) : (struct link_key){ *nic, .to = hops[hop] };
}

static inline void pair_findings_free(struct pair_findings *pair)
{
	paths_free(&pair->paths);
	free(pair->marks);
	vec_free(&pair->flows);
	vec_free(&pair->findings);
	vec_free(&pair->jobs);
}

static inline void findings_free(struct findings *findings)
{
	vec_for_each(pair, &findings->pairs)
		pair_findings_free(pair);
	vec_free(&findings->pairs);
	vec_free(&findings->nics);
	name_table_free(&findings->dns);
	name_table_free(&findings->ports);
}

#endif
