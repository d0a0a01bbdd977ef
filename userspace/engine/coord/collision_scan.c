// SPDX-License-Identifier: GPL-2.0-only
/* Gathers what each host sends, and along which paths. A host is ready once it has traced those. */
#include "engine/coord/collision_scan.h"

#include "engine/coord/scanner.h"
#include "formats/paths_record.h"

/* After this, a host's flows count as far as it has found their paths. */
#define TRACING_LIMIT (120 * USEC_PER_SEC)

struct collision_scanner {
	struct scanner scanner;
	struct collision_scan found;
};

struct packing {
	struct intern peers;
	json_t *records; /* one for each of @peers */
	struct collective collective;
	bool ready;
};

int qp_locate(const struct queue_pair *qp)
{
	struct peer *peer = qp->peer;

	if (!peer->trace || qp->info.sprayed ||
	    paths_find_port(&peer->paths, qp_traced_port(qp)) >= (int)peer->trace->paths.n)
		return LOCATION_UNKNOWN;
	return peer->device->engine->paths->locate(peer, qp_traced_port(qp));
}

static struct tallies device_tallies(const struct device *device)
{
	struct rhythm rhythm;

	rhythm_find(&rhythm, &device->meter.activity);
	if (rhythm.state == RHYTHM_IDLE)
		return TALLIES_INIT;
	return activity_tallies(&device->meter.activity, rhythm.first, rhythm.end);
}

struct senders device_senders(struct device *device)
{
	struct tallies tallies = device_tallies(device);
	struct senders senders = {};
	uint64_t most = 0;

	vec_for_each(tally, &tallies.list)
		most = MAX(most, tally->bytes);
	device_for_each_qp(qp, device) {
		uint32_t id = intern_find(&tallies.names, &qp->metered.total.qp);

		if (id < tallies.list.n && tallies.list.at[id].first_us &&
		    tallies.list.at[id].bytes >= most / METER_LIGHT_PART)
			*vec_push(&senders) = qp;
	}
	tallies_free(&tallies);
	return senders;
}

static json_t *packing_record(struct packing *packing, const struct addr *peer)
{
	uint32_t id = intern_add(&packing->peers, peer);

	if (id == json_array_size(packing->records))
		json_array_append_new(packing->records, json_pack("{so}", "peer", addr_json(peer)));
	return json_array_get(packing->records, id);
}

/* The steps in which data goes to the peer. Different ones never overlap. */
static json_t *packing_steps(const struct packing *packing, const struct addr *peer)
{
	json_t *steps = json_array();
	int64_t last = -1;

	vec_for_each(flow, &packing->collective.flows) {
		if (!addr_equal(&flow->peer, peer) || flow->step == last)
			continue;
		json_array_append_new(steps, json_integer(flow->step));
		last = flow->step;
	}
	return steps;
}

static void packing_add_flow(struct packing *packing, const struct queue_pair *qp,
			     enum trace_need need)
{
	json_t *record = packing_record(packing, &qp->peer->addr);
	const struct trace *trace = peer_want(qp->peer, need, NULL);
	int path = qp_locate(qp);

	if (!json_object_get(record, "flows")) {
		json_object_update_new(record,
				       paths_pack(trace ? &trace->paths : &(struct paths){}));
		json_object_set_new(record, "flows", json_array());
		json_object_set_new(record, "steps", packing_steps(packing, &qp->peer->addr));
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

json_t *traffic_answer(struct device *device, const struct addr *caller, const json_t *request,
		       struct error *err)
{
	struct packing packing = { INTERN_INIT(struct addr), .ready = true };
	struct senders senders;
	struct rhythm rhythm;

	if (device_check_meter(device, err) || device_list_qps(device, true, err))
		return NULL;
	packing.records = json_array();
	/* A host that only sends to us, or that waits for its turn, is part of the same job. */
	device_for_each_qp(qp, device)
		if (qp->metered.moved_us)
			packing_record(&packing, &qp->peer->addr);
	rhythm_find(&rhythm, &device->meter.activity);
	collective_find(&packing.collective, &device->meter.activity, &rhythm);
	senders = device_senders(device);
	vec_for_each(qp, &senders)
		packing_add_flow(&packing, *qp, caller ? NEED_FOR_OTHER : NEED_NOW);
	vec_free(&senders);
	collective_free(&packing.collective);
	intern_free(&packing.peers);
	return json_pack("{sb so}", "ready", packing.ready, "peers", packing.records);
}

static json_t *traffic_request(struct scanner *scanner)
{
	return json_pack("{sb}", "traffic", true);
}

static bool traffic_take_peer(struct scanner *scanner, uint32_t host, uint32_t peer,
			      const json_t *record)
{
	struct collision_scan *found =
		&container_of(scanner, struct collision_scanner, scanner)->found;
	json_t *flows = json_object_get(record, "flows"), *path, *step;
	struct scan_pair pair = { host, .dst = peer };
	size_t i;

	if (!flows)
		return true;
	if (!paths_unpack(record, &pair.paths))
		return false;
	json_array_foreach(json_object_get(record, "steps"), i, step)
		pair.steps |= UINT64_C(1) << (uint64_t)json_integer_value(step) % 64;
	pair.steps = pair.steps ?: 1;
	json_array_foreach(flows, i, path) {
		if (json_is_integer(path) && (uint64_t)json_integer_value(path) < pair.paths.n)
			*vec_push(&found->flows) =
				(struct scan_flow){ found->pairs.n, json_integer_value(path) };
		else
			found->nr_unplaced++;
	}
	*vec_push(&found->pairs) = pair;
	found->nr_paths += pair.paths.n;
	scanner->scan.too_large |=
		found->nr_paths > SCAN_MAX_PATHS || found->flows.n > SCAN_MAX_FLOWS;
	return true;
}

static const struct scanner_ops traffic_ops = {
	.request = traffic_request,
	.answer = traffic_answer,
	.take_peer = traffic_take_peer,
	.patience_us = TRACING_LIMIT,
};

int handle_collision_scan(struct request *request)
{
	struct engine *engine = request->engine;
	struct collision_scanner *own;

	if (engine->collision_scan && !json_is_true(json_object_get(request->args, "fresh")))
		return 0;
	collision_scan_close(engine);
	vec_for_each(device, &engine->devices)
		if (device_check_meter(*device, request->err) ||
		    device_list_qps(*device, true, request->err))
			return -1;
	own = xcalloc(1, sizeof(*own));
	scanner_init(&own->scanner, engine, &traffic_ops);
	own->found.scan = &own->scanner.scan;
	engine->collision_scan = &own->found;
	vec_for_each(device, &engine->devices)
		scanner_add_device(&own->scanner, *device);
	if (!scanner_add_named(&own->scanner, json_object_get(request->args, "hosts"),
			       request->err))
		return 0;
	collision_scan_close(engine);
	return -1;
}

void collision_scan_close(struct engine *engine)
{
	struct collision_scan *found = engine->collision_scan;
	struct collision_scanner *own;

	if (!found)
		return;
	own = container_of(found, struct collision_scanner, found);
	scanner_free(&own->scanner);
	vec_for_each(pair, &found->pairs)
		paths_free(&pair->paths);
	vec_free(&found->pairs);
	vec_free(&found->flows);
	free(own);
	engine->collision_scan = NULL;
}
