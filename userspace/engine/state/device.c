// SPDX-License-Identifier: GPL-2.0-only
#include "engine/state/device.h"

#include "actuators/switch.h"
#include "engine/paths/alt_nic.h"
#include "engine/coord/cluster.h"
#include "engine/coord/exchange.h"
#include "engine/jobs/job.h"
#include "engine/jobs/phases.h"
#include "engine/steer/propose.h"
#include "engine/steer/steer.h"
#include "engine/jobs/store.h"
#include "engine/jobs/usage.h"
#include "engine/health/path_monitor.h"
#include "linux/loop.h"
#include "linux/host.h"
#include "linux/nic.h"

static const struct actuator_ops *const actuators[] = { &label_actuator, &packet_actuator,
							&verbs_actuator };

static const struct actuator_ops *device_actuator(const struct device *device, struct error *err)
{
	const char *name = device->agent->config.actuator;

	if (!strcmp(name, "auto") && !device->nic.offloaded)
		return &packet_actuator;
	/* If the kernel rejects the module, tracing and probing must go on. */
	if (!strcmp(name, "auto"))
		return host_has_module() ? &label_actuator : &verbs_actuator;
	for (size_t i = 0; i < ARRAY_SIZE(actuators); i++)
		if (!strcmp(name, actuators[i]->name))
			return actuators[i];
	error_set(err, "unknown actuator '%.64s'; choose from auto, label, packet, verbs", name);
	return NULL;
}

int device_check_actuator(const struct device *device, struct error *why)
{
	if (device->act->ops == &label_actuator)
		return nic_check_label(&device->nic, why);
	if (device->act->ops != &verbs_actuator ||
	    strcmp(device->agent->config.actuator, "auto") != 0)
		return 0;
	if (host_has_module())
		error_set(why, "the rocemp module came after the agent; restart the agent");
	else
		host_explain_no_module(why);
	return error_prefix(why, "only programs under 'rocemp run' can be steered on %s, as ",
			    device->nic.name);
}

static void device_traced(void *context, const struct trace *trace, bool moved)
{
	struct device *device = context;

	if (moved)
		agent_log("%s: the paths to %s have changed", device->nic.name,
			  addr_str(&trace->peer));
	borrow_traced(device->borrow, &trace->peer);
	if (!trace->running || trace->stale)
		rules_outdate(device);
	if (!trace->running)
		vec_for_each(job, &device->agent->jobs)
			job_wake(*job);
}

static int device_open(struct device *device, const char *name, struct error *err)
{
	struct tracer_config config = {
		.nic = &device->nic,
		.loop = device->agent->loop,
		.echo = true,
		.changed = device_traced,
		.context = device,
	};
	const struct actuator_ops *ops;

	if (nic_discover(&device->nic, name, err))
		return -1;
	ops = device_actuator(device, err);
	device->steer = ops ? steer_new(device, ops, device->agent->config.policy, err) : NULL;
	if (!device->steer)
		return -1;
	vec_for_each(other, &device->agent->devices)
		if ((*other)->nic.ifindex == device->nic.ifindex)
			return error_set(err, "%s is named twice; give each --dev once", name);
	device->tracer = tracer_open(&config, err);
	return device->tracer ? exchange_open(device, err) : -1;
}

struct device *device_new(struct agent *agent, const char *name, struct error *err)
{
	struct device *device = xcalloc(1, sizeof(*device));

	device->agent = agent;
	ration_init(&device->ration, agent->config.nr_devs);
	device->borrow = borrow_new(device);
	device->usage.peers = device->rules.peers = INTERN_INIT(struct addr);
	device->rules_timer = loop_timer(agent->loop, rules_due, device);
	arc4random_buf(&device->seed, sizeof(device->seed));
	if (!device_open(device, name, err))
		return device;
	device_free(device, true);
	return NULL;
}

static void device_qp_seen(void *context, const struct qp_info *qp)
{
	struct device *device = context;

	if (device->watch)
		watch_qp(device->watch, qp);
	if (device->phases)
		phases_qp_seen(device->phases, qp);
	cluster_wake(device->agent);
}

static void device_move_ended(void *context, const struct move_report *report)
{
	struct device *device = context;

	steer_move_ended(device->steer, report);
}

static bool device_propose(void *context, struct rule *rule)
{
	return propose_rule(context, rule);
}

static uint64_t device_packet_ns(void *context)
{
	const struct device *device = context;

	return pace_packet_ns(watch_pace(device->watch));
}

static void device_log(void *context, const char *text)
{
	const struct device *device = context;

	agent_log("%s: %s", device->nic.name, text);
}

static void device_ticked(struct device *device, bool changed)
{
	steer_run(device->steer, changed);
}

/* A trace must know the ports that an earlier agent gave to QPs. */
static int device_keep_ports(struct device *device, struct error *err)
{
	struct qp_list qps = {};
	int ret = device->act->ops->list(device->act, &qps, err);

	vec_for_each(qp, &qps)
		if (qp->steered)
			tracer_keep(device->tracer, &qp->peer, qp->port);
	vec_free(&qps);
	return ret;
}

