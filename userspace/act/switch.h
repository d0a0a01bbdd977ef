/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ACT_SWITCH_H
#define ROCEMP_ACT_SWITCH_H

/* The off switch of what is in the kernel, for use with or without an agent. */

#include "lib/error.h"
#include "model/nic.h"

/* Each gives 1 if it has set the switch, 0 if the device has no such actuator, or -1. */
int label_switch(const struct nic *nic, bool on, struct error *err);
int packet_switch(const struct nic *nic, bool on, struct error *err);

#endif
