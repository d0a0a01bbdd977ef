/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ACT_ACTUATOR_H
#define ROCEMP_ACT_ACTUATOR_H

#include <jansson.h>

#include "lib/error.h"
#include "lib/util.h"
#include "model/nic.h"

#define RULE_MAX_PORTS 64
#define RULES_MAX 65536

/* QPs to @peer take these source ports, each new one the least used. A port may repeat. */
struct rule {
	struct addr peer;
	uint32_t nr_ports;
	uint16_t ports[RULE_MAX_PORTS];
};

/* A connected QP, as far as an actuator knows it. What it does not know is zero. */
struct qp_info {
	struct addr local, peer;
	uint32_t qpn, peer_qpn;
	uint32_t pid;
	char comm[16];
	uint16_t port; /* on the wire now */
	uint8_t traffic_class;
	bool steered; /* the port is rocemp's choice */
	bool movable;
	uint64_t packets, bytes; /* of data, not of ACKs */
};

struct qp_list {
	struct qp_info *at;
	size_t n, cap;
};

struct sd_event;

struct actuator_config {
	const struct nic *nic;
	const char *run_dir;
	struct sd_event *loop;
	/* Optional. Called from the loop for each QP that is new; some may be missed under load. */
	void (*qp_seen)(void *context, const struct qp_info *qp);
	void *context;
};

/* Each actuator embeds this. One serves one NIC. */
struct actuator {
	const struct actuator_ops *ops;
};

struct actuator_ops {
	const char *name;
	/* Takes over whatever is in force on the NIC, without disturbing its traffic. */
	struct actuator *(*open)(const struct actuator_config *config, struct error *err);
	/* Leaves the rules in force with @keep; otherwise removes all that open() added. */
	void (*close)(struct actuator *act, bool keep);
	/* Replaces all rules at once, or changes nothing. */
	int (*apply)(struct actuator *act, const struct rule *rules, size_t n, struct error *err);
	/* Appends the NIC's QPs. */
	int (*list)(struct actuator *act, struct qp_list *qps, struct error *err);
	/* These add name and integer pairs to a JSON object. Every actuator has tunable "enabled".
	 */
	int (*counters)(struct actuator *act, json_t *out, struct error *err);
	int (*tunables)(struct actuator *act, json_t *out, struct error *err);
	int (*tune)(struct actuator *act, const char *name, uint64_t value, struct error *err);
	/* Asks for a live QP to go to @port as soon as that is safe. NULL if none can move. */
	int (*move)(struct actuator *act, const struct qp_info *qp, uint16_t port,
		    struct error *err);
};

extern const struct actuator_ops label_actuator, packet_actuator;

#endif
