// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/report.h"

#include "engine/report/views.h"

/* It only checks that the device is served. */
static int monitor_begin(struct request *request)
{
	return 0;
}

static const struct handler handlers[] = {
	{ "collision-show", collision_show, false },
	{ "fabric-show", fabric_show, false },
	{ "flow-show", flow_show, true },
	{ "health", health_show, false },
	{ "job-add", job_show_added, false },
	{ "job-show", job_show, false },
	{ "link-show", link_show, false },
	{ "metrics", metrics_show, false },
	{ "monitor", monitor_begin, true },
	{ "path-show", path_show, true },
	{ "phase-export", phase_export, true },
	{ "phase-show", phase_show, true },
	{ "rail-advise", rail_advise, false },
	{ "rail-show", rail_show, false },
	{ "status", status_show, true },
	{},
};

const struct feature report_feature = { .handlers = handlers };
