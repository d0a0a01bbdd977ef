/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ACTUATORS_LABEL_MODULE_H
#define ROCEMP_ACTUATORS_LABEL_MODULE_H

#include "engine/actuator.h"
#include "model/meter.h"

/* What a connection puts in force lasts this long unless it is renewed: enough for a restart. */
#define MODULE_LEASE_MS 45000

/* A connection to the kernel module, for one NIC. Any actuator may hold one. */
struct module;

/* Calls config->qp_seen, if there is one, for each QP that connects. */
struct module *module_open(const struct actuator_config *config, struct error *err);
void module_close(struct module *mod);

/* Finds the module that is loaded now. Each call below does so first. */
int module_resolve(struct module *mod, struct error *err);
/* Differs each time that the module loads. */
uint16_t module_instance(const struct module *mod);

int module_apply(struct module *mod, const struct rule *rules, size_t n, struct error *err);
/*
 * Starts or stops restoring the order of the NIC's sprayed QPs. The module leaves other QPs alone,
 * and after a stop it still serves the sprays that are under way.
 */
int module_reorder(struct module *mod, bool on, struct error *err);
/*
 * Renews the leases of module_apply() and module_reorder(), even expired ones. Call it every few
 * seconds.
 */
int module_renew(struct module *mod, struct error *err);
int module_list(struct module *mod, struct qp_list *qps, struct error *err);
/*
 * Gives @port to the QP that @qp's peer and peer_qpn name, and fills @qp with what it was before.
 * This may wait for the NIC's firmware.
 */
int module_move(struct module *mod, struct qp_info *qp, uint16_t port, struct error *err);
/* Asks the firmware about a QP that RDMA netlink does not know. */
enum meter_answer module_psns(struct module *mod, const struct qp_name *name, struct psns *psns);

/* What the module does on the NIC's RDMA device. */
struct module_driver {
	bool sets_ports; /* in firmware commands, so QPs keep their own flow labels */
	bool untried;
	const char *fault; /* why it has a driver that it does not use, or NULL */
};

int module_driver(struct module *mod, struct module_driver *driver, struct error *err);
/*
 * These two wait for firmware. They succeed if the trial took place, and module_driver() then gives
 * its result. The first takes a QP of this process, and the second makes one.
 */
int module_try_driver(struct module *mod, const struct qp_info *qp, struct error *err);
int trial_run(struct module *mod, const struct nic *nic, struct error *err);

/* Gives the ifindex that BPF hands packets to. They are held only until module_close(). */
int module_hold_open(struct module *mod, uint32_t *hold_ifindex, struct error *err);

/* The module's sysfs files for @nic, in the forms of struct actuator_ops. */
int module_counters(const struct nic *nic, json_t *out, struct error *err);
int module_tunables(const struct nic *nic, json_t *out, struct error *err);
/* Reads one file, such as "counters/rules". Gives 0 if there is none. */
uint64_t module_count(const struct nic *nic, const char *file);
int module_tune(const struct nic *nic, const char *name, uint64_t value, struct error *err);

#endif
