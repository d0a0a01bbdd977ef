/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_NETDEV_H
#define ROCEMP_NETDEV_H

int rocemp_netdev_init(void);
void rocemp_netdev_exit(void);

#endif
