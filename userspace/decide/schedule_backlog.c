// SPDX-License-Identifier: GPL-2.0-only
#include "decide/schedule_backlog.h"

#include <math.h>
#include <string.h>

static void cut_add_link(struct cut *cut, unsigned int level, double speed)
{
	/* An end sends or receives one message at a time, however many links it has. */
	cut->capacity = level ? cut->capacity + speed : fmax(cut->capacity, speed);
	cut->nr_links = level ? cut->nr_links + (speed > 0) : 1;
}

static void cut_init(struct backlog *backlog, unsigned int level, uint32_t endpoint, bool down)
{
	const struct topo *topo = backlog->topo;
	struct cut *cut = &backlog->cuts[topo_cut(topo, level, endpoint, down)];
	uint32_t first = topo_uplink(topo, level, topo_ancestor(topo, level, endpoint, 0), 0);

	cut->down = down;
	if (level + 1 < topo->height)
		cut->above = &backlog->cuts[topo_cut(topo, level + 1, endpoint, down)];
	for (uint32_t i = 0; i < topo->planes[level] * topo_nr_uplinks(topo, level); i++)
		cut_add_link(cut, level, fmin(topo_link_speed(topo, 2 * (first + i)), 1));
}

void backlog_init(struct backlog *backlog, const struct traffic *traffic, struct schedule *schedule)
{
	const struct topo *topo = traffic->topo;

	*backlog = (struct backlog){ .topo = topo, .flows = traffic->flows, .schedule = schedule };
	backlog->cuts = xcalloc(topo->nr_cuts, sizeof(*backlog->cuts));
	backlog->taken = xcalloc(topo->nr_links, sizeof(*backlog->taken));
	for (unsigned int l = 0; l < topo->height; l++) {
		for (uint32_t first = 0; first < topo->nr_endpoints; first += topo->span[l]) {
			cut_init(backlog, l, first, false);
			cut_init(backlog, l, first, true);
		}
	}
}

void backlog_free(struct backlog *backlog)
{
	for (uint32_t i = 0; i < backlog->topo->nr_cuts; i++)
		vec_free(&backlog->cuts[i].queue);
	vec_free(&backlog->messages);
	vec_free(&backlog->ends);
	vec_free(&backlog->busy);
	free(backlog->taken);
	free(backlog->cuts);
}

static int queue_compare(const void *left, const void *right)
{
	const struct message *a = *(struct message *const *)left;
	const struct message *b = *(struct message *const *)right;

	return COMPARE(b->left, a->left) ?: COMPARE(a, b);
}

static void cut_add_message(struct backlog *backlog, struct cut *cut, struct message *message)
{
	bool is_end = cut == message->ends[cut->down];

	if (!cut->left)
		*vec_push(&backlog->busy) = cut;
	if (!cut->left && is_end)
		*vec_push(&backlog->ends) = cut;
	if (is_end)
		*vec_push(&cut->queue) = message;
	cut->left += message->left;
}

void backlog_load(struct backlog *backlog, const struct traffic *traffic, uint32_t phase)
{
	vec_for_each(cut, &backlog->busy)
		(*cut)->left = (*cut)->queue.n = 0;
	backlog->busy.n = backlog->ends.n = backlog->messages.n = 0;
	for (uint32_t i = traffic->first[phase]; i < traffic->first[phase + 1]; i++) {
		const struct flow *flow = &traffic->flows[traffic->order[i]];

		*vec_push(&backlog->messages) = (struct message){
			.left = flow->bytes,
			.ends = { &backlog->cuts[topo_cut(backlog->topo, 0, flow->src, false)],
				  &backlog->cuts[topo_cut(backlog->topo, 0, flow->dst, true)] },
			.flow = traffic->order[i],
		};
	}
	vec_for_each(message, &backlog->messages) {
		message_for_each_cuts(out, in, message) {
			cut_add_message(backlog, out, message);
			cut_add_message(backlog, in, message);
		}
	}
	vec_for_each(end, &backlog->ends)
		qsort((*end)->queue.at, (*end)->queue.n, sizeof(struct message *), queue_compare);
}

