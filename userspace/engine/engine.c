// SPDX-License-Identifier: GPL-2.0-only
/*
 * Wires the features together, keeps the devices true to the NICs, and hands out commands.
 *
 * A configured device is absent, or served. It is served by opening it, listing it and starting it.
 * A change of carrier is only noted. After any greater change it is closed and served anew.
 */
#include "engine/address.h"
#include "engine/configure.h"
#include "engine/coord/coord.h"
#include "engine/health/path_monitor.h"
#include "engine/jobs/jobs.h"
#include "engine/names/names.h"
#include "engine/paths/paths.h"
#include "engine/report/report.h"
#include "engine/steer/steer.h"

/* The reflector may be part of the actuator's program, so health/ starts after steer/. */
static const struct feature *const features[] = {
	&paths_feature, &names_feature,	 &coord_feature,     &steer_feature,   &health_feature,
	&jobs_feature,	&report_feature, &configure_feature, &address_feature, NULL,
};

static struct device **engine_place(const struct engine *engine, size_t number)
{
	struct device **place = engine->devices.at;

	while (place < engine->devices.at + engine->devices.n && (*place)->number < number)
		place++;
	return place;
}

static struct device *engine_served(const struct engine *engine, size_t number)
{
	vec_for_each(device, &engine->devices)
		if ((*device)->number == number)
			return *device;
	return NULL;
}

/* Jobs, pins and peers know a NIC by its address alone. */
static int check_distinct(const struct nic *nic, const struct nic *other, const char *name,
			  struct error *err)
{
	if (nic->netns == other->netns && nic->ifindex == other->ifindex)
		return error_set(err, "%s is named twice; give each --dev once", name);
	for (unsigned int i = 0; nic->netns != other->netns && i < nic->nr_gids; i++)
		if (addr_equal(&nic->gids[i].addr, nic_addr(other, &nic->gids[i].addr)))
			return error_set(err, "%s has the address %s too; give each NIC its own",
					 other->name, addr_str(&nic->gids[i].addr));
	return 0;
}

static struct device *engine_open_device(struct engine *engine, size_t number,
					 const struct nic *nic, struct error *err)
{
	struct device *device, **place;

	vec_for_each(other, &engine->devices) {
		if (check_distinct(nic, &(*other)->nic, engine->config.devs[number], err))
			return NULL;
	}
	device = device_new(engine, nic, number);
	if (engine_try(engine, device_open, device, err)) {
		device_free(device, true);
		return NULL;
	}
	*vec_push(&engine->devices) = device;
	place = engine_place(engine, number);
	memmove(place + 1, place,
		(engine->devices.at + engine->devices.n - 1 - place) * sizeof(struct device *));
	*place = device;
	engine_tell(engine, device_listed, device, true);
	return device;
}

static int engine_start_device(struct engine *engine, struct device *device, struct error *err)
{
	struct io *io = engine->io;
	struct error why;

	if (engine_try(engine, device_start, device, err))
		return -1;
	device->started = true;
	if (nic_check_rdma(&device->nic, &why) || device_check_actuator(device, &why))
		io_log(io, "%s", why.text);
	if (nic_check_bond(&device->nic, &why))
		io_log(io, "%s", why.text);
	if (io->ops->nic_check_subnet(io, &device->nic, &why))
		io_log(io, "%s", why.text);
	return engine_try(engine, device_apply, device, err);
}

static void engine_close_device(struct engine *engine, struct device *device, bool keep)
{
	struct device **place = engine_place(engine, device->number);

	engine->devices.n--;
	memmove(place, place + 1,
		(engine->devices.at + engine->devices.n - place) * sizeof(struct device *));
	engine_tell(engine, device_listed, device, false);
	device_free(device, keep);
}

void engine_nic_absent(struct engine *engine, size_t n, const char *why, bool renamed)
{
	struct device *device = engine_served(engine, n);

	if (device)
		engine_close_device(engine, device, !renamed);
	if (strcmp(why, engine->absences[n].text) != 0)
		io_log(engine->io, "%s: not served for now: %s", engine->config.devs[n], why);
	error_set(&engine->absences[n], "%s", why);
}

