/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Evens out the flows over a NIC's rails: the members of its bond, or itself and the NICs that it
 * borrows from. A probe's delay leaves out the host's own queue, so this counts flows instead.
 */
#ifndef ROCEMP_DECIDE_POLICY_RAIL_H
#define ROCEMP_DECIDE_POLICY_RAIL_H

#include "decide/policy.h"

#define POLICY_MAX_RAILS 9

struct policy_rails {
	bool bonded; /* otherwise rail 0 is the NIC, and the others are borrowed */
	uint32_t nr_others[POLICY_MAX_RAILS]; /* the caller sets them: active flows of other NICs */

	uint32_t nr_flows[POLICY_MAX_RAILS]; /* active ones of this NIC */
	uint64_t changed_ns; /* when a flow last was, or came to be, on its way elsewhere */
};

/* What one peer's flows have to do with the rails. */
struct rail_peer {
	/* The caller sets these. */
	const struct path_ends *ends; /* for each path, or NULL */
	bool keeps_rail; /* its plan shows that the peer's own link is the limit */

	uint32_t nr_flows[POLICY_MAX_RAILS], nr_to_far[POLICY_MAX_RAILS]; /* active ones */
	uint16_t in_use; /* a bit for each rail that any of its flows is on */
	bool stranded; /* each of the NIC's own paths is worse than a borrowed one */
	bool hurts; /* a flow has lately sent packets again */
};

/*
 * Takes the place of policy_peer_begin(). Only when it is stranded do policies see borrowed paths.
 */
void rail_peer_begin(const struct policy_host *host, const struct policy_rails *rails,
		     struct policy_peer *peer, struct rail_peer *view);
/* After policy_flow_observe(), with the rails' own counts zeroed before the first. */
void rail_flow_observe(const struct policy_host *host, struct policy_rails *rails,
		       struct rail_peer *view, const struct policy_flow *flow);
uint32_t rails_in_use(const struct policy_rails *rails);

/* Whether the peer's flows lose packets on all of the NIC's own paths. */
bool rail_peer_suffers(const struct policy_rails *rails, const struct policy_peer *peer,
		       const struct rail_peer *view);
/* Whether a flow to the peer would gain from leaving @rail for one that has @nr_flows. */
bool rail_is_crowded(const struct policy_host *host, const struct policy_rails *rails,
		     const struct rail_peer *view, unsigned int rail, uint32_t nr_flows);

/* Takes the place of policy_judge(). */
struct verdict rail_judge(const struct policy *policy, struct policy_host *host,
			  struct policy_rails *rails, struct policy_peer *peer,
			  const struct rail_peer *view, struct policy_flow *flow);

#endif
