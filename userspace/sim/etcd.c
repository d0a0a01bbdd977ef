// SPDX-License-Identifier: GPL-2.0-only
/*
 * An etcd in memory, on a network of its own, with the part of the JSON gateway that the engine
 * uses: leases, transactions of puts, ranges and watches. As in the real one, numbers are strings,
 * zeroes are left out, and a request that it cannot serve fails the client.
 */
#include <inttypes.h>
#include <resolv.h>

#include "sim/sim.h"

#define LATENCY_NS (NSEC_PER_MSEC / 2)
/* Older changes are compacted. */
#define HISTORY_NS (10 * NSEC_PER_SEC)
#define MAX_OPERATIONS 128
#define MAX_REQUEST (2 << 20)
#define MAX_KEY 512

/* A key's bytes, with a further zero. */
struct key_text {
	char text[MAX_KEY];
	size_t len;
};

struct key_range {
	struct key_text first, end;
};

struct change {
	int64_t revision;
	uint64_t at_ns;
	char *key;
	json_t *before, *after; /* as the gateway gives them; NULL if there is none */
};

struct lease {
	struct event expiry;
	struct sim_etcd *server;
	int64_t id, ttl;
};

/* A call or a stream. Its event is the request's arrival, and then that of each message. */
struct exchange {
	struct event event;
	struct etcd *client;
	char *path;
	json_t *request; /* NULL once it has been served */
	json_t *messages; /* that are on their way */
	const char *refusal;
	struct key_range *watched; /* NULL unless it is a watch that has begun */
	etcd_heard_t *heard;
	void *context;
};

struct etcd {
	struct sim_etcd *server;
	etcd_failed_t *failed;
	void *context;
	struct etcd_state state;
};

struct sim_etcd {
	struct events *events;
	bool down;
	int64_t revision, compacted, last_lease;
	json_t *keys;
	VEC(struct change) history;
	VEC(struct lease *) leases;
	VEC(struct exchange *) exchanges;
	uint64_t nr_expired;
};

static int64_t number_get(const json_t *object, const char *field)
{
	return strtoll(json_string_value(json_object_get(object, field)) ?: "", NULL, 10);
}

static void number_set(json_t *object, const char *field, int64_t number)
{
	if (number)
		json_object_set_new(object, field, json_sprintf("%" PRId64, number));
}

static struct key_text key_get(const json_t *object, const char *field)
{
	struct key_text key = {};
	int len = b64_pton(json_string_value(json_object_get(object, field)) ?: "",
			   (unsigned char *)key.text, sizeof(key.text) - 1);

	key.len = MAX(len, 0);
	return key;
}

/* No stored key has a zero in it, so a bound that ends in one lies just after its text. */
static bool key_reaches(const char *key, const struct key_text *bound)
{
	int order = strcmp(key, bound->text);

	return order ? order > 0 : strlen(key) == bound->len;
}

static bool range_has(const struct key_range *range, const char *key)
{
	if (!range->end.len)
		return !strcmp(key, range->first.text);
	return key_reaches(key, &range->first) && !key_reaches(key, &range->end);
}

static struct key_range range_get(const json_t *request)
{
	return (struct key_range){ key_get(request, "key"), key_get(request, "range_end") };
}

/* Takes @message, and adds the header. */
static void exchange_send(struct exchange *exchange, json_t *message)
{
	struct sim_etcd *server = exchange->client->server;
	json_t *header = json_object();

	number_set(header, "revision", server->revision);
	json_object_set_new(message, "header", header);
	json_array_append_new(exchange->messages, message);
	if (!exchange->event.place)
		event_set(server->events, &exchange->event, server->events->now_ns + LATENCY_NS);
}

static json_t *change_event(const struct change *change)
{
	json_t *kv;

	if (change->after)
		return json_pack("{sO}", "kv", change->after);
	kv = json_pack("{sO}", "key", json_object_get(change->before, "key"));
	number_set(kv, "mod_revision", change->revision);
	return json_pack("{ss so}", "type", "DELETE", "kv", kv);
}

