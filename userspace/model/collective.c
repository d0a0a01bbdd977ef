// SPDX-License-Identifier: GPL-2.0-only
#include "model/collective.h"

#include <math.h>

/*
 * A QP with less than one part in so many of the busiest is ignored. That leaves halving-doubling
 * its seven largest steps.
 */
#define SMALLEST_SHARE 100
#define TOLERANCE 0.2
/* A rank of a double binary tree has a parent in each, and two children in one. */
#define TREE_MAX_EDGES 4
/* Experts get unequal shares of the tokens. Twice as much is a sign of something else. */
#define ALL_TO_ALL_SPREAD 1.75
#define SIZE_CLASSES ((COLLECTIVE_MAX_STEPS - 1) / 2)

struct partner {
	struct addr addr;
	double out, in; /* packets of data */
	uint64_t first_us, last_us;
	uint32_t step;
};

struct partners {
	VEC(struct partner) list; /* those that we send to come first, the largest first */
	size_t nr_out, nr_in, nr_mutual;
};

static bool is_data(uint64_t packets, uint64_t opposite, uint64_t most)
{
	return packets * ACTIVITY_BACKFLOW > opposite && packets * SMALLEST_SHARE > most;
}

static bool near(double a, double b)
{
	return fabs(a - b) <= TOLERANCE * fmax(a, b);
}

static void partner_add_sender(struct partner *partner, const struct tally *tally)
{
	partner->out += (double)tally->sent;
	if (!tally->first_us)
		return;
	partner->first_us = MIN(partner->first_us ?: UINT64_MAX, tally->first_us);
	partner->last_us = MAX(partner->last_us, tally->last_us);
}

static int partner_by_size(const void *a, const void *b)
{
	return COMPARE(((const struct partner *)b)->out, ((const struct partner *)a)->out);
}

static int partner_by_time(const void *a, const void *b)
{
	return COMPARE(((const struct partner *)a)->first_us,
		       ((const struct partner *)b)->first_us);
}

static int partner_by_addr(const void *a, const void *b)
{
	return addr_compare(&((const struct partner *)a)->addr, &((const struct partner *)b)->addr);
}

/* Also lists the flows, all in step 0. */
static void partners_gather(struct partners *partners, struct collective *collective,
			    const struct tallies *tallies)
{
	struct intern addrs = INTERN_INIT(struct addr);
	uint64_t most = 0;

	vec_for_each(tally, &tallies->list)
		most = MAX(most, MAX(tally->sent, tally->received));
	vec_for_each(tally, &tallies->list) {
		uint32_t i = intern_add(&addrs, &tally->qp.peer);
		struct partner *partner =
			i < partners->list.n ? &partners->list.at[i] : vec_push(&partners->list);

		partner->addr = tally->qp.peer;
		if (is_data(tally->received, tally->sent, most))
			partner->in += (double)tally->received;
		if (!is_data(tally->sent, tally->received, most))
			continue;
		partner_add_sender(partner, tally);
		*vec_push(&collective->flows) =
			(struct collective_flow){ .peer = tally->qp.peer,
						  .bytes = tally->bytes,
						  .packets = tally->sent,
						  .first_us = tally->first_us,
						  .last_us = tally->last_us };
	}
	vec_for_each(partner, &partners->list) {
		partners->nr_out += partner->out > 0;
		partners->nr_in += partner->in > 0;
		partners->nr_mutual += partner->out > 0 && partner->in > 0;
	}
	intern_free(&addrs);
}

static bool is_balanced(const struct partners *partners)
{
	double out = 0, in = 0;

	vec_for_each(partner, &partners->list) {
		out += partner->out;
		in += partner->in;
	}
	return near(out, in);
}

static bool is_halving(const struct partners *partners)
{
	for (size_t i = 1; i < partners->nr_out; i++)
		if (!near(partners->list.at[i - 1].out, 2 * partners->list.at[i].out))
			return false;
	return true;
}