int device_start(struct device *device, struct error *err)
{
	struct actuator_config config = {
		.nic = &device->nic,
		.run_dir = device->agent->config.run_dir,
		.loop = device->agent->loop,
		.undo_moves = device->agent->config.observe,
		.qp_seen = device_qp_seen,
		.move_ended = device_move_ended,
		.propose = device->agent->config.observe ? NULL : device_propose,
		.packet_ns = device_packet_ns,
		.log = device_log,
		.context = device,
	};

	device->act = actuator_take_over(device_actuator(device, err), &config, err);
	if (!device->act)
		return -1;
	device->watch = watch_open(device, device_ticked);
	device->phases = phases_open(device);
	if (nic_check_rdma(&device->nic, err) || device_check_actuator(device, err))
		agent_log("%s", err->text);
	if (nic_check_bond(&device->nic, err))
		agent_log("%s", err->text);
	if (nic_check_subnet(&device->nic, err))
		agent_log("%s", err->text);
	return device_keep_ports(device, err) ?: rules_apply(device, err);
}

void device_free(struct device *device, bool keep)
{
	keep = keep && device->nr_rules;
	if (keep)
		agent_log("%s: %zu rules stay in force until their lease ends", device->nic.name,
			  device->nr_rules);
	vec_for_each(other, &device->agent->devices)
		borrow_forget((*other)->borrow, device);
	phases_close(device->phases);
	device->phases = NULL;
	watch_close(device->watch);
	device->watch = NULL;
	if (device->act)
		device->act->ops->close(device->act, keep);
	steer_free(device->steer);
	borrow_free(device->borrow);
	exchange_close(device);
	tracer_close(device->tracer);
	json_decref(device->unconfigured);
	ration_free(&device->ration);
	usage_free(&device->usage);
	rules_free(&device->rules);
	sd_event_source_disable_unref(device->rules_timer);
	vec_free(&device->pins);
	free(device);
}

int device_check_steering(const struct device *device, struct error *why)
{
	json_t *tunables = json_object();
	int ret = device->act->ops->tunables(device->act, tunables, why);

	if (!ret && !json_integer_value(json_object_get(tunables, "enabled")))
		ret = error_set(why, "%s is switched off; see 'rocemp on'", device->nic.name);
	if (!ret && *device->refusal.text)
		ret = error_set(why, "%s", device->refusal.text);
	json_decref(tunables);
	return ret;
}

int trace_check(const struct trace *trace, struct error *why)
{
	if (trace->stale)
		return error_set(why, "the paths to %s have changed, and are being traced again",
				 addr_str(&trace->peer));
	if (paths_are_partial(&trace->paths))
		return error_set(
			why,
			"a switch on the way to %s sends no ICMP time exceeded, so its QPs "
			"are left to ECMP; see 'rocemp doctor %s'",
			addr_str(&trace->peer), addr_str(&trace->peer));
	return 0;
}

void device_copy_paths(const struct device *device, const struct trace *trace, struct paths *paths)
{
	paths_copy(paths, &trace->paths);
	for (uint32_t i = 0; device->watch && i < paths->n; i++)
		paths_set_speed(paths, i,
				health_path(watch_health(device->watch), &trace->peer, i).speed ?:
												  1);
}

void device_speeds_changed(struct device *device)
{
	rules_outdate(device);
	vec_for_each(job, &device->agent->jobs)
		job_wake(*job);
}

struct pin *device_find_pin(const struct device *device, const struct addr *peer)
{
	vec_for_each(pin, &device->pins)
		if (addr_equal(&pin->peer, peer))
			return pin;
	return NULL;
}

static void device_set_pin(struct device *device, const struct addr *peer, uint16_t port)
{
	struct pin *pin = device_find_pin(device, peer) ?: vec_push(&device->pins);

	if (port)
		*pin = (struct pin){ *peer, port };
	else
		*pin = device->pins.at[--device->pins.n];
}

int device_pin(struct device *device, const struct addr *peer, uint16_t port, struct error *err)
{
	const struct pin *pin = device_find_pin(device, peer);
	uint16_t old = pin ? pin->port : 0;
	struct error unstored;

	if (agent_may_steer(device->agent, err))
		return -1;
	if (!pin && !port)
		return error_set(err, "%s is not pinned on %s; 'rocemp flow show' lists the pins",
				 addr_str(peer), device->nic.name);
	if (!pin && device->pins.n == DEVICE_MAX_PINS)
		return error_set(err, "%s has reached the limit of %d pins; use a job instead",
				 device->nic.name, DEVICE_MAX_PINS);
	device_set_pin(device, peer, port);
	/* Until it has started, pins come from the store. */
	if (!device->act)
		return 0;
	if (store_save_pins(device->agent, err)) {
		device_set_pin(device, peer, old);
		return -1;
	}
	if (!rules_apply(device, err))
		return 0;
	device_set_pin(device, peer, old);
	if (store_save_pins(device->agent, &unstored))
		agent_log("%s", unstored.text);
	return -1;
}
