// SPDX-License-Identifier: GPL-2.0-only
#include "engine/coord/session.h"

#include "linux/agent.h"
#include "engine/coord/leader.h"
#include "formats/cluster_record.h"
#include "linux/loop.h"
#include "base/text.h"

#define RENEWALS_A_TTL 3
#define RETRY_GAP_MIN (200 * USEC_PER_MSEC)
/* Before a record that somebody else has changed is written again. */
#define CONTEST_GAP USEC_PER_SEC
#define MAX_PREFIX 128

struct session {
	struct session_config config;
	sd_event *loop;
	session_planned_t *planned;
	void *context;
	struct addr_text name;
	char *prefix;
	struct etcd *etcd;
	sd_event_source *renewal, *sync;
	int64_t lease; /* 0 until one is granted */
	bool watching;
	uint64_t retry_gap;
	struct error trouble;
	json_int_t nr_skipped;

	struct etcd_watch watch; /* of the leader's key */
	bool listed, bidding;
	json_t *chief; /* its value, if that is sound */
	int64_t chief_lease, chief_revision;
	struct leader *leader; /* if it is ours */

	struct seat *seats;
	size_t nr_seats;
};

#define for_each_seat(seat, session)                                                              \
	for (struct seat *seat = (session)->seats; seat < (session)->seats + (session)->nr_seats; \
	     seat++)

static void json_replace(json_t **place, json_t *value)
{
	json_decref(*place);
	*place = value;
}

static uint64_t session_renewal_gap(const struct session *session)
{
	return session->config.ttl * USEC_PER_SEC / RENEWALS_A_TTL;
}

/* The watch tells when it has been written. */
static void seat_write(struct seat *seat)
{
	struct session *session = seat->session;
	char *key;

	if (!seat->gist || !seat->listed || seat->writing || (seat->revision && !seat->unsent))
		return;
	key = xasprintf("%s" RECORD_CLAIM, seat->watch.prefix);
	json_replace(&seat->sent, record_pack_claim(&seat->claim, true));
	etcd_call(session->etcd, "kv/txn",
		  etcd_if(NULL, json_pack("[o]", etcd_put(key, seat->sent, session->lease))), NULL,
		  seat);
	seat->writing = true;
	seat->unsent = false;
	free(key);
}

void seat_claim(struct seat *seat, struct claim *claim, bool anyway)
{
	json_t *whole = record_pack_claim(claim, true), *gist;

	seat->too_large = etcd_value_size(whole) > ETCD_MAX_VALUE;
	json_decref(whole);
	if (seat->too_large)
		claim_free(claim);
	claim_free(&seat->claim);
	seat->claim = *claim;
	gist = record_pack_claim(claim, false);
	if (anyway || !json_equal(gist, seat->gist)) {
		seat->unsent = true;
		loop_hasten(seat->session->sync, 0);
	}
	json_replace(&seat->gist, gist);
}

static void seat_hear_plan(struct seat *seat, const struct etcd_record *record)
{
	struct joint_place *places = record_unpack_plan(record->value, &seat->claim);

	if (places) {
		json_replace(&seat->plan, json_incref(record->value));
		seat->session->planned(seat->session->context);
	} else if (record->revision) {
		seat->session->nr_skipped++;
	}
	free(places);
}

static void seat_changed(struct etcd_watch *watch, const struct etcd_record *record)
{
	struct seat *seat = container_of(watch, struct seat, watch);
	bool ours = record->lease == seat->session->lease && json_equal(record->value, seat->sent);

	if (!strcmp(record->key, RECORD_PLAN))
		seat_hear_plan(seat, record);
	if (strcmp(record->key, RECORD_CLAIM) != 0)
		return;
	seat->revision = ours ? record->revision : 0;
	seat->writing = false;
	loop_hasten(seat->session->sync, ours ? 0 : CONTEST_GAP);
}

static void seat_listed(struct etcd_watch *watch)
{
	struct seat *seat = container_of(watch, struct seat, watch);

	seat->listed = true;
	loop_hasten(seat->session->sync, 0);
}

