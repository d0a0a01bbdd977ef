// SPDX-License-Identifier: GPL-2.0-only
/*
 * A session has no lease, or has one and is listing its keys, or is in step with etcd. In step, it
 * writes each claim that has changed, hears each plan, and campaigns whenever there is no leader.
 * Any failure takes it back to the start, after a pause that doubles. Plans outlast that.
 */
#include "engine/coord/session.h"

#include "base/text.h"
#include "engine/coord/leader.h"
#include "formats/cluster_record.h"

#define RENEWALS_A_TTL 3
#define RETRY_GAP_MIN (200 * USEC_PER_MSEC)
/* Before a record that somebody else has changed is written again. */
#define CONTEST_GAP USEC_PER_SEC
#define MAX_PREFIX 128

/* One address of a NIC, and its records. */
struct session_nic {
	struct cluster_nic base;
	struct session *session;
	struct etcd_watch watch;
	json_t *sent; /* the claim as it was last written */
	bool listed, writing;
};

struct session {
	struct cluster_config config;
	struct io *io;
	session_planned_t *planned;
	void *context;
	struct addr_text name;
	char *prefix;
	struct etcd *etcd;
	struct timer renewal, sync;
	int64_t lease; /* 0 until one is granted */
	bool watching;
	uint64_t retry_gap;
	struct error trouble;
	json_int_t nr_skipped;

	struct etcd_watch watch; /* of the leader's key */
	bool listed, campaigning;
	json_t *leader_value; /* its value, if that is sound */
	int64_t leader_lease, leader_revision;
	struct leader *leader; /* if it is ours */

	struct session_nic *nics;
	size_t nr_nics;
};

#define for_each_nic(nic, session)                      \
	for (struct session_nic *nic = (session)->nics; \
	     nic < (session)->nics + (session)->nr_nics; nic++)

static void json_replace(json_t **place, json_t *value)
{
	json_decref(*place);
	*place = value;
}

static struct etcd_state session_etcd(const struct session *session)
{
	struct etcd_state state;

	session->io->ops->etcd_state(session->etcd, &state);
	return state;
}

static uint64_t session_draw(const struct session *session, uint64_t limit)
{
	return io_random(session->io) % limit;
}

static uint64_t session_renewal_gap(const struct session *session)
{
	return session->config.ttl * USEC_PER_SEC / RENEWALS_A_TTL;
}

/* The watch tells when it has been written. */
static void nic_write(struct session_nic *nic)
{
	struct session *session = nic->session;
	char *key;

	if (!nic->base.digest || !nic->listed || nic->writing ||
	    (nic->base.revision && !nic->base.unsent))
		return;
	key = xasprintf("%s" RECORD_CLAIM, nic->watch.prefix);
	json_replace(&nic->sent, record_pack_claim(&nic->base.claim, true));
	session->io->ops->etcd_call(
		session->etcd, "kv/txn",
		etcd_if(NULL, json_pack("[o]", etcd_put(key, nic->sent, session->lease))), NULL,
		nic);
	nic->writing = true;
	nic->base.unsent = false;
	free(key);
}

void session_wake(struct session *session)
{
	for_each_nic(nic, session)
		if (nic->base.unsent)
			timer_hasten(&session->sync, 0);
}

static void nic_hear_plan(struct session_nic *nic, const struct etcd_record *record)
{
	if (cluster_nic_take_plan(&nic->base, record->value))
		nic->session->planned(nic->session->context);
	else if (record->revision)
		nic->session->nr_skipped++;
}

static void nic_changed(struct etcd_watch *watch, const struct etcd_record *record)
{
	struct session_nic *nic = container_of(watch, struct session_nic, watch);
	bool ours = record->lease == nic->session->lease && json_equal(record->value, nic->sent);

	if (!strcmp(record->key, RECORD_PLAN))
		nic_hear_plan(nic, record);
	if (strcmp(record->key, RECORD_CLAIM) != 0)
		return;
	nic->base.revision = ours ? record->revision : 0;
	nic->writing = false;
	timer_hasten(&nic->session->sync, ours ? 0 : CONTEST_GAP);
}

static void nic_listed(struct etcd_watch *watch)
{
	struct session_nic *nic = container_of(watch, struct session_nic, watch);

	nic->listed = true;
	timer_hasten(&nic->session->sync, 0);
}