uint64_t backlog_longest_end(const struct backlog *backlog)
{
	uint64_t longest = 0;

	vec_for_each(end, &backlog->ends)
		longest = MAX(longest, (*end)->left);
	return longest;
}

static unsigned int pick_links(const struct backlog *backlog, const struct pick *pick,
			       uint32_t links[ROUTE_MAX_LINKS])
{
	const struct flow *flow = &backlog->flows[pick->message->flow];

	return topo_route_links(backlog->topo, flow->src, flow->dst, &pick->route, links);
}

bool backlog_take(struct backlog *backlog, struct pick *pick)
{
	uint32_t links[ROUTE_MAX_LINKS];
	bool was_free = true;

	pick->rate = 1;
	for (unsigned int n = pick_links(backlog, pick, links); n--;) {
		was_free &= !backlog->taken[links[n]];
		backlog->taken[links[n]] = true;
		pick->rate = fmin(pick->rate, topo_link_speed(backlog->topo, links[n]));
	}
	return was_free;
}

void backlog_release(struct backlog *backlog, const struct picks *picks)
{
	uint32_t links[ROUTE_MAX_LINKS];

	vec_for_each(pick, picks)
		for (unsigned int n = pick_links(backlog, pick, links); n--;)
			backlog->taken[links[n]] = false;
}

/* The first place in the queue that is not ahead of @message. */
static size_t queue_place(const struct cut *end, const struct message *message)
{
	size_t low = 0, high = end->queue.n;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (queue_compare(&end->queue.at[middle], &message) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void queue_remove(struct cut *end, struct message *message)
{
	size_t i = queue_place(end, message);

	memmove(end->queue.at + i, end->queue.at + i + 1,
		(--end->queue.n - i) * sizeof(struct message *));
}

/* Only after queue_remove(), which leaves room. */
static void queue_return(struct cut *end, struct message *message)
{
	size_t i = queue_place(end, message);

	memmove(end->queue.at + i + 1, end->queue.at + i,
		(end->queue.n++ - i) * sizeof(struct message *));
	end->queue.at[i] = message;
}

static void message_shrink(struct message *message, uint64_t bytes)
{
	queue_remove(message->ends[0], message);
	queue_remove(message->ends[1], message);
	message->left -= bytes;
	message_for_each_cuts(out, in, message) {
		out->left -= bytes;
		in->left -= bytes;
	}
	if (!message->left)
		return;
	queue_return(message->ends[0], message);
	queue_return(message->ends[1], message);
}

static size_t cuts_drop_idle(struct cut **cuts, size_t n)
{
	size_t kept = 0;

	for (size_t i = 0; i < n; i++)
		if (cuts[i]->left)
			cuts[kept++] = cuts[i];
	return kept;
}

static int pick_compare(const void *left, const void *right)
{
	const struct pick *a = left, *b = right;

	return COMPARE(a->message->ends[0], b->message->ends[0]);
}

void backlog_send(struct backlog *backlog, const struct picks *picks)
{
	struct schedule *schedule = backlog->schedule;
	struct round round = { .first = schedule->transfers.n, .nr_transfers = picks->n };

	qsort(picks->at, picks->n, sizeof(*picks->at), pick_compare);
	vec_for_each(pick, picks) {
		struct message *message = pick->message;

		*vec_push(&schedule->transfers) = (struct transfer){
			.offset = backlog->flows[message->flow].bytes - message->left,
			.bytes = pick->bytes,
			.message = message->flow,
			.route = pick->route,
		};
		round.length = MAX(round.length, (uint64_t)ceil((double)pick->bytes / pick->rate));
		message_shrink(message, pick->bytes);
	}
	*vec_push(&schedule->rounds) = round;
	backlog->busy.n = cuts_drop_idle(backlog->busy.at, backlog->busy.n);
	backlog->ends.n = cuts_drop_idle(backlog->ends.at, backlog->ends.n);
}
