// SPDX-License-Identifier: GPL-2.0-only
/*
 * For trees that cannot route every matching. Each round fills the cuts that have most left to
 * carry first, and lasts for as long as it keeps the longest of them busy.
 */
#include <assert.h>
#include <math.h>

#include "decide/schedule_backlog.h"

#define PACK_CANDIDATES 16 /* messages weighed for each end */
#define PACK_EFFICIENCY 0.98 /* the share of a round by which it should bring the finish nearer */
#define PACK_STEPS 32 /* a round that does less still lasts up to this part of the bound */
#define PACK_URGENCY_POWER 16
#define PACK_MAX_UNIT 4096

struct packer {
	struct backlog *backlog;
	struct picks picks;
	VEC(struct cut *) cuts; /* those with bytes left that this round weighs */
	double horizon; /* the time that the longest cut needs */
	double step;
	uint64_t unit; /* a power of two that divides all sizes, and so all pieces */
	uint64_t rng;
};

/* Negative if a cut on its way is full. */
static double message_urgency(const struct message *message)
{
	double urgency = 0;

	message_for_each_cuts(out, in, message) {
		if (out->nr_taken == out->nr_links || in->nr_taken == in->nr_links)
			return -1;
		urgency += out->urgency + in->urgency;
	}
	return urgency;
}

static bool end_is_hemmed_in(const struct cut *cut)
{
	while (cut && !(cut->left && cut->nr_taken == cut->nr_links))
		cut = cut->above;
	return cut;
}

static void end_pick(struct packer *p, const struct cut *end)
{
	unsigned int candidates = PACK_CANDIDATES;
	double best_worth = 0;
	struct pick best = {};
	size_t n = end->queue.n;

	/* Few messages stay below a full cut, and they come to the front as the others shrink. */
	if (end_is_hemmed_in(end))
		n = MIN(n, PACK_CANDIDATES);
	for (size_t i = 0; i < n && candidates; i++) {
		struct pick pick = { .message = end->queue.at[i] };
		double worth = message_urgency(pick.message);

		if (worth < 0)
			continue;
		worth *= (double)pick.message->left;
		if (worth > best_worth && backlog_route(p->backlog, &pick, rng_next(&p->rng))) {
			best = pick;
			best_worth = worth;
		}
		candidates -= !!best.message;
	}
	if (!best.message)
		return;
	backlog_take(p->backlog, &best);
	message_for_each_cuts(out, in, best.message) {
		out->nr_taken++;
		in->nr_taken++;
	}
	*vec_push(&p->picks) = best;
}

static double end_urgency(const struct cut *cut)
{
	double urgency = 0;

	for (; cut; cut = cut->above)
		urgency += cut->left ? cut->urgency : 0;
	return urgency;
}

static int end_compare(const void *left, const void *right)
{
	const struct cut *a = *(struct cut *const *)left, *b = *(struct cut *const *)right;

	return COMPARE(end_urgency(b), end_urgency(a)) ?: COMPARE(a, b);
}

/* A spoke that the backlog does not list needs no longer than one that it lists and that idles. */
static void round_list_cuts(struct packer *p)
{
	vec_for_each(pick, &p->picks)
		pick->message->ends[0]->nr_taken = pick->message->ends[1]->nr_taken = 0;
	p->cuts.n = 0;
	vec_for_each(end, &p->backlog->ends)
		*vec_push(&p->cuts) = *end;
	vec_for_each(cut, &p->backlog->busy)
		if ((*cut)->left)
			*vec_push(&p->cuts) = *cut;
	p->backlog->schedule->nr_steps += p->backlog->busy.n;
}

static void round_choose(struct packer *p)
{
	struct backlog *backlog = p->backlog;

	round_list_cuts(p);
	p->horizon = 0;
	vec_for_each(cut, &p->cuts)
		p->horizon = fmax(p->horizon, cut_need(*cut));
	vec_for_each(cut, &p->cuts) {
		(*cut)->urgency = pow(cut_need(*cut) / p->horizon, PACK_URGENCY_POWER) + 1e-9;
		(*cut)->nr_taken = 0;
	}
	qsort(backlog->ends.at, backlog->ends.n, sizeof(struct cut *), end_compare);
	p->picks.n = 0;
	vec_for_each(end, &backlog->ends)
		if (!(*end)->nr_taken)
			end_pick(p, *end);
	/* Every message has a route, and the first end found all links free. */
	assert(p->picks.at && p->picks.n);
	backlog_release(backlog, &p->picks);
}

static double pick_time(const struct pick *pick)
{
	return (double)pick->message->left / pick->rate;
}

static bool round_is_efficient(struct packer *p, double length)
{
	vec_for_each(cut, &p->cuts)
		(*cut)->sent = 0;
	vec_for_each(pick, &p->picks) {
		double bytes = fmin((double)pick->message->left, length * pick->rate);

		message_for_each_cuts(out, in, pick->message) {
			out->sent += bytes;
			in->sent += bytes;
		}
	}
	vec_for_each(cut, &p->cuts)
		if (cut_need(*cut) - (*cut)->sent / (*cut)->capacity >
		    p->horizon - PACK_EFFICIENCY * length)
			return false;
	return true;
}

static int pick_compare(const void *left, const void *right)
{
	return COMPARE(pick_time(left), pick_time(right));
}

/* The longest efficient one, but not so short that rounds multiply. */
static double round_length(struct packer *p)
{
	double low, high;

	qsort(p->picks.at, p->picks.n, sizeof(*p->picks.at), pick_compare);
	low = fmin(pick_time(&p->picks.at[p->picks.n / 4]), p->step);
	high = pick_time(&p->picks.at[p->picks.n - 1]);
	if (round_is_efficient(p, high))
		return high;
	while (high > 1.01 * low) {
		double middle = sqrt(low * high);

		*(round_is_efficient(p, middle) ? &low : &high) = middle;
	}
	return low;
}

static void round_fill(struct packer *p, double length)
{
	vec_for_each(pick, &p->picks) {
		uint64_t units = (uint64_t)ceil(length * pick->rate / (double)p->unit);

		pick->bytes = MIN(pick->message->left, units * p->unit);
	}
}

void schedule_by_packing(struct backlog *backlog)
{
	struct packer p = { .backlog = backlog, .unit = PACK_MAX_UNIT };

	vec_for_each(message, &backlog->messages)
		p.unit = MIN(p.unit, message->left & -message->left);
	while (backlog_goes_on(backlog)) {
		round_choose(&p);
		p.step = fmax(p.step, p.horizon / PACK_STEPS);
		round_fill(&p, round_length(&p));
		backlog_send(backlog, &p.picks);
	}
	vec_free(&p.cuts);
	vec_free(&p.picks);
}
