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
 * been seen to reach its top. That there are no other paths, and no parallel cables on the way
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
/* The wait for a top that other peers reach, or for remembered ports to be confirmed. */
#define TOP_PATIENCE (3 * LIMITER_REST)
/* After this the draft does without the ways whose hops are still unknown. */
#define HOP_PATIENCE (4 * USEC_PER_SEC)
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

struct flight {
	struct search_probe probe;
	uint64_t sent_at;
};

struct sketch {
	struct uplinks *uplinks;
	uint32_t nr_hops;
	uint8_t top; /* its TTL */
	uint64_t started_at, served_at;
	VEC(struct way) ways;
	struct intern tops; /* numbered as the ways are */
	VEC(struct flight) flights; /* the oldest first */
	uint32_t nr_flights[PATH_MAX_HOPS + 1]; /* by TTL */
	uint16_t lossy; /* the TTLs at which a probe was lost */

	VEC(struct hint) hints;
	uint32_t nr_unconfirmed; /* hints that name a top */
	bool trusting; /* the hints may be all that is needed */

	uint32_t next_port;
	bool has_tops;
	uint64_t news_at; /* when it last found a way, or had to let another sketch lead */
	uint32_t nr_since_news; /* probes to the tops */
	struct flight first_lost;

	size_t turn;
	struct hop_map down;
	uint64_t down_heard_at;
	uint16_t by_switch,
		by_cable; /* the TTLs whose addresses are seen to name the one, or the other */
};

struct classes {
	uint64_t bits[ROCE_NR_PORTS / 64];
	uint32_t n;
};

struct sketch *sketch_new(struct uplinks *uplinks, uint64_t now)
{
	struct sketch *sketch = xcalloc(1, sizeof(*sketch));

