// SPDX-License-Identifier: GPL-2.0-only
/*
 * Follows the QPs from host to host.
 *
 * A host is asked until it is ready, or our patience ends. One that does not know us is first
 * introduced to us by the host whose QP led to it. A host ends with its answer taken, or with the
 * reason for its absence.
 */
#include "engine/coord/scanner.h"

#include <errno.h>

#include "engine/coord/etcd_kv.h"
#include "engine/state/job.h"
#include "formats/cluster_record.h"

/* The wait for an introduction to arrive, which doubles each time that it has not. */
#define INTRODUCTION_GAP (5 * USEC_PER_MSEC)
#define MAX_GAP_DOUBLINGS 6
/* Each takes two calls, either of which may meet a dead path. */
#define MAX_INTRODUCTIONS 24
#define POLL_GAP (500 * USEC_PER_MSEC)
#define ETCD_TIMEOUT (5 * USEC_PER_SEC)

/* Each call takes another path. A scan matters most while some are dead, so the first are short. */
static const uint8_t timeouts_s[] = { 1, 1, 1, 1, 1, 1, 1, 1, 2, 4 };

struct host {
	struct scan_host found;
	uint32_t id;
	struct scanner *scanner;
	struct agent_call call;
	const struct host *introducer; /* another host that has a QP to it, or NULL */
	uint64_t first_heard;
	unsigned int failures, refusals;
	bool ours, done;
};

/* A connection of its own, since a failure ends all else that is on one. */
struct roster {
	struct scanner *scanner;
	struct etcd_watch watch;
};

static struct host *scanner_host(const struct scanner *scanner, uint32_t id)
{
	return container_of(scanner->scan.hosts.at[id], struct host, found);
}

static void host_call(struct host *host, const struct addr *callee, json_t *request,
		      typeof(host->call.ended) ended, uint64_t delay_us)
{
	host->call.host = *callee;
	host->call.ended = ended;
	host->call.timeout_us = timeouts_s[host->failures] * USEC_PER_SEC;
	call_make(&host->call, &host->scanner->caller, request, delay_us);
}

static void host_heard(struct agent_call *call, json_t *answer, int error);

static void host_ask(struct host *host, uint64_t delay_us)
{
	struct scanner *scanner = host->scanner;

	if (host->ours)
		timer_hasten(&scanner->own_timer, delay_us);
	else
		host_call(host, &host->found.addr, scanner->ops->request(scanner), host_heard,
			  delay_us);
}

/* @via is our own address from which it is asked. */
static struct host *scanner_add_host(struct scanner *scanner, const struct addr *addr,
				     const struct addr *via)
{
	struct scan *scan = &scanner->scan;
	uint32_t id = intern_add(&scanner->ids, addr);
	struct host *host;

	if (id < scan->hosts.n)
		return scanner_host(scanner, id);
	host = xcalloc(1, sizeof(*host));
	*host = (struct host){
		.found.addr = *addr, .id = id, .scanner = scanner, .call.local = *via
	};
	host->ours = engine_device(scanner->caller.engine, addr);
	*vec_push(&scan->hosts) = &host->found;
	scan->too_large |= scan->hosts.n > SCAN_MAX_HOSTS;
	timer_hasten(&scanner->timer, 0);
	return host;
}

static void host_end(struct host *host, const char *absence)
{
	host->scanner->scan.nr_done++;
	host->done = true;
	host->found.absence = absence;
}

/* A host that has refused us gets a second chance once a chain of QPs is seen to lead to it. */
static void host_set_introducer(struct host *host, const struct host *introducer)
{
	if (host->introducer || host == introducer || introducer->ours)
		return;
	host->introducer = introducer;
	if (!host->refusals || !host->found.absence)
		return;
	host->scanner->scan.nr_done--;
	host->done = false;
	host->found.absence = NULL;
	host->call.local = introducer->call.local;
	host_ask(host, 0);
}

/* Gives false if the record is malformed. */
static bool host_take_peer(struct host *host, const json_t *record, bool last)
{
	struct scanner *scanner = host->scanner;
	struct host *peer;
	struct addr addr;

	if (!addr_from_json(&addr, json_object_get(record, "peer")) || !addr_is_routable(&addr) ||
	    addr_family(&addr) != addr_family(&host->found.addr))
		return true;
	peer = scanner_add_host(scanner, &addr, &host->call.local);
	if (!json_is_true(json_object_get(record, "no_qp")))
		host_set_introducer(peer, host);
	return !last || peer == host || !scanner->ops->take_peer ||
	       scanner->ops->take_peer(scanner, host->id, peer->id, record);
}