/* Tells a watch of the changes from number @first of the history on. */
static void watch_catch_up(struct exchange *exchange, size_t first)
{
	const struct sim_etcd *server = exchange->client->server;
	json_t *events = NULL;

	for (size_t i = first; i < server->history.n; i++) {
		if (!range_has(exchange->watched, server->history.at[i].key))
			continue;
		events = events ?: json_array();
		json_array_append_new(events, change_event(&server->history.at[i]));
	}
	if (events)
		exchange_send(exchange, json_pack("{so}", "events", events));
}

/* Takes @kv, which is NULL to delete the key. The change belongs to the next revision. */
static void server_change(struct sim_etcd *server, const char *key, json_t *kv)
{
	struct change *change = vec_push(&server->history);

	*change = (struct change){ server->revision + 1, server->events->now_ns, xstrdup(key),
				   json_incref(json_object_get(server->keys, key)), kv };
	if (kv)
		json_object_set(server->keys, change->key, kv);
	else
		json_object_del(server->keys, change->key);
}

static void server_compact(struct sim_etcd *server, size_t n)
{
	if (!n)
		return;
	for (struct change *change = server->history.at; change < server->history.at + n;
	     change++) {
		server->compacted = change->revision;
		free(change->key);
		json_decref(change->before);
		json_decref(change->after);
	}
	server->history.n -= n;
	memmove(server->history.at, server->history.at + n,
		server->history.n * sizeof(struct change));
}

/* Makes one revision of the changes from number @first of the history on, if there are any. */
static void server_commit(struct sim_etcd *server, size_t first)
{
	size_t old = 0;

	if (first == server->history.n)
		return;
	server->revision++;
	vec_for_each(exchange, &server->exchanges)
		if ((*exchange)->watched)
			watch_catch_up(*exchange, first);
	while (server->history.at[old].at_ns + HISTORY_NS < server->events->now_ns)
		old++;
	server_compact(server, old);
}

static struct lease **lease_find(const struct sim_etcd *server, int64_t id)
{
	vec_for_each(lease, &server->leases)
		if ((*lease)->id == id)
			return lease;
	return NULL;
}

static void lease_expire(struct event *event)
{
	struct lease *lease = container_of(event, struct lease, expiry);
	struct sim_etcd *server = lease->server;
	struct lease **place = lease_find(server, lease->id);
	size_t first = server->history.n;
	const char *key;
	json_t *kv;
	void *next;

	json_object_foreach_safe(server->keys, next, key,
				 kv) if (number_get(kv, "lease") == lease->id)
		server_change(server, key, NULL);
	server_commit(server, first);
	server->nr_expired++;
	*place = server->leases.at[--server->leases.n];
	free(lease);
}

static void lease_renew(struct lease *lease)
{
	struct events *events = lease->server->events;

	event_set(events, &lease->expiry, events->now_ns + lease->ttl * NSEC_PER_SEC);
}

static const char *serve_keepalive(struct exchange *exchange, const json_t *request)
{
	int64_t id = number_get(request, "ID");
	struct lease **lease = lease_find(exchange->client->server, id);
	json_t *reply = json_object();

	number_set(reply, "ID", id);
	if (lease) {
		lease_renew(*lease);
		number_set(reply, "TTL", (*lease)->ttl);
	}
	exchange_send(exchange, reply);
	return NULL;
}

static const char *serve_grant(struct exchange *exchange, const json_t *request)
{
	struct sim_etcd *server = exchange->client->server;
	struct lease *lease = xcalloc(1, sizeof(*lease));
	json_t *reply = json_object();

	*lease = (struct lease){
		{ .fire = lease_expire }, server, ++server->last_lease, number_get(request, "TTL")
	};
	*vec_push(&server->leases) = lease;
	lease_renew(lease);
	number_set(reply, "ID", lease->id);
	number_set(reply, "TTL", lease->ttl);
	exchange_send(exchange, reply);
	return NULL;
}

