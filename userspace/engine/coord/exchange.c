// SPDX-License-Identifier: GPL-2.0-only
/*
 * With no key, an agent answers the hosts that share a job with it, those that one of its QPs leads
 * to, and those that such a host has vouched for. Each link of a chain of QPs can so let a caller
 * in at the next. With a key, it answers whoever has that.
 */
#include "engine/coord/exchange.h"

#include "engine/coord/calls.h"
#include "engine/coord/collision_scan.h"
#include "engine/coord/drain_scan.h"
#include "engine/coord/fabric_scan.h"
#include "engine/coord/group.h"
#include "engine/coord/job_follower.h"
#include "engine/coord/job_layout.h"
#include "engine/coord/job_leader.h"
#include "engine/coord/map_fetch.h"
#include "engine/coord/rail_poll.h"
#include "engine/state/drain.h"

#define MAX_VOUCHED 64
/* Longer than a scan for collisions waits for one host. */
#define VOUCH_LEASE (300 * USEC_PER_SEC)
#define MAX_INTRODUCTIONS 64
/* However often strangers call, the QPs are listed for them no more often than this. */
#define LIST_GAP USEC_PER_SEC

struct vouched {
	struct addr host;
	uint64_t until;
};

struct exchange {
	struct listener *listener;
	uint64_t list_due;
	struct vouched vouched[MAX_VOUCHED];
	struct caller caller;
	struct agent_call introductions[MAX_INTRODUCTIONS];
};

static bool device_has_qp(struct device *device, const struct addr *addr)
{
	const struct peer *peer;

	if (device->started && io_now(device->io) >= device->exchange->list_due) {
		device->exchange->list_due = io_now(device->io) + LIST_GAP;
		device_list_qps(device, true, NULL);
	}
	peer = peer_find(device, addr);
	return peer && peer->nr_qps;
}

/* Whether @host is another host's NIC in a job that was declared. */
static bool job_has_host(const struct job *job, const struct addr *host)
{
	const struct member *member = !job->spec.learned ? job_member(job, host) : NULL;

	return member && !member->device;
}

static bool exchange_trusts(struct device *device, const struct addr *host)
{
	const struct vouched *vouched = device->exchange->vouched;

	vec_for_each(job, &device->engine->jobs)
		if (job_has_host(*job, host))
			return true;
	for (size_t i = 0; i < MAX_VOUCHED; i++)
		if (io_now(device->io) < vouched[i].until && addr_equal(&vouched[i].host, host))
			return true;
	return group_knows(device, host) || device_has_qp(device, host);
}

/* A host that has ordered a drain may lift it, even after their job has ended. */
static bool exchange_knows(void *context, const struct addr *host)
{
	struct device *device = context;

	return drains_have_caller(device->engine, host) || exchange_trusts(device, host);
}

/* After a failure the host is still refused there, and asks to be introduced again. */
static void introduction_ended(struct agent_call *call, json_t *result, int error)
{
}

/* Tells the agent at @peer, to which a QP leads, that we vouch for @host. */
static int exchange_introduce(struct device *device, const struct addr *host,
			      const struct addr *peer, struct error *err)
{
	struct exchange *exchange = device->exchange;
	struct agent_call *call = exchange->introductions;

	if (!device_has_qp(device, peer))
		return error_set(err, "no QP of this agent leads to %s", addr_str(peer));
	while (!call_is_idle(call))
		if (++call == exchange->introductions + MAX_INTRODUCTIONS)
			return error_set(err,
					 "this agent makes %d introductions at once; ask again",
					 MAX_INTRODUCTIONS);
	*call = (struct agent_call){ .local = *device_addr(device, peer),
				     .host = *peer,
				     .ended = introduction_ended };
	call_make(call, &exchange->caller, json_pack("{so}", "vouch", addr_json(host)), 0);
	return 0;
}

static int exchange_take_vouch(struct device *device, const struct addr *host,
			       const struct addr *voucher, struct error *err)
{
	struct vouched *list = device->exchange->vouched, *place = list;

	if (!device_has_qp(device, voucher))
		return error_set(err, "no QP of this agent leads to %s", addr_str(voucher));
	/* The host keeps its place if it has one, and otherwise takes the oldest. */
	for (size_t i = 1; i < MAX_VOUCHED && !addr_equal(&place->host, host); i++)
		if (addr_equal(&list[i].host, host) || list[i].until < place->until)
			place = &list[i];
	*place = (struct vouched){ *host, io_now(device->io) + VOUCH_LEASE };
	return 0;
}

