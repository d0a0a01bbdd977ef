/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_TRACE_UPLINK_H
#define ROCEMP_LINUX_TRACE_UPLINK_H

#include "base/error.h"
#include "model/nic.h"

/* A source port, and the second switch on its way, which names the uplink of the leaf. */
struct uplink {
	uint16_t port;
	struct addr hop;
};

/* Draws a port at random, and waits to learn its uplink towards @peer. */
int trace_uplink(struct uplink *uplink, const struct nic *nic, const struct addr *peer,
		 struct error *err);

#endif
