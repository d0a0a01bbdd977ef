/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_NETLINK_H
#define ROCEMP_NETLINK_H

struct rocemp_qp;

/* Under RCU. */
void rocemp_netlink_announce(const struct rocemp_qp *qp);

int rocemp_netlink_init(void);
void rocemp_netlink_exit(void);

#endif