/* Gives 1 if all its comparisons hold, and -1 for one that is not simulated. */
static int txn_holds(const struct sim_etcd *server, const json_t *txn)
{
	json_t *compare;
	size_t i;

	json_array_foreach(json_object_get(txn, "compare"), i, compare) {
		const char *target = json_string_value(json_object_get(compare, "target")) ?: "";
		const json_t *kv = json_object_get(server->keys, key_get(compare, "key").text);
		const char *field = strcmp(target, "MOD") ? "lease" : "mod_revision";

		if ((strcmp(target, "MOD") != 0 && strcmp(target, "LEASE") != 0) ||
		    json_object_get(compare, "result"))
			return -1;
		if (number_get(kv, field) != number_get(compare, field))
			return 0;
	}
	return 1;
}

/* Appends the puts that @txn and those nested in it come to. Gives a refusal, or NULL. */
static const char *txn_collect(const struct sim_etcd *server, const json_t *txn, json_t *puts)
{
	int holds = txn_holds(server, txn);
	json_t *operations = json_object_get(txn, holds ? "success" : "failure"), *operation;
	const char *refusal = NULL;
	size_t i;

	if (holds < 0)
		return "the comparison is not simulated";
	if (json_array_size(operations) > MAX_OPERATIONS)
		return "etcdserver: too many operations in txn request";
	json_array_foreach(operations, i, operation) {
		json_t *put = json_object_get(operation, "request_put");
		json_t *nested = json_object_get(operation, "request_txn");

		if (nested)
			refusal = refusal ?: txn_collect(server, nested, puts);
		else if (!put)
			return "the operation is not simulated";
		else if (number_get(put, "lease") && !lease_find(server, number_get(put, "lease")))
			return "etcdserver: requested lease not found";
		else
			json_array_append(puts, put);
	}
	return refusal;
}

static void server_put(struct sim_etcd *server, const json_t *put)
{
	json_t *kv = json_pack("{sO* sO*}", "key", json_object_get(put, "key"), "value",
			       json_object_get(put, "value"));

	number_set(kv, "mod_revision", server->revision + 1);
	number_set(kv, "lease", number_get(put, "lease"));
	server_change(server, key_get(put, "key").text, kv);
}

static const char *serve_txn(struct exchange *exchange, const json_t *request)
{
	struct sim_etcd *server = exchange->client->server;
	json_t *puts = json_array(), *put;
	const char *refusal = txn_collect(server, request, puts);
	bool succeeded = txn_holds(server, request) > 0;
	size_t first = server->history.n, i;

	if (!refusal) {
		json_array_foreach(puts, i, put)
			server_put(server, put);
		server_commit(server, first);
		exchange_send(exchange,
			      json_pack("{so*}", "succeeded", succeeded ? json_true() : NULL));
	}
	json_decref(puts);
	return refusal;
}

/* The keys of @range as they were at @revision. */
static json_t *server_recall(const struct sim_etcd *server, const struct key_range *range,
			     int64_t revision)
{
	json_t *keys = json_object(), *kv;
	const char *key;

	json_object_foreach(server->keys, key, kv)
		if (range_has(range, key))
			json_object_set(keys, key, kv);
	for (size_t i = server->history.n; i-- && server->history.at[i].revision > revision;) {
		const struct change *change = &server->history.at[i];

		if (change->before && range_has(range, change->key))
			json_object_set(keys, change->key, change->before);
		else
			json_object_del(keys, change->key);
	}
	return keys;
}

