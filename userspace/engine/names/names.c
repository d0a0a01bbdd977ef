// SPDX-License-Identifier: GPL-2.0-only
/*
 * Learns the names of the hops that traces show, from DNS and from the switches' own replies.
 * Nothing waits for a name: until it comes, the hop goes by its address.
 *
 * An address is unknown, queued, being asked for, or answered. One question is out at a time, and
 * one that fails is queued again after a pause. A port's name is noted as its reply comes, and is
 * laid on a link once the trace shows which switch came before. About once an hour, the names that
 * no path has any more are forgotten, and the others are asked for again.
 */
#include "engine/names/names.h"

#include <stdio.h>

#include "engine/state/job.h"
#include "model/roce.h"

#define REVIEW_DELAY (100 * USEC_PER_MSEC)
#define RETRY_GAP (60 * USEC_PER_SEC)
#define RENEWAL_GAP (3600 * USEC_PER_SEC)
#define MAX_ADDRESSES (1U << 18)
#define MAX_PORT_NOTES 16384

struct port_note {
	struct addr local, peer, hop;
	uint16_t port;
	uint8_t ttl;
	char name[PORT_NAME_MAX + 1];
};

struct namer {
	struct timer review, retry, renewal;
	struct dns *dns; /* NULL until it is needed */
	VEC(struct addr) queue, failed;
	struct addr question; /* that is out, or none */
	VEC(struct port_note) notes;
};

static void namer_heard(void *context, const char *name);

static void namer_ask(struct engine *engine)
{
	struct namer *namer = engine->namer;
	struct io *io = engine->io;

	if (!addr_is_none(&namer->question))
		return;
	if (!namer->queue.n) {
		vec_free(&namer->queue);
		return;
	}
	namer->dns = namer->dns ?: io->ops->dns_open(io, namer_heard, engine);
	if (namer->dns && io->ops->dns_ask(namer->dns, &namer->queue.at[namer->queue.n - 1]))
		namer->question = namer->queue.at[--namer->queue.n];
}

static void namer_heard(void *context, const char *name)
{
	struct engine *engine = context;
	struct namer *namer = engine->namer;
	const struct link_key key = { .to = namer->question };

	namer->question = (struct addr){};
	if (name) {
		name_table_set(&engine->dns_names, &key, name);
	} else {
		*vec_push(&namer->failed) = key.to;
		timer_hasten(&namer->retry, RETRY_GAP);
	}
	namer_ask(engine);
}

static void namer_retry(void *context)
{
	struct engine *engine = context;

	vec_for_each(addr, &engine->namer->failed)
		*vec_push(&engine->namer->queue) = *addr;
	vec_free(&engine->namer->failed);
	namer_ask(engine);
}

/* Until its answer comes, an address keeps the name that it has in @old, which may be NULL. */
static void namer_want(struct engine *engine, const struct paths *paths,
		       const struct name_table *old)
{
	const struct switch_names *file = engine->config.switch_names;

	for (size_t i = 0; i < (size_t)paths->n * paths->nr_hops; i++) {
		const struct link_key key = { .to = paths->hops[i] };

		if (addr_is_none(&key.to) || name_table_get(&engine->dns_names, &key) ||
		    (file && name_table_get(&file->switches, &key)) ||
		    engine->dns_names.names.n == MAX_ADDRESSES)
			continue;
		name_table_set(&engine->dns_names, &key, name_table_get(old, &key) ?: "");
		*vec_push(&engine->namer->queue) = key.to;
	}
}

/* Where a switch has an address for each link, the health model knows a link by that alone. */
static void port_name_set(struct name_table *table, const struct link_key *key, const char *name)
{
	name_table_set(table, key, name);
	name_table_set(table, &(struct link_key){ .to = key->to }, name);
}

/* Gives false if the note must wait for the trace to end. */
static bool note_settle(struct engine *engine, const struct port_note *note)
{
	struct device *device = engine_device(engine, &note->local);
	const struct trace *trace = device ? device_trace(device, &note->peer) : NULL;
	struct link_key key;
	int path;

	if (!trace || trace->running)
		return !trace;
	path = paths_find_port(&trace->paths, note->port);
	if (path < 0 || note->ttl > trace->paths.nr_hops)
		return true;
	key = hop_key(path_hops(&trace->paths, path), note->ttl - 1);
	if (addr_equal(&key.to, &note->hop))
		port_name_set(&device->port_names, &key, note->name);
	return true;
}

