// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calls between agents. Each is a TCP connection from a new port, so it takes a path of its own
 * each way. It times out if either is dead; TCP makes up for any lesser loss.
 *
 *	connecting  Its event is the request's arrival, at which the listener answers.
 *	ending      Its event is the reply's arrival, a refusal's, or the timeout.
 */
#include <errno.h>

#include "model/roce.h"
#include "sim/sim.h"

/* Both agents must be woken. */
#define WAKE_NS 100000
#define FIRST_PORT 512
#define NR_PORTS 512

struct listener {
	struct sim_nic *nic;
	struct listen_config config;
};

struct call {
	struct event event;
	struct sim_nic *nic;
	struct call_config config;
	struct way back;
	uint64_t deadline_ns;
	json_t *message; /* the request, and then the result */
	int error;
};

static void sim_call_cancel(struct call *call)
{
	if (!call)
		return;
	event_cancel(&call->nic->host->sim->events, &call->event);
	json_decref(call->message);
	free(call);
}

static void call_end(struct event *event)
{
	struct call *call = container_of(event, struct call, event);

	call->config.ended(call->config.context, call->error ? NULL : call->message, call->error);
	sim_call_cancel(call);
}

bool sim_listener_knows(const struct sim_nic *nic, const struct addr *caller)
{
	return nic->listener->config.knows(nic->listener->config.context, caller);
}

/* Replaces the request with the result. Gives an errno. */
static int call_answer(struct call *call, const struct listener *listener)
{
	struct addr caller = fabric_addr(&call->nic->host->sim->fabric, call->nic->endpoint);
	json_t *request = call->message;
	struct error err;

	if (!listener)
		return ECONNREFUSED;
	if (!sim_listener_knows(listener->nic, &caller) ||
	    sim_json_size(request) > listener->config.max_request)
		return ECONNRESET;
	call->message = listener->config.answer(listener->config.context, &caller, request, &err);
	json_decref(request);
	return 0;
}

static void call_arrive(struct event *event)
{
	struct call *call = container_of(event, struct call, event);
	struct sim *sim = call->nic->host->sim;
	struct sim_nic *to = sim_nic(sim, fabric_endpoint(&sim->fabric, &call->config.host));
	size_t asked = sim_json_size(call->message), size = 0;
	uint64_t at_ns;

	call->error = call_answer(call, to->listener);
	if (!call->error && call->message)
		size = sim_json_size(call->message);
	call->nic->call_bytes += asked + size;
	to->call_bytes += asked + size;
	if (size > call->config.max_reply)
		call->error = EBADMSG;
	at_ns = sim_now(sim) + WAKE_NS + (uint64_t)fabric_delay_ns(&sim->fabric, &call->back, size);
	if (at_ns > call->deadline_ns || !fabric_passes(&sim->fabric, &call->back)) {
		call->error = ENODATA;
		at_ns = call->deadline_ns;
	}
	event->fire = call_end;
	event_set(&sim->events, event, at_ns);
}

/* Gives the time that the handshake and the request take, or 0 if they never get through. */
static uint64_t call_connect(struct call *call)
{
	struct sim_host *host = call->nic->host;
	const struct fabric *fabric = &host->sim->fabric;
	uint32_t from = call->nic->endpoint, to = fabric_endpoint(fabric, &call->config.host);
	const struct tuple out = { fabric_addr(fabric, from), call->config.host,
				   FIRST_PORT + rng_below(&host->rng, NR_PORTS), ROCEMP_PORT,
				   .protocol = IPPROTO_TCP };
	const struct tuple in = { out.dst, out.src, out.dst_port, out.src_port,
				  .protocol = IPPROTO_TCP };
	struct way there;

	if (!fabric_route(fabric, fabric_host(from), &out, &there) ||
	    !fabric_route(fabric, fabric_host(to), &in, &call->back) ||
	    !fabric_passes(fabric, &there) || !fabric_passes(fabric, &call->back))
		return 0;
	return WAKE_NS + (uint64_t)(fabric_delay_ns(fabric, &there, 0) +
				    fabric_delay_ns(fabric, &call->back, 0) +
				    fabric_delay_ns(fabric, &there, sim_json_size(call->message)));
}

static struct call *sim_call_open(struct io *io, const struct call_config *config, json_t *request,
				  int *error)
{
	struct sim *sim = sim_io_host(io)->sim;
	struct call *call = xcalloc(1, sizeof(*call));
	uint64_t took_ns;

	call->nic = sim_io_nic(io, config->nic);
	call->config = *config;
	call->message = request;
	call->deadline_ns = sim_now(sim) + config->timeout * NSEC_PER_USEC;
	took_ns = call_connect(call);
	if (took_ns && sim_now(sim) + took_ns < call->deadline_ns) {
		call->event.fire = call_arrive;
		event_set(&sim->events, &call->event, sim_now(sim) + took_ns);
	} else {
		call->error = ETIMEDOUT;
		call->event.fire = call_end;
		event_set(&sim->events, &call->event, call->deadline_ns);
	}
	return call;
}

static struct listener *sim_listen_open(struct io *io, const struct listen_config *config,
					struct error *err)
{
	struct sim_nic *nic = sim_io_nic(io, config->nic);

	if (nic->listener) {
		error_set(err, "cannot listen on %s: port %d is in use", nic->nic.name,
			  ROCEMP_PORT);
		return NULL;
	}
	nic->listener = xcalloc(1, sizeof(*nic->listener));
	*nic->listener = (struct listener){ nic, *config };
	return nic->listener;
}

static void sim_listen_close(struct listener *listener)
{
	if (listener)
		listener->nic->listener = NULL;
	free(listener);
}

void sim_call_ops(struct io_ops *ops)
{
	ops->call_open = sim_call_open;
	ops->call_cancel = sim_call_cancel;
	ops->listen_open = sim_listen_open;
	ops->listen_close = sim_listen_close;
}
