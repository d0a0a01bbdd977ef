/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_AGENT_DEVICE_H
#define ROCEMP_AGENT_DEVICE_H

#include "act/actuator.h"
#include "agent/agent.h"
#include "agent/ration.h"
#include "observe/tracer.h"

#define DEVICE_MAX_PINS 1024

/* The operator's word that all QPs to a peer take one port. */
struct pin {
	struct addr peer;
	uint16_t port;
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
	size_t nr_rules; /* of pins and jobs */
};

/* Finds the NIC and opens its sockets. Nothing in force changes before device_start(). */
struct device *device_new(struct agent *agent, const char *name, struct error *err);
int device_start(struct device *device, struct error *err);
/* Rules stay in force, for the next agent to take over. */
void device_free(struct device *device);

/* Fails if it has had to make do without the module. */
int device_check_actuator(const struct device *device, struct error *why);

/* Puts the pins and the jobs' plans in force. */
int device_apply(struct device *device, struct error *err);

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
