// SPDX-License-Identifier: GPL-2.0-only
/*
 * In a fat-tree the top switch fixes the rest of a path. A sketch therefore seeks one port for each
 * top, and asks for the other hops once a path. It does four things side by side:
 *
 *   hints    Ports that are remembered or in use are sent to the top first.
 *   tops     New ports follow, until the NIC's uplinks are settled and each has a port. While the
 *            hash looks linear, ports whose path it foretells are skipped.
 *   hops     Each way's other hops are asked for. Once replies run short, those that follow from
 *            other ways or other peers are not.
 *   silence  Once for all peers, the first port that was lost is repeated. No rate limit had begun
 *            to bite then, so if any top switch is mute, that port most likely leads to it.
 *
 * Replies are scarce and probes are not, so a loss slows nothing down. Every port in the draft has
 * been seen to reach its top, unless the tops are many or short of replies, and a map of the
 * uplinks foretells a sample. That there are no other paths, and no parallel cables on the way
 * down, is left for model/search.c to prove.
 */
#include "model/sketch.h"

#include "model/roce.h"

/* Probes that may be under way to the tops: two for each, within these bounds. */
#define TOP_WINDOW_MIN 16
#define TOP_WINDOW_MAX 64
/* Likewise for each other hop. The first and the last are one switch each. */
#define HOP_WINDOW 16
#define LEAF_WINDOW 4
/* With more tops than this, a job's NICs could not all have a reply from each in seconds. */
#define WIDE 64
/* Ways that must agree with a map. With a wrong one, each but the first does once in 32 times. */
#define MAP_SAMPLE 8
/* Under a policer, a wide draft ends at this many replies a way, with four ways in five. */
#define WIDE_REPLIES 2
/* The wait for a top that other peers reach, or for remembered ports to be confirmed. */
#define TOP_PATIENCE (3 * LIMITER_REST)
/* After this the draft does without the ways whose hops are still unknown. */
#define HOP_PATIENCE (4 * USEC_PER_SEC)
#define CROWDED_PATIENCE (9 * USEC_PER_SEC)
#define CROWDED_NICS_A_TOP 4
/* A port is silent once it has missed this many replies that others would have had. */
#define SILENCE_REPLIES 10
#define SILENCE_MAX_TRIES 100
#define SILENCE_TIME (2 * LIMITER_REST)

/* A way up, and the ports that take it towards this peer. Masks have a bit for each TTL. */
struct way {
	struct addr hops[PATH_MAX_HOPS];
	uint16_t known, asked, answered;
	uint16_t ports[PATH_MAX_PORTS];
	uint16_t heard[PATH_MAX_PORTS]; /* the hops that have answered that very port */
	uint32_t nr_ports, nr_losses;
};

struct hint {
	uint16_t port;
	struct addr top; /* where it led, or none */
	bool sent, answered;
};

/* A tier below the tops has a linear model of its own, with far fewer classes. */
struct level {
	struct linear linear;
	uint32_t nr_predicted;
	VEC(struct hint) seen; /* a port for each address that has answered */
};

struct flight {
	struct search_probe probe;
	uint64_t sent_at;
};

struct sketch {
	struct uplinks *uplinks;
	uint32_t nr_hops;
	uint8_t top; /* its TTL */
	uint64_t started_at, served_at;
	size_t job_size;
	VEC(struct way) ways;
	struct intern tops; /* numbered as the ways are */
	VEC(struct flight) flights; /* the oldest first */
	uint32_t nr_flights[PATH_MAX_HOPS + 1]; /* by TTL */
	uint16_t lossy; /* the TTLs at which a probe was lost */

	VEC(struct hint) hints;
	uint32_t nr_kept; /* of them, which come first */
	uint32_t nr_unconfirmed; /* hints that name a top */
	bool limited; /* as when they were found */
	bool trusting; /* the hints may be all that is needed */

	uint32_t next_port;
	bool has_tops;
	bool foretold; /* the map has given it its other ways */
	uint64_t news_at; /* when it last found a way, or had to let another sketch lead */
	uint32_t nr_since_news; /* probes to the tops */
	struct flight first_lost;
	uint32_t nr_top_replies, nr_top_losses;
	struct level levels[TOPO_MAX_HEIGHT]; /* by TTL */

	size_t turn;
	struct hop_map down;
	uint64_t down_heard_at, hop_news_at;
	uint16_t by_switch,
		by_cable; /* the TTLs whose addresses are seen to name the one, or the other */
};

struct classes {
	uint64_t bits[ROCE_NR_PORTS / 64];
	uint32_t n;
};

struct sketch *sketch_new(struct uplinks *uplinks, size_t job_size, uint64_t now)
{
	struct sketch *sketch = xcalloc(1, sizeof(*sketch));

	*sketch = (struct sketch){
		.uplinks = uplinks,
		.nr_hops = uplinks->nr_hops,
		.top = uplinks_top_ttl(uplinks),
		.started_at = now,
		.served_at = now,
		.job_size = job_size,
		.news_at = now,
		.tops = INTERN_INIT(struct addr),
	};
	hop_map_init(&sketch->down);
	return sketch;
}

