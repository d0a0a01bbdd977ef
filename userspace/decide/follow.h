/* SPDX-License-Identifier: GPL-2.0-only */
/* Where one peer's live QPs belong under its rule. It moves as few of them as it can. */
#ifndef ROCEMP_DECIDE_FOLLOW_H
#define ROCEMP_DECIDE_FOLLOW_H

#include "decide/resolve.h"

enum qp_use {
	QP_IDLE,
	QP_ANSWERS, /* it sends ACKs or credits */
	QP_SENDS,
};

/* What a move is worth. More is greater. */
enum move_urgency {
	MOVE_IF_FREE, /* only in a pause */
	MOVE_IF_LASTING, /* it is worth a retransmission, if the QP never pauses */
	MOVE_NOW, /* its path loses its packets anyway */
};

struct follower {
	uint16_t port;
	enum qp_use use;
	bool movable;

	/* Set by follow_rule(). */
	uint16_t to_port; /* 0 if it stays */
	enum move_reason reason;
	enum move_urgency urgency;
	bool may_be_stalled; /* its path may be dead, so any silence will do for a pause */
};

struct follow_facts {
	const struct resolution *rule;
	const struct paths *paths;
	const struct policy_peer *view; /* of those paths */
	bool nic_is_full; /* it sends at line rate, so nothing holds its QPs up where they are */
};

void follow_rule(const struct follow_facts *facts, struct follower *qps, size_t n);

/*
 * Other jobs' traffic shows as a queue on a path that the plan keeps free. If the path of @qp has
 * had one since @since_ns, this may draw a path of the same set that has had none and that none of
 * the @n QPs sends on. Gives its port, or 0.
 */
uint16_t follow_avoid_strangers(const struct follow_facts *facts, const struct follower *qps,
				size_t n, const struct follower *qp, uint64_t since_ns,
				uint64_t *seed);

#endif
