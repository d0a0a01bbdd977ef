// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "agent/watch_private.h"
#include "lib/text.h"

static const char *const probe_counter_names[NR_PROBE_COUNTERS] = {
	[PROBES_SENT] = "probes_sent",
	[PROBES_SENT_LARGE] = "probes_sent_large",
	[PROBE_BYTES] = "probe_bytes",
	[PROBES_FAILED] = "probes_failed",
	[PROBES_LOST] = "probes_lost",
	[PROBES_LATE] = "probes_late",
	[PROBES_UNSTAMPED] = "probes_unstamped",
	[REPLIES_GOOD] = "probe_replies",
	[REPLIES_STALE] = "probe_replies_stale",
	[REPLIES_DUPLICATE] = "probe_replies_duplicate",
	[REPLIES_MALFORMED] = "probe_replies_malformed",
};

static const char *const reflect_counter_names[REFLECT_NR_COUNTERS] = {
	[REFLECT_ANSWERED] = "reflect_answered",
	[REFLECT_NOTED] = "reflect_large",
	[REFLECT_NOT_ALLOWED] = "reflect_not_allowed",
	[REFLECT_OVER_SENDER_RATE] = "reflect_over_sender_rate",
	[REFLECT_OVER_RATE] = "reflect_over_rate",
	[REFLECT_NOT_PROBE] = "reflect_not_probe",
	[REFLECT_OTHER_VERSION] = "reflect_other_version",
	[REFLECT_MALFORMED] = "reflect_malformed",
	[REFLECT_OTHER_KEY] = "reflect_other_key",
};

static void integer_set(json_t *object, const char *name, uint64_t value)
{
	json_object_set_new(object, name, json_integer((json_int_t)value));
}

struct coverage {
	size_t peers, paths, probed_paths; /* peers that answer; paths to all, and to those */
};

static struct coverage watch_coverage(const struct watch *watch)
{
	struct coverage coverage = {};

	vec_for_each(peer, &watch->peers) {
		bool answers = prober_peer_answers(watch->prober, &peer->addr);

		coverage.peers += answers;
		coverage.paths += peer->paths.n;
		for (uint32_t i = 0; answers && i < peer->paths.n; i++)
			coverage.probed_paths += !!peer->paths.ports[i][PORT_ECHO];
	}
	return coverage;
}

static json_t *probing_summary(const struct watch *watch, const struct coverage *coverage)
{
	if (*watch->why_no_prober.text)
		return text_json(watch->why_no_prober.text);
	if (!watch->tunables[WATCH_ENABLED])
		return json_string("switched off; see 'rocemp set probe_enabled 1'");
	if (!watch->nr_probed)
		return json_string("no traced peer beyond this leaf");
	return json_sprintf("%zu of %zu peers answer; %zu of %zu paths are probed", coverage->peers,
			    watch->nr_probed, coverage->probed_paths, coverage->paths);
}

static json_t *reflector_summary(const struct watch *watch)
{
	const struct reflector *reflector = watch->reflector;
	struct actuator *act = watch->device->act;
	struct actuator_state state = {};

	if (!reflector)
		return json_sprintf("none: %s", watch->why_no_reflector.text);
	if (!reflector_fallback(reflector))
		return json_string(reflector_hook(reflector));
	/* The reflector may be part of the actuator's program. */
	if (act->ops->state)
		act->ops->state(act, &state);
	return json_sprintf("%s: %s", reflector_hook(reflector),
			    *state.why_ingress.text ? state.why_ingress.text :
						      reflector_fallback(reflector));
}

void watch_log_reflector(const struct watch *watch)
{
	json_t *summary = reflector_summary(watch);

	if (!watch->reflector)
		agent_log("%s: probes go unanswered: %s", watch->device->nic.name,
			  watch->why_no_reflector.text);
	else if (reflector_fallback(watch->reflector))
		agent_log("%s: probes are answered at %s", watch->device->nic.name,
			  json_string_value(summary));
	json_decref(summary);
}