void sketch_free(struct sketch *sketch)
{
	if (!sketch)
		return;
	vec_free(&sketch->ways);
	intern_free(&sketch->tops);
	vec_free(&sketch->flights);
	vec_free(&sketch->hints);
	for (size_t ttl = 0; ttl < ARRAY_SIZE(sketch->levels); ttl++)
		vec_free(&sketch->levels[ttl].seen);
	hop_map_free(&sketch->down);
	free(sketch);
}

void sketch_recall(struct sketch *sketch, const struct paths *paths, bool trusted, bool limited)
{
	if (paths->nr_hops != sketch->nr_hops || !paths->n)
		return;
	for (uint32_t i = 0; i < paths->n; i++)
		*vec_push(&sketch->hints) =
			(struct hint){ paths->ports[i][PORT_ROCE],
				       .top = path_hops(paths, i)[sketch->top - 1] };
	sketch->nr_unconfirmed = paths->n;
	sketch->trusting = trusted;
	sketch->limited = limited;
}

static struct hint *sketch_find_hint(const struct sketch *sketch, uint16_t port)
{
	vec_for_each(hint, &sketch->hints)
		if (hint->port == port)
			return hint;
	return NULL;
}

void sketch_keep(struct sketch *sketch, uint16_t port)
{
	struct hint *hint = sketch_find_hint(sketch, port), kept = { .port = port };

	if (hint)
		kept = *hint;
	else
		hint = vec_push(&sketch->hints);
	*hint = sketch->hints.at[sketch->nr_kept];
	sketch->hints.at[sketch->nr_kept++] = kept;
}

static bool sketch_is_wide(const struct sketch *sketch)
{
	uint32_t n = MAX(sketch->uplinks->tops.n, sketch->uplinks->map.ways.n);

	/* A third tier multiplies the tops, and the hosts that ask them. */
	return n > WIDE || (sketch->top > 2 && n >= UPLINK_MAP_MIN);
}

/* The remembered ports still hold, and the switches are known to limit their replies. */
static bool sketch_is_hasty(const struct sketch *sketch)
{
	return sketch->trusting && sketch->limited;
}

static bool sketch_spares_tops(const struct sketch *sketch)
{
	return sketch_is_wide(sketch) || sketch->nr_top_losses;
}

/* Gives NULL, or sets @nth to the port's place among those of the way. */
static struct way *sketch_find_port(const struct sketch *sketch, uint16_t port, uint32_t *nth)
{
	vec_for_each(way, &sketch->ways)
		for (*nth = 0; *nth < way->nr_ports; ++*nth)
			if (way->ports[*nth] == port)
				return way;
	return NULL;
}

static bool classes_has(const struct classes *classes, uint16_t class)
{
	return classes->bits[class / 64] >> class % 64 & 1;
}

static void classes_add(struct classes *classes, uint16_t class)
{
	classes->n += !classes_has(classes, class);
	classes->bits[class / 64] |= 1ULL << class % 64;
}

/* Lists the classes of the ways' ports. Gives false if the hash has shown that it is not linear. */
static bool sketch_classify(const struct sketch *sketch, struct classes *classes)
{
	struct uplinks *uplinks = sketch->uplinks;

	if (uplinks->nonlinear)
		return false;
	*classes = (struct classes){};
	vec_for_each(way, &sketch->ways)
		classes_add(classes, linear_class(&uplinks->linear, *way->ports));
	uplinks->nonlinear = classes->n < sketch->ways.n;
	return !uplinks->nonlinear;
}

/* @port is new, and has been added to @way. */
static void sketch_fit_linear(struct sketch *sketch, const struct way *way, uint16_t port)
{
	struct uplinks *uplinks = sketch->uplinks;
	uint32_t rank = uplinks->linear.rank;
	struct classes classes;

	linear_join(&uplinks->linear, port, *way->ports);
	if (rank != uplinks->linear.rank)
		uplinks->nr_predicted = 0;
	else if (port != *way->ports)
		uplinks->nr_predicted++;
	/* A top that never answers would have left a class without one. */
	if (sketch_classify(sketch, &classes) && sketch->ways.n == uplinks->tops.n &&
	    uplinks_are_linear(uplinks))
		uplinks->settled = uplinks->silence.over = true;
}

/* Gives 0 if every class has a way or a probe, and nothing is left to confirm. */
static uint16_t sketch_choose_port(struct sketch *sketch)
{
	const struct linear *linear = &sketch->uplinks->linear;
	struct classes taken;
	bool skips = sketch_classify(sketch, &taken);
	uint16_t port;

	vec_for_each(flight, &sketch->flights)
		if (skips && flight->probe.ttl == sketch->top)
			classes_add(&taken, linear_class(linear, flight->probe.port));
	if (skips && taken.n == linear_nr_classes(linear)) {
		if (sketch->uplinks->settled && sketch->uplinks->tops.n <= taken.n)
			return 0;
		skips = false;
	}
	do
		port = search_nth_port(sketch->next_port++);
	while (skips && classes_has(&taken, linear_class(linear, port)));
	return port;
}