/* Its peers are asked even while it is not ready, so that all hosts get ready at once. */
static void host_take(struct host *host, const json_t *answer)
{
	struct scanner *scanner = host->scanner;
	uint64_t now = io_now(scanner->caller.engine->io);
	json_t *records = json_object_get(answer, "peers");
	bool last;

	host->first_heard = host->first_heard ?: now;
	host->failures = 0;
	last = json_is_true(json_object_get(answer, "ready")) ||
	       now - host->first_heard > scanner->ops->patience_us;
	if (!json_is_array(records)) {
		host_end(host, call_failure(0));
		return;
	}
	for (size_t i = 0; i < json_array_size(records) && !scanner->scan.too_large; i++) {
		if (!host_take_peer(host, json_array_get(records, i), last)) {
			host_end(host, call_failure(EBADMSG));
			return;
		}
	}
	if (!last) {
		host_ask(host, POLL_GAP);
		return;
	}
	if (scanner->ops->take)
		scanner->ops->take(scanner, host->id, answer);
	host_end(host, NULL);
}

/* Whether an introduction has worked shows when the host is asked again. */
static void host_introduced(struct agent_call *call, json_t *result, int error)
{
	struct host *host = container_of(call, struct host, call);

	host_ask(host, INTRODUCTION_GAP << MIN(host->refusals, MAX_GAP_DOUBLINGS));
}

static void host_refused(struct host *host)
{
	host->refusals++;
	host->failures = 0;
	if (!host->introducer) {
		host_end(host, "it shares no job and no chain of QPs with this host, and no key");
	} else if (host->refusals > MAX_INTRODUCTIONS) {
		host_end(host, call_failure(0));
	} else {
		host->call.local = host->introducer->call.local;
		host_call(host, &host->introducer->found.addr,
			  json_pack("{so}", "introduce", addr_json(&host->found.addr)),
			  host_introduced, 0);
	}
}

static void host_heard(struct agent_call *call, json_t *answer, int error)
{
	struct host *host = container_of(call, struct host, call);

	if (error == ECONNRESET || (!error && json_is_false(answer))) {
		host_refused(host);
	} else if (!error) {
		host_take(host, answer);
	} else if (call_failure(error) || host->failures + 1 == ARRAY_SIZE(timeouts_s)) {
		host_end(host, call_failure(error) ?: "its agent does not answer");
	} else {
		host->failures++;
		host_ask(host, 0);
	}
}

static void roster_close(struct scanner *scanner)
{
	struct roster *roster = scanner->roster;

	if (!roster)
		return;
	if (roster->watch.etcd)
		roster->watch.ops->etcd_close(roster->watch.etcd);
	free(roster->watch.prefix);
	free(roster);
	scanner->roster = NULL;
}

/* A question may depend on the number of hosts, so those that come together are counted first. */
static void scanner_ask_new(void *context)
{
	struct scanner *scanner = context;

	if (scanner->scan.listing)
		return;
	roster_close(scanner);
	while (scanner->nr_asked < scanner->scan.hosts.n && !scanner->scan.too_large)
		host_ask(scanner_host(scanner, scanner->nr_asked++), 0);
}

static void scanner_ask_ours(void *context)
{
	struct scanner *scanner = context;

	for (size_t i = 0; i < scanner->nr_asked && scan_is_running(&scanner->scan); i++) {
		struct host *host = scanner_host(scanner, i);
		json_t *request, *answer = NULL;
		struct device *device;
		struct error refused;

		if (!host->ours || host->done)
			continue;
		device = engine_device(scanner->caller.engine, &host->found.addr);
		request = scanner->ops->request(scanner);
		if (device)
			answer = scanner->ops->answer(device, NULL, request, &refused);
		host_take(host, answer);
		json_decref(answer);
		json_decref(request);
	}
}

void scanner_init(struct scanner *scanner, struct engine *engine, const struct scanner_ops *ops)
{
	*scanner = (struct scanner){ .ops = ops, .ids = INTERN_INIT(struct addr) };
	caller_init(&scanner->caller, engine);
	timer_init(&scanner->timer, engine->io, scanner_ask_new, scanner);
	timer_init(&scanner->own_timer, engine->io, scanner_ask_ours, scanner);
}

void scanner_free(struct scanner *scanner)
{
	roster_close(scanner);
	for (size_t i = 0; i < scanner->scan.hosts.n; i++) {
		call_drop(&scanner_host(scanner, i)->call);
		free(scanner_host(scanner, i));
	}
	caller_free(&scanner->caller);
	timer_free(&scanner->timer);
	timer_free(&scanner->own_timer);
	intern_free(&scanner->ids);
	vec_free(&scanner->scan.hosts);
}