void watch_status(const struct watch *watch, json_t *row, json_t *counters)
{
	uint64_t rate = pace_bits_per_second(prober_pace(watch->prober));
	struct coverage coverage = watch_coverage(watch);

	json_object_set_new(row, "probing", probing_summary(watch, &coverage));
	integer_set(row, "probed_paths", coverage.probed_paths);
	json_object_set_new(row, "reflector", reflector_summary(watch));
	json_object_set_new(row, "measured_mbit",
			    rate ? json_real(round((double)rate / 1e5) / 10) : json_null());
	for (int i = 0; i < NR_PROBE_COUNTERS; i++)
		integer_set(counters, probe_counter_names[i], prober_counters(watch->prober)[i]);
	for (int i = 0; watch->reflector && i < REFLECT_NR_COUNTERS; i++)
		integer_set(counters, reflect_counter_names[i],
			    reflector_counter(watch->reflector, i));
	integer_set(counters, "reflect_table_full", watch->nr_not_allowed);
}

static double link_held_seconds(const struct link_health *link)
{
	uint64_t now_ns = watch_now();

	if (link->state != HEALTH_HELD || link->held_until_ns < now_ns)
		return 0;
	return ceil((double)(link->held_until_ns - now_ns) / NSEC_PER_SEC);
}

/* The figures behind a state, for people. */
static json_t *link_detail(const struct link_health *link)
{
	const char *doubt = link->ambiguous ? "; or another link on the same paths" : "";

	switch (link->state) {
	case HEALTH_SLOW:
		if (link->speed < 1)
			return json_sprintf("runs at %.0f%% of this host's line rate%s",
					    100 * link->speed, doubt);
		return json_sprintf("queues for %.1f ms%s", (double)link->delay_ns / NSEC_PER_MSEC,
				    doubt);
	case HEALTH_LOSSY:
		if (link->loss_small > 0)
			return json_sprintf("loses %.3g%% of small packets%s",
					    100 * link->loss_small, doubt);
		return json_sprintf("loses %.3g%% of large packets%s", 100 * link->loss_large,
				    doubt);
	case HEALTH_HELD:
		return json_sprintf("for %.0f s more, after outage %u%s", link_held_seconds(link),
				    link->outages, doubt);
	case HEALTH_DEAD:
		return json_sprintf("outage %u%s", link->outages, doubt);
	case HEALTH_SILENT:
		return json_string("no path works, or its agent no longer answers");
	default:
		return json_null();
	}
}

static json_t *link_fields(const struct link_health *link)
{
	json_t *fields = json_pack("{ss sb}", "state", health_state_name(link->state), "ambiguous",
				   link->ambiguous);

	integer_set(fields, "delay_us", link->delay_ns / NSEC_PER_USEC);
	json_object_set_new(fields, "loss_small", json_real(link->loss_small));
	json_object_set_new(fields, "loss_large", json_real(link->loss_large));
	json_object_set_new(fields, "speed", json_real(link->speed));
	integer_set(fields, "outages", link->outages);
	json_object_set_new(fields, "held_seconds", json_real(link_held_seconds(link)));
	json_object_set_new(fields, "detail", link_detail(link));
	return fields;
}

static const struct addr *link_from(const struct device *device, const struct link_health *link)
{
	return link->role == LINK_LOCAL ? device_addr(device, &link->key.to) : &link->key.from;
}

/* A link that was dead before it could be traced has no address. Gives a trace that met one. */
static const struct trace *watch_unnamed_dead(const struct watch *watch)
{
	vec_for_each(peer, &watch->peers) {
		const struct trace *trace =
			peer->paths.n ? tracer_find(watch->device->tracer, &peer->addr) : NULL;

		if (trace && trace->paths.n && trace->paths.dead > 0 && !trace->stale)
			return trace;
	}
	return NULL;
}

static json_t *unnamed_dead_detail(const struct trace *trace)
{
	return json_sprintf("about %.0f%% of source ports get no packet through to %s",
			    100 * trace->paths.dead, addr_str(&trace->peer));
}

static void watch_log_unnamed_dead(struct watch *watch)
{
	const struct trace *trace = watch_unnamed_dead(watch);

	if (trace && !watch->logged_unnamed) {
		json_t *detail = unnamed_dead_detail(trace);

		agent_log("%s: a link that was never traced is dead: %s", watch->device->nic.name,
			  json_string_value(detail));
		json_decref(detail);
	}
	watch->logged_unnamed = trace;
}

