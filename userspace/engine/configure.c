// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads and sets tunables. Of a configuration file, only what differs from its last reading is set,
 * so a value that the operator has set since, such as the off switch, survives a reload.
 */
#include "engine/configure.h"

#include "base/number.h"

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

/* Adds a row for the tunable @wanted, or for each if that is NULL. */
static int tunable_get(struct device *device, const char *wanted, json_t *rows, struct error *err)
{
	int ret = device_read(device, err);
	json_t *all = json_copy(device->act_tunables), *value;
	const char *name;

	json_object_set_new(all, "policy", json_string(device->policy->name));
	for (int i = 0; i < NR_TUNABLES; i++)
		json_set_count(all, tunable_infos[i].name, device->tunables[i]);
	if (!ret && wanted && !json_object_get(all, wanted))
		ret = error_set(err, "%s has no tunable '%.64s'; 'rocemp get' lists them",
				device->nic.name, wanted);
	json_object_foreach(all, name, value)
		if (!wanted || !strcmp(wanted, name))
			json_array_append_new(rows, json_pack("{ss ss sO}", "dev", device->nic.name,
							      "name", name, "value", value));
	json_decref(all);
	return ret;
}

static int tunable_set(struct device *device, const char *name, const json_t *value, json_t *rows,
		       struct error *err)
{
	const char *text = json_string_value(value);
	enum tunable i = 0;
	uint64_t number;

	if (!name || !text)
		return error_set(err, "give a name and a value");
	while (i < NR_TUNABLES && strcmp(name, tunable_infos[i].name) != 0)
		i++;
	if (i == NR_TUNABLES)
		return engine_try(device->engine, device_tune, device, name, text, err) ?:
			       tunable_get(device, name, rows, err);
	if (number_parse(&number, text, tunable_infos[i].min, tunable_infos[i].max, name, err))
		return -1;
	device->tunables[i] = number;
	if (i == TUNABLE_CPU_SHARE_PPM)
		device->budget.paid_ns = 0;
	engine_tell(device->engine, device_tuned, device, i);
	return tunable_get(device, name, rows, err);
}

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
	if (device->io->ops->is_switched_off(device->io, &device->nic))
		json_object_del(entries, "enabled");
	return entries;
}

/* The changes borrow from the files. */
static void changes_list(struct changes *changes, struct device *device, const json_t *old_file,
			 const json_t *new_file)
{
	json_t *old = entries_for(old_file, device), *new = entries_for(new_file, device), *entry;
	const char *name;

	json_object_foreach(new, name, entry)
		if (!entry_agrees(entry, json_object_get(old, name), "value"))
			*vec_push(changes) =
				(struct change){ device, entry_get(entry, "name") ?: "",
						 .entry = entry };
	json_object_foreach(old, name, entry)
		if (!json_object_get(new, name))
			*vec_push(changes) =
				(struct change){ device, .name = entry_get(entry, "name") ?: "" };
	json_decref(old);
	json_decref(new);
}

/* Gives the value as text, or NULL. */
static json_t *tunable_read(struct device *device, const char *name, struct error *err)
{
	json_t *rows = json_array(), *text = NULL;

	if (!tunable_get(device, name, rows, err)) {
		json_t *value = json_object_get(json_array_get(rows, 0), "value");

		if (json_is_string(value))
			text = json_incref(value);
		else
			text = json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
	}
	json_decref(rows);
	return text;
}

static int change_make(struct change *change, json_t *rows, struct error *err)
{
	json_t *value = change->entry ? json_object_get(change->entry, "value") :
					json_object_get(change->device->unconfigured, change->name);

	change->before = tunable_read(change->device, change->name, err);
	if (change->before && !tunable_set(change->device, change->name, value, rows, err))
		return 0;
	if (change->entry)
		error_prefix(err, "%s: ", entry_get(change->entry, "place") ?: "");
	return -1;
}

static void change_undo(const struct change *change)
{
	struct error err;

	if (tunable_set(change->device, change->name, change->before, NULL, &err))
		io_log(change->device->io, "cannot set %s back: %s", change->name, err.text);
}

/* Makes all of them, or none, and frees them. */
static int changes_make(struct changes *changes, json_t *rows, struct error *err)
{
	size_t n = 0;
	bool made;

	while (n < changes->n && !change_make(&changes->at[n], rows, err))
		n++;
	made = n == changes->n;
	while (!made && n--)
		change_undo(&changes->at[n]);
	vec_for_each(change, changes) {
		json_t **unconfigured = &change->device->unconfigured;

		*unconfigured = *unconfigured ?: json_object();
		if (made && !json_object_get(*unconfigured, change->name))
			json_object_set(*unconfigured, change->name, change->before);
		json_decref(change->before);
	}
	vec_free(changes);
	return made ? 0 : -1;
}

static int check_devices(const struct engine *engine, const json_t *file, struct error *err)
{
	json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(file, "tunables"), i, entry) {
		const char *dev = entry_get(entry, "dev");
		bool served = !dev || engine->config.finds_devs;

		for (size_t n = 0; !served && n < engine->config.nr_devs; n++)
			served = !strcmp(dev, engine->config.devs[n]);
		if (!served)
			return error_set(err, "%s: the agent does not serve '%.64s'; add it to dev",
					 entry_get(entry, "place") ?: "", dev);
	}
	return 0;
}

int configure_device(struct device *device, struct error *err)
{
	struct changes changes = {};

	changes_list(&changes, device, NULL, device->engine->file);
	return changes_make(&changes, NULL, err);
}

void configure_shares(struct engine *engine, size_t old_nr_devs)
{
	uint64_t old[NR_TUNABLES], new[NR_TUNABLES];

	tunables_reset(old, MAX(old_nr_devs, 1));
	tunables_reset(new, MAX(engine->config.nr_devs, 1));
	vec_for_each(each, &engine->devices) {
		struct device *device = *each;
		json_t *configured = entries_for(engine->file, device);

		for (enum tunable i = 0; i < NR_TUNABLES; i++) {
			if (new[i] == old[i] || device->tunables[i] != old[i] ||
			    json_object_get(configured, tunable_infos[i].name))
				continue;
			device->tunables[i] = new[i];
			engine_tell(engine, device_tuned, device, i);
		}
		json_decref(configured);
	}
}

int configure_engine(struct engine *engine, json_t *file, json_t *rows, struct error *err)
{
	struct changes changes = {};

	if (check_devices(engine, file, err))
		return -1;
	vec_for_each(device, &engine->devices)
		changes_list(&changes, *device, engine->file, file);
	if (changes_make(&changes, rows, err))
		return -1;
	json_decref(engine->file);
	engine->file = json_incref(file);
	return 0;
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

static int handle_reload(struct request *request)
{
	json_t *file = json_object_get(request->args, "file");

	if (options_agree(json_object_get(request->engine->file, "options"),
			  json_object_get(file, "options")))
		return configure_engine(request->engine, file, request->rows, request->err);
	return error_set(request->err, "[agent] has changed, so nothing was reloaded; restart the "
				       "agent, which leaves its plans in force");
}

static int handle_get(struct request *request)
{
	return tunable_get(request->device, request->name, request->rows, request->err);
}

static int handle_set(struct request *request)
{
	return tunable_set(request->device, request->name, json_object_get(request->args, "value"),
			   request->rows, request->err);
}

static const struct handler handlers[] = {
	{ "get", handle_get, true },
	{ "set", handle_set, true },
	{ "reload", handle_reload, false },
	{},
};

const struct feature configure_feature = { .handlers = handlers };
