// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/collision_scan.h"
#include "engine/state/request.h"

/* The client asks again until it is no longer running. A newer census takes its place. */
json_t *collision_show(const struct request *request)
{
	struct agent *agent = request->agent;

	if (json_is_true(json_object_get(request->args, "fresh")) || !agent->census) {
		census_free(agent->census);
		agent->census =
			census_start(agent, json_object_get(request->args, "hosts"), request->err);
	}
	if (!agent->census)
		return NULL;
	if (census_is_running(agent->census))
		return json_pack("{sb sI sI}", "running", true, "hosts",
				 (json_int_t)agent->census->hosts.n, "hosts_done",
				 (json_int_t)agent->census->nr_done);
	return census_report(agent->census, request->err);
}
