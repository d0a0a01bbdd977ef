/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the engine's NICs true to the kernel's: their carrier, addresses, GIDs and existence. */
#ifndef ROCEMP_LINUX_NIC_MONITOR_H
#define ROCEMP_LINUX_NIC_MONITOR_H

#include <stdio.h>

#include "engine/engine.h"
#include "linux/io.h"

struct monitored_nic {
	char *name; /* the engine borrows it */
	const struct netns *netns;
	struct nic nic; /* as it was last found */
	unsigned int looks_due;
};

struct monitored_netns {
	struct nic_monitor *monitor;
	struct netns *netns;
	sd_event_source *events;
};

struct nic_monitor {
	struct io *io;
	const struct engine_config *config;
	struct engine *engine;
	/* In the engine's order: those that config->devs names, and then those that were found. */
	VEC(struct monitored_nic) nics;
	unsigned int scans_due;
	uint64_t scanned_us;
	uint64_t rdma_stamp;
	size_t nr_left_out;
	VEC(struct monitored_netns *) namespaces; /* our own comes first */
	FILE *mounts; /* it polls as urgent once after each change */
	struct error why_closed; /* the last failure to enter a namespace */
	struct timer timer;
};

/*
 * Describes each of config->devs in @nics, or fails. @monitor starts zeroed, and must be closed
 * either way, after the engine has stopped.
 */
int nic_monitor_open(struct nic_monitor *monitor, struct linux_io *host,
		     const struct engine_config *config, struct nic *nics, struct error *err);
/* With config->finds_devs it adds the RoCE NICs, and fails if there are some but none is served. */
int nic_monitor_start(struct nic_monitor *monitor, struct engine *engine, struct error *err);
void nic_monitor_close(struct nic_monitor *monitor);

#endif