/* How many times the least partner's data all of them get, or 0 if some get no whole multiple. */
static size_t count_edges(const struct partners *partners)
{
	double unit = partners->list.at[partners->nr_out - 1].out, edges = 0;

	for (size_t i = 0; i < partners->nr_out; i++) {
		double times = partners->list.at[i].out / unit;

		if (!near(times, round(times)))
			return 0;
		edges += round(times);
	}
	return (size_t)edges;
}

/* Halving-doubling comes back to its partners in reverse, so each lies within the one before. */
static bool is_nested(const struct partners *partners)
{
	const struct partner *outer = partners->list.at, *inner = outer + 1;

	return outer->first_us < inner->first_us && inner->last_us < outer->last_us;
}

static enum collective_kind name_exchange(const struct partners *partners, const char **note)
{
	size_t n = partners->nr_out, edges = count_edges(partners);

	if (n == 1) {
		*note = "with one peer, every kind looks the same";
		return COLLECTIVE_RING;
	}
	if (is_halving(partners) && (n > 2 || is_nested(partners)))
		return COLLECTIVE_HALVING_DOUBLING;
	if (edges == n && n == 3) {
		*note = "a tree's rank with one child looks the same";
		return COLLECTIVE_ALL_TO_ALL;
	}
	if (edges && edges <= TREE_MAX_EDGES) {
		*note = edges == n ? "an all-to-all among these peers alone looks the same" : NULL;
		return COLLECTIVE_TREE;
	}
	if (n >= TREE_MAX_EDGES &&
	    partners->list.at->out < ALL_TO_ALL_SPREAD * partners->list.at[n - 1].out)
		return COLLECTIVE_ALL_TO_ALL;
	*note = "its peers' shares fit no one collective";
	return COLLECTIVE_UNKNOWN;
}

static enum collective_kind name_partners(const struct partners *partners, const char **note)
{
	if (!partners->nr_out || !is_balanced(partners))
		*note = "it does not receive as much as it sends";
	else if (partners->nr_in == partners->nr_out && !partners->nr_mutual)
		return COLLECTIVE_RING;
	else if (partners->nr_in == partners->nr_out && partners->nr_mutual == partners->nr_out)
		return name_exchange(partners, note);
	else
		*note = "its peers' shares fit no one collective";
	return COLLECTIVE_UNKNOWN;
}

/* Sorts the partners by time. A poll may fall on the border of two turns. */
static bool partners_take_turns(struct partners *partners)
{
	const struct partner *list = partners->list.at;

	qsort(partners->list.at, partners->nr_out, sizeof(*list), partner_by_time);
	for (size_t i = 1; i < partners->nr_out; i++)
		if (list[i].first_us < list[i - 1].last_us ||
		    list[i].first_us == list[i - 1].first_us)
			return false;
	return true;
}

static int flow_compare(const void *a, const void *b)
{
	const struct collective_flow *x = a, *y = b;

	return COMPARE(x->step, y->step)		?:
		       addr_compare(&x->peer, &y->peer) ?:
							  COMPARE(y->bytes, x->bytes);
}

/* The n-th largest partner, or the n-th in time, is so on every host. */
static void number_steps(struct collective *collective, struct partners *partners)
{
	struct partner *list = partners->list.at;

	for (size_t i = 0; i < partners->nr_out; i++)
		list[i].step = i % COLLECTIVE_MAX_STEPS;
	qsort(list, partners->nr_out, sizeof(*list), partner_by_addr);
	vec_for_each(flow, &collective->flows) {
		const struct partner key = { .addr = flow->peer }, *partner;

		partner = bsearch(&key, list, partners->nr_out, sizeof(key), partner_by_addr);
		flow->step = partner->step;
	}
}

static int flow_by_time(const void *a, const void *b)
{
	return COMPARE(((const struct collective_flow *)a)->first_us,
		       ((const struct collective_flow *)b)->first_us);
}