void watch_log_links(struct watch *watch)
{
	struct link_health link;

	watch_log_unnamed_dead(watch);
	for (uint32_t next = 0; health_link_next(watch_health(watch), &next, &link);) {
		/* Queues come and go too often. */
		bool bad = link.state >= HEALTH_LOSSY || link.speed < 1;
		struct link_news news = {}, *old;
		const char *text;
		json_t *detail;

		while (watch->logged.n < next)
			(void)vec_push(&watch->logged);
		old = &watch->logged.at[next - 1];
		if (bad)
			news = (struct link_news){ link.state, link.ambiguous,
						   lround(1 / link.speed) };
		if (old->state == news.state && old->ambiguous == news.ambiguous &&
		    old->slowdown == news.slowdown)
			continue;
		*old = news;
		detail = link_detail(&link);
		text = json_string_value(detail);
		agent_log("%s: the link to %s%s is %s%s%s", watch->device->nic.name,
			  link.role == LINK_PEER ? "host " : "", addr_str(&link.key.to),
			  health_state_name(link.state), text ? ": " : "", text ?: "");
		json_decref(detail);
	}
}

/* Finds the row of a link by both addresses, or by its far end's where that is unique. */
struct row_index {
	struct intern keys;
	VEC(size_t) rows; /* for each key; SIZE_MAX if several have it */
	VEC(enum health_state) states; /* for each row */
};

static void index_add(struct row_index *index, const struct link_key *key, size_t row)
{
	uint32_t id = intern_add(&index->keys, key);

	if (id == index->rows.n)
		*vec_push(&index->rows) = row;
	else
		index->rows.at[id] = SIZE_MAX;
}

static size_t index_find(const struct row_index *index, const struct link_key *key)
{
	uint32_t id = intern_find(&index->keys, key);

	if (id == INTERN_NONE)
		id = intern_find(&index->keys, &(struct link_key){ .to = key->to });
	return id < index->rows.n ? index->rows.at[id] : SIZE_MAX;
}

/* For a link that is not in the learned tree's list, as no host's is. */
static json_t *link_own_row(const struct device *device, const struct link_health *link)
{
	const struct addr *from = link_from(device, link);
	json_t *row = link_fields(link);

	json_object_set_new(row, "from", addr_is_none(from) ? json_null() : addr_json(from));
	json_object_set_new(row, "to", addr_json(&link->key.to));
	if (link->key.member)
		json_object_set_new(row, "member", json_integer(link->key.member - 1));
	if (link->role != LINK_FABRIC)
		json_object_update_new(
			row,
			json_pack("{si ss ss}", "level", 0, "direction",
				  link->role == LINK_LOCAL ? "up" : "down",
				  link->role == LINK_LOCAL ? "from_switch" : "to_switch", "host"));
	return row;
}

static json_t *unnamed_dead_row(const struct trace *trace)
{
	json_t *row = link_fields(&(struct link_health){ .state = HEALTH_DEAD, .speed = 1 });
	const struct paths *paths = &trace->paths;

	/* Every path has the same first switch, unless it begins at a bond. */
	json_object_set_new(row, "from",
			    paths->silent.ttl == 2 && !paths->ends ? addr_json(paths->hops) :
								     json_null());
	json_object_set_new(row, "to", json_null());
	json_object_set_new(row, "detail", unnamed_dead_detail(trace));
	return row;
}

static void device_links(const struct device *device, struct row_index *index, json_t *rows)
{
	const struct trace *unnamed = watch_unnamed_dead(device->watch);
	struct link_health link;

	if (unnamed)
		json_array_append_new(rows, unnamed_dead_row(unnamed));
	for (uint32_t next = 0; health_link_next(watch_health(device->watch), &next, &link);) {
		size_t row = link.role == LINK_FABRIC ? index_find(index, &link.key) : SIZE_MAX;

		if (row >= index->states.n) {
			if (link.state > HEALTH_OK)
				json_array_append_new(rows, link_own_row(device, &link));
		} else if (link.state > index->states.at[row]) {
			index->states.at[row] = link.state;
			json_object_update_new(json_array_get(rows, row), link_fields(&link));
		}
	}
}

void watch_links(const struct agent *agent, json_t *rows)
{
	struct row_index index = { .keys = INTERN_INIT(struct link_key) };
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		struct link_key key = {};

		addr_from_json(&key.to, json_object_get(row, "to"));
		index_add(&index, &key, i);
		if (addr_from_json(&key.from, json_object_get(row, "from")))
			index_add(&index, &key, i);
		*vec_push(&index.states) = HEALTH_UNKNOWN;
		json_object_update_new(row, link_fields(&(struct link_health){ .speed = 1 }));
	}
	vec_for_each(device, &agent->devices)
		device_links(*device, &index, rows);
	intern_free(&index.keys);
	vec_free(&index.rows);
	vec_free(&index.states);
}
