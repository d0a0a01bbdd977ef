/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Real engines on simulated hosts, round one fabric. Each host is a struct io, which is all that
 * its engine sees. The same configuration and the same calls give the same run.
 */
#ifndef ROCEMP_SIM_SIM_H
#define ROCEMP_SIM_SIM_H

#include "engine/engine.h"
#include "sim/fluid.h"

#define SIM_SECONDS(s) ((uint64_t)((s) * (double)NSEC_PER_SEC))

struct sim_config {
	struct fabric_config fabric;
	bool etcd; /* the engines form a cluster */
	uint64_t task_ns; /* that each task takes */
	uint64_t query_ns; /* that a NIC takes to tell one QP's PSNs */
	uint64_t stamp_noise_ns; /* by which a probe's timestamps are off, on average */
	FILE *log; /* for the engines' lines, or NULL */
};

#define SIM_DEFAULTS .fabric = { FABRIC_DEFAULTS }, .task_ns = 10 * NSEC_PER_MSEC

/* What the module holds for a NIC. It outlives the engine. */
struct sim_module {
	VEC(struct rule) rules; /* in order of peer */
	uint64_t lease_ends_ns; /* once no actuator is open to renew it */
	bool disabled;
	uint64_t nr_changes; /* of the rules */
	uint64_t steered, unsteered_disabled, unsteered_no_rule, unsteered_expired;
	struct sim_label *label; /* the open actuator, or NULL */
};

struct sim_qp_end {
	struct fluid_qp *qp;
	enum qp_side side;
};

struct sim_nic {
	struct sim_host *host;
	uint32_t endpoint;
	struct nic nic;
	struct sim_module module;
	VEC(struct sim_qp_end) qps; /* in order of number */
	uint32_t last_qpn;
	uint64_t call_bytes; /* of the requests and replies that it has sent or received */

	/* What the engine has open. */
	struct trace_socket *trace_sockets; /* the newest first */
	struct probe_socket *probe_socket;
	struct reflector *reflector;
	struct listener *listener;
};

struct sim_task {
	void (*work)(void *context), (*done)(void *context);
	void *context;
};

struct sim_host {
	struct io io;
	struct sim *sim;
	uint32_t number;
	uint64_t rng;
	uint64_t clock_ahead_ns; /* no two hosts' clocks agree */
	uint64_t sent_ns; /* when its latest probe was handed to a NIC */
	uint64_t task_ns;
	uint64_t task_cpu_ns; /* the most that one has really taken; no engine learns of it */
	VEC(struct sim_task) tasks;
	struct event task_end;
	json_t *store,
		*state; /* the directories: for each name, its text and when it was written */
	uint64_t nr_store_loads; /* of files in the run directory */
	struct engine_config config; /* may be changed while there is no engine */
	struct engine *engine; /* NULL while it is not running */
	bool has_run;
	uint32_t nr_nics;
	struct sim_nic nics[];
};

struct sim {
	struct sim_config config;
	struct io_ops ops;
	struct events events;
	struct fabric fabric;
	struct fluid fluid;
	struct sim_etcd *etcd;
	struct sim_host **hosts; /* each is NULL until it is first asked for */
	uint64_t nr_sockets; /* that have been opened */
	uint64_t nr_moves, nr_reordering; /* of QPs; those made while data was getting through */
};

/* @config->fabric has passed fabric_check(). No engine runs yet. */
struct sim *sim_create(const struct sim_config *config);
/* Also stops the engines and closes the QPs. */
void sim_destroy(struct sim *sim);
void sim_run(struct sim *sim, uint64_t ns);

/* A host has a NIC on each of the tree's rails. */
struct sim_host *sim_host(struct sim *sim, uint32_t number);
struct sim_nic *sim_nic(struct sim *sim, uint32_t endpoint);
uint32_t sim_host_of(const struct topo *topo, uint32_t endpoint, uint32_t *rail);
uint32_t sim_endpoint_of(const struct topo *topo, uint32_t host, uint32_t rail);

int sim_engine_start(struct sim_host *host, struct error *err);
/* The store and the rules stay. Nothing that the engine sends as it ends gets out. */
void sim_engine_stop(struct sim_host *host);
/* Runs @command with @args, which it takes, and which may be NULL. */
json_t *sim_command(struct sim_host *host, const char *command, json_t *args, struct error *err);
/* Tells the engine that @nic->nic has been changed. */
void sim_nic_changed(struct sim_nic *nic);

/* label.c: connects two different endpoints, whose modules choose the ports. */
struct fluid_qp *sim_qp_connect(struct sim *sim, uint32_t src, uint32_t dst);
void sim_qp_close(struct sim *sim, struct fluid_qp *qp);

/* call.c: whether the engine would serve root on @caller. */
bool sim_listener_knows(const struct sim_nic *nic, const struct addr *caller);

/* etcd.c: the server. While it is down, calls fail and its leases do not run out. */
struct sim_etcd *sim_etcd_create(struct events *events);
void sim_etcd_destroy(struct sim_etcd *server);
void sim_etcd_set_down(struct sim_etcd *server, bool down);
uint64_t sim_etcd_nr_expired(const struct sim_etcd *server);

/* Each of these files fills in its part of the operations. */
void sim_call_ops(struct io_ops *ops);
void sim_etcd_ops(struct io_ops *ops);
void sim_label_ops(struct io_ops *ops);
void sim_probe_ops(struct io_ops *ops);
void sim_trace_ops(struct io_ops *ops);

/* The length of @value as compact text, if nothing in it needs an escape. */
size_t sim_json_size(json_t *value);
/* The host's NIC that has the name of @nic. */
struct sim_nic *sim_io_nic(struct io *io, const struct nic *nic);

static inline struct sim_host *sim_io_host(struct io *io)
{
	return container_of(io, struct sim_host, io);
}

static inline uint64_t sim_now(const struct sim *sim)
{
	return sim->events.now_ns;
}

#endif
