// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/collision_scan.h"

#include <errno.h>

#include "engine/coord/exchange.h"
#include "engine/coord/traffic.h"
#include "linux/loop.h"
#include "base/text.h"

#define MAX_ASKING 64
#define TRIES 3
#define ASK_TIMEOUT (4 * USEC_PER_SEC)
/* The wait for an introduction to arrive, which doubles each time that it has not. */
#define INTRODUCTION_GAP (5 * USEC_PER_MSEC)
#define MAX_INTRODUCTIONS 9
#define POLL_GAP (500 * USEC_PER_MSEC)
/* After this, a host's flows count as far as it has found their paths. */
#define TRACING_LIMIT (120 * USEC_PER_SEC)

static uint32_t census_add_host(struct census *census, const struct addr *addr,
				const struct addr *via)
{
	uint32_t id = intern_add(&census->host_ids, addr);

	if (id == census->hosts.n) {
		struct census_host *host = xcalloc(1, sizeof(*host));

		*host = (struct census_host){ census, *addr, .via = *via };
		*vec_push(&census->hosts) = host;
	}
	census->too_large |= census->hosts.n > CENSUS_MAX_HOSTS;
	return id;
}

static void host_end(struct census_host *host, const char *absence)
{
	host->census->nr_done += !host->done;
	host->done = true;
	host->absence = absence;
}

/* A host that has refused us gets a second chance once a chain of QPs is seen to lead to it. */
static void host_set_introducer(struct census_host *host, const struct census_host *introducer)
{
	if (host->introducer || host == introducer ||
	    agent_device(host->census->agent, &introducer->addr))
		return;
	host->introducer = introducer;
	host->via = introducer->via;
	if (host->refusals && host->absence) {
		host->census->nr_done--;
		host->done = false;
		host->absence = NULL;
	}
}

static bool host_take_flows(struct census_host *host, uint32_t dst, const json_t *record)
{
	struct census *census = host->census;
	struct census_pair pair = { intern_find(&census->host_ids, &host->addr), .dst = dst };
	json_t *flows = json_object_get(record, "flows"), *path;
	size_t i;

	if (!flows)
		return true;
	if (pair.src == dst || !exchange_unpack_paths(record, &pair.paths))
		return pair.src == dst;
	json_array_foreach(flows, i, path) {
		if (json_is_integer(path) && (uint64_t)json_integer_value(path) < pair.paths.n)
			*vec_push(&census->flows) =
				(struct census_flow){ census->pairs.n, json_integer_value(path) };
		else
			census->nr_unplaced++;
	}
	*vec_push(&census->pairs) = pair;
	census->nr_paths += pair.paths.n;
	census->too_large |=
		census->nr_paths > CENSUS_MAX_PATHS || census->flows.n > CENSUS_MAX_FLOWS;
	return true;
}

/* Its peers are asked even while it is tracing, so that all hosts trace at once. */
static void host_take(struct census_host *host, const json_t *traffic)
{
	json_t *records = json_object_get(traffic, "peers"), *record;
	bool last = json_is_true(json_object_get(traffic, "ready")) ||
		    loop_now() - host->first_asked > TRACING_LIMIT;
	size_t i;

	host->due = loop_now() + POLL_GAP;
	if (!json_is_array(records)) {
		host_end(host, "its agent refused the request");
		return;
	}
	json_array_foreach(records, i, record) {
		struct addr peer;
		uint32_t dst;

		if (host->census->too_large)
			return;
		if (!addr_from_json(&peer, json_object_get(record, "peer")) ||
		    !addr_is_routable(&peer) || addr_family(&peer) != addr_family(&host->addr))
			continue;
		dst = census_add_host(host->census, &peer, &host->via);
		host_set_introducer(host->census->hosts.at[dst], host);
		if (last && !host_take_flows(host, dst, record)) {
			host_end(host, "its agent's reply is malformed");
			return;
		}
	}
	if (last)
		host_end(host, NULL);
}

static void host_heard(void *context, struct stream *stream, json_t *reply)
{
	struct census_host *host = context;

	stream_finish(stream);
	if (!host->introducing)
		host_take(host, json_object_get(reply, "result"));
}

static void host_refused(struct census_host *host)
{
	host->refusals++;
	if (!host->introducer)
		host_end(host, "it shares no job and no chain of QPs with this host, and no key");
	else if (host->refusals > MAX_INTRODUCTIONS)
		host_end(host, "its agent refused the request");
	else
		host->introducing = true;
}

