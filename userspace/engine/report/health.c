// SPDX-License-Identifier: GPL-2.0-only
/* Sums the agent up in one state, and lists all that keeps it from being well, worst first. */
#include "engine/coord/cluster.h"
#include "linux/nic_monitor.h"
#include "engine/jobs/job.h"
#include "engine/state/request.h"
#include "engine/health/path_monitor.h"
#include "base/text.h"
#include "base/version.h"
#include "linux/nic.h"

/* The causes are listed in this order. */
enum cause_rank {
	CAUSE_DEVICE,
	CAUSE_DEAD_LINK,
	CAUSE_BAD_LINK,
	CAUSE_OTHER,
	NR_CAUSE_RANKS
};

/* These are exit statuses too. */
enum wellness {
	WELL,
	DEGRADED,
	NOT_WORKING
};

static const char *const wellness_names[] = { "well", "degraded", "not working" };

/* Fails if the device can do nothing for its traffic. */
static int device_check_working(const struct device *device, struct error *why)
{
	if (!device->nic.up)
		return error_set(why, "%s has no carrier", device->nic.name);
	if (nic_check_rdma(&device->nic, why))
		return -1;
	return device->agent->config.observe ? 0 : device_check_steering(device, why);
}

static void causes_add_link(json_t **causes, const struct device *device,
			    const struct link_health *link)
{
	const char *doubt = link->ambiguous ? ", or another on the same paths," : "";
	const char *name = device->nic.name;

	if (link->state == HEALTH_SILENT)
		json_array_append_new(causes[CAUSE_OTHER],
				      json_sprintf("%s: host %s no longer answers probes", name,
						   addr_str(&link->key.to)));
	else if (link->state >= HEALTH_LOSSY)
		json_array_append_new(
			causes[link->state == HEALTH_DEAD ? CAUSE_DEAD_LINK : CAUSE_BAD_LINK],
			json_sprintf("%s: the link to %s%s is %s", name, addr_str(&link->key.to),
				     doubt, health_state_name(link->state)));
	else if (link->speed < 1)
		json_array_append_new(
			causes[CAUSE_BAD_LINK],
			json_sprintf("%s: the link to %s%s runs at %.0f%% of line rate", name,
				     addr_str(&link->key.to), doubt, 100 * link->speed));
}

static void causes_add_device(json_t **causes, const struct device *device)
{
	const struct trace *trace;
	struct link_health link;
	struct error why;

	for (uint32_t next = 0; health_link_next(watch_health(device->watch), &next, &link);)
		causes_add_link(causes, device, &link);
	if (device_check_actuator(device, &why))
		json_array_append_new(causes[CAUSE_OTHER], text_json(why.text));
	for (size_t i = 0; (trace = tracer_nth(device->tracer, i)); i++) {
		if (!trace_check(trace, &why))
			continue;
		json_array_append_new(causes[CAUSE_OTHER],
				      json_sprintf("%s: %s", device->nic.name, why.text));
		break;
	}
}

/* What is wrong with a device or a link is listed already. */
static void causes_add_job(json_t **causes, const struct job *job)
{
	json_t *report = job_report(job), *error = json_object_get(report, "error");
	const char *cause = json_string_value(error);

	if (!cause && job_seeks_guarantee(job))
		cause = json_string_value(json_array_get(json_object_get(report, "doubts"), 0));
	if (cause)
		json_array_append_new(causes[CAUSE_OTHER],
				      json_sprintf("job %s: %s", job->name, cause));
	json_decref(report);
}

json_t *health_report(const struct agent *agent)
{
	json_t *causes[NR_CAUSE_RANKS], *all = json_array();
	const char *trouble = cluster_trouble(agent);
	enum wellness state = NOT_WORKING;
	struct error why;

	for (int rank = 0; rank < NR_CAUSE_RANKS; rank++)
		causes[rank] = json_array();
	for (size_t i = 0; i < agent->config.nr_devs; i++)
		if (follow_absence(agent->follow, i))
			json_array_append_new(causes[CAUSE_DEVICE],
					      text_json(follow_absence(agent->follow, i)));
	vec_for_each(device, &agent->devices) {
		if (device_check_working(*device, &why))
			json_array_append_new(causes[CAUSE_DEVICE], text_json(why.text));
		else
			state = DEGRADED;
		causes_add_device(causes, *device);
	}
	vec_for_each(job, &agent->jobs)
		causes_add_job(causes, *job);
	if (trouble) {
		error_set(&why, "etcd: %s", trouble);
		json_array_append_new(causes[CAUSE_OTHER], text_json(why.text));
	}
	for (int rank = 0; rank < NR_CAUSE_RANKS; rank++) {
		json_array_extend(all, causes[rank]);
		json_decref(causes[rank]);
	}
	if (!json_array_size(all))
		state = WELL;
	return json_pack("{ss si so ss}", "state", wellness_names[state], "code", state, "causes",
			 all, "version", ROCEMP_VERSION);
}

json_t *health_show(const struct request *request)
{
	return health_report(request->agent);
}
