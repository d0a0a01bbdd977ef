// SPDX-License-Identifier: GPL-2.0-only
/* Keys and values as the gateway spells them: in transactions, lists and watches. */
#include <inttypes.h>
#include <resolv.h>
#include <string.h>

#include "engine/coord/etcd_kv.h"

#include "formats/cluster_record.h"
#include "base/util.h"

#define PAGE_KEYS 128
#define PAGE_BARE_KEYS 2048

static json_t *bytes_json(const char *bytes, size_t len)
{
	size_t size = 4 * DIV_ROUND_UP(len, 3) + 1;
	char *text = xcalloc(size, 1);
	json_t *value;

	b64_ntop((const unsigned char *)bytes, len, text, size);
	value = json_string(text);
	free(text);
	return value;
}

/* Gives bytes that end in a further zero, to be freed. */
static char *bytes_of(const json_t *value, size_t *len)
{
	size_t size = json_string_length(value) + 1;
	char *bytes = xcalloc(size + 1, 1);
	int n = b64_pton(json_string_value(value) ?: "", (unsigned char *)bytes, size);

	*len = MAX(n, 0);
	return bytes;
}

static json_t *key_json(const char *key)
{
	return bytes_json(key, strlen(key));
}

int64_t etcd_number(const json_t *object, const char *field)
{
	return strtoll(json_string_value(json_object_get(object, field)) ?: "", NULL, 10);
}

json_t *etcd_number_json(int64_t number)
{
	return json_sprintf("%" PRId64, number);
}

json_t *etcd_lease_is(const char *key, int64_t lease)
{
	return json_pack("{so ss so}", "key", key_json(key), "target", "LEASE", "lease",
			 etcd_number_json(lease));
}

json_t *etcd_revision_is(const char *key, int64_t revision)
{
	return json_pack("{so ss so}", "key", key_json(key), "target", "MOD", "mod_revision",
			 etcd_number_json(revision));
}

json_t *etcd_put(const char *key, const json_t *value, int64_t lease)
{
	char *text = json_dumps(value, RECORD_FORMAT);
	json_t *put = json_pack("{s{so so so}}", "request_put", "key", key_json(key), "value",
				key_json(text), "lease", etcd_number_json(lease));

	free(text);
	return put;
}

json_t *etcd_if(json_t *compare, json_t *operations)
{
	return json_pack("{s[o*] so}", "compare", compare, "success", operations);
}

json_t *etcd_nest(json_t *transaction)
{
	return json_pack("{so}", "request_txn", transaction);
}

static void watch_tell(struct etcd_watch *watch, const json_t *kv, bool deleted)
{
	size_t key_len, len, skip = strlen(watch->prefix);
	char *key = bytes_of(json_object_get(kv, "key"), &key_len);
	char *text = bytes_of(json_object_get(kv, "value"), &len);
	struct etcd_record record = {
		.key = key + MIN(skip, key_len),
		.value = len <= RECORD_MAX_SIZE ? json_loadb(text, len, 0, NULL) : NULL,
		.lease = etcd_number(kv, "lease"),
		.revision = deleted ? 0 : etcd_number(kv, "mod_revision"),
	};

	watch->changed(watch, &record);
	json_decref(record.value);
	free(text);
	free(key);
}

/* From @first, which it takes, to the last key that has the prefix. */
static json_t *watch_range(const struct etcd_watch *watch, json_t *first)
{
	char *end = xstrdup(watch->prefix);
	json_t *range;

	end[strlen(end) - 1]++;
	range = json_pack("{so so}", "key", first, "range_end", key_json(end));
	free(end);
	return range;
}

static void watch_heard_events(void *context, json_t *reply)
{
	struct etcd_watch *watch = context;
	json_t *event;
	size_t i;

	if (json_is_true(json_object_get(reply, "canceled"))) {
		watch->ops->etcd_fail(watch->etcd,
				      etcd_number(reply, "compact_revision") ?
					      "changes were compacted before they were read" :
					      "it cancelled a watch");
		return;
	}
	/* A put is type zero, and so has none. */
	json_array_foreach(json_object_get(reply, "events"), i, event)
		watch_tell(watch, json_object_get(event, "kv"), json_object_get(event, "type"));
}

static void watch_follow(struct etcd_watch *watch)
{
	json_t *range = watch_range(watch, key_json(watch->prefix));

	json_object_set_new(range, "start_revision", etcd_number_json(watch->revision + 1));
	watch->ops->etcd_stream(watch->etcd, "watch", json_pack("{so}", "create_request", range),
				watch_heard_events, watch);
	watch->listed(watch);
}

static void watch_heard_page(void *context, json_t *reply);

static void watch_ask_page(struct etcd_watch *watch, json_t *first)
{
	json_t *range = watch_range(watch, first);

	json_object_set_new(range, "limit",
			    etcd_number_json(watch->keys_only ? PAGE_BARE_KEYS : PAGE_KEYS));
	if (watch->keys_only)
		json_object_set_new(range, "keys_only", json_true());
	json_object_set_new(range, "revision", etcd_number_json(watch->revision));
	watch->ops->etcd_call(watch->etcd, "kv/range", range, watch_heard_page, watch);
}

static void watch_heard_page(void *context, json_t *reply)
{
	json_t *kvs = json_object_get(reply, "kvs"), *kv = NULL;
	struct etcd_watch *watch = context;
	size_t i, len;
	char *last;

	watch->revision =
		watch->revision ?: etcd_number(json_object_get(reply, "header"), "revision");
	json_array_foreach(kvs, i, kv)
		watch_tell(watch, kv, false);
	if (!kv || !json_is_true(json_object_get(reply, "more"))) {
		watch_follow(watch);
		return;
	}
	/* With its zero, a key is the least of those after it. */
	last = bytes_of(json_object_get(kv, "key"), &len);
	watch_ask_page(watch, bytes_json(last, len + 1));
	free(last);
}

void etcd_watch(struct etcd_watch *watch)
{
	watch->revision = 0;
	watch_ask_page(watch, key_json(watch->prefix));
}
