// SPDX-License-Identifier: GPL-2.0-only
/*
 * A scan gathers the hosts' findings, has them joined in a task beside the engine, and is then
 * mapped. It starts no trace. Each host gets a share of the limit on paths, and spends that first
 * on peers with a bad path, and then on those that it sends to. Of a peer that has more paths than
 * fit, it tells those that QPs take, some that are bad, and a sample that differs from host to
 * host.
 */
#include "engine/coord/fabric_scan.h"

#include <stdio.h>

#include "engine/coord/collision_scan.h"
#include "engine/coord/scanner.h"
#include "engine/state/job.h"
#include "formats/findings_record.h"
#include "formats/paths_record.h"

/* For the paths of QPs whose ports rocemp did not choose. */
#define LOCATING_LIMIT (2 * USEC_PER_SEC)
/* So many fit a reply. */
#define MAX_PATHS_TOLD 2048
#define MIN_QUOTA 16
#define MAX_NAMES (1U << 20)
#define MAX_UNTRACED 8
/* A scan of many hosts is large, so it is not kept for long once nobody asks for it. */
#define LINGER (60 * USEC_PER_SEC)

struct fabric_scanner {
	struct scanner scanner;
	struct fabric_scan found;
	struct timer expiry;
	size_t nr_paths;
	bool mapping, closed; /* a task has it, and so must be the one to free it */
};

enum peer_rank {
	PEER_BAD,
	PEER_BUSY,
	PEER_OTHER,
	NR_PEER_RANKS
};

struct telling {
	struct device *device;
	json_t *flows; /* for each peer that gets data, the path of each QP */
	struct name_table dns, ports;
	size_t quota; /* of paths for each peer */
	bool ready, partial;
};

static void telling_locate_flows(struct telling *telling)
{
	struct senders senders = device_senders(telling->device);

	vec_for_each(qp, &senders) {
		struct addr_text peer = addr_format(&(*qp)->peer->addr);
		int path = qp_locate(*qp);

		telling->ready &= path != LOCATION_PENDING || !(*qp)->peer->trace->complete;
		if (!json_object_get(telling->flows, peer.text))
			json_object_set_new(telling->flows, peer.text, json_array());
		if (path >= 0)
			json_array_append_new(json_object_get(telling->flows, peer.text),
					      json_integer(path));
	}
	vec_free(&senders);
}

static bool path_is_bad(const struct peer *peer, uint32_t path)
{
	struct link_health link;

	return health_path_worst_link(peer->device->health, &peer->addr, path, &link);
}

static enum peer_rank peer_rank(const struct telling *telling, const struct peer *peer)
{
	for (uint32_t i = 0; i < peer->trace->paths.n; i++)
		if (path_is_bad(peer, i))
			return PEER_BAD;
	return json_object_get(telling->flows, addr_str(&peer->addr)) ? PEER_BUSY : PEER_OTHER;
}

static void telling_add_names(struct telling *telling, const struct peer *peer, uint32_t path)
{
	const struct paths *paths = &peer->trace->paths;
	const struct device *device = peer->device;
	const struct addr *hops = path_hops(paths, path);

	for (uint32_t hop = 0; hop < paths->nr_hops; hop++) {
		const struct link_key end = { .to = hops[hop] }, key = hop_key(hops, hop);
		const struct link_key shared =
			shared_hop_key(device_addr(device, &peer->addr), hops, hop);
		const char *record = name_table_get(&device->engine->dns_names, &end);
		const char *port = name_table_get(&device->port_names, &key);

		if (record && *record)
			name_table_set(&telling->dns, &end, record);
		if (port)
			name_table_set(&telling->ports, &shared, port);
	}
}

static json_t *peer_pack_jobs(const struct peer *peer)
{
	json_t *names = json_array();

	vec_for_each(job, &peer->device->engine->jobs)
		if (!(*job)->spec.learned && job_member(*job, &peer->addr) &&
		    job_local(*job, peer->device))
			json_array_append_new(names, json_string((*job)->spec.name));
	return names;
}

/* Numbers the paths that are to be told, and renumbers @flows to match. */
static struct intern telling_choose(struct telling *telling, const struct peer *peer, json_t *flows)
{
	uint64_t seed = hash_bytes(device_addr(peer->device, &peer->addr), sizeof(struct addr), 0);
	struct intern chosen = INTERN_INIT(uint32_t);
	uint32_t n = peer->trace->paths.n;
	json_t *flow;
	size_t i;

	json_array_foreach(flows, i, flow)
		json_integer_set(flow,
				 intern_add(&chosen, &(uint32_t){ json_integer_value(flow) }));
	for (uint32_t path = 0; path < n; path++)
		if (n <= telling->quota ||
		    (chosen.n < telling->quota / 2 && path_is_bad(peer, path)))
			intern_add(&chosen, &path);
	while (chosen.n < MIN(n, telling->quota))
		intern_add(&chosen, &(uint32_t){ rng_below(&seed, n) });
	telling->partial |= chosen.n < n;
	return chosen;
}

