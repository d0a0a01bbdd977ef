/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_AGENT_H
#define ROCEMP_LINUX_AGENT_H

#include <jansson.h>
#include <systemd/sd-event.h>

#include "engine/coord/session.h"
#include "base/addr.h"
#include "base/error.h"
#include "base/key.h"
#include "base/util.h"
#include "linux/reflector.h"

#define AGENT_MAX_DEVICES 64
#define AGENT_MAX_ALLOWED 256

struct agent_config {
	const char *run_dir;
	const char *devs[AGENT_MAX_DEVICES];
	size_t nr_devs;
	struct allowance allowed[AGENT_MAX_ALLOWED];
	size_t nr_allowed;
	json_t *file; /* from read_config(), or NULL */
	struct key key;
	const char *metrics_file;
	bool observe; /* it steers nothing */
	const char *actuator;
	const char *policy; /* NULL for the actuator's default */
	const char *scheme; /* for jobs that name none */
	struct session_config cluster; /* with no endpoints, there is none */
};

struct agent {
	struct agent_config config;
	sd_event *loop;
	int run_dir; /* open, and locked */
	json_t *file; /* the configuration file, as last applied */
	json_t *unserved_pins; /* stored ones, of devices that are absent */
	sd_event_source *metrics;
	struct server *control;
	struct follow *follow;
	VEC(struct device *) devices; /* in the order of --dev, but for those that are absent */
	VEC(struct job *) jobs;
	struct cluster *cluster; /* or NULL */
	struct census *census; /* the latest, or NULL */
};

/* Serves until SIGTERM or SIGINT. */
int agent_run(const struct agent_config *config, struct error *err);

/* Fails if the agent only observes. */
int agent_may_steer(const struct agent *agent, struct error *err);
/* The device that has the address, or NULL. */
struct device *agent_device(const struct agent *agent, const struct addr *local);
void agent_log(const char *fmt, ...) __attribute__((format(printf, 1, 2)));

#endif
