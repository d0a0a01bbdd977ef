// SPDX-License-Identifier: GPL-2.0-only
#include "engine/jobs/pins.h"

#include "engine/jobs/store.h"
#include "model/roce.h"

/* Port 0 removes the pin. Gives the port that it had, or 0. */
static uint16_t pin_set(struct engine *engine, const struct pin *wanted)
{
	uint16_t old = 0;
	size_t n = 0;

	vec_for_each(pin, &engine->pins) {
		if (addr_equal(&pin->local, &wanted->local) &&
		    addr_equal(&pin->peer, &wanted->peer))
			old = pin->port;
		else
			engine->pins.at[n++] = *pin;
	}
	engine->pins.n = n;
	if (wanted->port)
		*vec_push(&engine->pins) = *wanted;
	return old;
}

static int pin_change(struct device *device, struct pin pin, struct error *err)
{
	struct engine *engine = device->engine;
	uint16_t old = pin_set(engine, &pin);
	struct error unstored;
	bool stored = false;
	size_t n = 0;

	vec_for_each(other, &engine->pins)
		n += addr_equal(&other->local, device_addr(device, &other->peer));
	if (!old && !pin.port)
		error_set(err, "%s is not pinned on %s; 'rocemp flow show' lists the pins",
			  addr_str(&pin.peer), device->nic.name);
	else if (!old && n > DEVICE_MAX_PINS)
		error_set(err, "%s has reached the limit of %d pins; use a job instead",
			  device->nic.name, DEVICE_MAX_PINS);
	else
		stored = !store_save_pins(engine, err);
	if (stored && !engine_try(engine, device_apply, device, err))
		return 0;
	pin.port = old;
	pin_set(engine, &pin);
	if (stored && store_save_pins(engine, &unstored))
		io_log(engine->io, "%s", unstored.text);
	return -1;
}

int handle_pin(struct request *request)
{
	json_int_t port = json_integer_value(json_object_get(request->args, "port"));
	struct device *device = request->device;
	struct pin pin = { *device_addr(device, &request->peer), request->peer, port };

	if (!addr_is_routable(&pin.peer) || port > UINT16_MAX || (port && port < ROCE_PORT_MIN))
		return error_set(request->err, "give a routable peer, and a port from %d to %d",
				 ROCE_PORT_MIN, UINT16_MAX);
	if (addr_is_none(&pin.local))
		return error_set(request->err, "%s has no address to reach %s from; give --dev",
				 device->nic.name, addr_str(&pin.peer));
	if (engine_may_steer(request->engine, request->err) ||
	    pin_change(device, pin, request->err))
		return -1;
	if (port)
		json_array_append_new(request->rows,
				      json_pack("{ss so sI si}", "dev", device->nic.name, "peer",
						addr_json(&pin.peer), "port", port, "label",
						roce_port_to_label(port)));
	return 0;
}
