// SPDX-License-Identifier: GPL-2.0-only
/* Writes Prometheus's text format, for node exporter's textfile collector. */
#include "linux/metrics.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/jobs/job.h"
#include "engine/state/request.h"
#include "engine/health/path_monitor.h"
#include "linux/loop.h"
#include "base/text.h"

#define METRICS_GAP (15 * USEC_PER_SEC)
#define MAX_LABELS 4

enum table {
	AGENT,
	DEVICES,
	EVENTS,
	LINKS,
	BAD_LINKS,
	JOBS,
	NR_TABLES
};

/* Each row of the table that has @field gives a sample, labelled with its other fields. */
static const struct metric {
	const char *name, *type;
	enum table table;
	const char *field, *labels[MAX_LABELS + 1];
	const char *help;
} metrics[] = {
	{ "build_info", "gauge", AGENT, "running", { "version" }, "1, with the agent's release." },
	{ "health", "gauge", AGENT, "code", {}, "0 if well, 1 if degraded, 2 if not working." },
	{ "enabled",
	  "gauge",
	  DEVICES,
	  "enabled",
	  { "dev", "mode", "actuator", "policy" },
	  "Whether steering is switched on." },
	{ "qps", "gauge", DEVICES, "qps", { "dev" }, "Queue pairs that the actuator knows of." },
	{ "steered_qps",
	  "gauge",
	  DEVICES,
	  "steered_qps",
	  { "dev" },
	  "Queue pairs on a port that rocemp chose." },
	{ "rules", "gauge", DEVICES, "rules", { "dev" }, "Peers that a plan or a pin covers." },
	{ "events_total",
	  "counter",
	  EVENTS,
	  "count",
	  { "dev", "event" },
	  "The counters of rocemp status." },
	{ "links", "gauge", LINKS, "count", { "dev", "state" }, "Probed links in each state." },
	{ "link_trouble",
	  "gauge",
	  BAD_LINKS,
	  "bad",
	  { "dev", "from", "to", "state" },
	  "1 for each link that is lossy or out of use." },
	{ "job_guarantee",
	  "gauge",
	  JOBS,
	  "guarantee",
	  { "name" },
	  "Whether the job's plan is guaranteed." },
	{ "job_max_link_load",
	  "gauge",
	  JOBS,
	  "max_link_load",
	  { "name" },
	  "Planned flows on the job's busiest link." },
	{ "job_lower_bound",
	  "gauge",
	  JOBS,
	  "lower_bound",
	  { "name" },
	  "The least that any plan could put on that link." },
};

static void tables_add_links(json_t **tables, const struct device *device)
{
	json_int_t counts[HEALTH_SILENT + 1] = {};
	const char *dev = device->nic.name;
	struct link_health link;

	for (uint32_t next = 0; health_link_next(watch_health(device->watch), &next, &link);) {
		counts[link.state]++;
		if (link.state >= HEALTH_LOSSY)
			json_array_append_new(
				tables[BAD_LINKS],
				json_pack("{ss so* so ss sb}", "dev", dev, "from",
					  addr_is_none(&link.key.from) ? NULL :
									 addr_json(&link.key.from),
					  "to", addr_json(&link.key.to), "state",
					  health_state_name(link.state), "bad", true));
	}
	for (enum health_state state = 0; state < ARRAY_SIZE(counts); state++)
		json_array_append_new(tables[LINKS],
				      json_pack("{ss ss sI}", "dev", dev, "state",
						health_state_name(state), "count", counts[state]));
}

/* Some of the counters of "status" can fall. */
static bool is_level(const char *counter)
{
	static const char *const levels[] = { "qps",
					      "rules",
					      "held_bytes",
					      "reflect_table_full",
					      "rules_lease_ms",
					      "reorder_lease_ms" };

	for (size_t i = 0; i < ARRAY_SIZE(levels); i++)
		if (!strcmp(counter, levels[i]))
			return true;
	return false;
}

