/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_PORTS_H
#define ROCEMP_PORTS_H

#include "rules.h"

/*
 * How many of a device's QPs use each port to each peer. The counts are apart from the rules, so
 * that a new table starts from the QPs that exist. Callers serialise, and need not be able to
 * sleep.
 */
struct rocemp_port;

u16 rocemp_port_least_used(const struct rocemp_dev *dev, const struct rocemp_rule *rule);
/* NULL if memory is short. */
struct rocemp_port *rocemp_port_get(const struct rocemp_dev *dev, const struct in6_addr *peer,
				    u16 number);
void rocemp_port_put(struct rocemp_port *port);

#endif
