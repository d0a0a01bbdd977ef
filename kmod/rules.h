/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_RULES_H
#define ROCEMP_RULES_H

#include <linux/in6.h>
#include <linux/rbtree.h>

#include "device.h"

struct rocemp_rule {
	struct rb_node node;
	struct in6_addr peer;
	unsigned int nr_ports;
	u16 ports[];
};

/* These change the device's draft, under rocemp_dev_mutex. */
int rocemp_rules_begin(struct rocemp_dev *dev, u32 owner);
int rocemp_rules_add(struct rocemp_dev *dev, const struct in6_addr *peer, const u16 *ports,
		     unsigned int nr_ports);
void rocemp_rules_discard(struct rocemp_dev *dev);
/* Without a draft, this leaves no rules in force. */
void rocemp_rules_commit(struct rocemp_dev *dev);

/* Under RCU. */
const struct rocemp_rule *rocemp_rules_find(const struct rocemp_dev *dev,
					    const struct in6_addr *peer);
unsigned int rocemp_rules_count(const struct rocemp_dev *dev);

#endif
