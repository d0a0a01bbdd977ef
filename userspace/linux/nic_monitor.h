/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the engine's NICs true to the kernel's: their carrier, addresses, GIDs and existence. */
#ifndef ROCEMP_LINUX_NIC_MONITOR_H
#define ROCEMP_LINUX_NIC_MONITOR_H

#include "engine/engine.h"
#include "linux/io.h"

struct nic_monitor {
	const struct engine_config *config;
	struct engine *engine; /* the owner sets it before the loop runs */
	struct nic nics[ENGINE_MAX_DEVICES]; /* as they were last found */
	bool settled[ENGINE_MAX_DEVICES]; /* it is served, and no event has borne on it since */
	sd_event_source *events;
	struct timer timer;
};

/* Finds each of config->devs, or fails. @monitor starts zeroed, and must be closed either way. */
int nic_monitor_open(struct nic_monitor *monitor, struct linux_io *host,
		     const struct engine_config *config, struct error *err);
void nic_monitor_close(struct nic_monitor *monitor);

#endif
