/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_VLAN_PRIORITY_H
#define ROCEMP_LINUX_VLAN_PRIORITY_H

#include "model/nic.h"

/* One for each socket. Start from zero. */
struct vlan_priority {
	uint8_t priority;
	uint8_t mapped; /* a bit for each priority that the device has been asked to map */
};

/* Has what @fd sends from now on tagged as the NIC would tag a QP's packets of that priority. */
void vlan_priority_set(struct vlan_priority *state, int fd, const struct nic *nic,
		       uint8_t priority);

#endif
