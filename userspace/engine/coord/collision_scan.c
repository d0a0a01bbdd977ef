// SPDX-License-Identifier: GPL-2.0-only
/*
 * Follows the QPs from host to host, and gathers what each sends and along which paths.
 *
 * A host is asked until its traces are ready. One that does not know us is first introduced to us
 * by the host whose QP led to it. A host ends with its flows, or with the reason for its absence.
 */
#include "engine/coord/collision_scan.h"

#include <errno.h>

#include "engine/coord/calls.h"
#include "engine/state/scan.h"
#include "formats/paths_record.h"

#define TRIES 3
/* The wait for an introduction to arrive, which doubles each time that it has not. */
#define INTRODUCTION_GAP (5 * USEC_PER_MSEC)
#define MAX_INTRODUCTIONS 9
#define POLL_GAP (500 * USEC_PER_MSEC)
/* After this, a host's flows count as far as it has found their paths. */
#define TRACING_LIMIT (120 * USEC_PER_SEC)

struct scanner {
	struct collision_scan scan;
	struct intern ids;
	struct caller caller;
	struct timer timer; /* for our own devices, which need no call */
};

struct host {
	struct scan_host found;
	struct scanner *scanner;
	struct agent_call call;
	const struct host *introducer; /* another host that has a QP to it, or NULL */
	uint64_t first_asked;
	unsigned int failures, refusals;
	bool ours, done;
};

struct packing {
	struct intern peers;
	json_t *records; /* one for each of @peers */
	bool ready;
};

static json_t *packing_record(struct packing *packing, const struct addr *peer)
{
	uint32_t id = intern_add(&packing->peers, peer);

	if (id == json_array_size(packing->records))
		json_array_append_new(packing->records, json_pack("{so}", "peer", addr_json(peer)));
	return json_array_get(packing->records, id);
}

static void packing_add_flow(struct packing *packing, const struct queue_pair *qp,
			     enum trace_need need)
{
	struct peer *peer = qp->peer;
	json_t *record = packing_record(packing, &peer->addr);
	const struct trace *trace = peer_want(peer, need, NULL);
	const struct paths *paths = trace ? &trace->paths : &(struct paths){};
	bool borrows = paths_find_port(&peer->paths, qp->info.port) >= (int)paths->n;
	int path = LOCATION_UNKNOWN;

	if (qp->info.port && !qp->info.sprayed && !borrows)
		path = peer->device->engine->paths->locate(peer, qp->info.port);
	if (!json_object_get(record, "flows")) {
		json_object_update_new(record, paths_pack(paths));
		json_object_set_new(record, "flows", json_array());
	}
	packing->ready &= path != LOCATION_PENDING;
	json_array_append_new(json_object_get(record, "flows"),
			      path < 0 ? json_null() : json_integer(path));
}

static int device_check_meter(const struct device *device, struct error *err)
{
	if (!device->tunables[TUNABLE_LEARN_ENABLED])
		return error_set(err,
				 "%s: traffic is not measured; see 'rocemp set learn_enabled 1'",
				 device->nic.name);
	return *device->why_no_meter.text ? error_set(err, "%s", device->why_no_meter.text) : 0;
}

/* It counts what each QP moved in the last iteration, or else lately. */
json_t *traffic_pack(struct device *device, enum trace_need need, struct error *err)
{
	struct packing packing = { INTERN_INIT(struct addr), .ready = true };
	struct tallies tallies = TALLIES_INIT;
	struct rhythm rhythm;
	uint64_t most = 0;

	if (device_check_meter(device, err) || device_list_qps(device, true, err))
		return NULL;
	rhythm_find(&rhythm, &device->meter.activity);
	if (rhythm.state != RHYTHM_IDLE)
		tallies = activity_tallies(&device->meter.activity, rhythm.first, rhythm.end);
	vec_for_each(tally, &tallies.list)
		most = MAX(most, tally->bytes);
	packing.records = json_array();
	device_for_each_qp(qp, device) {
		uint32_t id = intern_find(&tallies.names, &qp->metered.total.qp);

		if (id >= tallies.list.n)
			continue;
		/* A host that only sends to us is part of the same job. */
		packing_record(&packing, &qp->peer->addr);
		if (tallies.list.at[id].first_us &&
		    tallies.list.at[id].bytes >= most / METER_LIGHT_PART)
			packing_add_flow(&packing, qp, need);
	}
	intern_free(&packing.peers);
	tallies_free(&tallies);
	return json_pack("{sb so}", "ready", packing.ready, "peers", packing.records);
}