static bool sketch_send(struct sketch *sketch, struct search_probe *probe, uint16_t port,
			uint8_t ttl, uint64_t now)
{
	*probe = (struct search_probe){ port, PORT_ROCE, ttl };
	*vec_push(&sketch->flights) = (struct flight){ *probe, now };
	sketch->nr_flights[ttl]++;
	return true;
}

static void sketch_land(struct sketch *sketch, struct flight *flight)
{
	sketch->nr_flights[flight->probe.ttl]--;
	sketch->flights.n--;
	memmove(flight, flight + 1,
		(sketch->flights.at + sketch->flights.n - flight) * sizeof(*flight));
}

static void sketch_lose_top(struct sketch *sketch, const struct flight *flight)
{
	struct silence_test *test = &sketch->uplinks->silence;
	struct hint *hint = sketch_find_hint(sketch, flight->probe.port);

	uplinks_lose(sketch->uplinks, flight->sent_at);
	sketch->nr_since_news++;
	sketch->nr_top_losses++;
	if (hint && sketch->trusting && !addr_is_none(&hint->top))
		hint->sent = hint->answered;
	if (sketch->first_lost.sent_at)
		return;
	sketch->first_lost = *flight;
	if (!test->over && (!test->lost_at || flight->sent_at < test->lost_at))
		*test = (struct silence_test){ .lost_at = flight->sent_at,
					       .asked_at = flight->sent_at };
}

static void sketch_expire(struct sketch *sketch, const struct sketch_turn *turn)
{
	while (sketch->flights.n && turn->now - sketch->flights.at->sent_at >= turn->timeout) {
		struct flight lost = *sketch->flights.at;
		struct way *way;
		uint32_t nth;

		sketch_land(sketch, sketch->flights.at);
		sketch->lossy |= 1 << lost.probe.ttl;
		if (lost.probe.ttl == sketch->top) {
			sketch_lose_top(sketch, &lost);
			continue;
		}
		way = sketch_find_port(sketch, lost.probe.port, &nth);
		way->asked &= ~(1 << lost.probe.ttl);
		way->nr_losses++;
	}
}

static bool sketch_tests_silence(const struct sketch *sketch)
{
	const struct silence_test *test = &sketch->uplinks->silence;

	return !test->over && test->lost_at && test->lost_at == sketch->first_lost.sent_at;
}

/* Only a time in which no top has spent a reply on this host says anything about one port. */
static bool silence_is_proven(const struct uplinks *uplinks, uint64_t now)
{
	const struct silence_test *test = &uplinks->silence;
	uint64_t needed = (uint64_t)SILENCE_REPLIES * (uplinks->nr_asked + uplinks->nr_early) /
			  MAX(uplinks->nr_heard, 1);

	return now - MAX(uplinks->heard_at, test->lost_at) > SILENCE_TIME &&
	       test->nr_tries >= MIN(needed, SILENCE_MAX_TRIES);
}

/* Whether the switches on the way down have replies to spare. */
static bool sketch_descent_is_idle(const struct sketch *sketch, uint64_t now)
{
	return now - sketch->down_heard_at > LIMITER_REST;
}

static bool sketch_test_silence(struct sketch *sketch, struct search_probe *probe,
				const struct sketch_turn *turn)
{
	struct uplinks *uplinks = sketch->uplinks;
	struct silence_test *test = &uplinks->silence;
	double share = uplinks->tops.n ? 1.0 / (uplinks->tops.n + 1) : 0;
	bool quiet = turn->now - uplinks->heard_at > LIMITER_REST;

	/* One silent top among many does a plan no harm, and a false alarm leaves a job to ECMP. */
	if (sketch_is_wide(sketch))
		return false;
	/* The sketch that had that port has ended, or gets no turn. */
	if (!test->over && !sketch_tests_silence(sketch) &&
	    turn->now - test->asked_at > LIMITER_REST + turn->timeout)
		*test = (struct silence_test){ .lost_at = sketch->first_lost.sent_at };
	if (!sketch_tests_silence(sketch) || turn->now - test->asked_at < turn->timeout / 4)
		return false;
	if (silence_is_proven(uplinks, turn->now)) {
		test->over = true;
		if (test->passes)
			uplinks->unseen = share;
		else if (sketch_descent_is_idle(sketch, turn->now))
			uplinks->dead = share;
		return false;
	}
	test->asked_at = turn->now;
	test->nr_tries++;
	*probe = sketch->first_lost.probe;
	/* A mute switch forwards, and a dead one does not. */
	probe->ttl += quiet && !test->passes && test->nr_tries % 2;
	return true;
}

/* Sketches that seek the same tops would take each other's replies, so they go one at a time. */
static bool sketch_must_wait(const struct sketch *sketch, const struct sketch_turn *turn)
{
	const struct uplinks *uplinks = sketch->uplinks;

	if (uplinks->map.ways.n && sketch_spares_tops(sketch))
		return false;
	return !turn->leads && !sketch->trusting && (uplinks->settled || sketch_is_wide(sketch));
}