/* Gives false unless we have the job, and the caller is one of its hosts. */
static json_t *exchange_answer_job(struct engine *engine, const struct addr *caller,
				   json_t *request, struct error *err)
{
	const json_t *digest = json_object_get(request, "job"),
		     *nics = json_object_get(request, "nics");
	const struct member *first = NULL, *source = NULL;
	struct job *job = NULL;
	struct addr addr;

	vec_for_each(each, &engine->jobs)
		if ((*each)->digest == json_integer_value(digest) && job_has_leader(*each))
			job = *each;
	if (!job || !job_has_host(job, caller))
		return json_false();
	if (json_object_get(request, "layout"))
		return job_layout_answer(job, err);
	if (addr_from_json(&addr, json_array_get(nics, 0)))
		first = job_member(job, &addr);
	if (addr_from_json(&addr, json_object_get(request, "source")))
		source = job_member(job, &addr);
	if (!first || first->device || !source) {
		error_set(err, "the request names a NIC that is not the job's");
		return NULL;
	}
	if (first > job->locals.at[0])
		return job_leader_hear(job, nics);
	if (!source->device) {
		error_set(err, "this agent does not serve %s", addr_str(&addr));
		return NULL;
	}
	job_leader_close(job);
	return job_follower_answer(source, first, request);
}

static json_t *exchange_answer(void *context, const struct addr *caller, json_t *request,
			       struct error *err)
{
	const char *job_name = json_string_value(json_object_get(request, "rails"));
	struct device *device = context;
	struct engine *engine = device->engine;
	struct addr host;

	if (json_object_get(request, "undrain"))
		return undrain_answer(device, caller, request, err);
	if (!engine->config.key.present && drains_have_caller(engine, caller) &&
	    !exchange_trusts(device, caller))
		return json_false();
	if (job_name) {
		const struct job *job = job_find(engine, job_name, NULL);

		if (!engine->config.key.present && !(job && job_has_host(job, caller)))
			return json_false();
		return rails_pack(engine, job);
	}
	if (addr_from_json(&host, json_object_get(request, "leader")))
		return group_answer_greeting(device, caller, &host);
	if (json_object_get(request, "uplinks"))
		return map_answer(device, caller, request);
	if (json_object_get(request, "report"))
		return group_answer_report(device, caller, request, err);
	if (json_is_true(json_object_get(request, "traffic")))
		return traffic_answer(device, caller, request, err);
	if (json_object_get(request, "findings"))
		return findings_answer(device, caller, request, err);
	if (json_object_get(request, "drain"))
		return drain_answer(device, caller, request, err);
	if (addr_from_json(&host, json_object_get(request, "introduce")))
		return exchange_introduce(device, caller, &host, err) ? NULL : json_true();
	if (addr_from_json(&host, json_object_get(request, "vouch")))
		return exchange_take_vouch(device, &host, caller, err) ? NULL : json_true();
	if (json_object_get(request, "job"))
		return exchange_answer_job(engine, caller, request, err);
	error_set(err, "this agent does not know the request");
	return NULL;
}

int exchange_open(struct device *device, struct error *err)
{
	struct listen_config config = { &device->nic, CALL_MAX_REQUEST, exchange_knows,
					exchange_answer, device };

	device->exchange = xcalloc(1, sizeof(*device->exchange));
	caller_init(&device->exchange->caller, device->engine);
	device->exchange->listener = device->io->ops->listen_open(device->io, &config, err);
	return device->exchange->listener ? 0 : -1;
}

void exchange_close(struct device *device)
{
	struct exchange *exchange = device->exchange;

	if (!exchange)
		return;
	if (exchange->listener)
		device->io->ops->listen_close(exchange->listener);
	for (size_t i = 0; i < MAX_INTRODUCTIONS; i++)
		call_drop(&exchange->introductions[i]);
	caller_free(&exchange->caller);
	free(exchange);
}
