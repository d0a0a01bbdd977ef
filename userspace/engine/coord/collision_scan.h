/* SPDX-License-Identifier: GPL-2.0-only */
/* The traffic of this host, of the hosts that it talks to, of those that they talk to, and so on.
 */
#ifndef ROCEMP_ENGINE_COORD_COLLISION_SCAN_H
#define ROCEMP_ENGINE_COORD_COLLISION_SCAN_H

#include "linux/agent.h"
#include "linux/stream.h"
#include "base/intern.h"
#include "model/path.h"

#define CENSUS_MAX_HOSTS 16384
#define CENSUS_MAX_PATHS (1U << 21)
#define CENSUS_MAX_FLOWS (1U << 20)

struct census_host {
	struct census *census;
	struct addr addr;
	struct addr via; /* our own address from which it is asked */
	const struct census_host *introducer; /* another host that has a QP to it, or NULL */
	struct stream *stream;
	uint64_t first_asked, due;
	unsigned int failures, refusals;
	bool introducing; /* the next call, or the open one, goes to @introducer */
	bool done;
	const char *absence; /* why its traffic is left out, if it is */
};

struct census_pair {
	uint32_t src, dst;
	struct paths paths;
};

struct census_flow {
	uint32_t pair, path;
};

struct census {
	struct agent *agent;
	sd_event_source *timer;
	struct intern host_ids;
	VEC(struct census_host *) hosts;
	VEC(struct census_pair) pairs;
	VEC(struct census_flow) flows;
	size_t nr_asking, nr_done, nr_paths;
	size_t nr_unplaced; /* flows whose path is not known */
	bool too_large;
};

/* @hosts are addresses to start from, besides our own. */
struct census *census_start(struct agent *agent, const json_t *hosts, struct error *err);
void census_free(struct census *census);

static inline bool census_is_running(const struct census *census)
{
	return census->nr_done < census->hosts.n && !census->too_large;
}

/* census_report.c: the collisions, and what a plan would gain. Gives NULL if it fails. */
json_t *census_report(const struct census *census, struct error *err);

#endif
