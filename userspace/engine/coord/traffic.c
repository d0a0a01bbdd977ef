// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/traffic.h"

#include "engine/paths/alt_nic.h"
#include "engine/coord/exchange.h"
#include "engine/jobs/phases.h"
#include "base/text.h"

/* A QP that sends less than this part of what the busiest does carries only credits or notes. */
#define LIGHT_PART 8

struct packing {
	struct device *device;
	struct intern peers;
	json_t *records; /* one for each of @peers */
	bool for_other, ready;
};

static json_t *packing_record(struct packing *packing, const struct addr *peer)
{
	uint32_t id = intern_add(&packing->peers, peer);

	if (id == json_array_size(packing->records))
		json_array_append_new(packing->records, json_pack("{so}", "peer", addr_json(peer)));
	return json_array_get(packing->records, id);
}

static void packing_add_flow(struct packing *packing, const struct qp_info *qp)
{
	struct device *device = packing->device;
	json_t *record = packing_record(packing, &qp->peer);
	struct error ignored;
	const struct trace *trace =
		packing->for_other ? tracer_want_for_other(device->tracer, &qp->peer, &ignored) :
				     tracer_want(device->tracer, &qp->peer, false, &ignored);
	const struct paths *paths = trace ? &trace->paths : &(struct paths){};
	const struct trace *all = borrow_trace(device->borrow, &qp->peer);
	bool borrows = all && paths_find_port(&all->paths, qp->port) >= (int)paths->n;
	int path = qp->sprayed || borrows ? LOCATION_UNKNOWN :
					    tracer_locate(device->tracer, &qp->peer, qp->port);

	if (!json_object_get(record, "flows")) {
		json_object_update_new(record, exchange_pack_paths(paths));
		json_object_set_new(record, "flows", json_array());
	}
	packing->ready &= path != LOCATION_PENDING;
	json_array_append_new(json_object_get(record, "flows"),
			      path < 0 ? json_null() : json_integer(path));
}

static void packing_add_qps(struct packing *packing, const struct qp_list *qps,
			    const struct tallies *tallies)
{
	uint64_t most = 0;

	vec_for_each(tally, &tallies->list)
		most = MAX(most, tally->bytes);
	vec_for_each(qp, qps) {
		const struct qp_name name = { qp->peer, qp->peer_qpn };
		uint32_t id = intern_find(&tallies->names, &name);

		if (id == INTERN_NONE)
			continue;
		/* A host that only sends to us is part of the same job. */
		packing_record(packing, &qp->peer);
		if (tallies->list.at[id].first_us &&
		    tallies->list.at[id].bytes >= most / LIGHT_PART)
			packing_add_flow(packing, qp);
	}
}

json_t *traffic_pack(struct device *device, bool for_other, struct error *err)
{
	struct packing packing = { device, INTERN_INIT(struct addr), .for_other = for_other,
				   .ready = true };
	struct tallies tallies;
	struct qp_list qps = {};
	json_t *result = NULL;

	if (!phases_recent(device->phases, &tallies, err) &&
	    !device->act->ops->list(device->act, &qps, err)) {
		packing.records = json_array();
		packing_add_qps(&packing, &qps, &tallies);
		result = json_pack("{sb so}", "ready", packing.ready, "peers", packing.records);
	}
	intern_free(&packing.peers);
	tallies_free(&tallies);
	vec_free(&qps);
	return result;
}
