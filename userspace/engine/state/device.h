/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_STATE_DEVICE_H
#define ROCEMP_ENGINE_STATE_DEVICE_H

#include "engine/actuator.h"
#include "linux/agent.h"
#include "engine/state/cpu_budget.h"
#include "engine/steer/rules.h"
#include "engine/paths/tracer.h"

#define DEVICE_MAX_PINS 1024

/* The operator's word that all QPs to a peer take one port. */
struct pin {
	struct addr peer;
	uint16_t port;
};

struct peer_usage {
	uint32_t nr_sending, nr_receiving; /* in the poll that is being counted */
	uint32_t nr_busy;
	uint64_t counted_us; /* when so many were busy */
	uint64_t sent_us, oldest_us; /* when it was last sent data, and the oldest such QP came */
};

struct usage {
	struct intern peers;
	VEC(struct peer_usage) list;
	uint64_t swept_us;
};

/* All that the agent keeps for one NIC. */
struct device {
	struct agent *agent;
	struct nic nic;
	struct tracer *tracer;
	struct exchange *exchange;
	struct actuator *act; /* NULL until it has started */
	struct watch *watch; /* likewise */
	struct phases *phases; /* likewise */
	struct steer *steer;
	struct borrow *borrow;
	struct ration ration;
	json_t *unconfigured; /* tunables' values before the configuration file set them */
	VEC(struct pin) pins;
	struct usage usage;
	struct rule_table rules; /* in force */
	sd_event_source *rules_timer;
	struct error refusal; /* of the last rules that were due; empty if the actuator took them */
	size_t nr_rules; /* of pins and jobs */
	uint64_t seed;
};

/* Finds the NIC and opens its sockets. Nothing in force changes before device_start(). */
struct device *device_new(struct agent *agent, const char *name, struct error *err);
int device_start(struct device *device, struct error *err);
/* With @keep, rules stay in force until their lease ends, for the next agent to take over. */
void device_free(struct device *device, bool keep);
/* Fails if it has had to make do without the module. */
int device_check_actuator(const struct device *device, struct error *why);

/* Fails if new QPs would not get the ports that its rules give. */
int device_check_steering(const struct device *device, struct error *why);
/* Fails if the trace is one that QPs are not steered by. */
int trace_check(const struct trace *trace, struct error *why);
/* Copies the trace's paths, with the speeds that probes have found. */
void device_copy_paths(const struct device *device, const struct trace *trace, struct paths *paths);
/* A path has been found to be slower, or faster, than it was. */
void device_speeds_changed(struct device *device);
struct pin *device_find_pin(const struct device *device, const struct addr *peer);
/* Port 0 removes the pin. */
int device_pin(struct device *device, const struct addr *peer, uint16_t port, struct error *err);

/* With no path to choose, there may still be a rail. */
static inline bool device_has_choice(const struct device *device, const struct paths *paths)
{
	return paths_offer_choice(paths) || device->agent->config.nr_devs > 1;
}

/* Its address in the family of @peer, or none. */
static inline const struct addr *device_addr(const struct device *device, const struct addr *peer)
{
	return nic_addr(&device->nic, peer);
}

#endif