/* Whether an introduction has worked shows when the host is asked again. */
static void host_call_ended(struct census_host *host, int error)
{
	if (host->introducing) {
		host->introducing = false;
		host->due = loop_now() + (INTRODUCTION_GAP << host->refusals);
	} else if (!error || host->done) {
		return;
	} else if (exchange_was_dropped(error)) {
		host_refused(host);
	} else if (error == ECONNREFUSED) {
		host_end(host, "it runs no agent");
	} else if (error == EACCES) {
		host_end(host, "this agent needs CAP_NET_BIND_SERVICE or a key to call it");
	} else if (++host->failures >= TRIES) {
		host_end(host, "its agent does not answer");
	}
}

static void host_ended(void *context, struct stream *stream, int error)
{
	struct census_host *host = context;

	host->stream = NULL;
	host->census->nr_asking--;
	host_call_ended(host, error);
	loop_hasten(host->census->timer, 0);
}

static void host_call(struct census_host *host, struct device *via)
{
	static const struct stream_config config = {
		.max_message = EXCHANGE_MAX_REPLY,
		.timeout = ASK_TIMEOUT,
		.heard = host_heard,
		.ended = host_ended,
	};
	const struct addr *to = host->introducing ? &host->introducer->addr : &host->addr;
	json_t *request = host->introducing ?
				  json_pack("{so}", "introduce", addr_json(&host->addr)) :
				  json_pack("{sb}", "traffic", true);

	host->stream = exchange_ask(via, to, request, &config, host);
	if (host->stream)
		host->census->nr_asking++;
	else if (errno != EAGAIN)
		host_call_ended(host, errno);
}

static void host_ask(struct census_host *host)
{
	struct device *own = agent_device(host->census->agent, &host->addr);
	struct device *via = agent_device(host->census->agent, &host->via);
	struct error ignored;

	host->first_asked = host->first_asked ?: loop_now();
	if (own) {
		json_t *traffic = traffic_pack(own, false, &ignored);

		host_take(host, traffic);
		json_decref(traffic);
	} else if (via) {
		host_call(host, via);
	} else {
		host_end(host, "the device that reached it has gone");
	}
}

static int census_advance(sd_event_source *timer, uint64_t usec, void *context)
{
	struct census *census = context;
	uint64_t now = loop_now(), gap = POLL_GAP;

	/* The list grows on the way. */
	for (size_t i = 0; i < census->hosts.n && census_is_running(census); i++) {
		struct census_host *host = census->hosts.at[i];

		if (host->done || host->stream)
			continue;
		if (now < host->due)
			gap = MIN(gap, host->due - now);
		else if (census->nr_asking < MAX_ASKING)
			host_ask(host);
	}
	if (census_is_running(census))
		loop_arm(timer, gap);
	return 0;
}

/* Of a device's two addresses, only those that have traffic are of interest. */
static int census_add_device(struct census *census, struct device *device, struct error *err)
{
	json_t *traffic = traffic_pack(device, false, err), *record;
	struct addr peer;
	size_t i;

	json_array_foreach(json_object_get(traffic, "peers"), i, record)
		if (addr_from_json(&peer, json_object_get(record, "peer")) &&
		    !addr_is_none(device_addr(device, &peer)))
			census_add_host(census, device_addr(device, &peer),
					device_addr(device, &peer));
	json_decref(traffic);
	return traffic ? 0 : -1;
}

static int census_add_named(struct census *census, const json_t *value, struct error *err)
{
	struct addr addr;

	if (!addr_from_json(&addr, value) || !addr_is_routable(&addr))
		return error_set(err, "a host has no routable address; give that of its NIC");
	vec_for_each(device, &census->agent->devices) {
		if (!addr_is_none(device_addr(*device, &addr))) {
			census_add_host(census, &addr, device_addr(*device, &addr));
			return 0;
		}
	}
	return error_set(err, "no device has an address to reach %s from", addr_str(&addr));
}

struct census *census_start(struct agent *agent, const json_t *hosts, struct error *err)
{
	struct census *census = xcalloc(1, sizeof(*census));
	int ret = 0;

	census->agent = agent;
	census->host_ids = INTERN_INIT(struct addr);
	census->timer = loop_timer(agent->loop, census_advance, census);
	loop_arm(census->timer, 0);
	vec_for_each(device, &agent->devices)
		ret = ret ?: census_add_device(census, *device, err);
	for (size_t i = 0; i < json_array_size(hosts) && !census->too_large; i++)
		ret = ret ?: census_add_named(census, json_array_get(hosts, i), err);
	if (!ret)
		return census;
	census_free(census);
	return NULL;
}

void census_free(struct census *census)
{
	if (!census)
		return;
	sd_event_source_disable_unref(census->timer);
	vec_for_each(host, &census->hosts) {
		stream_close((*host)->stream);
		free(*host);
	}
	vec_for_each(pair, &census->pairs)
		paths_free(&pair->paths);
	intern_free(&census->host_ids);
	vec_free(&census->hosts);
	vec_free(&census->pairs);
	vec_free(&census->flows);
	free(census);
}