static void sketch_judge_tops(struct sketch *sketch, const struct sketch_turn *turn)
{
	const struct uplinks *uplinks = sketch->uplinks;
	bool all = sketch->ways.n == uplinks->tops.n, tired;

	if (sketch_must_wait(sketch, turn))
		sketch->news_at = turn->now;
	tired = turn->now - sketch->news_at > TOP_PATIENCE;
	if (sketch->trusting && !sketch->nr_unconfirmed && (all || !uplinks->settled)) {
		/* A few more replies may make a map, for which other NICs wait. */
		sketch->has_tops =
			!sketch_is_wide(sketch) || uplinks->nonlinear || uplinks->settled || tired;
	} else if (sketch->trusting) {
		sketch->trusting = sketch->nr_unconfirmed && !tired;
		if (!sketch->trusting)
			sketch->news_at = turn->now;
	} else if (sketch_is_wide(sketch) && uplinks->nonlinear &&
		   sketch->nr_top_losses > sketch->nr_top_replies / 2 &&
		   sketch->nr_top_replies >= WIDE_REPLIES * sketch->ways.n &&
		   sketch->ways.n > WIDE) {
		sketch->has_tops = true;
	} else if (uplinks->settled) {
		sketch->has_tops = all || (tired && sketch->nr_since_news >= TOP_WINDOW_MIN / 2);
	} else {
		sketch->has_tops =
			turn->now - MAX(uplinks->heard_at, sketch->news_at) > TOP_PATIENCE;
	}
}

static bool sketch_ask_top(struct sketch *sketch, struct search_probe *probe,
			   const struct sketch_turn *turn)
{
	uint32_t window = MIN(MAX(2 * sketch->uplinks->tops.n, TOP_WINDOW_MIN), TOP_WINDOW_MAX);
	uint16_t port;

	/* Only a sample is needed. */
	if (sketch->uplinks->map.ways.n && sketch_spares_tops(sketch))
		window = TOP_WINDOW_MIN;
	if (sketch->nr_flights[sketch->top] >= window || turn->now < sketch->uplinks->map_due)
		return false;
	vec_for_each(hint, &sketch->hints) {
		if (hint->sent)
			continue;
		hint->sent = true;
		return sketch_send(sketch, probe, hint->port, sketch->top, turn->now);
	}
	if (sketch->has_tops || (sketch->trusting && sketch->nr_unconfirmed) ||
	    sketch_must_wait(sketch, turn))
		return false;
	port = sketch_choose_port(sketch);
	return port && sketch_send(sketch, probe, port, sketch->top, turn->now);
}

/* The hop on the way up whose switch is on the same level as that of @ttl. */
static uint8_t sketch_mirror(const struct sketch *sketch, uint8_t ttl)
{
	return sketch->nr_hops + 1 - ttl;
}

/*
 * All ways share the first hop, and a top has one way up to it. A cable on the way down follows
 * from the switch that the way up reached over the matching cable.
 */
static const struct addr *way_infer(const struct sketch *sketch, const struct way *way, uint8_t ttl)
{
	const struct hop_map *below = &sketch->uplinks->below;
	uint8_t up = sketch_mirror(sketch, ttl);
	const struct addr *hop;

	if (ttl == 1)
		return hop_map_get(below, 1, 0, &(struct addr){});
	if (ttl < sketch->top)
		return hop_map_get(below, ttl, sketch->top, &way->hops[sketch->top - 1]);
	hop = hop_map_get(&sketch->down, ttl, up + 1, &way->hops[up]);
	if (!hop && (sketch->by_switch & ~sketch->by_cable) >> ttl & 1)
		hop = hop_map_get(&sketch->down, ttl, up, &way->hops[up - 1]);
	return hop;
}

static bool way_knows_ascent(const struct sketch *sketch, const struct way *way)
{
	uint16_t ascent = (2 << sketch->top) - 2;

	return (way->known & ascent) == ascent;
}

/* Gives true if all of its hops are known. */
static bool way_fill(const struct sketch *sketch, struct way *way)
{
	uint16_t all = (2 << sketch->nr_hops) - 2;

	for (uint8_t ttl = 1; way->known != all && ttl <= sketch->nr_hops; ttl++) {
		const struct addr *hop;

		if (way->known >> ttl & 1 || (ttl > sketch->top && !way_knows_ascent(sketch, way)))
			continue;
		hop = way_infer(sketch, way, ttl);
		if (hop) {
			way->hops[ttl - 1] = *hop;
			way->known |= 1 << ttl;
		}
	}
	return way->known == all;
}