static json_t *paths_pack_chosen(const struct paths *all, const struct intern *chosen)
{
	struct paths some = { chosen->n, all->nr_hops,
			      .hops = xcalloc((size_t)chosen->n * all->nr_hops,
					      sizeof(struct addr)) };
	json_t *record;

	some.ends = all->ends ? xcalloc(some.n, sizeof(*some.ends)) : NULL;
	for (uint32_t i = 0; i < some.n; i++) {
		uint32_t path = *(const uint32_t *)intern_key(chosen, i);

		memcpy(some.hops + (size_t)i * some.nr_hops, path_hops(all, path),
		       some.nr_hops * sizeof(struct addr));
		if (some.ends)
			some.ends[i] = all->ends[path];
	}
	record = paths_pack(&some);
	paths_free(&some);
	return record;
}

static json_t *telling_pack_peer(struct telling *telling, const struct peer *peer)
{
	json_t *flows = json_object_get(telling->flows, addr_str(&peer->addr));
	struct intern chosen = telling_choose(telling, peer, flows);
	json_t *record = paths_pack_chosen(&peer->trace->paths, &chosen);
	json_t *marks = json_array(), *findings = json_array();
	const struct health *health = peer->device->health;

	for (struct finding f = {}; f.path < chosen.n; f.path++) {
		uint32_t path = *(const uint32_t *)intern_key(&chosen, f.path);

		json_array_append_new(marks,
				      json_integer(health_path_marks(health, &peer->addr, path)));
		for (f.hop = 0; health_path_link(health, &peer->addr, path, f.hop, &f.health);
		     f.hop++)
			if (f.health.state > HEALTH_OK)
				json_array_append_new(
					findings, finding_pack(&f, device_now_ns(peer->device)));
		telling_add_names(telling, peer, path);
	}
	json_object_set_new(record, "marks", marks);
	json_object_set_new(record, "findings", findings);
	json_object_set(record, "flows", flows);
	json_object_set_new(record, "jobs", peer_pack_jobs(peer));
	intern_free(&chosen);
	return record;
}

static void records_add(json_t *records, const struct peer *peer, json_t *record)
{
	json_object_set_new(record, "peer", addr_json(&peer->addr));
	if (!peer->nr_qps)
		json_object_set_new(record, "no_qp", json_true());
	json_array_append_new(records, record);
}

static json_t *telling_pack_peers(struct telling *telling, size_t limit)
{
	VEC(struct peer *) ranked[NR_PEER_RANKS] = {};
	size_t nr_traced = 0, nr_paths = 0;
	json_t *records = json_array();

	device_for_each_peer(peer, telling->device) {
		if (peer->trace && peer->trace->paths.n) {
			*vec_push(&ranked[peer_rank(telling, peer)]) = peer;
			nr_traced++;
		} else if (peer->nr_qps) {
			records_add(records, peer, json_object());
		}
	}
	telling->quota = MAX(limit / MAX(nr_traced, 1), MIN_QUOTA);
	for (int rank = 0; rank < NR_PEER_RANKS; rank++) {
		vec_for_each(peer, &ranked[rank]) {
			bool fits = nr_paths < MAX(limit, 1);

			nr_paths += MIN((*peer)->trace->paths.n, telling->quota);
			telling->partial |= !fits;
			if (fits || (*peer)->nr_qps)
				records_add(records, *peer,
					    fits ? telling_pack_peer(telling, *peer) :
						   json_object());
		}
		vec_free(&ranked[rank]);
	}
	return records;
}

json_t *findings_answer(struct device *device, const struct addr *caller, const json_t *request,
			struct error *err)
{
	uint64_t limit = json_integer_value(json_object_get(request, "findings"));
	struct telling telling = { device, json_object(), .ready = true };
	json_t *answer = json_object();
	struct error why;

	device_list_qps(device, true, NULL);
	telling_locate_flows(&telling);
	json_object_set_new(answer, "peers",
			    telling_pack_peers(&telling, MIN(limit, MAX_PATHS_TOLD)));
	json_object_set_new(answer, "partial", json_boolean(telling.partial));
	device_for_each_peer(peer, device)
		if (peer_check_untraced(peer, &why))
			json_object_set_new(answer, "untraced", text_json(why.text));
	json_object_set_new(answer, "ready", json_boolean(telling.ready));
	json_object_set_new(answer, "dns", name_table_pack(&telling.dns));
	json_object_set_new(answer, "ports", name_table_pack(&telling.ports));
	name_table_free(&telling.dns);
	name_table_free(&telling.ports);
	json_decref(telling.flows);
	return answer;
}

static struct fabric_scanner *fabric_scanner(struct scanner *scanner)
{
	return container_of(scanner, struct fabric_scanner, scanner);
}

static json_t *findings_request(struct scanner *scanner)
{
	return json_pack("{sI}", "findings", (json_int_t)(SCAN_MAX_PATHS / scanner->scan.hosts.n));
}

