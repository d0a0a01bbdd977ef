// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "engine/report/views.h"

#define STATUS_MAX_QPS 32

static const char *const probe_counter_names[NR_PROBE_COUNTERS] = {
	[PROBES_SENT] = "probes_sent",
	[PROBES_SENT_LARGE] = "probes_sent_large",
	[PROBE_BYTES] = "probe_bytes",
	[PROBES_FAILED] = "probes_failed",
	[PROBES_LOST] = "probes_lost",
	[PROBES_LATE] = "probes_late",
	[PROBES_UNSTAMPED] = "probes_unstamped",
	[REPLIES_GOOD] = "probe_replies",
	[REPLIES_STALE] = "probe_replies_stale",
	[REPLIES_DUPLICATE] = "probe_replies_duplicate",
	[REPLIES_MALFORMED] = "probe_replies_malformed",
};

static const char *const reflect_counter_names[REFLECT_NR_COUNTERS] = {
	[REFLECT_ANSWERED] = "reflect_answered",
	[REFLECT_NOTED] = "reflect_large",
	[REFLECT_NOT_ALLOWED] = "reflect_not_allowed",
	[REFLECT_OVER_SENDER_RATE] = "reflect_over_sender_rate",
	[REFLECT_OVER_RATE] = "reflect_over_rate",
	[REFLECT_NOT_PROBE] = "reflect_not_probe",
	[REFLECT_OTHER_VERSION] = "reflect_other_version",
	[REFLECT_MALFORMED] = "reflect_malformed",
	[REFLECT_OTHER_KEY] = "reflect_other_key",
};

static json_t *status_addresses(const struct nic *nic)
{
	json_t *list = json_array();

	if (!addr_is_none(&nic->addr4))
		json_array_append_new(list, addr_json(&nic->addr4));
	if (!addr_is_none(&nic->addr6))
		json_array_append_new(list, addr_json(&nic->addr6));
	for (unsigned int i = 0; i < nic->nr_gids; i++)
		if (!addr_equal(&nic->gids[i].addr, nic_addr(nic, &nic->gids[i].addr)))
			json_array_append_new(list, addr_json(&nic->gids[i].addr));
	return list;
}

/* Whether a QP that is not steered may be in use, and may have a choice of paths. */
static bool device_misses_qps(const struct device *device)
{
	device_for_each_qp(qp, device)
		if (!qp->info.steered && (!qp->peer->paths.n || peer_has_choice(qp->peer)) &&
		    (!qp->metered.based || meter_is_busy(&qp->metered, io_now(device->io))))
			return true;
	return false;
}

/* Only a QP that is on a port of ours counts as steering: rules alone prove nothing. */
static json_t *status_summary(const struct device *device, bool enabled, size_t nr_steered,
			      size_t nr_qps)
{
	struct error why;

	if (nr_steered && nic_port_source(&device->nic) == PORT_UNKNOWN &&
	    nic_check_driver(&device->nic, &why))
		return json_sprintf("labelled %zu of %zu QPs, but %s", nr_steered, nr_qps,
				    why.text);
	if (nr_steered)
		return json_sprintf("steering %zu of %zu QPs%s", nr_steered, nr_qps,
				    nr_steered < nr_qps && !device_misses_qps(device) ?
					    "; the rest are idle, or have only one path" :
					    "");
	if (device->engine->config.observe)
		return json_sprintf(
			"not steering: it only observes %zu QPs; see 'rocemp collision'", nr_qps);
	if (!enabled)
		return json_string("not steering: switched off; see 'rocemp on'");
	if (device_check_actuator(device, &why))
		return json_sprintf("not steering: %s", why.text);
	if (device->nr_rules)
		return json_string("not steering yet: no QP has taken a planned port");
	if (!addr_is_none(&device->planner.leader) && device_misses_qps(device))
		return json_string("not steering yet: its traffic and paths are being learned");
	if (device->engine->jobs.n)
		return json_string("not steering: no job has a flow from here to steer");
	return json_string("not steering: there is no job; see 'rocemp job help'");
}

static void status_add_qps(json_t *row, const struct device *device)
{
	bool enabled = json_integer_value(json_object_get(device->act_tunables, "enabled"));
	size_t nr_qps = HASH_COUNT(device->qps), nr_steered = 0, nr_movable = 0;
	json_t *list = json_array();

	device_for_each_qp(qp, device) {
		nr_steered += qp->info.steered;
		nr_movable += qp->info.movable;
		if (json_array_size(list) < STATUS_MAX_QPS)
			json_array_append_new(list, flow_qp_json(device, &qp->info));
	}
	json_object_set_new(row, "enabled", json_boolean(enabled));
	json_object_set_new(
		row, "steering",
		json_boolean(nr_steered && nic_port_source(&device->nic) != PORT_UNKNOWN));
	json_object_set_new(row, "summary", status_summary(device, enabled, nr_steered, nr_qps));
	json_set_count(row, "rules", device->nr_rules);
	json_set_count(row, "qps", nr_qps);
	json_set_count(row, "steered_qps", nr_steered);
	json_set_count(row, "movable_qps", nr_movable);
	json_object_set_new(row, "first_qps", list);
}