void scanner_add_device(struct scanner *scanner, const struct device *device)
{
	device_for_each_peer(peer, device) {
		const struct addr *local = device_addr(device, &peer->addr);

		if (!addr_is_none(local))
			scanner_add_host(scanner, local, local);
	}
}

/* Rails may never meet, and are mostly numbered apart, so the likest of our addresses calls. */
bool scanner_add_addr(struct scanner *scanner, const struct addr *addr)
{
	const struct addr *via = NULL;

	vec_for_each(device, &scanner->caller.engine->devices) {
		const struct addr *local = device_addr(*device, addr);

		if (!addr_is_none(local) &&
		    (!via || addr_common_bits(local, addr) > addr_common_bits(via, addr)))
			via = local;
	}
	if (via && !scanner->scan.too_large)
		scanner_add_host(scanner, addr, via);
	return via;
}

int scanner_add_named(struct scanner *scanner, const json_t *list, struct error *err)
{
	struct addr addr;

	for (size_t i = 0; i < json_array_size(list); i++) {
		if (!addr_from_json(&addr, json_array_get(list, i)) || !addr_is_routable(&addr))
			return error_set(err,
					 "a host has no routable address; give that of its NIC");
		if (!scanner_add_addr(scanner, &addr))
			return error_set(err, "no device has an address to reach %s from",
					 addr_str(&addr));
	}
	return 0;
}

static void scanner_add_job(struct scanner *scanner, const struct job *job)
{
	vec_for_each(member, &job->members) {
		vec_for_each(local, &job->locals)
			if ((*local)->rail == member->rail && !scanner->scan.too_large)
				scanner_add_host(scanner, &member->addr, &(*local)->addr);
		scanner_add_addr(scanner, &member->addr);
	}
}

static void roster_heard(struct etcd_watch *watch, const struct etcd_record *record)
{
	struct scanner *scanner = container_of(watch, struct roster, watch)->scanner;
	char *text = xasprintf("%.*s", (int)strcspn(record->key, "/"), record->key);
	struct addr addr;

	if (scanner->scan.listing && addr_parse(&addr, text) && addr_is_routable(&addr))
		scanner_add_addr(scanner, &addr);
	free(text);
}

static void roster_listed(struct etcd_watch *watch)
{
	struct scanner *scanner = container_of(watch, struct roster, watch)->scanner;

	scanner->scan.listing = false;
	timer_hasten(&scanner->timer, 0);
}

static void roster_failed(void *context, const char *why)
{
	struct roster *roster = context;

	if (roster->scanner->scan.listing)
		error_set(&roster->scanner->scan.unlisted, "%s", why);
	roster_listed(&roster->watch);
}

static void roster_open(struct scanner *scanner)
{
	const struct cluster_config *config = &scanner->caller.engine->config.cluster;
	struct roster *roster = scanner->roster = xcalloc(1, sizeof(*roster));
	struct io *io = scanner->caller.engine->io;
	size_t len = strlen(config->prefix);

	while (len && config->prefix[len - 1] == '/')
		len--;
	roster->scanner = scanner;
	roster->watch = (struct etcd_watch){
		.ops = io->ops,
		.etcd = io->ops->etcd_open(io, &config->etcd, ETCD_TIMEOUT, roster_failed, roster,
					   &scanner->scan.unlisted),
		.prefix = xasprintf("%.*s" RECORD_NICS, (int)len, config->prefix),
		.changed = roster_heard,
		.listed = roster_listed,
		.keys_only = true,
	};
	scanner->scan.listing = roster->watch.etcd;
	if (roster->watch.etcd)
		etcd_watch(&roster->watch);
}

int scanner_add_all(struct scanner *scanner, const json_t *list, struct error *err)
{
	struct engine *engine = scanner->caller.engine;

	vec_for_each(device, &engine->devices) {
		const struct nic *nic = &(*device)->nic;
		const struct addr *first = addr_is_none(&nic->addr4) ? &nic->addr6 : &nic->addr4;
		size_t nr_before = scanner->scan.hosts.n;

		scanner_add_device(scanner, *device);
		if (scanner->scan.hosts.n == nr_before)
			scanner_add_host(scanner, first, first);
	}
	vec_for_each(job, &engine->jobs)
		if (!(*job)->spec.learned)
			scanner_add_job(scanner, *job);
	if (engine->config.cluster.etcd.endpoints)
		roster_open(scanner);
	return scanner_add_named(scanner, list, err);
}

json_t *scanner_pack_peers(const struct device *device)
{
	json_t *records = json_array();

	device_for_each_peer(peer, device)
		if (peer->nr_qps)
			json_array_append_new(records,
					      json_pack("{so}", "peer", addr_json(&peer->addr)));
	return records;
}
