/* SPDX-License-Identifier: GPL-2.0-only */
/* The answers to the commands that show the state, and the parts that several of them share. */
#ifndef ROCEMP_ENGINE_REPORT_VIEWS_H
#define ROCEMP_ENGINE_REPORT_VIEWS_H

#include "engine/state/job.h"

int collision_show(struct request *request);
int fabric_show(struct request *request);
int flow_show(struct request *request);
int health_show(struct request *request);
int job_show(struct request *request);
int job_show_added(struct request *request);
int link_show(struct request *request);
int metrics_show(struct request *request);
int path_show(struct request *request);
int phase_export(struct request *request);
int phase_show(struct request *request);
int rail_advise(struct request *request);
int rail_show(struct request *request);
int status_show(struct request *request);
int topo_show(struct request *request);

/* For a handler that runs once for all devices: the one that --dev names, or NULL. */
const char *request_dev(const struct request *request);
int request_check_dev(const struct request *request);
bool request_wants_device(const struct request *request, const struct device *device);

json_t *flow_qp_json(const struct device *device, const struct qp_info *qp);
json_t *health_report(const struct engine *engine);
json_t *job_report(const struct job *job);
bool job_seeks_guarantee(const struct job *job);
/* Shows the QPs as they were last listed, and the actuator as it was last read. */
json_t *status_row(const struct device *device);
/* Adds what probes have found to the rows of the learned tree's links, and rows for other links. */
void links_add_health(const struct request *request, json_t *rows);
/* Adds the names of a link's ends to its row. @before may be none, and @device NULL. */
void link_add_names(json_t *row, const struct engine *engine, const struct device *device,
		    const struct addr *before, const struct link_key *key);
/* Adds the hops of one of the peer's paths, their names, and the link that is bad. */
void path_add_hops(json_t *row, const struct peer *peer, int path);

/* Fails if the device's rules are not in force. */
int device_check_steering(struct device *device, struct error *why);
/* Fails if the peer's paths are not all known, or not all sound. */
int peer_check_trace(const struct peer *peer, struct error *why);

#endif