/* A key in our own name is that of the agent before us. One without a lease is nobody's. */
static void session_campaign(struct session *session)
{
	const char *name = json_string_value(json_object_get(session->leader_value, "agent"));
	const char *key = session->watch.prefix;
	json_t *record;

	if (session->campaigning ||
	    (session->leader_lease && strcmp(name ?: "", session->name.text) != 0))
		return;
	record = leader_record(session->name.text, NULL);
	session->io->ops->etcd_call(
		session->etcd, "kv/txn",
		etcd_if(etcd_revision_is(key, session->leader_revision),
			json_pack("[o]", etcd_put(key, record, session->lease))),
		NULL, session);
	session->campaigning = true;
	json_decref(record);
}

static void session_resign(struct session *session)
{
	leader_close(session->leader);
	session->leader = NULL;
}

static void session_sync(void *context)
{
	struct session *session = context;

	for_each_nic(nic, session)
		nic_write(nic);
	if (!session->listed)
		return;
	if (session->leader_lease != session->lease) {
		session_resign(session);
		session_campaign(session);
	} else if (!session->leader) {
		io_log(session->io, "cluster: %s leads", session->name.text);
		session->leader = leader_open(
			&(struct leader_config){ session->etcd, session->io, session->prefix,
						 session->name.text, session->lease });
	}
}

static void session_changed(struct etcd_watch *watch, const struct etcd_record *record)
{
	struct session *session = container_of(watch, struct session, watch);
	bool sound = record_is_current(record->value);

	if (*record->key)
		return;
	session->nr_skipped += record->revision && !sound;
	json_replace(&session->leader_value, sound ? json_incref(record->value) : NULL);
	session->leader_lease = record->lease;
	session->leader_revision = record->revision;
	session->campaigning = false;
	if (record->lease != session->lease)
		session_resign(session);
	timer_hasten(&session->sync,
		     record->lease && record->lease != session->lease ? CONTEST_GAP : 0);
}

static void session_listed(struct etcd_watch *watch)
{
	struct session *session = container_of(watch, struct session, watch);

	if (*session->trouble.text)
		io_log(session->io, "cluster: in contact with %s again",
		       session_etcd(session).endpoint);
	session->trouble = (struct error){};
	session->listed = true;
	timer_hasten(&session->sync, 0);
}

static void session_failed(void *context, const char *why)
{
	struct session *session = context;

	if (!*session->trouble.text)
		io_log(session->io,
		       "cluster: %s; traffic keeps its plan, and the agent keeps trying", why);
	error_set(&session->trouble, "%s", why);
	session_resign(session);
	json_replace(&session->leader_value, NULL);
	session->leader_lease = session->leader_revision = 0;
	session->watching = session->listed = session->campaigning = false;
	for_each_nic(nic, session) {
		nic->listed = nic->writing = false;
		nic->base.revision = 0;
	}
	session->retry_gap =
		MIN(MAX(2 * session->retry_gap, RETRY_GAP_MIN), session_renewal_gap(session));
	timer_arm(&session->renewal,
		  session->retry_gap / 2 + session_draw(session, session->retry_gap / 2));
}

/* Hears both grants and renewals. */
static void session_leased(void *context, json_t *reply)
{
	struct session *session = context;
	uint64_t gap = session_renewal_gap(session);

	session->lease = etcd_number(reply, "TTL") > 0 ? etcd_number(reply, "ID") : 0;
	if (!session->lease) {
		session->io->ops->etcd_fail(session->etcd, "this agent's lease has expired");
		return;
	}
	/* Agents that start together must not renew together for ever. */
	timer_arm(&session->renewal, gap - session_draw(session, gap / 4));
	if (session->watching) {
		session->retry_gap = 0;
		return;
	}
	session->watching = true;
	etcd_watch(&session->watch);
	for_each_nic(nic, session)
		etcd_watch(&nic->watch);
}

static void session_renew(void *context)
{
	struct session *session = context;
	int64_t lease = session->lease;

	session->io->ops->etcd_call(
		session->etcd, lease ? "lease/keepalive" : "lease/grant",
		json_pack("{so}", lease ? "ID" : "TTL",
			  etcd_number_json(lease ?: (int64_t)session->config.ttl)),
		session_leased, session);
}

static int session_set_prefix(struct session *session, struct error *err)
{
	const char *prefix = session->config.prefix;
	size_t len = strlen(prefix);

	while (len && prefix[len - 1] == '/')
		len--;
	if (!len || len > MAX_PREFIX)
		return error_set(err,
				 "bad --etcd-prefix; give a name of up to %d bytes, such as %s",
				 MAX_PREFIX, CLUSTER_DEFAULT_PREFIX);
	session->prefix = xasprintf("%.*s", (int)len, prefix);
	return 0;
}