static struct host *scanner_host(const struct scanner *scanner, uint32_t id)
{
	return container_of(scanner->scan.hosts.at[id], struct host, found);
}

static void host_heard(struct agent_call *call, json_t *traffic, int error);

static void host_ask(struct host *host, uint64_t delay_us)
{
	if (host->ours) {
		timer_hasten(&host->scanner->timer, delay_us);
		return;
	}
	host->call.host = host->found.addr;
	host->call.ended = host_heard;
	call_make(&host->call, &host->scanner->caller, json_pack("{sb}", "traffic", true),
		  delay_us);
}

/* @via is our own address from which it is asked. */
static uint32_t scanner_add_host(struct scanner *scanner, const struct addr *addr,
				 const struct addr *via)
{
	struct collision_scan *scan = &scanner->scan;
	uint32_t id = intern_add(&scanner->ids, addr);
	struct host *host;

	if (id < scan->hosts.n)
		return id;
	host = xcalloc(1, sizeof(*host));
	*host = (struct host){ .found.addr = *addr, .scanner = scanner, .call.local = *via };
	host->ours = engine_device(scanner->caller.engine, addr);
	*vec_push(&scan->hosts) = &host->found;
	scan->too_large |= scan->hosts.n > SCAN_MAX_HOSTS;
	host_ask(host, 0);
	return id;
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

static bool host_take_flows(struct host *host, uint32_t dst, const json_t *record)
{
	struct collision_scan *scan = &host->scanner->scan;
	struct scan_pair pair = { intern_find(&host->scanner->ids, &host->found.addr), .dst = dst };
	json_t *flows = json_object_get(record, "flows"), *path;
	size_t i;

	if (!flows || pair.src == dst)
		return true;
	if (!paths_unpack(record, &pair.paths))
		return false;
	json_array_foreach(flows, i, path) {
		if (json_is_integer(path) && (uint64_t)json_integer_value(path) < pair.paths.n)
			*vec_push(&scan->flows) =
				(struct scan_flow){ scan->pairs.n, json_integer_value(path) };
		else
			scan->nr_unplaced++;
	}
	*vec_push(&scan->pairs) = pair;
	scan->nr_paths += pair.paths.n;
	scan->too_large |= scan->nr_paths > SCAN_MAX_PATHS || scan->flows.n > SCAN_MAX_FLOWS;
	return true;
}

/* Its peers are asked even while it is tracing, so that all hosts trace at once. */
static void host_take(struct host *host, const json_t *traffic)
{
	struct scanner *scanner = host->scanner;
	uint64_t now = io_now(scanner->caller.engine->io);
	json_t *records = json_object_get(traffic, "peers"), *record;
	bool last;
	size_t i;

	host->first_asked = host->first_asked ?: now;
	last = json_is_true(json_object_get(traffic, "ready")) ||
	       now - host->first_asked > TRACING_LIMIT;
	if (!json_is_array(records)) {
		host_end(host, call_failure(0));
		return;
	}
	json_array_foreach(records, i, record) {
		struct addr peer;
		uint32_t dst;

		if (scanner->scan.too_large)
			return;
		if (!addr_from_json(&peer, json_object_get(record, "peer")) ||
		    !addr_is_routable(&peer) ||
		    addr_family(&peer) != addr_family(&host->found.addr))
			continue;
		dst = scanner_add_host(scanner, &peer, &host->call.local);
		host_set_introducer(scanner_host(scanner, dst), host);
		if (last && !host_take_flows(host, dst, record)) {
			host_end(host, call_failure(EBADMSG));
			return;
		}
	}
	if (last)
		host_end(host, NULL);
	else
		host_ask(host, POLL_GAP);
}

/* Whether an introduction has worked shows when the host is asked again. */
static void host_introduced(struct agent_call *call, json_t *result, int error)
{
	struct host *host = container_of(call, struct host, call);

	host_ask(host, INTRODUCTION_GAP << host->refusals);
}

static void host_refused(struct host *host)
{
	host->refusals++;
	if (!host->introducer) {
		host_end(host, "it shares no job and no chain of QPs with this host, and no key");
	} else if (host->refusals > MAX_INTRODUCTIONS) {
		host_end(host, call_failure(0));
	} else {
		host->call.local = host->introducer->call.local;
		host->call.host = host->introducer->found.addr;
		host->call.ended = host_introduced;
		call_make(&host->call, &host->scanner->caller,
			  json_pack("{so}", "introduce", addr_json(&host->found.addr)), 0);
	}
}

static void host_heard(struct agent_call *call, json_t *traffic, int error)
{
	struct host *host = container_of(call, struct host, call);

	if (!error)
		host_take(host, traffic);
	else if (error == ECONNRESET)
		host_refused(host);
	else if (call_failure(error) || ++host->failures >= TRIES)
		host_end(host, call_failure(error) ?: "its agent does not answer");
	else
		host_ask(host, 0);
}

static void scanner_ask_ours(void *context)
{
	struct scanner *scanner = context;

	/* The list grows on the way. */
	for (size_t i = 0; i < scanner->scan.hosts.n && scan_is_running(&scanner->scan); i++) {
		struct host *host = scanner_host(scanner, i);
		struct device *device = engine_device(scanner->caller.engine, &host->found.addr);
		struct error refused;
		json_t *traffic;

		if (!host->ours || host->done)
			continue;
		traffic = device ? traffic_pack(device, NEED_NOW, &refused) : NULL;
		host_take(host, traffic);
		json_decref(traffic);
	}
}

/* Of a device's two addresses, only those that have traffic are of interest. */
static int scanner_add_device(struct scanner *scanner, struct device *device, struct error *err)
{
	json_t *traffic = traffic_pack(device, NEED_NOW, err), *record;
	struct addr peer;
	size_t i;

	json_array_foreach(json_object_get(traffic, "peers"), i, record)
		if (addr_from_json(&peer, json_object_get(record, "peer")) &&
		    !addr_is_none(device_addr(device, &peer)))
			scanner_add_host(scanner, device_addr(device, &peer),
					 device_addr(device, &peer));
	json_decref(traffic);
	return traffic ? 0 : -1;
}

static int scanner_add_named(struct scanner *scanner, const json_t *value, struct error *err)
{
	struct addr addr;

	if (!addr_from_json(&addr, value) || !addr_is_routable(&addr))
		return error_set(err, "a host has no routable address; give that of its NIC");
	vec_for_each(device, &scanner->caller.engine->devices) {
		if (!addr_is_none(device_addr(*device, &addr))) {
			scanner_add_host(scanner, &addr, device_addr(*device, &addr));
			return 0;
		}
	}
	return error_set(err, "no device has an address to reach %s from", addr_str(&addr));
}

int handle_scan(struct request *request)
{
	const json_t *hosts = json_object_get(request->args, "hosts");
	struct engine *engine = request->engine;
	struct scanner *scanner;
	int ret = 0;

	if (engine->scan && !json_is_true(json_object_get(request->args, "fresh")))
		return 0;
	scan_close(engine);
	scanner = xcalloc(1, sizeof(*scanner));
	scanner->ids = INTERN_INIT(struct addr);
	caller_init(&scanner->caller, engine);
	timer_init(&scanner->timer, engine->io, scanner_ask_ours, scanner);
	engine->scan = &scanner->scan;
	vec_for_each(device, &engine->devices)
		ret = ret ?: scanner_add_device(scanner, *device, request->err);
	for (size_t i = 0; !ret && i < json_array_size(hosts) && !scanner->scan.too_large; i++)
		ret = scanner_add_named(scanner, json_array_get(hosts, i), request->err);
	if (ret)
		scan_close(engine);
	return ret;
}

void scan_close(struct engine *engine)
{
	struct collision_scan *scan = engine->scan;
	struct scanner *scanner;

	if (!scan)
		return;
	scanner = container_of(scan, struct scanner, scan);
	for (size_t i = 0; i < scan->hosts.n; i++) {
		call_drop(&scanner_host(scanner, i)->call);
		free(scanner_host(scanner, i));
	}
	vec_for_each(pair, &scan->pairs)
		paths_free(&pair->paths);
	caller_free(&scanner->caller);
	timer_free(&scanner->timer);
	intern_free(&scanner->ids);
	vec_free(&scan->hosts);
	vec_free(&scan->pairs);
	vec_free(&scan->flows);
	free(scanner);
	engine->scan = NULL;
}
