// SPDX-License-Identifier: GPL-2.0-only
/*
 * Puts a configuration file's tunables in force. Only what differs from the file's last reading is
 * set, so a value that the operator has set since, such as the off switch, survives a reload.
 */
#include "actuators/switch.h"
#include "engine/state/request.h"

struct change {
	struct device *device;
	const char *name;
	const json_t *entry; /* NULL if the file no longer has it */
	json_t *before;
};

struct changes {
	struct change *at;
	size_t n, cap;
};

static const char *entry_get(const json_t *entry, const char *field)
{
	return json_string_value(json_object_get(entry, field));
}

static bool entry_agrees(const json_t *a, const json_t *b, const char *field)
{
	return json_equal(json_object_get(a, field), json_object_get(b, field));
}

/* Gives the entries that apply to the device, by name. Its own section wins. */
static json_t *entries_for(const json_t *file, const struct device *device)
{
	json_t *entries = json_object(), *entry;
	size_t i;

	json_array_foreach(json_object_get(file, "tunables"), i, entry) {
		const char *dev = entry_get(entry, "dev"), *name = entry_get(entry, "name") ?: "";

		if (dev ? !strcmp(dev, device->nic.name) : !json_object_get(entries, name))
			json_object_set(entries, name, entry);
	}
	/* The file does not undo 'rocemp off'. */
	if (switch_is_off(device->agent->config.run_dir, device->nic.name))
		json_object_del(entries, "enabled");
	return entries;
}

/* Gives the value as text, or NULL. */
static json_t *tunable_read(struct device *device, const char *name, struct error *err)
{
	struct request request = { .agent = device->agent, .name = name, .err = err };
	json_t *rows = json_array(), *text = NULL;

	if (!tunable_get(&request, device, rows)) {
		json_t *value = json_object_get(json_array_get(rows, 0), "value");

		text = json_is_string(value) ?
			       json_incref(value) :
			       json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
	}
	json_decref(rows);
	return text;
}

static int change_write(const struct change *change, json_t *value, json_t *rows, struct error *err)
{
	struct request request = {
		.agent = change->device->agent,
		.args = json_pack("{sO}", "value", value),
		.name = change->name,
		.err = err,
	};
	int ret = tunable_set(&request, change->device, rows);

	json_decref(request.args);
	return ret;
}

static void changes_list(struct changes *changes, struct device *device, json_t *old, json_t *new)
{
	const char *name;
	json_t *entry;

	json_object_foreach(new, name, entry)
		if (!entry_agrees(entry, json_object_get(old, name), "value"))
			*vec_push(changes) =
				(struct change){ device, .name = name, .entry = entry };
	json_object_foreach(old, name, entry)
		if (!json_object_get(new, name))
			*vec_push(changes) = (struct change){ device, .name = name };
}

static int change_make(struct change *change, json_t *rows, struct error *err)
{
	json_t *value = change->entry ? json_object_get(change->entry, "value") :
					json_object_get(change->device->unconfigured, change->name);

	change->before = tunable_read(change->device, change->name, err);
	if (change->before && !change_write(change, value, rows, err))
		return 0;
	return change->entry ? error_prefix(err, "%s: ", entry_get(change->entry, "place") ?: "") :
			       -1;
}

/* Makes all of them, or none. */
static int changes_make(const struct changes *changes, json_t *rows, struct error *err)
{
	struct error ignored;
	size_t n = 0;

	while (n < changes->n && !change_make(&changes->at[n], rows, err))
		n++;
	if (n < changes->n) {
		while (n--)
			change_write(&changes->at[n], changes->at[n].before, rows, &ignored);
		return -1;
	}
	vec_for_each(change, changes) {
		json_t **unconfigured = &change->device->unconfigured;

		*unconfigured = *unconfigured ?: json_object();
		if (!json_object_get(*unconfigured, change->name))
			json_object_set(*unconfigured, change->name, change->before);
	}
	return 0;
}

static int check_devices(const struct agent *agent, const json_t *file, struct error *err)
{
	json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(file, "tunables"), i, entry) {
		const char *dev = entry_get(entry, "dev");
		bool served = !dev;

		for (size_t n = 0; !served && n < agent->config.nr_devs; n++)
			served = !strcmp(dev, agent->config.devs[n]);
		if (!served)
			return error_set(err, "%s: the agent does not serve '%.64s'; add it to dev",
					 entry_get(entry, "place") ?: "", dev);
	}
	return 0;
}

static void changes_free(struct changes *changes)
{
	vec_for_each(change, changes)
		json_decref(change->before);
	vec_free(changes);
}

int configure_device(struct device *device, struct error *err)
{
	json_t *rows = json_array(), *entries = entries_for(device->agent->file, device);
	struct changes changes = {};
	int ret;

	changes_list(&changes, device, NULL, entries);
	ret = changes_make(&changes, rows, err);
	changes_free(&changes);
	json_decref(entries);
	json_decref(rows);
	return ret;
}

json_t *configure_tunables(struct agent *agent, json_t *file, struct error *err)
{
	json_t *rows = json_array(), *tables = json_array();
	struct changes changes = {};

	vec_for_each(device, &agent->devices) {
		json_t *old = entries_for(agent->file, *device), *new = entries_for(file, *device);

		changes_list(&changes, *device, old, new);
		json_array_append_new(tables, old);
		json_array_append_new(tables, new);
	}
	if (check_devices(agent, file, err) || changes_make(&changes, rows, err)) {
		json_decref(rows);
		rows = NULL;
	} else {
		json_decref(agent->file);
		agent->file = json_incref(file);
	}
	changes_free(&changes);
	json_decref(tables);
	return rows;
}

static bool options_agree(const json_t *a, const json_t *b)
{
	json_t *entry;
	size_t i;

	json_array_foreach(a, i, entry)
		if (!entry_agrees(entry, json_array_get(b, i), "name") ||
		    !entry_agrees(entry, json_array_get(b, i), "value"))
			return false;
	return json_array_size(a) == json_array_size(b);
}

json_t *configure_again(const struct request *request)
{
	json_t *file = json_object_get(request->args, "file");

	if (options_agree(json_object_get(request->agent->file, "options"),
			  json_object_get(file, "options")))
		return configure_tunables(request->agent, file, request->err);
	error_set(request->err, "[agent] has changed, so nothing was reloaded; restart the agent, "
				"which leaves its plans in force");
	return NULL;
}