/*
 * A mixture needs no name: QPs that send together are one step. The stages of a pipeline take their
 * steps in different orders, but a step has the same shape on all. So its number tells whether it
 * goes to several peers, and how large it is.
 */
static void number_mixture(struct collective *collective)
{
	struct collective_flow *flows = collective->flows.at, *end = flows + collective->flows.n;

	qsort(flows, collective->flows.n, sizeof(*flows), flow_by_time);
	for (struct collective_flow *first = flows, *next; first < end; first = next) {
		uint64_t last_us = 0, packets = 0;
		bool fans_out = false;
		uint32_t size;

		/* A poll may fall on the border of two steps. A trickle has no times at all. */
		for (next = first; next < end && (!last_us || next->first_us < last_us ||
						  next->first_us == next[-1].first_us);
		     next++) {
			last_us = MAX(last_us, next->last_us);
			packets += next->packets;
			fans_out |= !addr_equal(&next->peer, &first->peer);
		}
		if (first == flows && next == end)
			return;
		collective->mixed = true;
		size = MIN(lround(log2((double)packets)), SIZE_CLASSES - 1);
		while (first < next)
			first++->step = 1 + fans_out * SIZE_CLASSES + size;
	}
}

static void collective_judge(struct collective *collective, struct partners *partners,
			     const struct rhythm *rhythm)
{
	enum collective_kind kind = name_partners(partners, &collective->note);

	if (kind == COLLECTIVE_HALVING_DOUBLING ||
	    (kind == COLLECTIVE_ALL_TO_ALL && rhythm->iterations && partners_take_turns(partners)))
		number_steps(collective, partners);
	else if (rhythm->iterations && collective->flows.n &&
		 (kind == COLLECTIVE_UNKNOWN || kind == COLLECTIVE_RING))
		number_mixture(collective);
	if (rhythm->iterations && rhythm->iterations < RHYTHM_SURE_ITERATIONS)
		collective->note = "it has repeated only once so far";
	else if (!rhythm->iterations && kind == COLLECTIVE_ALL_TO_ALL)
		collective->note = "with no pauses, an all-to-all looks like random traffic";
	else
		collective->kind = kind;
}

void collective_find(struct collective *collective, const struct activity *activity,
		     const struct rhythm *rhythm)
{
	struct tallies tallies = activity_tallies(activity, rhythm->first, rhythm->end);
	struct partners partners = {};

	*collective = (struct collective){ .note = "there has been no traffic" };
	partners_gather(&partners, collective, &tallies);
	if (partners.list.n) {
		qsort(partners.list.at, partners.list.n, sizeof(struct partner), partner_by_size);
		collective->note = NULL;
		if (rhythm->iterations || rhythm->state == RHYTHM_STEADY)
			collective_judge(collective, &partners, rhythm);
		else
			collective->note = "the traffic does not repeat";
	}
	if (collective->flows.n)
		qsort(collective->flows.at, collective->flows.n, sizeof(*collective->flows.at),
		      flow_compare);
	if (partners.list.n)
		qsort(partners.list.at, partners.list.n, sizeof(struct partner), partner_by_addr);
	vec_for_each(partner, &partners.list)
		if (partner->in > 0 && partner->out == 0)
			*vec_push(&collective->sources) = partner->addr;
	vec_free(&partners.list);
	tallies_free(&tallies);
}

void collective_free(struct collective *collective)
{
	vec_free(&collective->flows);
	vec_free(&collective->sources);
}

const char *collective_name(enum collective_kind kind)
{
	static const char *const names[] = {
		[COLLECTIVE_UNKNOWN] = "unknown",
		[COLLECTIVE_RING] = "ring",
		[COLLECTIVE_TREE] = "tree",
		[COLLECTIVE_HALVING_DOUBLING] = "halving-doubling",
		[COLLECTIVE_ALL_TO_ALL] = "all-to-all",
	};

	return names[kind];
}