/* A device whose actuator fails is reported as far as it can be. */
static void tables_add_device(json_t **tables, struct device *device)
{
	struct error ignored;
	json_t *row, *count;
	const char *event;

	status_describe(device, ration_qps(&device->ration, device->act), tables[DEVICES],
			&ignored);
	row = json_array_get(tables[DEVICES], json_array_size(tables[DEVICES]) - 1);
	json_object_foreach(json_object_get(row, "counters"), event, count)
		if (!is_level(event))
			json_array_append_new(tables[EVENTS],
					      json_pack("{ss ss sO}", "dev", device->nic.name,
							"event", event, "count", count));
	if (device->watch)
		tables_add_links(tables, device);
}

static void label_print(FILE *out, const char *name, const char *value)
{
	fprintf(out, "%s=\"", name);
	for (; *value; value++) {
		if (strchr("\\\"\n", *value))
			fputc('\\', out);
		fputc(*value == '\n' ? 'n' : *value, out);
	}
	fputc('"', out);
}

static void metric_print(FILE *out, const struct metric *metric, const json_t *rows)
{
	json_t *row;
	size_t i;

	fprintf(out, "# HELP rocemp_%s %s\n# TYPE rocemp_%s %s\n", metric->name, metric->help,
		metric->name, metric->type);
	json_array_foreach(rows, i, row) {
		const json_t *value = json_object_get(row, metric->field);

		if (!json_is_number(value) && !json_is_boolean(value))
			continue;
		fprintf(out, "rocemp_%s", metric->name);
		for (const char *const *label = metric->labels; *label; label++) {
			fputc(label == metric->labels ? '{' : ',', out);
			label_print(out, *label,
				    json_string_value(json_object_get(row, *label)) ?: "");
		}
		fprintf(out, "%s %.17g\n", *metric->labels ? "}" : "",
			json_is_true(value) ? 1 : json_number_value(value));
	}
}

static void metrics_print(FILE *out, struct agent *agent)
{
	json_t *tables[NR_TABLES], *whole = health_report(agent);

	for (int i = 0; i < NR_TABLES; i++)
		tables[i] = json_array();
	json_object_set_new(whole, "running", json_true());
	json_array_append_new(tables[AGENT], whole);
	vec_for_each(device, &agent->devices)
		tables_add_device(tables, *device);
	vec_for_each(job, &agent->jobs)
		json_array_append_new(tables[JOBS], job_report(*job));
	for (const struct metric *m = metrics; m < metrics + ARRAY_SIZE(metrics); m++)
		metric_print(out, m, tables[m->table]);
	for (int i = 0; i < NR_TABLES; i++)
		json_decref(tables[i]);
}

/* The collector reads only *.prom, and so never the draft. */
static int metrics_write(struct agent *agent, struct error *err)
{
	const char *path = agent->config.metrics_file;
	char *draft = xasprintf("%s.new", path);
	FILE *out;
	int ret;

	unlink(draft);
	out = fopen(draft, "wxe");
	if (out)
		metrics_print(out, agent);
	ret = !out || fclose(out) || rename(draft, path);
	if (ret)
		error_set(err, "cannot write %s: %s; give a --metrics-file in a writable directory",
			  path, strerror(errno));
	free(draft);
	return -ret;
}

static int metrics_tick(sd_event_source *timer, uint64_t usec, void *context)
{
	struct error err;

	if (metrics_write(context, &err))
		agent_log("%s", err.text);
	loop_arm(timer, METRICS_GAP);
	return 0;
}

int metrics_open(struct agent *agent, struct error *err)
{
	if (!agent->config.metrics_file)
		return 0;
	if (metrics_write(agent, err))
		return -1;
	agent->metrics = loop_timer(agent->loop, metrics_tick, agent);
	loop_arm(agent->metrics, METRICS_GAP);
	return 0;
}

void metrics_close(struct agent *agent)
{
	if (agent->metrics)
		unlink(agent->config.metrics_file);
	agent->metrics = sd_event_source_disable_unref(agent->metrics);
}
