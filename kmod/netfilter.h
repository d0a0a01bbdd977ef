/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_NETFILTER_H
#define ROCEMP_NETFILTER_H

struct net;

/* Starts to look at the namespace's packets, until it or the module goes. Sleeps. */
int rocemp_netfilter_start(struct net *net);

int rocemp_netfilter_init(void);
void rocemp_netfilter_exit(void);

#endif
