/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The traffic of this host, of the hosts that it talks to, of those that they talk to, and so on.
 */
#ifndef ROCEMP_ENGINE_STATE_SCAN_H
#define ROCEMP_ENGINE_STATE_SCAN_H

#include "engine/state/state.h"

#define SCAN_MAX_HOSTS 16384
#define SCAN_MAX_PATHS (1U << 21)
#define SCAN_MAX_FLOWS (1U << 20)

struct scan_host {
	struct addr addr;
	const char *absence; /* why its traffic is left out, if it is */
};

struct scan_pair {
	uint32_t src, dst;
	struct paths paths;
};

struct scan_flow {
	uint32_t pair, path;
};

struct collision_scan {
	VEC(struct scan_host *) hosts;
	VEC(struct scan_pair) pairs;
	VEC(struct scan_flow) flows;
	size_t nr_done, nr_paths;
	size_t nr_unplaced; /* flows whose path is not known */
	bool too_large;
};

static inline bool scan_is_running(const struct collision_scan *scan)
{
	return scan->nr_done < scan->hosts.n && !scan->too_large;
}

#endif
