/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_ETCD_H
#define ROCEMP_LINUX_ETCD_H

/* A client of etcd's v3 JSON gateway that never blocks. */

#include <jansson.h>
#include <stdbool.h>
#include <systemd/sd-event.h>

#include "base/error.h"

#define ETCD_MAX_ENDPOINTS 16
/* By default etcd takes 128 operations in a transaction, and 1.5 MiB in a request. */
#define ETCD_MAX_OPS 64
#define ETCD_MAX_VALUE (1 << 20)

struct etcd_config {
	const char *endpoints; /* URLs, with commas between */
	const char *cacert, *cert, *key; /* PEM files, or NULL */
};

struct etcd_counters {
	uint64_t bytes_sent, bytes_received; /* HTTP headers and bodies */
	uint64_t failures;
};

/*
 * One failure ends every call and watch, none of which is heard of again, and moves on to the next
 * endpoint. The owner then starts afresh, which is the only way of catching up that there is.
 */
typedef void etcd_failed_t(void *context, const char *why);
/* @reply is borrowed. All callbacks come from the loop. */
typedef void etcd_heard_t(void *context, json_t *reply);

/* @timeout is in microseconds, for each call. It grows while calls time out. */
struct etcd *etcd_open(const struct etcd_config *config, sd_event *loop, uint64_t timeout,
		       etcd_failed_t *failed, void *context, struct error *err);
void etcd_close(struct etcd *etcd);
const char *etcd_endpoint(const struct etcd *etcd);
const struct etcd_counters *etcd_counters(const struct etcd *etcd);

/* Both take @request. @heard may be NULL. A stream is heard for each message, and must not end. */
void etcd_call(struct etcd *etcd, const char *path, json_t *request, etcd_heard_t *heard,
	       void *context);
void etcd_stream(struct etcd *etcd, const char *path, json_t *request, etcd_heard_t *heard,
		 void *context);
/* Ends, unheard, all that was started with @context. */
void etcd_cancel(struct etcd *etcd, const void *context);
/* Declares a failure that only the caller can see. */
void etcd_fail(struct etcd *etcd, const char *why);

/* etcd_kv.c */

struct etcd_record {
	const char *key; /* without the watch's prefix */
	json_t *value; /* NULL if it is deleted, or is not JSON */
	int64_t lease;
	int64_t revision; /* of its last change; 0 if it is deleted */
};

/* Tells of each key that begins with the prefix, then says that it is listed, then of each change.
 */
struct etcd_watch {
	struct etcd *etcd;
	char *prefix; /* the owner's */
	void (*changed)(struct etcd_watch *watch, const struct etcd_record *record);
	void (*listed)(struct etcd_watch *watch);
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
size_t etcd_value_size(const json_t *value);

#endif
