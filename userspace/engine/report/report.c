// SPDX-License-Identifier: GPL-2.0-only
#include "engine/report/report.h"

#include "engine/report/views.h"

const char *request_dev(const struct request *request)
{
	return json_string_value(json_object_get(request->args, "dev"));
}

bool request_wants_device(const struct request *request, const struct device *device)
{
	return !request_dev(request) || !strcmp(request_dev(request), device->nic.name);
}

int request_check_dev(const struct request *request)
{
	bool served = !request_dev(request);

	vec_for_each(device, &request->engine->devices)
		served |= request_wants_device(request, *device);
	if (served)
		return 0;
	return error_set(request->err,
			 "the agent does not serve '%.64s'; 'rocemp status' lists its devices",
			 request_dev(request));
}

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
	{ "topo-show", topo_show, false },
	{},
};

const struct feature report_feature = { .handlers = handlers };