static void namer_review(void *context)
{
	struct engine *engine = context;
	struct namer *namer = engine->namer;
	size_t n = 0;

	vec_for_each(note, &namer->notes)
		if (!note_settle(engine, note))
			namer->notes.at[n++] = *note;
	namer->notes.n = n;
	if (!n)
		vec_free(&namer->notes);
	vec_for_each(device, &engine->devices) {
		device_for_each_peer(peer, *device) {
			if (peer->named_id != peer->paths_id)
				namer_want(engine, &peer->paths, NULL);
			peer->named_id = peer->paths_id;
		}
	}
	namer_ask(engine);
}

static void ports_keep(struct name_table *kept, const struct name_table *old,
		       const struct paths *paths)
{
	for (uint32_t path = 0; old->names.n && path < paths->n; path++) {
		for (uint32_t hop = 0; hop < paths->nr_hops; hop++) {
			struct link_key key = hop_key(path_hops(paths, path), hop);
			const char *name = name_table_get(old, &key);

			if (name)
				port_name_set(kept, &key, name);
		}
	}
}

/* The hosts of a cluster start together, and must not all ask together for ever. */
static void namer_arm_renewal(struct engine *engine)
{
	const struct device *first = engine->devices.n ? engine->devices.at[0] : NULL;
	uint64_t lot = first ? hash_bytes(&first->nic.addr4, sizeof(struct addr),
					  hash_bytes(&first->nic.addr6, sizeof(struct addr), 0)) :
			       0;

	timer_arm(&engine->namer->renewal, RENEWAL_GAP - lot % (RENEWAL_GAP / 2));
}

static void namer_renew(void *context)
{
	struct engine *engine = context;
	struct name_table old = engine->dns_names;

	engine->dns_names = (struct name_table){};
	vec_free(&engine->namer->queue);
	vec_free(&engine->namer->failed);
	vec_for_each(device, &engine->devices) {
		struct name_table ports = {};

		device_for_each_peer(peer, *device) {
			namer_want(engine, &peer->paths, &old);
			ports_keep(&ports, &(*device)->port_names, &peer->paths);
		}
		name_table_free(&(*device)->port_names);
		(*device)->port_names = ports;
	}
	name_table_free(&old);
	namer_ask(engine);
	namer_arm_renewal(engine);
}

static void names_peer_traced(struct peer *peer)
{
	struct namer *namer = peer->device->engine->namer;

	if (namer)
		timer_hasten(&namer->review, REVIEW_DELAY);
}

static void names_port_heard(struct peer *peer, const struct trace_reply *reply, uint8_t ttl,
			     const struct addr *hop)
{
	struct namer *namer = peer->device->engine->namer;
	struct port_note *note;

	if (!namer || reply->probe.dst_port != ROCE_UDP_PORT || namer->notes.n == MAX_PORT_NOTES)
		return;
	note = vec_push(&namer->notes);
	*note = (struct port_note){ *device_addr(peer->device, &peer->addr), peer->addr, *hop,
				    reply->probe.src_port, .ttl = ttl };
	snprintf(note->name, sizeof(note->name), "%s", reply->interface);
	timer_hasten(&namer->review, REVIEW_DELAY);
}

/* The links of a job's other hosts are many, so their names are asked for only once they show. */
static int names_want_jobs(struct request *request)
{
	struct engine *engine = request->engine;

	vec_for_each(job, &engine->jobs)
		vec_for_each(claim, &(*job)->layout)
			vec_for_each(table, &claim->tables)
				namer_want(engine, table, NULL);
	namer_ask(engine);
	return 0;
}

static int names_open(struct engine *engine, struct error *err)
{
	struct namer *namer = engine->namer = xcalloc(1, sizeof(*namer));

	timer_init(&namer->review, engine->io, namer_review, engine);
	timer_init(&namer->retry, engine->io, namer_retry, engine);
	timer_init(&namer->renewal, engine->io, namer_renew, engine);
	namer_arm_renewal(engine);
	return 0;
}

static void names_close(struct engine *engine)
{
	struct namer *namer = engine->namer;

	if (!namer)
		return;
	if (namer->dns)
		engine->io->ops->dns_close(namer->dns);
	timer_free(&namer->review);
	timer_free(&namer->retry);
	timer_free(&namer->renewal);
	vec_free(&namer->queue);
	vec_free(&namer->failed);
	vec_free(&namer->notes);
	name_table_free(&engine->dns_names);
	free(namer);
	engine->namer = NULL;
}

static void names_device_close(struct device *device, bool keep)
{
	name_table_free(&device->port_names);
}

static const struct handler handlers[] = {
	{ "link-show", names_want_jobs, false },
	{ "topo-show", names_want_jobs, false },
	{},
};

const struct feature names_feature = {
	.handlers = handlers,
	.open = names_open,
	.close = names_close,
	.device_close = names_device_close,
	.peer_traced = names_peer_traced,
	.port_heard = names_port_heard,
};
