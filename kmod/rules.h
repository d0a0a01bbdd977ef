/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_RULES_H
#define ROCEMP_RULES_H

#include <linux/in6.h>
#include <linux/rbtree.h>

#include "device.h"

/* One entry of a rule's list of ports. */
struct rocemp_share {
	u16 port;
	u16 position; /* in the list as it was given */
};

struct rocemp_rule {
	struct rb_node node;
	struct in6_addr peer;
	unsigned int nr_shares;
	struct rocemp_share shares[]; /* sorted by port, then by position */
};

/* These need rocemp_dev_mutex. */
int rocemp_rules_begin(struct rocemp_dev *dev, u32 owner);
int rocemp_rules_add(struct rocemp_dev *dev, const struct in6_addr *peer, const u16 *ports,
		     unsigned int nr_ports);
void rocemp_rules_discard(struct rocemp_dev *dev);
/* There must be a draft. With @lease_ms at 0, it never expires. */
void rocemp_rules_commit(struct rocemp_dev *dev, u32 lease_ms);
void rocemp_rules_renew(struct rocemp_dev *dev, u32 lease_ms);
/* Removes both the draft and the table. */
void rocemp_rules_clear(struct rocemp_dev *dev);

/*
 * Call it under RCU. It fails with -ENOENT if the peer has no rule, or -ETIME if that has expired.
 */
const struct rocemp_rule *rocemp_rules_find(const struct rocemp_dev *dev,
					    const struct in6_addr *peer);
unsigned int rocemp_rules_count(const struct rocemp_dev *dev);
u32 rocemp_rules_lease_ms(const struct rocemp_dev *dev);

#endif
