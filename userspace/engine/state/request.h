/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_STATE_REQUEST_H
#define ROCEMP_ENGINE_STATE_REQUEST_H

#include "engine/state/device.h"
#include "linux/stream.h"

/* A command from the CLI, with the arguments that many share. */
struct request {
	struct agent *agent;
	struct stream *client;
	json_t *args;
	const char *name; /* or NULL */
	struct addr peer; /* or none */
	struct error *err;
};

/* These run once for each device that the request names, and add rows. */
int path_trace(const struct request *request, struct device *device, json_t *rows);
int path_show(const struct request *request, struct device *device, json_t *rows);
int path_pin(const struct request *request, struct device *device, json_t *rows);
int flow_show(const struct request *request, struct device *device, json_t *rows);
int phase_show(const struct request *request, struct device *device, json_t *rows);
int phase_export(const struct request *request, struct device *device, json_t *rows);
int tunable_get(const struct request *request, struct device *device, json_t *rows);
int tunable_set(const struct request *request, struct device *device, json_t *rows);
int status_show(const struct request *request, struct device *device, json_t *rows);

/* These give the result, or NULL. */
json_t *health_show(const struct request *request);
json_t *rail_show(const struct request *request);
json_t *rail_advise(const struct request *request);
json_t *link_show(const struct request *request);
json_t *collision_show(const struct request *request);
json_t *fabric_show(const struct request *request);
json_t *configure_again(const struct request *request);
/* Gives a device that has come back the tunables of the configuration file. */
int configure_device(struct device *device, struct error *err);
/* @file is from read_config(). The result lists the changes. */
json_t *configure_tunables(struct agent *agent, json_t *file, struct error *err);

static inline bool request_wants(const struct request *request, const struct addr *peer)
{
	return addr_is_none(&request->peer) || addr_equal(&request->peer, peer);
}

json_t *health_report(const struct agent *agent);
/* Adds the row of "status", as far as it can even if it fails. */
int status_describe(struct device *device, const struct qp_list *qps, json_t *rows,
		    struct error *err);
/* Which QP it is, which actuator holds it, and whether it can move. */
json_t *flow_qp_json(const struct actuator *act, const struct qp_info *qp);

#endif