	*sketch = (struct sketch){
		.uplinks = uplinks,
		.nr_hops = uplinks->nr_hops,
		.top = uplinks_top_ttl(uplinks),
		.started_at = now,
		.served_at = now,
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
	hop_map_free(&sketch->down);
	free(sketch);
}

void sketch_recall(struct sketch *sketch, const struct paths *paths, bool trusted)
{
	if (paths->nr_hops != sketch->nr_hops || !paths->n)
		return;
	for (uint32_t i = 0; i < paths->n; i++)
		*vec_push(&sketch->hints) =
			(struct hint){ paths->ports[i][PORT_ROCE],
				       .top = path_hops(paths, i)[sketch->top - 1] };
	sketch->nr_unconfirmed = paths->n;
	sketch->trusting = trusted;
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
	if (!sketch_find_hint(sketch, port))
		*vec_push(&sketch->hints) = (struct hint){ .port = port };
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
	if (sketch_classify(sketch, &classes) && sketch->ways.n == uplinks->tops.n)
		uplinks->settled |= uplinks_are_linear(uplinks);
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
	uint64_t needed = (uint64_t)SILENCE_REPLIES * uplinks->nr_asked / MAX(uplinks->nr_heard, 1);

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

static void sketch_judge_tops(struct sketch *sketch, const struct sketch_turn *turn)
{
	const struct uplinks *uplinks = sketch->uplinks;
	bool all = sketch->ways.n == uplinks->tops.n, tired;

	if (!turn->leads && uplinks->settled && !sketch->trusting)
		sketch->news_at = turn->now;
	tired = turn->now - sketch->news_at > TOP_PATIENCE;
	if (sketch->trusting && !sketch->nr_unconfirmed && (all || !uplinks->settled)) {
		sketch->has_tops = true;
	} else if (sketch->trusting) {
		sketch->trusting = sketch->nr_unconfirmed && !tired;
		if (!sketch->trusting)
			sketch->news_at = turn->now;
	} else if (uplinks->settled) {
		sketch->has_tops = all || (tired && sketch->nr_since_news >= TOP_WINDOW_MIN / 2);
	} else {
		sketch->has_tops =
			turn->now - MAX(uplinks->heard_at, sketch->started_at) > TOP_PATIENCE;
	}
}

/* Sketches that seek the same tops would take each other's replies, so they go one at a time. */
static bool sketch_ask_top(struct sketch *sketch, struct search_probe *probe,
			   const struct sketch_turn *turn)
{
	uint32_t window = MIN(MAX(2 * sketch->uplinks->tops.n, TOP_WINDOW_MIN), TOP_WINDOW_MAX);
	uint16_t port;

	if (sketch->nr_flights[sketch->top] >= window)
		return false;
	vec_for_each(hint, &sketch->hints) {
		if (hint->sent)
			continue;
		hint->sent = true;
		return sketch_send(sketch, probe, hint->port, sketch->top, turn->now);
	}
	if (sketch->has_tops || sketch->trusting || (sketch->uplinks->settled && !turn->leads))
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
	for (uint8_t ttl = 1; ttl <= sketch->nr_hops; ttl++) {
		const struct addr *hop;

		if (way->known >> ttl & 1 || (ttl > sketch->top && !way_knows_ascent(sketch, way)))
			continue;
		hop = way_infer(sketch, way, ttl);
		if (hop) {
			way->hops[ttl - 1] = *hop;
			way->known |= 1 << ttl;
		}
	}
	return way->known == (2 << sketch->nr_hops) - 2;
}

/* Gives 0 if it has no hop that is worth asking for now. */
static uint8_t way_choose_ttl(const struct sketch *sketch, struct way *way)
{
	way_fill(sketch, way);
	for (uint8_t ttl = 1; ttl <= sketch->nr_hops; ttl++) {
		uint32_t window = ttl == 1 ? 1 : ttl == sketch->nr_hops ? LEAF_WINDOW : HOP_WINDOW;
		bool plenty = ttl > 1 && !(sketch->lossy >> ttl & 1);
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

bool sketch_next(struct sketch *sketch, struct search_probe *probe, const struct sketch_turn *turn)
{
	/* Its patience does not run out while others have the tracer. */
	if (turn->now - sketch->served_at > LIMITER_REST)
		sketch->started_at = sketch->news_at = turn->now;
	sketch->served_at = turn->now;
	sketch_expire(sketch, turn);
	if (!sketch->has_tops)
		sketch_judge_tops(sketch, turn);
	return sketch_test_silence(sketch, probe, turn) ||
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

static void sketch_hear_top(struct sketch *sketch, uint16_t port, const struct addr *top,
			    uint64_t now)
{
	struct way *way;
	uint32_t i;

	sketch_hear_hint(sketch, port, top);
	if (uplinks_hear(sketch->uplinks, top, now) == INTERN_NONE ||
	    sketch_find_port(sketch, port, &i))
		return;
	i = intern_add(&sketch->tops, top);
	sketch->nr_since_news++;
	if (i == sketch->ways.n) {
		way = vec_push(&sketch->ways);
		way->hops[sketch->top - 1] = *top;
		way->known = way->answered = 1 << sketch->top;
		sketch->news_at = now;
		sketch->nr_since_news = 0;
	}
	way = &sketch->ways.at[i];
	if (way->nr_ports < PATH_MAX_PORTS) {
		way->heard[way->nr_ports] = 1 << sketch->top;
		way->ports[way->nr_ports++] = port;
	}
	sketch_fit_linear(sketch, way, port);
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
	if (ttl == 1)
		hop_map_set(below, 1, 0, &(struct addr){}, hop);
	else if (ttl < sketch->top)
		hop_map_set(below, ttl, sketch->top, &way->hops[sketch->top - 1], hop);
	else
		way_note_descent(sketch, way, ttl);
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

bool sketch_seeks_tops(const struct sketch *sketch)
{
	return !sketch->has_tops && !sketch->trusting;
}

bool sketch_lacks_hops(const struct sketch *sketch)
{
	return sketch->lossy & ~(1 << sketch->top);
}

bool sketch_met_loss(const struct sketch *sketch)
{
	return sketch->lossy;
}

bool sketch_is_over(struct sketch *sketch, uint64_t now)
{
	const struct silence_test *test = &sketch->uplinks->silence;

	if (!sketch->has_tops || now - sketch->served_at > LIMITER_REST)
		return false;
	/* A probe that is still under way may turn out to be the first that is lost. */
	if (!sketch->trusting && !test->over && (test->lost_at || sketch->nr_flights[sketch->top]))
		return false;
	if (now - sketch->started_at > HOP_PATIENCE && now - sketch->news_at > LIMITER_REST)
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
		.thin = n < sketch->uplinks->tops.n ||
			(!sketch->uplinks->settled && !sketch->trusting),
	};
	for (size_t i = 0; i < n; i++) {
		memcpy(paths->hops + i * sketch->nr_hops, ways[i]->hops,
		       sketch->nr_hops * sizeof(*paths->hops));
		paths->ports[i][PORT_ROCE] = *ways[i]->ports;
		memcpy(paths->spares + i * nr_spares, ways[i]->ports + 1,
		       nr_spares * sizeof(*paths->spares));
	}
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
