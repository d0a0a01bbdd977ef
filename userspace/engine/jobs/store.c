// SPDX-License-Identifier: GPL-2.0-only
#include "engine/jobs/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/state/device.h"
#include "linux/loop.h"
#include "base/text.h"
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
static int store_write(char *path, json_t *value, struct error *err)
{
	char *draft = xasprintf("%s.new", path);
	int ret = 0;

	if (store_create(draft, value) || rename(draft, path)) {
		ret = error_set(
			err, "cannot write %s: %s; give the agent a writable --run-dir with room",
			path, strerror(errno));
		unlink(draft);
	}
	json_decref(value);
	free(draft);
	free(path);
	return ret;
}

static json_t *store_port(const struct device *device, const struct addr *peer, uint16_t port)
{
	return json_pack("{so so si}", "local", addr_json(device_addr(device, peer)), "peer",
			 addr_json(peer), "port", port);
}

static json_t *store_slot(const struct slot *slot)
{
	json_t *item = store_port(slot->device, &slot->peer, slot->place.port);
	json_t *extras = json_array();

	for (uint32_t i = 0; i < slot->place.extras.n; i++)
		json_array_append_new(extras, json_integer(slot->place.extras.at[i]));
	json_object_set_new(item, "extras", extras);
	json_object_set_new(item, "joint", json_boolean(slot->joint));
	json_object_set_new(item, "acks", json_boolean(slot->place.acks));
	json_object_set_new(item, "qp", json_boolean(slot->place.is_qp));
	return item;
}

int store_save_job(const struct job *job, struct error *err)
{
	json_t *ports = json_array();

	vec_for_each(slot, &job->slots)
		if (slot->place.port)
			json_array_append_new(ports, store_slot(slot));
	return store_write(store_job_path(job),
			   json_pack("{si sO so sI}", "version", STORE_VERSION, "job", job->spec,
				     "ports", ports, "added_us", (json_int_t)job->added_at),
			   err);
}

void store_update_job(const struct job *job)
{
	struct error err;

	if (store_save_job(job, &err))
		agent_log("%s", err.text);
}

int store_delete_job(const struct job *job, struct error *err)
{
	char *path = store_job_path(job);
	int ret = 0;

	if (unlink(path) && errno != ENOENT)
		ret = error_set(err, "cannot remove %s: %s; make the run directory writable", path,
				strerror(errno));
	free(path);
	return ret;
}

int store_save_pins(const struct agent *agent, struct error *err)
{
	json_t *ports = json_copy(agent->unserved_pins) ?: json_array();

	vec_for_each(device, &agent->devices)
		vec_for_each(pin, &(*device)->pins)
			json_array_append_new(ports, store_port(*device, &pin->peer, pin->port));
	return store_write(xasprintf("%s/" STORE_PINS, agent->config.run_dir),
			   json_pack("{si so}", "version", STORE_VERSION, "ports", ports), err);
}

static bool port_from_json(uint16_t *port, const json_t *value)
{
	json_int_t number = json_integer_value(value);

	*port = number;
	return number >= ROCE_PORT_MIN && number <= UINT16_MAX;
}

/* The slot has no device if the agent does not serve that just now. */
static bool store_read_slot(struct slot *slot, const struct agent *agent, const json_t *item)
{
	const json_t *extras = json_object_get(item, "extras");
	struct placement *place = &slot->place;
	struct addr local;

	*slot = (struct slot){ .joint = json_is_true(json_object_get(item, "joint")) };
	place->acks = json_is_true(json_object_get(item, "acks"));
	place->is_qp = json_is_true(json_object_get(item, "qp"));
	for (; place->extras.n < json_array_size(extras); place->extras.n++)
		if (place->extras.n == PATH_SET_MAX ||
		    !port_from_json(&place->extras.at[place->extras.n],
				    json_array_get(extras, place->extras.n)))
			return false;
	if (!addr_from_json(&local, json_object_get(item, "local")) ||
	    !addr_from_json(&slot->peer, json_object_get(item, "peer")) ||
	    !port_from_json(&place->port, json_object_get(item, "port")))
		return false;
	slot->device = agent_device(agent, &local);
	return true;
}

static int slot_order(const void *a, const void *b)
{
	const struct slot *const *x = a, *const *y = b;

	return slot_compare(*x, *y) ?: COMPARE(*x, *y);
}