static void session_add_nics(struct session *session, const struct addr *addrs, size_t nr_addrs)
{
	session->nics = xcalloc(nr_addrs, sizeof(*session->nics));
	session->nr_nics = nr_addrs;
	for_each_nic(nic, session) {
		nic->session = session;
		nic->base.claim.nic = addrs[nic - session->nics];
		nic->watch = (struct etcd_watch){
			.ops = session->io->ops,
			.etcd = session->etcd,
			.prefix = xasprintf("%s" RECORD_NICS "%s/", session->prefix,
					    addr_str(&nic->base.claim.nic)),
			.changed = nic_changed,
			.listed = nic_listed,
		};
	}
}

struct session *session_open(const struct cluster_config *config, struct io *io,
			     const struct addr *addrs, size_t nr_addrs, session_planned_t *planned,
			     void *context, struct error *err)
{
	struct session *session = xcalloc(1, sizeof(*session));

	*session = (struct session){ *config, io, planned, context, .name = addr_format(addrs) };
	if (!session_set_prefix(session, err))
		session->etcd = io->ops->etcd_open(io, &config->etcd, session_renewal_gap(session),
						   session_failed, session, err);
	if (!session->etcd) {
		session_close(session);
		return NULL;
	}
	session->watch = (struct etcd_watch){
		.ops = session->io->ops,
		.etcd = session->etcd,
		.prefix = xasprintf("%s" RECORD_LEADER, session->prefix),
		.changed = session_changed,
		.listed = session_listed,
	};
	session_add_nics(session, addrs, nr_addrs);
	timer_init(&session->sync, io, session_sync, session);
	timer_init(&session->renewal, io, session_renew, session);
	timer_arm(&session->renewal, 0);
	return session;
}

void session_close(struct session *session)
{
	if (!session)
		return;
	session_resign(session);
	if (session->etcd)
		session->io->ops->etcd_close(session->etcd);
	timer_free(&session->renewal);
	timer_free(&session->sync);
	for_each_nic(nic, session) {
		cluster_nic_free(&nic->base);
		json_decref(nic->sent);
		free(nic->watch.prefix);
	}
	json_decref(session->leader_value);
	free(session->nics);
	free(session->watch.prefix);
	free(session->prefix);
	free(session);
}

struct cluster_nic *session_nic(struct session *session, size_t n)
{
	return &session->nics[n].base;
}

const char *session_trouble(const struct session *session)
{
	if (*session->trouble.text)
		return session->trouble.text;
	for_each_nic(nic, session)
		if (nic->base.too_large)
			return "a NIC has over 1 MiB of paths and flows to tell etcd";
	return json_string_value(
		json_object_get(json_object_get(session->leader_value, "plan"), "error"));
}

bool session_is_connected(const struct session *session)
{
	return session->listed;
}

bool session_settled(const struct session *session)
{
	for_each_nic(nic, session)
		if (nic->writing || !cluster_nic_is_settled(&nic->base))
			return false;
	return true;
}

json_t *session_report(const struct session *session)
{
	struct etcd_state etcd = session_etcd(session);
	const char *trouble = session_trouble(session);
	json_t *report = json_object(), *counters = json_object();

	json_set_count(counters, "bytes_sent", etcd.bytes_sent);
	json_set_count(counters, "bytes_received", etcd.bytes_received);
	json_set_count(counters, "failures", etcd.failures);
	json_set_count(counters, "skipped_records", session->nr_skipped);
	if (session->leader)
		json_set_count(counters, "plan_us", leader_plan_time(session->leader));
	json_object_set_new(report, "endpoint", text_json(etcd.endpoint));
	json_object_set_new(report, "prefix", text_json(session->prefix));
	json_object_set_new(report, "connected", json_boolean(session->listed));
	json_object_set_new(report, "settled", json_boolean(session_settled(session)));
	json_object_set(report, "leader",
			json_object_get(session->leader_value, "agent") ?: json_null());
	json_object_set_new(report, "leading", json_boolean(session->leader));
	json_object_set(report, "plan",
			json_object_get(session->leader_value, "plan") ?: json_null());
	json_object_set_new(report, "error", trouble ? text_json(trouble) : json_null());
	json_object_set_new(report, "counters", counters);
	return report;
}