static int name_compare(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *serve_range(struct exchange *exchange, const json_t *request)
{
	const struct sim_etcd *server = exchange->client->server;
	int64_t revision = number_get(request, "revision") ?: server->revision;
	size_t limit = number_get(request, "limit") ?: INT64_MAX;
	struct key_range range = range_get(request);
	VEC(const char *) names = {};
	json_t *keys, *kvs = NULL, *kv;
	const char *key;

	if (revision < server->compacted)
		return "etcdserver: mvcc: required revision has been compacted";
	keys = server_recall(server, &range, revision);
	json_object_foreach(keys, key, kv)
		*vec_push(&names) = key;
	if (names.n) {
		qsort(names.at, names.n, sizeof(*names.at), name_compare);
		kvs = json_array();
	}
	for (size_t i = 0; i < MIN(names.n, limit); i++)
		json_array_append(kvs, json_object_get(keys, names.at[i]));
	exchange_send(exchange, json_pack("{so* so*}", "kvs", kvs, "more",
					  names.n > limit ? json_true() : NULL));
	vec_free(&names);
	json_decref(keys);
	return NULL;
}

static const char *serve_watch(struct exchange *exchange, const json_t *request)
{
	const struct sim_etcd *server = exchange->client->server;
	const json_t *create = json_object_get(request, "create_request");
	int64_t start = number_get(create, "start_revision") ?: server->revision + 1;
	size_t first = server->history.n;

	exchange->watched = xcalloc(1, sizeof(*exchange->watched));
	exchange_send(exchange, json_pack("{sb}", "created", true));
	if (start <= server->compacted) {
		json_t *cancel = json_pack("{sb}", "canceled", true);

		number_set(cancel, "compact_revision", server->compacted);
		exchange_send(exchange, cancel);
		return NULL;
	}
	*exchange->watched = range_get(create);
	while (first && server->history.at[first - 1].revision >= start)
		first--;
	watch_catch_up(exchange, first);
	return NULL;
}

static const char *exchange_serve(struct exchange *exchange, json_t *request)
{
	static const struct {
		const char *path;
		const char *(*serve)(struct exchange *exchange, const json_t *request);
	} services[] = {
		{ "lease/grant", serve_grant }, { "lease/keepalive", serve_keepalive },
		{ "kv/txn", serve_txn },	{ "kv/range", serve_range },
		{ "watch", serve_watch },
	};
	size_t size = sim_json_size(request);

	if (exchange->client->server->down)
		return "Connection refused";
	exchange->client->state.bytes_sent += size;
	if (size > MAX_REQUEST)
		return "etcdserver: request is too large";
	for (size_t i = 0; i < ARRAY_SIZE(services); i++)
		if (!strcmp(exchange->path, services[i].path))
			return services[i].serve(exchange, request);
	return "the request is not simulated";
}

static void exchange_free(struct exchange *exchange)
{
	event_cancel(exchange->client->server->events, &exchange->event);
	json_decref(exchange->request);
	json_decref(exchange->messages);
	free(exchange->watched);
	free(exchange->path);
	free(exchange);
}

/* Ends those of @client's exchanges that @matches accepts, or all if that is NULL. */
static void client_end(struct etcd *client,
		       bool (*matches)(const struct exchange *exchange, const void *what),
		       const void *what)
{
	struct sim_etcd *server = client->server;
	size_t kept = 0;

	vec_for_each(exchange, &server->exchanges) {
		if ((*exchange)->client == client && (!matches || matches(*exchange, what)))
			exchange_free(*exchange);
		else
			server->exchanges.at[kept++] = *exchange;
	}
	server->exchanges.n = kept;
}

static bool exchange_is(const struct exchange *exchange, const void *what)
{
	return exchange == what;
}

static bool exchange_is_for(const struct exchange *exchange, const void *context)
{
	return exchange->context == context;
}

static void client_fail(struct etcd *client, const char *why)
{
	client->state.failures++;
	client_end(client, NULL, NULL);
	client->failed(client->context, why);
}

/* It delivers one message at a time, because the client may end anything when it hears. */
static void exchange_deliver(struct exchange *exchange)
{
	json_t *message = json_incref(json_array_get(exchange->messages, 0));
	etcd_heard_t *heard = exchange->heard;
	struct etcd *client = exchange->client;
	void *context = exchange->context;

	json_array_remove(exchange->messages, 0);
	client->state.bytes_received += sim_json_size(message);
	if (!exchange->watched)
		client_end(client, exchange_is, exchange);
	else if (json_array_size(exchange->messages))
		event_set(client->server->events, &exchange->event, 0);
	if (heard)
		heard(context, message);
	json_decref(message);
}

static void exchange_fire(struct event *event)
{
	struct exchange *exchange = container_of(event, struct exchange, event);
	json_t *request = exchange->request;

	exchange->request = NULL;
	if (request && !exchange->refusal)
		exchange->refusal = exchange_serve(exchange, request);
	if (exchange->refusal)
		client_fail(exchange->client, exchange->refusal);
	else if (!request)
		exchange_deliver(exchange);
	json_decref(request);
}

static void client_ask(struct etcd *client, const char *path, json_t *request, etcd_heard_t *heard,
		       void *context)
{
	struct exchange *exchange = xcalloc(1, sizeof(*exchange));
	struct sim_etcd *server = client->server;

	*exchange = (struct exchange){
		.event.fire = exchange_fire,
		.client = client,
		.path = xstrdup(path),
		.request = request,
		.messages = json_array(),
		.heard = heard,
		.context = context,
	};
	*vec_push(&server->exchanges) = exchange;
	event_set(server->events, &exchange->event, server->events->now_ns + LATENCY_NS);
}

static struct etcd *client_open(struct io *io, const struct etcd_config *config, uint64_t timeout,
				etcd_failed_t *failed, void *context, struct error *err)
{
	struct etcd *client = xcalloc(1, sizeof(*client));

	*client = (struct etcd){
		sim_io_host(io)->sim->etcd, failed, context, { .endpoint = config->endpoints }
	};
	return client;
}

static void client_close(struct etcd *client)
{
	if (client)
		client_end(client, NULL, NULL);
	free(client);
}

static void client_cancel(struct etcd *client, const void *context)
{
	client_end(client, exchange_is_for, context);
}

static void client_state(const struct etcd *client, struct etcd_state *state)
{
	*state = client->state;
}

void sim_etcd_ops(struct io_ops *ops)
{
	ops->etcd_open = client_open;
	ops->etcd_close = client_close;
	ops->etcd_call = ops->etcd_stream = client_ask;
	ops->etcd_cancel = client_cancel;
	ops->etcd_fail = client_fail;
	ops->etcd_state = client_state;
}

struct sim_etcd *sim_etcd_create(struct events *events)
{
	struct sim_etcd *server = xcalloc(1, sizeof(*server));

	*server = (struct sim_etcd){ events, .revision = 1, .keys = json_object() };
	return server;
}

void sim_etcd_destroy(struct sim_etcd *server)
{
	vec_for_each(lease, &server->leases) {
		event_cancel(server->events, &(*lease)->expiry);
		free(*lease);
	}
	server_compact(server, server->history.n);
	vec_free(&server->history);
	vec_free(&server->leases);
	vec_free(&server->exchanges);
	json_decref(server->keys);
	free(server);
}

void sim_etcd_set_down(struct sim_etcd *server, bool down)
{
	if (server->down == down)
		return;
	server->down = down;
	vec_for_each(lease, &server->leases) {
		if (down)
			event_cancel(server->events, &(*lease)->expiry);
		else
			lease_renew(*lease);
	}
	vec_for_each(exchange, &server->exchanges) {
		(*exchange)->refusal = "Connection reset by peer";
		event_set(server->events, &(*exchange)->event, 0);
	}
}

uint64_t sim_etcd_nr_expired(const struct sim_etcd *server)
{
	return server->nr_expired;
}