static void device_note(struct device *device, const struct nic *nic)
{
	const struct nic old = device->nic;

	device->nic = *nic;
	if (old.up != nic->up)
		io_log(device->io, "%s: the link is %s", nic->name, nic->up ? "up" : "down");
	for (unsigned int i = 0; i < nic->bond.nr_members; i++)
		if (old.bond.members[i].up != nic->bond.members[i].up)
			io_log(device->io, "%s: member %s is %s", nic->name,
			       nic->bond.members[i].name, nic->bond.members[i].up ? "up" : "down");
	engine_tell(device->engine, device_changed, device, &old);
}

static void engine_log_ready(const struct device *device)
{
	io_log(device->io, "%s: ready%s, with the %s actuator", device->nic.name,
	       device->engine->config.observe ? " to observe" : "", device->ops->name);
}

static void device_log_address(const struct device *device, const struct addr *addr)
{
	if (!addr_is_none(addr) && !addr_equal(addr, device_addr(device, addr)))
		io_log(device->io, "%s: now served at %s", device->nic.name, addr_str(addr));
}

void engine_nic_present(struct engine *engine, size_t n, const struct nic *found)
{
	struct device *device = engine_served(engine, n);
	struct nic nic = *found;
	struct error err;

	address_choose(&nic, engine, device);
	if (device && nic_is_same(&device->nic, &nic)) {
		device_note(device, &nic);
		return;
	}
	if (device) {
		device_log_address(device, &nic.addr4);
		device_log_address(device, &nic.addr6);
		engine_close_device(engine, device, device->nic.ifindex == nic.ifindex);
	}
	device = engine_open_device(engine, n, &nic, &err);
	if (!device || engine_start_device(engine, device, &err) ||
	    configure_device(device, &err)) {
		engine_nic_absent(engine, n, err.text, false);
		return;
	}
	engine_log_ready(device);
	engine->absences[n] = (struct error){};
}

const char *engine_nic_absence(const struct engine *engine, size_t n)
{
	return *engine->absences[n].text ? engine->absences[n].text : NULL;
}

void engine_nic_add(struct engine *engine, const char *name)
{
	size_t n = engine->config.nr_devs++;

	engine->config.devs[n] = name;
	engine->absences = xreallocarray(engine->absences, n + 1, sizeof(*engine->absences));
	error_set(&engine->absences[n], "%s has not been examined yet", name);
	configure_shares(engine, n);
}

void engine_nic_remove(struct engine *engine, size_t n)
{
	struct engine_config *config = &engine->config;
	struct device *device = engine_served(engine, n);

	io_log(engine->io, "%s: no longer served, as it has no RoCE address", config->devs[n]);
	if (device)
		engine_close_device(engine, device, false);
	config->nr_devs--;
	for (size_t i = n; i < config->nr_devs; i++) {
		config->devs[i] = config->devs[i + 1];
		engine->absences[i] = engine->absences[i + 1];
	}
	vec_for_each(later, &engine->devices)
		(*later)->number -= (*later)->number > n;
	configure_shares(engine, config->nr_devs + 1);
}

/* The stored jobs may name another address than the one that the device was opened at. */
static int engine_reopen_device(struct engine *engine, size_t n, struct error *err)
{
	struct device *device = engine->devices.at[n];
	struct nic nic = device->nic;

	address_choose(&nic, engine, device);
	if (nic_is_same(&device->nic, &nic))
		return 0;
	engine_close_device(engine, device, true);
	return engine_open_device(engine, n, &nic, err) ? 0 : -1;
}

static int engine_open(struct engine *engine, const struct nic *nics, struct error *err)
{
	for (size_t i = 0; i < engine->config.nr_devs; i++)
		if (!engine_open_device(engine, i, &nics[i], err))
			return -1;
	if (engine_try(engine, open, engine, err))
		return -1;
	for (size_t i = 0; i < engine->config.nr_devs; i++)
		if (engine_reopen_device(engine, i, err))
			return -1;
	vec_for_each(device, &engine->devices)
		if (engine_start_device(engine, *device, err))
			return -1;
	return configure_engine(engine, engine->config.file, NULL, err);
}