/* Gives 0 if it has no hop that is worth asking for now. */
static uint8_t way_choose_ttl(const struct sketch *sketch, struct way *way)
{
	bool sparing = sketch_is_wide(sketch) || sketch->foretold || sketch_is_hasty(sketch);

	if (way_fill(sketch, way) && sparing)
		return 0;
	for (uint8_t ttl = 1; ttl <= sketch->nr_hops; ttl++) {
		uint32_t window = ttl == 1 ? 1 : ttl == sketch->nr_hops ? LEAF_WINDOW : HOP_WINDOW;
		bool plenty = ttl > 1 && !sparing && !(sketch->lossy >> ttl & 1);
		uint16_t done = way->asked | (plenty ? way->answered : way->known);

		if (ttl > sketch->top && !way_knows_ascent(sketch, way))
			break;
		if (!(done >> ttl & 1) && sketch->nr_flights[ttl] < window)
			return ttl;
	}
	return 0;
}

static bool sketch_ask_hop(struct sketch *sketch, struct search_probe *probe, uint64_t now)
{
	for (size_t i = 0; i < sketch->ways.n; i++) {
		struct way *way = &sketch->ways.at[sketch->turn++ % sketch->ways.n];
		uint8_t ttl = way_choose_ttl(sketch, way);

		if (!ttl)
			continue;
		way->asked |= 1 << ttl;
		/* The port may decide by which path the reply returns, and that may be dead. */
		return sketch_send(sketch, probe, way->ports[way->nr_losses % way->nr_ports], ttl,
				   now);
	}
	return false;
}

static struct way *sketch_add_way(struct sketch *sketch, const struct addr *top)
{
	struct way *way = vec_push(&sketch->ways);

	intern_add(&sketch->tops, top);
	way->hops[sketch->top - 1] = *top;
	way->known = 1 << sketch->top;
	return way;
}

/* Gives the offset that all ways so far agree on; or -1, and drops a map that one contradicts. */
static int sketch_test_map(struct sketch *sketch)
{
	struct uplink_map *map = &sketch->uplinks->map;
	uint32_t nr_agreed = 0;
	int offset = -1;

	vec_for_each(way, &sketch->ways) {
		way_fill(sketch, way);
		nr_agreed += way_knows_ascent(sketch, way);
	}
	if (nr_agreed < MAP_SAMPLE)
		return -1;
	vec_for_each(way, &sketch->ways) {
		for (uint32_t i = 0; way_knows_ascent(sketch, way) && i < way->nr_ports; i++) {
			int own = uplink_map_offset(map, way->ports[i], way->hops);

			if (own < 0 || (offset >= 0 && own != offset)) {
				paths_free(&map->ways);
				return -1;
			}
			offset = own;
		}
	}
	return offset;
}

/* A port that is remembered or in use keeps its place. */
static void sketch_follow_map(struct sketch *sketch, uint16_t offset)
{
	const struct uplink_map *map = &sketch->uplinks->map;
	uint16_t *hinted = xcalloc(ROCE_NR_PORTS, sizeof(*hinted)); /* by class */

	for (size_t i = sketch->hints.n; i--;) {
		hinted[linear_class(&map->linear, sketch->hints.at[i].port)] =
			sketch->hints.at[i].port;
		sketch->hints.at[i].sent |= i >= sketch->nr_kept;
	}
	for (uint32_t i = 0; i < map->ways.n; i++) {
		const struct addr *top = &path_hops(&map->ways, i)[sketch->top - 1];
		uint16_t port = map->ways.ports[i][PORT_ROCE] ^ offset;
		struct way *way;

		if (intern_find(&sketch->tops, top) != INTERN_NONE)
			continue;
		way = sketch_add_way(sketch, top);
		way->ports[way->nr_ports++] = hinted[linear_class(&map->linear, port)] ?: port;
	}
	free(hinted);
	sketch->has_tops = sketch->foretold = true;
	sketch->trusting = false;
}

static void sketch_draw_map(struct sketch *sketch)
{
	struct uplinks *uplinks = sketch->uplinks;
	struct paths *ways = &uplinks->map.ways;
	uint32_t n = sketch->ways.n;

	if (n < UPLINK_MAP_MIN || n != uplinks->tops.n || !uplinks_are_linear(uplinks))
		return;
	for (size_t i = 0; i < n; i++) {
		way_fill(sketch, &sketch->ways.at[i]);
		if (!way_knows_ascent(sketch, &sketch->ways.at[i]))
			return;
	}
	*ways = (struct paths){ n, sketch->top,
				.hops = xcalloc((size_t)n * sketch->top, sizeof(*ways->hops)),
				.ports = xcalloc(n, sizeof(*ways->ports)) };
	for (size_t i = 0; i < n; i++) {
		memcpy(ways->hops + i * sketch->top, sketch->ways.at[i].hops,
		       sketch->top * sizeof(*ways->hops));
		ways->ports[i][PORT_ROCE] = *sketch->ways.at[i].ports;
	}
	uplinks->map.linear = uplinks->linear;
	uplinks->map_untested = false;
	uplinks->map_due = 0;
}

static void sketch_use_map(struct sketch *sketch)
{
	int offset;

	if (!sketch->uplinks->map.ways.n) {
		sketch_draw_map(sketch);
		return;
	}
	if (sketch->has_tops || !sketch_spares_tops(sketch))
		return;
	offset = sketch_test_map(sketch);
	if (offset < 0)
		return;
	uplinks_adopt_map(sketch->uplinks);
	sketch_follow_map(sketch, offset);
}