static void pair_take_jobs(struct pair_findings *pair, struct intern *jobs, const json_t *names)
{
	for (size_t i = 0; i < MIN(json_array_size(names), JOBS_MAX); i++) {
		struct scan_job job = {};

		snprintf(job.name, sizeof(job.name), "%s",
			 json_string_value(json_array_get(names, i)) ?: "");
		if (*job.name && jobs->n < SCAN_MAX_HOSTS)
			*vec_push(&pair->jobs) = intern_add(jobs, &job);
	}
}

static bool findings_take_peer(struct scanner *scanner, uint32_t host, uint32_t peer,
			       const json_t *record)
{
	struct fabric_scanner *own = fabric_scanner(scanner);
	struct pair_findings pair;

	if (!json_object_get(record, "paths"))
		return true;
	if (!pair_findings_unpack(record, &pair))
		return false;
	pair.src = host;
	pair.dst = peer;
	pair_take_jobs(&pair, &own->found.jobs, json_object_get(record, "jobs"));
	*vec_push(&own->found.findings.pairs) = pair;
	own->nr_paths += pair.paths.n;
	/* Hosts that were asked before the others were known have had a larger share. */
	scanner->scan.too_large |= own->nr_paths > 4 * SCAN_MAX_PATHS;
	return true;
}

static void findings_take(struct scanner *scanner, uint32_t host, const json_t *answer)
{
	const char *untraced = json_string_value(json_object_get(answer, "untraced"));
	struct fabric_scan *found = &fabric_scanner(scanner)->found;

	name_table_unpack(&found->findings.dns, json_object_get(answer, "dns"), MAX_NAMES);
	name_table_unpack(&found->findings.ports, json_object_get(answer, "ports"), MAX_NAMES);
	found->nr_partial += json_is_true(json_object_get(answer, "partial"));
	if (untraced && json_array_size(found->untraced) < MAX_UNTRACED)
		json_array_append_new(found->untraced,
				      json_pack("{so ss}", "host",
						addr_json(&scanner->scan.hosts.at[host]->addr),
						"detail", untraced));
}

static const struct scanner_ops findings_ops = {
	.request = findings_request,
	.answer = findings_answer,
	.take_peer = findings_take_peer,
	.take = findings_take,
	.patience_us = LOCATING_LIMIT,
};

static void fabric_scanner_free(struct fabric_scanner *own)
{
	fabric_map_free(&own->found.map);
	findings_free(&own->found.findings);
	intern_free(&own->found.jobs);
	json_decref(own->found.untraced);
	free(own);
}

static void mapping_work(void *context)
{
	struct fabric_scanner *own = context;

	fabric_map_init(&own->found.map, &own->found.findings);
}

static void mapping_done(void *context)
{
	struct fabric_scanner *own = context;

	own->mapping = false;
	own->found.mapped = true;
	if (own->closed)
		fabric_scanner_free(own);
}

static void fabric_scan_expire(void *context)
{
	struct engine *engine = context;

	fabric_scan_close(engine->fabric_scan);
	engine->fabric_scan = NULL;
}

struct fabric_scan *fabric_scan_open(struct engine *engine, const json_t *hosts, struct error *err)
{
	struct fabric_scanner *own = xcalloc(1, sizeof(*own));

	scanner_init(&own->scanner, engine, &findings_ops);
	timer_init(&own->expiry, engine->io, fabric_scan_expire, engine);
	own->found = (struct fabric_scan){
		.scan = &own->scanner.scan,
		.findings.file = engine->config.switch_names,
		.jobs = INTERN_INIT(struct scan_job),
		.untraced = json_array(),
	};
	if (!scanner_add_all(&own->scanner, hosts, err))
		return &own->found;
	fabric_scan_close(&own->found);
	return NULL;
}

int fabric_scan_advance(struct fabric_scan *found, struct error *err)
{
	struct fabric_scanner *own = container_of(found, struct fabric_scanner, found);
	struct io *io = own->scanner.caller.engine->io;

	if (scan_check_size(found->scan, err))
		return -1;
	if (scan_is_running(found->scan) || own->mapping || found->mapped)
		return 0;
	vec_for_each(host, &found->scan->hosts)
		*vec_push(&found->findings.nics) = (*host)->addr;
	own->mapping = true;
	io->ops->task_start(io, mapping_work, mapping_done, own);
	return 0;
}

void fabric_scan_close(struct fabric_scan *found)
{
	struct fabric_scanner *own;

	if (!found)
		return;
	own = container_of(found, struct fabric_scanner, found);
	scanner_free(&own->scanner);
	timer_free(&own->expiry);
	own->closed = true;
	if (!own->mapping)
		fabric_scanner_free(own);
}

int handle_fabric_scan(struct request *request)
{
	struct engine *engine = request->engine;

	if (!engine->fabric_scan || json_is_true(json_object_get(request->args, "fresh"))) {
		fabric_scan_close(engine->fabric_scan);
		engine->fabric_scan = fabric_scan_open(
			engine, json_object_get(request->args, "hosts"), request->err);
	}
	if (!engine->fabric_scan)
		return -1;
	timer_arm(&container_of(engine->fabric_scan, struct fabric_scanner, found)->expiry, LINGER);
	return fabric_scan_advance(engine->fabric_scan, request->err);
}