/* Brings the slots of each pair together, in their order. */
static void slots_group(struct slots *slots)
{
	const struct slot **order = xcalloc(slots->n, sizeof(struct slot *));
	struct slots grouped = {};

	for (size_t i = 0; i < slots->n; i++)
		order[i] = &slots->at[i];
	qsort(order, slots->n, sizeof(struct slot *), slot_order);
	for (size_t i = 0; i < slots->n; i++)
		*vec_push(&grouped) = *order[i];
	free(order);
	vec_free(slots);
	*slots = grouped;
}

/* Ports of a device that this agent does not serve go to @unserved, which may be NULL. */
static int store_read_ports(struct agent *agent, const json_t *list, struct slots *slots,
			    json_t *unserved, struct error *err)
{
	json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		struct slot slot;

		if (!store_read_slot(&slot, agent, item)) {
			vec_free(slots);
			return error_set(err, "port %zu is malformed", i + 1);
		}
		if (!slot.device) {
			json_array_append(unserved, item);
			continue;
		}
		tracer_keep(slot.device->tracer, &slot.peer, slot.place.port);
		for (uint32_t n = 0; n < slot.place.extras.n; n++)
			tracer_keep(slot.device->tracer, &slot.peer, slot.place.extras.at[n]);
		*vec_push(slots) = slot;
	}
	slots_group(slots);
	return 0;
}

/* @written_at stands in for the time at which a job was added, if its file does not give that. */
static int store_restore(struct agent *agent, json_t *value, int64_t written_at, struct error *err)
{
	json_t *spec = json_object_get(value, "job");
	struct slots slots = {};
	struct job *job;
	int ret = 0;

	if (json_integer_value(json_object_get(value, "version")) != STORE_VERSION)
		return error_set(err, "it is not of version %d", STORE_VERSION);
	if (store_read_ports(agent, json_object_get(value, "ports"), &slots,
			     spec ? NULL : agent->unserved_pins, err))
		return -1;
	if (spec) {
		job = job_restore(agent, spec, &slots, err);
		if (job)
			job->added_at = json_integer_value(json_object_get(value, "added_us")) ?:
						written_at;
		return job ? 0 : -1;
	}
	vec_for_each(slot, &slots)
		if (!ret && !slot->device->act)
			ret = device_pin(slot->device, &slot->peer, slot->place.port, err);
	vec_free(&slots);
	return ret;
}

/* Whoever can write such a file commands the agent, so it must be the agent's own. */
static FILE *store_open(const char *path, struct stat *st)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	FILE *file = NULL;

	if (fd < 0 || fstat(fd, st))
		agent_log("ignoring %s: %s", path, strerror(errno));
	else if (!S_ISREG(st->st_mode) || st->st_uid != geteuid() ||
		 st->st_mode & (S_IWGRP | S_IWOTH))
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
	struct stat st;
	FILE *file = store_open(path, &st);
	json_error_t problem;
	struct error err;
	json_t *value;

	if (!file)
		goto free_path;
	value = json_loadf(file, 0, &problem);
	fclose(file);
	if (!value)
		agent_log("ignoring %s, line %d: %s", path, problem.line, problem.text);
	else if (store_restore(agent, value, st.st_mtime * (int64_t)USEC_PER_SEC, &err))
		agent_log("ignoring %s: %s", path, err.text);
	json_decref(value);
free_path:
	free(path);
}

static int store_owns(const struct dirent *entry)
{
	return !fnmatch("job.*.json", entry->d_name, 0) || !strcmp(entry->d_name, STORE_PINS);
}

static int job_age_compare(const void *a, const void *b)
{
	const struct job *const *x = a, *const *y = b;

	return COMPARE((*x)->added_at, (*y)->added_at) ?: strcmp((*x)->name, (*y)->name);
}

int store_load(struct agent *agent, struct error *err)
{
	struct dirent **entries;
	int n = scandir(agent->config.run_dir, &entries, store_owns, alphasort);

	if (n < 0)
		return error_set(err, "cannot read %s: %s; run as root, or give --run-dir",
				 agent->config.run_dir, strerror(errno));
	json_decref(agent->unserved_pins);
	agent->unserved_pins = json_array();
	for (int i = 0; i < n; i++) {
		store_read(agent, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	if (agent->jobs.n)
		qsort(agent->jobs.at, agent->jobs.n, sizeof(struct job *), job_age_compare);
	return 0;
}
