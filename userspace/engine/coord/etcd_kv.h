/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_ENGINE_COORD_ETCD_KV_H
#define ROCEMP_ENGINE_COORD_ETCD_KV_H

#include "engine/io.h"

/* By default etcd takes 128 operations in a transaction, and 1.5 MiB in a request. */
#define ETCD_MAX_OPS 64

struct etcd_record {
	const char *key; /* without the watch's prefix */
	json_t *value; /* NULL if it is deleted, or is not JSON */
	int64_t lease;
	int64_t revision; /* of its last change; 0 if it is deleted */
};

/*
 * Tells of each key that begins with the prefix, then says that it is listed, then of each change.
 */
struct etcd_watch {
	const struct io_ops *ops;
	struct etcd *etcd;
	char *prefix; /* the owner's */
	void (*changed)(struct etcd_watch *watch, const struct etcd_record *record);
	void (*listed)(struct etcd_watch *watch);
	bool keys_only; /* the list leaves the values out */
	int64_t revision; /* of the list */
};

/* The watch is its own context, for etcd_cancel(). */
void etcd_watch(struct etcd_watch *watch);

/* The gateway writes 64-bit numbers as strings, and leaves zeroes out. */
int64_t etcd_number(const json_t *object, const char *field);
json_t *etcd_number_json(int64_t number);

/* The parts of a transaction. etcd_if() and etcd_nest() take their arguments. */
json_t *etcd_lease_is(const char *key, int64_t lease);
json_t *etcd_revision_is(const char *key, int64_t revision);
json_t *etcd_put(const char *key, const json_t *value, int64_t lease);
/* @compare may be NULL. */
json_t *etcd_if(json_t *compare, json_t *operations);
json_t *etcd_nest(json_t *transaction);

#endif
