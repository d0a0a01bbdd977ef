/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_PORTS_H
#define ROCEMP_PORTS_H

#include "rules.h"

/*
 * NCCL's connections are one-way, and the receiver's QP sends only clear-to-send messages and ACKs.
 * Each role is dealt a rule's ports by itself, so that such QPs do not use up the senders' turns.
 */
enum rocemp_role {
	ROCEMP_SENDER,
	ROCEMP_RECEIVER,
};

/*
 * The number of a device's QPs of one role that use one port to one peer. The counts are kept apart
 * from the rules, so that a new table starts from the QPs that exist. Callers must serialise these
 * functions, none of which sleeps.
 */
struct rocemp_port;

u16 rocemp_port_least_used(const struct rocemp_dev *dev, const struct rocemp_rule *rule,
			   enum rocemp_role role);
/* Returns NULL if memory is short. */
struct rocemp_port *rocemp_port_get(const struct rocemp_dev *dev, const struct in6_addr *peer,
				    enum rocemp_role role, u16 number);
void rocemp_port_put(struct rocemp_port *port);

#endif