static void status_add_tracing(json_t *counters, const struct trace_counters *trace)
{
	json_set_count(counters, "trace_probes", trace->probes);
	json_set_count(counters, "trace_replies", trace->replies);
	json_set_count(counters, "trace_strays", trace->stray_replies);
	json_set_count(counters, "trace_relearns", trace->relearns);
}

/* What keeps the policy from doing all that it might, or NULL. */
static json_t *policy_limit(const struct device *device)
{
	if (!device->policy->judge || !device->ops->state)
		return NULL;
	if (!device->act_state.can_hold)
		return json_sprintf("a busy QP moves only off a dead path: %s",
				    device->act_state.why_no_module.text);
	if (*device->why_no_reorder.text)
		return json_sprintf("peers may not spray: %s", device->why_no_reorder.text);
	return NULL;
}

static void status_add_policy(json_t *row, json_t *counters, const struct device *device)
{
	if (device->ops->state)
		json_set_count(row, "drain_time_us", device->act_state.drain_ns / NSEC_PER_USEC);
	json_object_update_new(row, json_pack("{ss so*}", "policy", device->policy->name,
					      "policy_limit", policy_limit(device)));
	if (!addr_is_none(&device->planner.leader)) {
		json_object_set_new(row, "planner", addr_json(&device->planner.leader));
		json_set_count(row, "planner_nics", device->planner.nr_members);
	}
	json_set_count(counters, "moves", device->moves);
	json_set_count(counters, "moves_abandoned", device->moves_abandoned);
	json_set_count(counters, "moves_refused", device->moves_refused);
	json_set_count(counters, "moves_unpaused", device->moves_unpaused);
}

struct coverage {
	size_t peers, paths, probed_paths; /* peers that answer; paths to all, and to those */
};

static struct coverage probing_coverage(const struct device *device)
{
	struct coverage coverage = {};

	device_for_each_peer(peer, device) {
		if (!peer->probed)
			continue;
		coverage.peers += peer->answers;
		coverage.paths += peer->paths.n;
		for (uint32_t i = 0; peer->answers && i < peer->paths.n; i++)
			coverage.probed_paths += !!peer->paths.ports[i][PORT_ECHO];
	}
	return coverage;
}

static json_t *probing_summary(const struct device *device, const struct coverage *coverage)
{
	if (*device->why_no_prober.text)
		return text_json(device->why_no_prober.text);
	if (!device->tunables[TUNABLE_PROBE_ENABLED])
		return json_string("switched off; see 'rocemp set probe_enabled 1'");
	if (!device->nr_probed)
		return json_string("no traced peer beyond this leaf");
	return json_sprintf("%zu of %zu peers answer; %zu of %zu paths are probed", coverage->peers,
			    device->nr_probed, coverage->probed_paths, coverage->paths);
}

static void status_add_probing(json_t *row, json_t *counters, const struct device *device)
{
	uint64_t rate = pace_bits_per_second(&device->pace);
	struct coverage coverage = probing_coverage(device);
	struct link_health link;
	size_t nr_bad = 0;

	for (uint32_t next = 0; health_link_next(device->health, &next, &link);)
		nr_bad += link_is_bad(&link);
	json_set_count(row, "bad_links", nr_bad);
	json_object_set_new(row, "probing", probing_summary(device, &coverage));
	json_set_count(row, "probed_paths", coverage.probed_paths);
	json_object_set_new(row, "measured_mbit",
			    rate ? json_real(round((double)rate / 1e5) / 10) : json_null());
	for (int i = 0; i < NR_PROBE_COUNTERS; i++)
		json_set_count(counters, probe_counter_names[i], device->probe_counters[i]);
}

static void status_add_reflector(json_t *row, json_t *counters, const struct device *device)
{
	struct reflector_state state;

	json_set_count(counters, "reflect_table_full", device->nr_not_allowed);
	if (!device->reflector) {
		json_object_set_new(row, "reflector",
				    json_sprintf("none: %s", device->why_no_reflector.text));
		return;
	}
	device->io->ops->reflector_state(device->reflector, &state);
	json_object_set_new(row, "reflector",
			    state.fallback ? json_sprintf("%s: %s", state.hook,
							  device_why_not_xdp(device, &state)) :
					     json_string(state.hook));
	for (int i = 0; i < REFLECT_NR_COUNTERS; i++)
		json_set_count(counters, reflect_counter_names[i], state.counters[i]);
}

json_t *status_row(const struct device *device)
{
	json_t *counters = json_copy(device->act_counters);
	const struct nic *nic = &device->nic;
	json_t *row = json_pack("{ss ss? so ss ss}", "dev", nic->name, "rdma_dev",
				*nic->rdma_name ? nic->rdma_name : NULL, "addresses",
				status_addresses(nic), "actuator", device->ops->name, "mode",
				device->engine->config.observe ? "observe" : "steer");

	status_add_qps(row, device);
	status_add_tracing(counters, &device->trace_counters);
	status_add_policy(row, counters, device);
	status_add_probing(row, counters, device);
	status_add_reflector(row, counters, device);
	json_object_set_new(row, "counters", counters);
	return row;
}

int status_show(struct request *request)
{
	struct device *device = request->device;

	if (device_list_qps(device, true, request->err) || device_read(device, request->err))
		return -1;
	json_array_append_new(request->rows, status_row(device));
	return 0;
}