/* A key in our own name is that of the agent before us. One without a lease is nobody's. */
static void session_bid(struct session *session)
{
	const char *name = json_string_value(json_object_get(session->chief, "agent"));
	const char *key = session->watch.prefix;
	json_t *record;

	if (session->bidding ||
	    (session->chief_lease && strcmp(name ?: "", session->name.text) != 0))
		return;
	record = leader_record(session->name.text, NULL);
	etcd_call(session->etcd, "kv/txn",
		  etcd_if(etcd_revision_is(key, session->chief_revision),
			  json_pack("[o]", etcd_put(key, record, session->lease))),
		  NULL, session);
	session->bidding = true;
	json_decref(record);
}

static void session_resign(struct session *session)
{
	leader_close(session->leader);
	session->leader = NULL;
}

static int session_sync(sd_event_source *source, uint64_t usec, void *context)
{
	struct session *session = context;

	for_each_seat(seat, session)
		seat_write(seat);
	if (!session->listed)
		return 0;
	if (session->chief_lease != session->lease) {
		session_resign(session);
		session_bid(session);
	} else if (!session->leader) {
		agent_log("cluster: %s leads", session->name.text);
		session->leader = leader_open(
			&(struct leader_config){ session->etcd, session->loop, session->prefix,
						 session->name.text, session->lease });
	}
	return 0;
}

static void session_changed(struct etcd_watch *watch, const struct etcd_record *record)
{
	struct session *session = container_of(watch, struct session, watch);
	bool sound = record_is_current(record->value);

	if (*record->key)
		return;
	session->nr_skipped += record->revision && !sound;
	json_replace(&session->chief, sound ? json_incref(record->value) : NULL);
	session->chief_lease = record->lease;
	session->chief_revision = record->revision;
	session->bidding = false;
	if (record->lease != session->lease)
		session_resign(session);
	loop_hasten(session->sync,
		    record->lease && record->lease != session->lease ? CONTEST_GAP : 0);
}

static void session_listed(struct etcd_watch *watch)
{
	struct session *session = container_of(watch, struct session, watch);

	if (*session->trouble.text)
		agent_log("cluster: in contact with %s again", etcd_endpoint(session->etcd));
	session->trouble = (struct error){};
	session->listed = true;
	loop_hasten(session->sync, 0);
}

static void session_failed(void *context, const char *why)
{
	struct session *session = context;

	if (!*session->trouble.text)
		agent_log("cluster: %s; traffic keeps its plan, and the agent keeps trying", why);
	error_set(&session->trouble, "%s", why);
	session_resign(session);
	json_replace(&session->chief, NULL);
	session->chief_lease = session->chief_revision = 0;
	session->watching = session->listed = session->bidding = false;
	for_each_seat(seat, session) {
		seat->listed = seat->writing = false;
		seat->revision = 0;
	}
	session->retry_gap =
		MIN(MAX(2 * session->retry_gap, RETRY_GAP_MIN), session_renewal_gap(session));
	loop_arm(session->renewal,
		 session->retry_gap / 2 + arc4random_uniform(session->retry_gap / 2));
}

/* Hears both grants and renewals. */
static void session_leased(void *context, json_t *reply)
{
	struct session *session = context;
	uint64_t gap = session_renewal_gap(session);

	session->lease = etcd_number(reply, "TTL") > 0 ? etcd_number(reply, "ID") : 0;
	if (!session->lease) {
		etcd_fail(session->etcd, "this agent's lease has expired");
		return;
	}
	/* Agents that start together must not renew together for ever. */
	loop_arm(session->renewal, gap - arc4random_uniform(gap / 4));
	if (session->watching) {
		session->retry_gap = 0;
		return;
	}
	session->watching = true;
	etcd_watch(&session->watch);
	for_each_seat(seat, session)
		etcd_watch(&seat->watch);
}

static int session_renew(sd_event_source *source, uint64_t usec, void *context)
{
	struct session *session = context;
	int64_t lease = session->lease;

	etcd_call(session->etcd, lease ? "lease/keepalive" : "lease/grant",
		  json_pack("{so}", lease ? "ID" : "TTL",
			    etcd_number_json(lease ?: (int64_t)session->config.ttl)),
		  session_leased, session);
	return 0;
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
				 MAX_PREFIX, SESSION_DEFAULT_PREFIX);
	session->prefix = xasprintf("%.*s", (int)len, prefix);
	return 0;
}

