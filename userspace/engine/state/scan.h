/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What has been gathered from this host, from the hosts that it talks to, from those that they talk
 * to, and so on.
 */
#ifndef ROCEMP_ENGINE_STATE_SCAN_H
#define ROCEMP_ENGINE_STATE_SCAN_H

#include "engine/state/state.h"
#include "model/fabric_map.h"

#define SCAN_MAX_HOSTS 32768
#define SCAN_MAX_PATHS (1U << 21)
#define SCAN_MAX_FLOWS (1U << 20)
#define SCAN_JOB_NAME_MAX 127

struct scan_host {
	struct addr addr;
	const char *absence; /* why it is left out, if it is */
};

struct scan {
	VEC(struct scan_host *) hosts;
	size_t nr_done;
	bool listing; /* etcd has yet to name its hosts */
	struct error unlisted; /* why it did not; empty if it did */
	bool too_large;
};

struct scan_pair {
	uint32_t src, dst;
	struct paths paths;
	uint64_t steps; /* a bit for each in which it sends */
};

struct scan_flow {
	uint32_t pair, path;
};

/* The hosts' traffic. */
struct collision_scan {
	const struct scan *scan;
	VEC(struct scan_pair) pairs;
	VEC(struct scan_flow) flows;
	size_t nr_paths;
	size_t nr_unplaced; /* flows whose path is not known */
};

struct scan_job {
	char name[SCAN_JOB_NAME_MAX + 1];
};

/* What the hosts' probes have found. */
struct fabric_scan {
	const struct scan *scan;
	struct findings findings;
	struct intern jobs; /* of struct scan_job */
	json_t *untraced; /* a line for each NIC that has a dead link which it could never trace */
	size_t nr_partial; /* NICs that have more paths than they told */
	bool mapped;
	struct fabric_map map;
};

static inline bool scan_is_running(const struct scan *scan)
{
	return (scan->nr_done < scan->hosts.n || scan->listing) && !scan->too_large;
}

/* What the client is told while it must ask again. */
json_t *scan_progress(const struct scan *scan);
/* Fails if it has passed a limit. */
int scan_check_size(const struct scan *scan, struct error *err);
/* Adds "hosts", "left_out" and "notes" to a result. */
void scan_describe(const struct scan *scan, json_t *result);

#endif