bool sketch_next(struct sketch *sketch, struct search_probe *probe, const struct sketch_turn *turn)
{
	/* Its patience does not run out while others have the tracer, or map the uplinks. */
	if (turn->now - sketch->served_at > LIMITER_REST || turn->now < sketch->uplinks->map_due)
		sketch->started_at = sketch->news_at = turn->now;
	sketch->served_at = turn->now;
	sketch_expire(sketch, turn);
	sketch_use_map(sketch);
	if (!sketch->has_tops)
		sketch_judge_tops(sketch, turn);
	return (turn->now >= sketch->uplinks->map_due &&
		sketch_test_silence(sketch, probe, turn)) ||
	       sketch_ask_hop(sketch, probe, turn->now) || sketch_ask_top(sketch, probe, turn);
}

static void sketch_hear_hint(struct sketch *sketch, uint16_t port, const struct addr *top)
{
	struct hint *hint = sketch_find_hint(sketch, port);

	if (!hint || hint->answered)
		return;
	hint->sent = hint->answered = true;
	if (addr_equal(&hint->top, top))
		sketch->nr_unconfirmed--;
	else if (!addr_is_none(&hint->top))
		sketch->trusting = false;
}

/* Gives @way the hop at @ttl that the tier's linear model foretells, if that fits. */
static void way_foretell_hop(struct sketch *sketch, const struct way *way, uint8_t ttl)
{
	const struct level *level = &sketch->levels[ttl];

	if (way->known >> ttl & 1 || sketch->uplinks->nonlinear ||
	    !linear_fits(&level->linear, level->seen.n, level->nr_predicted))
		return;
	vec_for_each(seen, &level->seen)
		if (!linear_class(&level->linear, seen->port ^ *way->ports))
			hop_map_set(&sketch->uplinks->below, ttl, sketch->top,
				    &way->hops[sketch->top - 1], &seen->top);
}

static void sketch_fit_level(struct sketch *sketch, const struct search_probe *probe,
			     const struct addr *hop)
{
	struct level *level = &sketch->levels[probe->ttl];
	bool fitted = linear_fits(&level->linear, level->seen.n, level->nr_predicted);
	uint32_t rank = level->linear.rank;
	size_t i = 0;

	while (i < level->seen.n && !addr_equal(&level->seen.at[i].top, hop))
		i++;
	if (i == level->seen.n) {
		*vec_push(&level->seen) = (struct hint){ probe->port, .top = *hop };
	} else {
		linear_join(&level->linear, probe->port, level->seen.at[i].port);
		level->nr_predicted = rank == level->linear.rank ? level->nr_predicted + 1 : 0;
	}
	for (i = 0; !fitted && i < sketch->ways.n; i++)
		way_foretell_hop(sketch, &sketch->ways.at[i], probe->ttl);
}

static void sketch_hear_top(struct sketch *sketch, uint16_t port, const struct addr *top,
			    uint64_t now)
{
	struct way *way;
	uint32_t i;

	sketch_hear_hint(sketch, port, top);
	if (uplinks_hear(sketch->uplinks, top, now) == INTERN_NONE ||
	    sketch_find_port(sketch, port, &i))
		return;
	i = intern_find(&sketch->tops, top);
	way = i == INTERN_NONE ? sketch_add_way(sketch, top) : &sketch->ways.at[i];
	way->answered |= 1 << sketch->top;
	sketch->nr_top_replies++;
	sketch->nr_since_news++;
	if (i == INTERN_NONE) {
		sketch->news_at = now;
		sketch->nr_since_news = 0;
	}
	if (way->nr_ports < PATH_MAX_PORTS) {
		way->heard[way->nr_ports] = 1 << sketch->top;
		way->ports[way->nr_ports++] = port;
	}
	sketch_fit_linear(sketch, way, port);
	for (uint8_t ttl = 2; ttl < sketch->top; ttl++)
		way_foretell_hop(sketch, way, ttl);
}

/* If two cables into one switch answer alike, the address names the switch. */
static void way_note_descent(struct sketch *sketch, const struct way *way, uint8_t ttl)
{
	uint8_t up = sketch_mirror(sketch, ttl);
	const struct addr *hop = &way->hops[ttl - 1];
	const struct addr *other = hop_map_get(&sketch->down, ttl, up, &way->hops[up - 1]);

	if (other && !addr_equal(other, hop))
		sketch->by_cable |= 1 << ttl;
	else if (other && !hop_map_get(&sketch->down, ttl, up + 1, &way->hops[up]))
		sketch->by_switch |= 1 << ttl;
	hop_map_set(&sketch->down, ttl, up, &way->hops[up - 1], hop);
	hop_map_set(&sketch->down, ttl, up + 1, &way->hops[up], hop);
}