static void session_add_seats(struct session *session, const struct addr *nics, size_t nr_nics)
{
	session->seats = xcalloc(nr_nics, sizeof(*session->seats));
	session->nr_seats = nr_nics;
	for_each_seat(seat, session) {
		seat->session = session;
		seat->claim.nic = nics[seat - session->seats];
		seat->watch = (struct etcd_watch){
			.etcd = session->etcd,
			.prefix = xasprintf("%s" RECORD_NICS "%s/", session->prefix,
					    addr_str(&seat->claim.nic)),
			.changed = seat_changed,
			.listed = seat_listed,
		};
	}
}

struct session *session_open(const struct session_config *config, sd_event *loop,
			     const struct addr *nics, size_t nr_nics, session_planned_t *planned,
			     void *context, struct error *err)
{
	struct session *session = xcalloc(1, sizeof(*session));

	*session = (struct session){ *config, loop, planned, context, .name = addr_format(nics) };
	if (!session_set_prefix(session, err))
		session->etcd = etcd_open(&config->etcd, loop, session_renewal_gap(session),
					  session_failed, session, err);
	if (!session->etcd) {
		session_close(session);
		return NULL;
	}
	session->watch = (struct etcd_watch){
		.etcd = session->etcd,
		.prefix = xasprintf("%s" RECORD_LEADER, session->prefix),
		.changed = session_changed,
		.listed = session_listed,
	};
	session_add_seats(session, nics, nr_nics);
	session->sync = loop_timer(loop, session_sync, session);
	session->renewal = loop_timer(loop, session_renew, session);
	loop_arm(session->renewal, 0);
	return session;
}

void session_close(struct session *session)
{
	if (!session)
		return;
	session_resign(session);
	etcd_close(session->etcd);
	sd_event_source_disable_unref(session->renewal);
	sd_event_source_disable_unref(session->sync);
	for_each_seat(seat, session) {
		claim_free(&seat->claim);
		json_decref(seat->plan);
		json_decref(seat->gist);
		json_decref(seat->sent);
		free(seat->watch.prefix);
	}
	json_decref(session->chief);
	free(session->seats);
	free(session->watch.prefix);
	free(session->prefix);
	free(session);
}

struct seat *session_seat(struct session *session, size_t nic)
{
	return &session->seats[nic];
}

const char *session_trouble(const struct session *session)
{
	if (*session->trouble.text)
		return session->trouble.text;
	for_each_seat(seat, session)
		if (seat->too_large)
			return "a NIC has over 1 MiB of paths and flows to tell etcd";
	return json_string_value(json_object_get(json_object_get(session->chief, "plan"), "error"));
}

bool session_settled(const struct session *session)
{
	for_each_seat(seat, session)
		if (!seat->revision || seat->unsent || seat->writing || seat->too_large ||
		    json_integer_value(json_object_get(seat->plan, "claim")) != seat->revision)
			return false;
	return true;
}

json_t *session_report(const struct session *session)
{
	const struct etcd_counters *counters = etcd_counters(session->etcd);
	const char *trouble = session_trouble(session);

	return json_pack(
		"{so so sb sb sO? sb sO? so? s{sI sI sI sI so*}}", "endpoint",
		text_json(etcd_endpoint(session->etcd)), "prefix", text_json(session->prefix),
		"connected", session->listed, "settled", session_settled(session), "leader",
		json_object_get(session->chief, "agent"), "leading", session->leader != NULL,
		"plan", json_object_get(session->chief, "plan"), "error",
		trouble ? text_json(trouble) : NULL, "counters", "bytes_sent",
		(json_int_t)counters->bytes_sent, "bytes_received",
		(json_int_t)counters->bytes_received, "failures", (json_int_t)counters->failures,
		"skipped_records", session->nr_skipped, "plan_us",
		session->leader ? json_integer(leader_plan_time(session->leader)) : NULL);
}
