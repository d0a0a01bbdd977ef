/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_INGRESS_H
#define ROCEMP_INGRESS_H

struct net;

/* Starts to look at the namespace's incoming packets, until it or the module goes. Sleeps. */
int rocemp_ingress_start(struct net *net);

int rocemp_ingress_init(void);
void rocemp_ingress_exit(void);

#endif
