// SPDX-License-Identifier: GPL-2.0-only
/* Finds which of a peer's known paths a given port takes, by asking where those paths differ. */
#include "engine/paths/tracer.h"

#define PROBE_GAP (20 * USEC_PER_MSEC)
/* Linux answers one host about once a second, and every port of ours may want the same switch. */
#define RETRY_GAP USEC_PER_SEC
#define SILENCE_LIMIT (15 * USEC_PER_SEC)
#define FORGET_AFTER (60 * USEC_PER_SEC)

struct location_key {
	struct addr peer;
	uint32_t port;
};

struct location {
	uint64_t traced_at; /* the end of the search whose paths it refers to */
	uint64_t wanted_at, started_at, due;
	struct path_ends up; /* a bond's paths come and go with its members, with no search */
	uint32_t path; /* the first that fits all answers so far */
	uint8_t ttl; /* to ask about next; 0 once it is settled */
	uint16_t asked; /* a bit for each TTL that was answered */
	bool found;
};

struct locator {
	struct intern keys;
	VEC(struct location) list;
	size_t turn;
	uint64_t heard_at;
	struct timer timer;
};

static bool location_is_stale(const struct location *at, const struct tracee *peer)
{
	return at->traced_at != peer->ended_at || at->up.near != peer->up.near ||
	       at->up.far != peer->up.far;
}

static bool paths_agree(const struct paths *paths, uint32_t a, uint32_t b, uint16_t ttls)
{
	for (uint32_t ttl = 1; ttl <= paths->nr_hops; ttl++)
		if (ttls >> ttl & 1 &&
		    !addr_equal(&path_hops(paths, a)[ttl - 1], &path_hops(paths, b)[ttl - 1]))
			return false;
	return true;
}

/* Paths that differ in a bond's members alone cannot be told apart. */
static void location_narrow(struct location *at, const struct paths *paths)
{
	at->ttl = 0;
	at->found = true;
	for (uint32_t other = at->path + 1; other < paths->n; other++) {
		if (!paths_agree(paths, at->path, other, at->asked))
			continue;
		at->found = false;
		for (uint8_t ttl = 1; ttl <= paths->nr_hops && (!at->ttl || ttl < at->ttl); ttl++)
			if (!paths_agree(paths, at->path, other, 1 << ttl))
				at->ttl = ttl;
	}
}

bool tracer_hear_location(struct tracer *tracer, struct tracee *peer,
			  const struct search_probe *probe, const struct addr *hop)
{
	const struct location_key key = { peer->trace.peer, probe->port };
	const struct paths *paths = &peer->trace.paths;
	struct locator *locator = tracer->locator;
	uint32_t id = locator ? intern_find(&locator->keys, &key) : INTERN_NONE, path;
	struct location *at = id == INTERN_NONE ? NULL : &locator->list.at[id];

	if (!at || location_is_stale(at, peer) || at->ttl != probe->ttl || probe->kind != PORT_ROCE)
		return false;
	locator->heard_at = io_now(tracer->io);
	for (path = at->path; path < paths->n; path++)
		if (paths_agree(paths, at->path, path, at->asked) &&
		    addr_equal(&path_hops(paths, path)[at->ttl - 1], hop))
			break;
	at->asked |= 1 << at->ttl;
	at->ttl = at->due = 0;
	at->path = path;
	if (path < paths->n)
		location_narrow(at, paths);
	return true;
}

static void locator_forget(struct locator *locator, uint64_t now)
{
	struct intern kept = INTERN_INIT(struct location_key);

	for (uint32_t i = 0; i < locator->list.n; i++)
		if (now - locator->list.at[i].wanted_at < FORGET_AFTER)
			locator->list.at[intern_add(&kept, intern_key(&locator->keys, i))] =
				locator->list.at[i];
	intern_free(&locator->keys);
	locator->keys = kept;
	locator->list.n = kept.n;
}

static void location_ask(struct tracer *tracer, struct location *at, const struct location_key *key,
			 uint64_t now)
{
	struct tracee *peer = tracer_peer(tracer, &key->peer);

	at->due = now + RETRY_GAP + rng_below(&tracer->rng, RETRY_GAP);
	if (!peer || now - MAX(at->started_at, tracer->locator->heard_at) > SILENCE_LIMIT)
		at->ttl = 0;
	else if (!peer->trace.running)
		probe_send(tracer, peer,
			   &(struct search_probe){ .port = key->port, .ttl = at->ttl });
}

static void locator_tick(void *context)
{
	struct tracer *tracer = context;
	struct locator *locator = tracer->locator;
	uint64_t now = io_now(tracer->io);
	bool open = false;

	for (size_t n = 0; n < locator->list.n; n++) {
		size_t i = locator->turn++ % locator->list.n;
		struct location *at = &locator->list.at[i];

		open |= at->ttl;
		if (at->ttl && now >= at->due) {
			location_ask(tracer, at, intern_key(&locator->keys, i), now);
			break;
		}
	}
	if (!open)
		locator_forget(locator, now);
	if (locator->list.n)
		timer_arm(&locator->timer, open ? PROBE_GAP : FORGET_AFTER);
}

static struct location *locator_entry(struct tracer *tracer, const struct location_key *key)
{
	struct locator *locator = tracer->locator;
	uint32_t id;

	if (!locator) {
		locator = tracer->locator = xcalloc(1, sizeof(*locator));
		locator->keys = INTERN_INIT(struct location_key);
		timer_init(&locator->timer, tracer->io, locator_tick, tracer);
	}
	id = intern_add(&locator->keys, key);
	return id < locator->list.n ? &locator->list.at[id] : vec_push(&locator->list);
}

int tracer_locate(struct tracer *tracer, const struct tracee *peer, uint16_t port)
{
	const struct trace *trace = &peer->trace;
	struct location *at;
	int path;

	if (trace->running)
		return LOCATION_PENDING;
	if (!trace->paths.n || trace->paths.loose)
		return LOCATION_UNKNOWN;
	path = paths_follow_port(&trace->paths, port);
	if (path >= 0)
		return path;
	/* An only path that some ports miss has no sibling from which to tell it apart. */
	if (trace->paths.n == 1)
		return LOCATION_UNKNOWN;
	at = locator_entry(tracer, &(struct location_key){ trace->peer, port });
	at->wanted_at = io_now(tracer->io);
	if (location_is_stale(at, peer) ||
	    (!at->found && !at->ttl && at->wanted_at - at->started_at > FORGET_AFTER)) {
		*at = (struct location){ peer->ended_at, at->wanted_at, at->wanted_at,
					 .up = peer->up };
		location_narrow(at, &trace->paths);
		timer_hasten(&tracer->locator->timer, 0);
	}
	if (at->found)
		return (int)at->path;
	return at->ttl ? LOCATION_PENDING : LOCATION_UNKNOWN;
}

void locator_free(struct locator *locator)
{
	if (!locator)
		return;
	timer_free(&locator->timer);
	intern_free(&locator->keys);
	vec_free(&locator->list);
	free(locator);
}
