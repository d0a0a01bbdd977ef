// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/access.h"

#include <errno.h>

#include "engine/coord/exchange.h"
#include "base/intern.h"
#include "linux/loop.h"
#include "base/text.h"

#define MAX_VOUCHED 64
/* Longer than a scan for collisions waits for one host. */
#define VOUCH_LEASE (300 * USEC_PER_SEC)
#define MAX_CALLS 64
#define CALL_TIMEOUT (4 * USEC_PER_SEC)
/* However often strangers call, the QPs are listed no more often than this. */
#define LIST_GAP USEC_PER_SEC

struct vouched {
	struct addr host;
	uint64_t until;
};

struct access {
	struct device *device;
	struct intern qp_peers;
	uint64_t list_due;
	struct vouched vouched[MAX_VOUCHED];
	struct stream *calls[MAX_CALLS];
};

struct access *access_new(struct device *device)
{
	struct access *access = xcalloc(1, sizeof(*access));

	access->device = device;
	access->qp_peers = INTERN_INIT(struct addr);
	return access;
}

void access_free(struct access *access)
{
	if (!access)
		return;
	for (size_t i = 0; i < MAX_CALLS; i++)
		stream_close(access->calls[i]);
	intern_free(&access->qp_peers);
	free(access);
}

static void access_list_qps(struct access *access)
{
	struct actuator *act = access->device->act;
	struct qp_list qps = {};
	struct error err;

	intern_free(&access->qp_peers);
	access->qp_peers = INTERN_INIT(struct addr);
	if (act && act->ops->list(act, &qps, &err))
		agent_log("%s: %s", access->device->nic.name, err.text);
	vec_for_each(qp, &qps)
		intern_add(&access->qp_peers, &qp->peer);
	vec_free(&qps);
	access->list_due = loop_now() + LIST_GAP;
}

static bool access_has_qp(struct access *access, const struct addr *peer)
{
	if (loop_now() >= access->list_due)
		access_list_qps(access);
	return intern_find(&access->qp_peers, peer) != INTERN_NONE;
}

bool access_job_has(const struct job *job, const struct addr *host)
{
	const struct member *member = job->learned ? NULL : job_member(job, host);

	return member && !member->device;
}

bool access_knows(struct access *access, const struct addr *host)
{
	uint64_t now = loop_now();

	vec_for_each(job, &access->device->agent->jobs)
		if (access_job_has(*job, host))
			return true;
	for (size_t i = 0; i < MAX_VOUCHED; i++)
		if (now < access->vouched[i].until && addr_equal(&access->vouched[i].host, host))
			return true;
	return access_has_qp(access, host);
}

static void call_heard(void *context, struct stream *stream, json_t *reply)
{
	stream_finish(stream);
}

/* After a failure the host is still refused there, and asks to be introduced again. */
static void call_ended(void *context, struct stream *stream, int error)
{
	struct stream **call = context;

	*call = NULL;
}

int access_introduce(struct access *access, const struct addr *host, const struct addr *peer,
		     struct error *err)
{
	static const struct stream_config config = {
		.max_message = EXCHANGE_MAX_REQUEST,
		.timeout = CALL_TIMEOUT,
		.heard = call_heard,
		.ended = call_ended,
	};
	struct stream **call = access->calls;

	if (!access_has_qp(access, peer))
		return error_set(err, "no QP of this agent leads to %s", addr_str(peer));
	while (*call)
		if (++call == access->calls + MAX_CALLS)
			return error_set(err,
					 "this agent makes %d introductions at once; ask again",
					 MAX_CALLS);
	*call = exchange_ask(access->device, peer, json_pack("{so}", "vouch", addr_json(host)),
			     &config, call);
	if (!*call)
		return error_set(err, "cannot call %s: %s", addr_str(peer), strerror(errno));
	return 0;
}

int access_take_vouch(struct access *access, const struct addr *host, const struct addr *voucher,
		      struct error *err)
{
	struct vouched *place = access->vouched;

	if (!access_has_qp(access, voucher))
		return error_set(err, "no QP of this agent leads to %s", addr_str(voucher));
	/* The host keeps its place if it has one, and otherwise takes the oldest. */
	for (size_t i = 1; i < MAX_VOUCHED && !addr_equal(&place->host, host); i++)
		if (addr_equal(&access->vouched[i].host, host) ||
		    access->vouched[i].until < place->until)
			place = &access->vouched[i];
	*place = (struct vouched){ *host, loop_now() + VOUCH_LEASE };
	return 0;
}
