/* SPDX-License-Identifier: GPL-2.0-only */
/* One host's agent, with no I/O of its own. This and io.h are all that its surroundings see. */
#ifndef ROCEMP_ENGINE_ENGINE_H
#define ROCEMP_ENGINE_ENGINE_H

#include "base/key.h"
#include "engine/io.h"

#define ENGINE_MAX_DEVICES 64
#define ENGINE_MAX_ALLOWED 256
#define ENGINE_NO_DEVICES "no device has a RoCE address yet; see 'rdma link' and 'ip address'"

#define CLUSTER_DEFAULT_PREFIX "/rocemp"
#define CLUSTER_DEFAULT_TTL 15
#define CLUSTER_MIN_TTL 2
#define CLUSTER_MAX_TTL 3600

struct cluster_config {
	struct etcd_config etcd; /* with no endpoints, there is no cluster */
	const char *prefix;
	uint64_t ttl; /* of the lease, in seconds */
};

/* What it points to is borrowed for the engine's life. */
struct engine_config {
	const char *devs[ENGINE_MAX_DEVICES];
	size_t nr_devs;
	bool finds_devs; /* more may come through engine_nic_add() */
	struct allowance allowed[ENGINE_MAX_ALLOWED];
	size_t nr_allowed;
	json_t *file; /* the configuration file as formats/config.h reads it, or NULL */
	const struct switch_names *switch_names; /* or NULL */
	struct key key;
	bool observe; /* it steers nothing */
	const char *actuator;
	const char *policy; /* NULL for the actuator's default */
	const char *scheme; /* for jobs that name none */
	struct cluster_config cluster;
};

struct engine;

/*
 * @nics describes each of config->devs. It takes over the stored jobs and pins, and touches
 * nothing that is in force until all else has opened.
 */
struct engine *engine_start(const struct engine_config *config, struct io *io,
			    const struct nic *nics, struct error *err);
/* Rules stay in force until their lease ends, for the next engine to take over. */
void engine_stop(struct engine *engine);

/*
 * The @n-th of config->devs is now as @found says. Call it whenever that may have changed, and
 * every few seconds while the device is absent or has a spare address.
 */
void engine_nic_present(struct engine *engine, size_t n, const struct nic *found);
/* It cannot be served. @renamed: the device lives on under another name, so its rules must go. */
void engine_nic_absent(struct engine *engine, size_t n, const char *why, bool renamed);
/* Why it is absent, or NULL while it is served. */
const char *engine_nic_absence(const struct engine *engine, size_t n);
/* Appends @name, which it borrows, to the devices. Say next whether it is present or absent. */
void engine_nic_add(struct engine *engine, const char *name);
/* Leaves nothing in force on it. The later devices move up by one. */
void engine_nic_remove(struct engine *engine, size_t n);

/*
 * Runs a command of the CLI's, such as {"command": "job-show", "name": "train"}, which it borrows.
 * Gives the result, or NULL. After "monitor" has succeeded, the caller is owed what is published.
 * "metrics" gives the text of the metrics file.
 */
json_t *engine_command(struct engine *engine, json_t *args, struct error *err);

/*
 * Traces @peer to the end, with no engine. @wait runs @io until something has happened. It fails
 * only if it cannot begin; see trace->failure for the rest. The caller frees trace->paths.
 */
struct trace;
int engine_trace_once(struct trace *trace, struct io *io, const struct nic *nic,
		      const struct addr *peer, int (*wait)(struct io *io, struct error *err),
		      struct error *err);

#endif