static void sketch_hear_hop(struct sketch *sketch, const struct search_probe *probe,
			    const struct addr *hop)
{
	struct hop_map *below = &sketch->uplinks->below;
	uint8_t ttl = probe->ttl;
	uint32_t nth;
	struct way *way = sketch_find_port(sketch, probe->port, &nth);

	if (!way || way->answered >> ttl & 1 ||
	    (ttl > sketch->top && !way_knows_ascent(sketch, way)))
		return;
	way->hops[ttl - 1] = *hop;
	way->heard[nth] |= 1 << ttl;
	way->known |= 1 << ttl;
	way->answered |= 1 << ttl;
	if (ttl == 1) {
		hop_map_set(below, 1, 0, &(struct addr){}, hop);
	} else if (ttl < sketch->top) {
		hop_map_set(below, ttl, sketch->top, &way->hops[sketch->top - 1], hop);
		sketch_fit_level(sketch, probe, hop);
	} else {
		way_note_descent(sketch, way, ttl);
	}
}

uint64_t sketch_answer(struct sketch *sketch, const struct search_probe *probe,
		       const struct addr *hop, uint64_t now)
{
	struct silence_test *test = &sketch->uplinks->silence;
	uint64_t took = 0;

	if (probe->kind != PORT_ROCE || probe->ttl > sketch->nr_hops)
		return 0;
	vec_for_each(flight, &sketch->flights) {
		if (memcmp(&flight->probe, probe, sizeof(*probe)) != 0)
			continue;
		took = MAX(now - flight->sent_at, 1);
		sketch_land(sketch, flight);
		break;
	}
	if (sketch_tests_silence(sketch) && probe->port == sketch->first_lost.probe.port) {
		test->over = probe->ttl == sketch->top;
		test->passes |= probe->ttl > sketch->top;
		took = MAX(now - test->asked_at, 1);
	}
	if (probe->ttl > sketch->top)
		sketch->down_heard_at = now;
	if (took && probe->ttl != sketch->top)
		sketch->hop_news_at = now;
	if (probe->ttl == sketch->top)
		sketch_hear_top(sketch, probe->port, hop, now);
	else
		sketch_hear_hop(sketch, probe, hop);
	return took;
}

/* Gives the last TTL up to which @paths are seen to lead down as ours do, or 0. */
static uint8_t sketch_compare(const struct sketch *sketch, const struct paths *paths)
{
	uint16_t agreed = 0, differed = 0;
	uint8_t last = 0;

	for (uint32_t i = 0; i < paths->n; i++) {
		const struct addr *hops = path_hops(paths, i);
		uint32_t w = intern_find(&sketch->tops, &hops[sketch->top - 1]);

		for (uint8_t ttl = sketch->top + 1; w != INTERN_NONE && ttl <= sketch->nr_hops;
		     ttl++) {
			const struct way *way = &sketch->ways.at[w];

			if (!(way->answered >> ttl & 1))
				continue;
			if (addr_equal(&way->hops[ttl - 1], &hops[ttl - 1]))
				agreed |= 1 << ttl;
			else
				differed |= 1 << ttl;
		}
	}
	for (uint8_t ttl = sketch->top + 1; ttl <= sketch->nr_hops && !(differed >> ttl & 1); ttl++)
		if (agreed >> ttl & 1)
			last = ttl;
	return last;
}

void sketch_borrow(struct sketch *sketch, const struct paths *paths)
{
	uint8_t last = paths->nr_hops == sketch->nr_hops ? sketch_compare(sketch, paths) : 0;

	for (uint32_t i = 0; last && i < paths->n; i++) {
		const struct addr *hops = path_hops(paths, i), *top = &hops[sketch->top - 1];

		for (uint8_t ttl = 2; ttl < sketch->top; ttl++)
			if (!hop_map_get(&sketch->uplinks->below, ttl, sketch->top, top))
				hop_map_set(&sketch->uplinks->below, ttl, sketch->top, top,
					    &hops[ttl - 1]);
		for (uint8_t ttl = sketch->top + 1; ttl <= last; ttl++) {
			uint8_t up = sketch_mirror(sketch, ttl);

			if (!addr_is_none(&hops[ttl - 1]) &&
			    !hop_map_get(&sketch->down, ttl, up + 1, &hops[up]))
				hop_map_set(&sketch->down, ttl, up + 1, &hops[up], &hops[ttl - 1]);
		}
	}
}

uint32_t sketch_nr_tops(const struct sketch *sketch)
{
	return sketch->ways.n;
}

bool sketch_wants_map(const struct sketch *sketch)
{
	const struct uplinks *uplinks = sketch->uplinks;

	return !sketch->has_tops && !uplinks->map.ways.n && !uplinks->nonlinear &&
	       !uplinks->settled && (sketch_is_wide(sketch) || sketch->nr_top_losses > MAP_SAMPLE);
}

bool sketch_seeks_tops(const struct sketch *sketch)
{
	return !sketch->has_tops && !sketch->trusting;
}

bool sketch_lacks_hops(const struct sketch *sketch)
{
	return sketch->lossy & ~(1 << sketch->top) || sketch_is_hasty(sketch);
}

