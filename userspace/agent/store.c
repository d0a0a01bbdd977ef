// SPDX-License-Identifier: GPL-2.0-only
#include "agent/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/device.h"
#include "lib/text.h"
#include "model/roce.h"

#define STORE_VERSION 1
#define STORE_PINS "pins.json"

static char *store_job_path(const struct job *job)
{
	return xasprintf("%s/job.%s.json", job->agent->config.run_dir, job->name);
}

/* In a directory that others may write to, the name could be a link to any file. */
static int store_create(const char *path, const json_t *value)
{
	FILE *file;
	int fd, ret;

	unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0)
		return -1;
	file = fdopen(fd, "w");
	if (!file) {
		close(fd);
		return -1;
	}
	ret = json_dumpf(value, file, JSON_COMPACT);
	return fclose(file) ?: ret;
}

/* Takes @path and @value. */
static void store_write(char *path, json_t *value)
{
	char *draft = xasprintf("%s.new", path);

	if (store_create(draft, value) || rename(draft, path))
		agent_log("cannot write %s: %s; the next agent will not know of it", path,
			  strerror(errno));
	json_decref(value);
	free(draft);
	free(path);
}

static json_t *store_port(const struct slot *slot)
{
	return json_pack("{so so si so*}", "local",
			 addr_json(device_addr(slot->device, &slot->peer)), "peer",
			 addr_json(&slot->peer), "port", slot->port, "joint",
			 slot->joint ? json_true() : NULL);
}

void store_save_job(const struct job *job)
{
	json_t *ports = json_array();

	vec_for_each(slot, &job->slots)
		if (slot->port)
			json_array_append_new(ports, store_port(slot));
	store_write(store_job_path(job), json_pack("{si sO so}", "version", STORE_VERSION, "job",
						   job->spec, "ports", ports));
}

void store_delete_job(const struct job *job)
{
	char *path = store_job_path(job);

	if (unlink(path) && errno != ENOENT)
		agent_log("cannot remove %s: %s", path, strerror(errno));
	free(path);
}

void store_save_pins(const struct agent *agent)
{
	json_t *ports = json_array();

	vec_for_each(device, &agent->devices)
		vec_for_each(pin, &(*device)->pins)
			json_array_append_new(ports,
					      store_port(&(struct slot){ *device, pin->peer,
									 .port = pin->port }));
	store_write(xasprintf("%s/" STORE_PINS, agent->config.run_dir),
		    json_pack("{si so}", "version", STORE_VERSION, "ports", ports));
}

/* Ports of a device that this agent does not serve are left out. */
static int store_read_ports(struct agent *agent, const json_t *list, struct slots *slots,
			    struct error *err)
{
	json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		json_int_t port = json_integer_value(json_object_get(item, "port"));
		struct slot slot = { .port = port,
				     .joint = json_is_true(json_object_get(item, "joint")) };
		struct addr local;

		if (!addr_from_json(&local, json_object_get(item, "local")) ||
		    !addr_from_json(&slot.peer, json_object_get(item, "peer")) ||
		    port < ROCE_PORT_MIN || port > UINT16_MAX)
			return error_set(err, "port %zu is malformed", i + 1);
		slot.device = agent_device(agent, &local);
		if (!slot.device)
			continue;
		tracer_keep(slot.device->tracer, &slot.peer, slot.port);
		*vec_push(slots) = slot;
	}
	return 0;
}

static int store_restore(struct agent *agent, json_t *value, struct error *err)
{
	json_t *spec = json_object_get(value, "job");
	struct slots slots = {};
	struct job *job;
	int ret;

	if (json_integer_value(json_object_get(value, "version")) != STORE_VERSION)
		return error_set(err, "it is not of version %d", STORE_VERSION);
	ret = store_read_ports(agent, json_object_get(value, "ports"), &slots, err);
	if (!ret && spec) {
		job = job_add(agent, spec, err);
		if (job) {
			vec_free(&job->slots);
			job->slots = slots;
			return 0;
		}
		ret = -1;
	}
	vec_for_each(slot, &slots)
		ret = ret ?: device_pin(slot->device, &slot->peer, slot->port, err);
	vec_free(&slots);
	return ret;
}

/* Whoever can write such a file commands the agent, so it must be the agent's own. */
static FILE *store_open(const char *path)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	FILE *file = NULL;
	struct stat st;

	if (fd < 0 || fstat(fd, &st))
		agent_log("ignoring %s: %s", path, strerror(errno));
	else if (!S_ISREG(st.st_mode) || st.st_uid != geteuid() || st.st_mode & (S_IWGRP | S_IWOTH))
		agent_log("ignoring %s: another user may have written it", path);
	else
		file = fdopen(fd, "r");
	if (fd >= 0 && !file)
		close(fd);
	return file;
}

/* A file that cannot be used must not keep the agent from serving the rest. */
static void store_read(struct agent *agent, const char *name)
{
	char *path = xasprintf("%s/%s", agent->config.run_dir, name);
	FILE *file = store_open(path);
	json_error_t problem;
	struct error err;
	json_t *value;

	if (!file)
		goto free_path;
	value = json_loadf(file, 0, &problem);
	fclose(file);
	if (!value)
		agent_log("ignoring %s, line %d: %s", path, problem.line, problem.text);
	else if (store_restore(agent, value, &err))
		agent_log("ignoring %s: %s", path, err.text);
	json_decref(value);
free_path:
	free(path);
}

static int store_owns(const struct dirent *entry)
{
	return !fnmatch("job.*.json", entry->d_name, 0) || !strcmp(entry->d_name, STORE_PINS);
}

int store_load(struct agent *agent, struct error *err)
{
	struct dirent **entries;
	int n = scandir(agent->config.run_dir, &entries, store_owns, alphasort);

	if (n < 0)
		return error_set(err, "cannot read %s: %s; run as root, or give --run-dir",
				 agent->config.run_dir, strerror(errno));
	for (int i = 0; i < n; i++) {
		store_read(agent, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return 0;
}
