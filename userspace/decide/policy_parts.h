/* SPDX-License-Identifier: GPL-2.0-only */
/* What the policies are built from. */
#ifndef ROCEMP_DECIDE_POLICY_PARTS_H
#define ROCEMP_DECIDE_POLICY_PARTS_H

#include "decide/policy.h"

/* A path is taken to be in others' use for so many ticks after it had a queue. */
#define QUEUE_MEMORY_TICKS 128

typedef double policy_weigh_t(const struct policy_host *host, const struct policy_path *path);

static inline bool policy_within(const struct policy_host *host, uint64_t then_ns, uint64_t ticks)
{
	return then_ns && host->now_ns - MIN(then_ns, host->now_ns) < ticks * host->tick_ns;
}

/* policy.c */
/* The least delay that counts as a queue. */
uint64_t policy_queue_ns(const struct policy_host *host);
bool policy_flow_is_busy(const struct policy_host *host, const struct policy_flow *flow);

/* policy_choose.c */
/* A path's score, or 0 if it is shunned. */
policy_weigh_t policy_weigh_score;
/* 1, or 0 if it is shunned. */
policy_weigh_t policy_weigh_sound;
/* Gives each path shares in proportion to its weight. */
void policy_share(const struct policy_host *host, const struct policy_peer *peer,
		  policy_weigh_t *weigh, struct offer *offer);
/*
 * Another path for @flow, that is not shunned and has a delay of at most @max_delay_ns. Gives
 * POLICY_NO_PATH if there is none.
 */
int policy_choose(struct policy_host *host, const struct policy_peer *peer,
		  const struct policy_flow *flow, uint64_t max_delay_ns);

/* policy_deal.c: for a peer that reorders. */
void policy_deal(const struct policy_host *host, struct policy_peer *peer, struct offer *offer);
struct verdict policy_judge_dealt(struct policy_host *host, const struct policy_peer *peer,
				  const struct policy_flow *flow);

/* policy_rescue.c */
/* Takes a flow, or its ACKs, off a path that loses packets. */
struct verdict policy_rescue(struct policy_host *host, const struct policy_peer *peer,
			     const struct policy_flow *flow);
/* Takes a flow to the path that its plan or pin names, or else that it had before an outage. */
struct verdict policy_go_home(const struct policy_host *host, const struct policy_peer *peer,
			      const struct policy_flow *flow);

static inline bool policy_flow_may_move(const struct policy_host *host,
					const struct policy_flow *flow)
{
	return !flow->seen.moving && host->now_ns >= flow->rest_until_ns;
}

static inline struct verdict verdict_of(enum move_reason reason, int path, bool at_once)
{
	return (struct verdict){ path == POLICY_NO_PATH ? REASON_NONE : reason, path, at_once };
}

#endif