bool sketch_met_loss(const struct sketch *sketch)
{
	return sketch->lossy || sketch->foretold || sketch_is_hasty(sketch);
}

/*
 * A planner can do with a few paths for each pair, unless the job nearly fills the uplinks, as only
 * a large one can. It then needs more of two tiers' paths, and nearly all of three tiers'.
 */
static bool sketch_has_waited_for_hops(const struct sketch *sketch, uint64_t now)
{
	uint64_t n = sketch->ways.n, patience = HOP_PATIENCE;

	if (sketch->top == 2 && n > 2ULL * LIMITER_BURST && sketch->job_size >= n * n / 2)
		patience = CROWDED_PATIENCE;
	if (sketch_is_wide(sketch) && sketch->job_size >= CROWDED_NICS_A_TOP * n &&
	    now - sketch->hop_news_at < TOP_PATIENCE)
		return false;
	return now - sketch->started_at > patience && now - sketch->news_at > LIMITER_REST;
}

bool sketch_is_over(struct sketch *sketch, uint64_t now)
{
	const struct silence_test *test = &sketch->uplinks->silence;

	if (!sketch->has_tops || now - sketch->served_at > LIMITER_REST)
		return false;
	/* A probe that is still under way may turn out to be the first that is lost. */
	if (!sketch->trusting && !sketch_is_wide(sketch) && !test->over &&
	    (test->lost_at || sketch->nr_flights[sketch->top]))
		return false;
	if (sketch_has_waited_for_hops(sketch, now))
		return true;
	vec_for_each(way, &sketch->ways)
		if (!way_fill(sketch, way))
			return false;
	vec_for_each(flight, &sketch->flights)
		if (!(sketch->lossy >> flight->probe.ttl & 1))
			return false;
	return true;
}

static int way_compare(const void *a, const void *b)
{
	const struct way *const *x = a, *const *y = b;

	return memcmp((*x)->hops, (*y)->hops, sizeof((*x)->hops));
}

/* As in the search, a last hop whose replies may be lost in a dead switch is left out. */
static bool way_is_excused(const struct sketch *sketch, const struct way *way)
{
	return sketch->uplinks->dead > 0 && way->known == (1 << sketch->nr_hops) - 2 &&
	       sketch_descent_is_idle(sketch, sketch->served_at);
}

/* Over many tops, the switches' hash does far worse than a plan that lacks a third of them. */
static bool sketch_is_thin(const struct sketch *sketch, uint32_t nr_paths)
{
	const struct uplinks *uplinks = sketch->uplinks;

	if (uplinks->tops.n > WIDE)
		return 3 * nr_paths < 2 * uplinks->tops.n;
	return nr_paths < uplinks->tops.n || (!uplinks->settled && !sketch->trusting);
}

void sketch_paths(struct sketch *sketch, struct paths *paths)
{
	const struct way **ways = xcalloc(sketch->ways.n, sizeof(struct way *));
	uint32_t n = 0, nr_spares = 0;

	vec_for_each(way, &sketch->ways) {
		if (!way_fill(sketch, way) && !way_is_excused(sketch, way))
			continue;
		ways[n++] = way;
		nr_spares = MAX(nr_spares, way->nr_ports - 1);
	}
	qsort(ways, n, sizeof(struct way *), way_compare);
	*paths = (struct paths){
		.n = n,
		.nr_hops = sketch->nr_hops,
		.hops = xcalloc((size_t)n * sketch->nr_hops, sizeof(*paths->hops)),
		.ports = xcalloc(n, sizeof(*paths->ports)),
		.nr_spares = nr_spares,
		.spares = xcalloc((size_t)n * nr_spares, sizeof(*paths->spares)),
		.unseen = sketch->uplinks->unseen,
		.dead = sketch->uplinks->dead,
		.draft = true,
		.thin = sketch_is_thin(sketch, n),
	};
	for (size_t i = 0; i < n; i++) {
		memcpy(paths->hops + i * sketch->nr_hops, ways[i]->hops,
		       sketch->nr_hops * sizeof(*paths->hops));
		paths->ports[i][PORT_ROCE] = *ways[i]->ports;
		memcpy(paths->spares + i * nr_spares, ways[i]->ports + 1,
		       nr_spares * sizeof(*paths->spares));
	}
	/* Above two tiers, the link may also lie below the top. */
	if (n && paths->dead > 0 && sketch->top == 2)
		paths->silent = (struct silent_port){ .ttl = 2, .from = *paths->hops };
	free(ways);
}

void sketch_brief(const struct sketch *sketch, struct search *search)
{
	/* The ports that the sketch has tried would only repeat any miss of its own. */
	search_skip(search, MIN(sketch->next_port, ROCE_NR_PORTS / 2));
	vec_for_each(way, &sketch->ways) {
		search_keep(search, *way->ports);
		for (uint32_t i = 0; way->known & 1 << 1 && i < way->nr_ports; i++) {
			uint32_t n = 1;

			while (way->heard[i] >> (n + 1) & 1)
				n++;
			search_tell(search, way->ports[i], way->hops, n);
		}
	}
}
