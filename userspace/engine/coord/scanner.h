/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts one question to every agent within reach. */
#ifndef ROCEMP_ENGINE_COORD_SCANNER_H
#define ROCEMP_ENGINE_COORD_SCANNER_H

#include "engine/coord/calls.h"
#include "engine/state/scan.h"

struct scanner;

/*
 * An answer has "ready", and a record for each of its "peers", which are asked in their turn. A
 * peer to which no QP leads has "no_qp". Only a host's last answer is taken.
 */
struct scanner_ops {
	json_t *(*request)(struct scanner *scanner);
	/* What an agent does with the request. @caller is NULL for our own devices. */
	json_t *(*answer)(struct device *device, const struct addr *caller, const json_t *request,
			  struct error *err);
	/* Both are optional, and hosts go by their numbers. The first fails for a malformed record.
	 */
	bool (*take_peer)(struct scanner *scanner, uint32_t host, uint32_t peer,
			  const json_t *record);
	void (*take)(struct scanner *scanner, uint32_t host, const json_t *answer);
	uint64_t patience_us; /* for a host that is not ready */
};

struct scanner {
	struct scan scan;
	const struct scanner_ops *ops;
	struct intern ids;
	struct caller caller;
	size_t nr_asked;
	struct timer timer; /* for hosts that are new */
	struct timer own_timer; /* for our own devices, which need no call */
	struct roster *roster; /* while etcd is being asked */
};

/* It must not move in memory from now on. */
void scanner_init(struct scanner *scanner, struct engine *engine, const struct scanner_ops *ops);
void scanner_free(struct scanner *scanner);

/* Of a device's two addresses, it takes those that have a peer. */
void scanner_add_device(struct scanner *scanner, const struct device *device);
/* Gives false if no device can reach it. */
bool scanner_add_addr(struct scanner *scanner, const struct addr *addr);
/* Fails unless each of @list is an address that some device can reach. */
int scanner_add_named(struct scanner *scanner, const json_t *list, struct error *err);
/* Adds our devices, the hosts of our jobs, those in etcd, and those of @list. */
int scanner_add_all(struct scanner *scanner, const json_t *list, struct error *err);

/* For an answer: a record for each peer that a QP leads to. */
json_t *scanner_pack_peers(const struct device *device);

#endif