struct engine *engine_start(const struct engine_config *config, struct io *io,
			    const struct nic *nics, struct error *err)
{
	struct engine *engine = xcalloc(1, sizeof(*engine));

	engine->config = *config;
	engine->io = io;
	engine->features = features;
	engine->paths = &traced_paths;
	engine->absences = xcalloc(config->nr_devs, sizeof(*engine->absences));
	if (engine_open(engine, nics, err)) {
		engine_stop(engine);
		return NULL;
	}
	vec_for_each(device, &engine->devices)
		engine_log_ready(*device);
	return engine;
}

void engine_stop(struct engine *engine)
{
	for (size_t i = ARRAY_SIZE(features) - 1; i--;)
		if (features[i]->close)
			features[i]->close(engine);
	engine->io->ops->tasks_drain(engine->io);
	while (engine->devices.n)
		engine_close_device(engine, engine->devices.at[engine->devices.n - 1], true);
	vec_free(&engine->devices);
	vec_free(&engine->pins);
	json_decref(engine->file);
	free(engine->absences);
	free(engine);
}

static int handler_run(const struct handler *handler, struct request *request)
{
	const char *dev = json_string_value(json_object_get(request->args, "dev"));

	if (!handler->each_device)
		return handler->run(request);
	request->device = NULL;
	vec_for_each(device, &request->engine->devices) {
		if (dev && strcmp(dev, (*device)->nic.name) != 0)
			continue;
		request->device = *device;
		if (handler->run(request))
			return -1;
	}
	if (request->device)
		return 0;
	if (!request->engine->config.nr_devs)
		return error_set(request->err, ENGINE_NO_DEVICES);
	if (!dev)
		return error_set(request->err,
				 "all devices are absent; 'rocemp rail show' says why");
	return error_set(request->err,
			 "the agent does not serve '%.64s'; 'rocemp status' lists its devices",
			 dev);
}

static int request_run(struct request *request, const char *command)
{
	bool known = false;

	for (const struct feature *const *feature = features; *feature; feature++) {
		for (const struct handler *h = (*feature)->handlers; h && h->command; h++) {
			if (strcmp(command, h->command) != 0)
				continue;
			known = true;
			if (handler_run(h, request))
				return -1;
		}
	}
	if (known)
		return 0;
	return error_set(request->err,
			 "the agent does not know '%.64s'; restart it from this release", command);
}

json_t *engine_command(struct engine *engine, json_t *args, struct error *err)
{
	struct request request = {
		.engine = engine,
		.args = args,
		.name = json_string_value(json_object_get(args, "name")),
		.rows = json_array(),
		.err = err,
	};
	json_t *result = NULL;

	addr_from_json(&request.peer, json_object_get(args, "peer"));
	engine_tell(engine, refresh, engine);
	if (!request_run(&request, json_string_value(json_object_get(args, "command")) ?: ""))
		result = json_incref(request.result ?: request.rows);
	json_decref(request.result);
	json_decref(request.rows);
	return result;
}

int engine_trace_once(struct trace *trace, struct io *io, const struct nic *nic,
		      const struct addr *peer, int (*wait)(struct io *io, struct error *err),
		      struct error *err)
{
	static const struct feature *const only_paths[] = { &paths_feature, NULL };
	struct engine engine = { .io = io, .features = only_paths, .paths = &traced_paths };
	struct device *device = device_new(&engine, nic, 0);
	const struct trace *running = NULL;
	int ret;

	*trace = (struct trace){};
	if (!paths_open_device(device, false, err))
		running = peer_want(peer_get(device, peer), NEED_FRESH, err);
	ret = running ? 0 : -1;
	while (!ret && running->running)
		ret = wait(io, err);
	if (!ret) {
		*trace = *running;
		paths_copy(&trace->paths, &running->paths);
	}
	device_free(device, false);
	return ret;
}
