// SPDX-License-Identifier: GPL-2.0-only
#include "engine/jobs/phases.h"
#include "engine/state/request.h"
#include "engine/steer/steer.h"
#include "engine/health/path_monitor.h"
#include "base/number.h"

int tunable_get(const struct request *request, struct device *device, json_t *rows)
{
	json_t *tunables = json_object(), *value;
	int ret = device->act->ops->tunables(device->act, tunables, request->err);
	const char *name;

	steer_tunables(device->steer, tunables);
	watch_tunables(device->watch, tunables);
	phases_tunables(device->phases, tunables);
	ration_tunables(&device->ration, tunables);
	if (!ret && request->name && !json_object_get(tunables, request->name))
		ret = error_set(request->err, "%s has no tunable '%.64s'; 'rocemp get' lists them",
				device->nic.name, request->name);
	json_object_foreach(tunables, name, value)
		if (!request->name || !strcmp(request->name, name))
			json_array_append_new(rows, json_pack("{ss ss sO}", "dev", device->nic.name,
							      "name", name, "value", value));
	json_decref(tunables);
	return ret;
}

int tunable_set(const struct request *request, struct device *device, json_t *rows)
{
	const char *text = json_string_value(json_object_get(request->args, "value"));
	uint64_t value;
	int ret;

	if (!request->name || !text)
		return error_set(request->err, "give a name and a value");
	ret = steer_tune(device->steer, request->name, text, request->err);
	if (ret > 0)
		ret = watch_tune(device->watch, request->name, text, request->err);
	if (ret > 0)
		ret = phases_tune(device->phases, request->name, text, request->err);
	if (ret > 0)
		ret = ration_tune(&device->ration, request->name, text, request->err);
	if (ret <= 0)
		return ret ?: tunable_get(request, device, rows);
	if (number_parse(&value, text, 0, INT64_MAX, request->name, request->err) ||
	    device->act->ops->tune(device->act, request->name, value, request->err))
		return -1;
	return tunable_get(request, device, rows);
}
