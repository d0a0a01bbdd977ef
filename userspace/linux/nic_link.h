/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_NIC_LINK_H
#define ROCEMP_LINUX_NIC_LINK_H

#include "base/error.h"
#include "model/nic.h"

/* Given the index, fills in the name, kind, MTU, carrier, and the bond it is or lies on. */
int nic_read_link(struct nic *nic, struct error *err);

#endif
