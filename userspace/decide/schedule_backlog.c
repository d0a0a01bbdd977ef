// SPDX-License-Identifier: GPL-2.0-only
#include "decide/schedule_backlog.h"

#include <math.h>
#include <string.h>

#include "model/route.h"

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
	free(backlog->queues);
	vec_free(&backlog->spokes);
	vec_free(&backlog->all_ends);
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

static struct spoke spoke_of(const struct backlog *backlog, struct cut *end)
{
	return (struct spoke){ backlog->by_time ? cut_need(end) : (double)end->left, end };
}

static bool spoke_precedes(const struct spoke *a, const struct spoke *b)
{
	return a->key > b->key || (a->key == b->key && a->end < b->end);
}

static void spokes_push(struct backlog *backlog, struct cut *end)
{
	struct spoke spoke = spoke_of(backlog, end), *heap;
	size_t i = backlog->spokes.n;

	(void)vec_push(&backlog->spokes);
	for (heap = backlog->spokes.at; i && spoke_precedes(&spoke, &heap[(i - 1) / 2]);
	     i = (i - 1) / 2)
		heap[i] = heap[(i - 1) / 2];
	heap[i] = spoke;
}

static struct spoke spokes_pop(struct backlog *backlog)
{
	struct spoke *heap = backlog->spokes.at, top = heap[0];
	size_t n = --backlog->spokes.n, i = 0;

	for (size_t child; (child = 2 * i + 1) < n; i = child) {
		child += child + 1 < n && spoke_precedes(&heap[child + 1], &heap[child]);
		if (!spoke_precedes(&heap[child], &heap[n]))
			break;
		heap[i] = heap[child];
	}
	heap[i] = heap[n];
	return top;
}

/* With one spoke more than there are hubs, some listed spoke idles, and stands for all the rest. */
static void backlog_list_ends(struct backlog *backlog)
{
	size_t nr_hubs = 0;

	vec_for_each(end, &backlog->ends) {
		if ((*end)->left && (*end)->is_hub)
			backlog->ends.at[nr_hubs++] = *end;
		else if ((*end)->left)
			spokes_push(backlog, *end);
	}
	backlog->schedule->nr_steps += backlog->ends.n;
	backlog->ends.n = nr_hubs;
	while (backlog->spokes.n && backlog->ends.n <= 2 * nr_hubs) {
		struct spoke spoke = spokes_pop(backlog);

		if (spoke.key == spoke_of(backlog, spoke.end).key)
			*vec_push(&backlog->ends) = spoke.end;
		else if (spoke.end->left)
			spokes_push(backlog, spoke.end);
	}
}

static void cut_add_message(struct backlog *backlog, struct cut *cut, struct message *message)
{
	bool is_end = cut == message->ends[cut->down];

	if (!cut->left && is_end)
		*vec_push(&backlog->all_ends) = cut;
	else if (!cut->left)
		*vec_push(&backlog->busy) = cut;
	cut->queue.n += is_end;
	cut->left += message->left;
}

/* Each end's queue has its length, and no place yet. */
static void backlog_fill_queues(struct backlog *backlog)
{
	struct message **next;

	next = backlog->queues =
		xreallocarray(backlog->queues, 2 * backlog->messages.n, sizeof(struct message *));
	vec_for_each(end, &backlog->all_ends) {
		next += (*end)->queue.n;
		(*end)->queue.at = next;
	}
	vec_for_each(message, &backlog->messages) {
		for (int down = 0; down < 2; down++) {
			struct cut *end = message->ends[down];

			*--end->queue.at = message;
			end->is_hub |= end->queue.n >= message_far_end(message, end)->queue.n;
		}
	}
	vec_for_each(end, &backlog->all_ends) {
		qsort((*end)->queue.at, (*end)->queue.n, sizeof(struct message *), queue_compare);
		*vec_push(&backlog->ends) = *end;
	}
}

static void cut_clear(struct cut *cut)
{
	*cut = (struct cut){
		.above = cut->above,
		.capacity = cut->capacity,
		.nr_links = cut->nr_links,
		.down = cut->down,
	};
}

void backlog_load(struct backlog *backlog, const struct traffic *traffic, uint32_t phase,
		  bool by_time)
{
	vec_for_each(cut, &backlog->busy)
		cut_clear(*cut);
	vec_for_each(end, &backlog->all_ends)
		cut_clear(*end);
	backlog->busy.n = backlog->all_ends.n = backlog->ends.n = 0;
	backlog->spokes.n = backlog->messages.n = 0;
	backlog->by_time = by_time;
	for (uint32_t i = traffic->first[phase]; i < traffic->first[phase + 1]; i++) {
		const struct flow *flow = &traffic->flows[traffic->order[i]];

		if (flow->src == flow->dst)
			continue;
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
	backlog_fill_queues(backlog);
	backlog_list_ends(backlog);
}

uint64_t backlog_longest_end(const struct backlog *backlog)
{
	uint64_t longest = 0;

	vec_for_each(end, &backlog->all_ends)
		longest = MAX(longest, (*end)->left);
	return longest;
}

static unsigned int pick_links(const struct backlog *backlog, const struct pick *pick,
			       uint32_t links[ROUTE_MAX_LINKS])
{
	const struct flow *flow = &backlog->flows[pick->message->flow];

	return topo_route_links(backlog->topo, flow->src, flow->dst, &pick->route, links);
}

static double link_cost(void *context, const struct step *step)
{
	const struct backlog *backlog = context;

	if (backlog->taken[step->link])
		return INFINITY;
	return 1 / fmin(topo_link_speed(backlog->topo, step->link), 1) - 1;
}

bool backlog_route(const struct backlog *backlog, struct pick *pick, uint64_t seed)
{
	struct route_search search = {
		.topo = backlog->topo,
		.flow = &backlog->flows[pick->message->flow],
		.cost = link_cost,
		.context = (void *)backlog,
		.rng = seed,
	};

	return !isinf(route_cheapest(&search, &pick->route));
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

/* The first place in the queue, from @low on, that is not ahead of @message. */
static size_t queue_place(const struct cut *end, size_t low, const struct message *message)
{
	size_t high = end->queue.n;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (queue_compare(&end->queue.at[middle], &message) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Closes the gap from the nearer side. Gives the number of entries moved. */
static size_t queue_remove(struct cut *end, size_t i)
{
	size_t nr_after = --end->queue.n - i;

	if (i < nr_after) {
		memmove(end->queue.at + 1, end->queue.at, i * sizeof(struct message *));
		end->queue.at++;
		return i;
	}
	memmove(end->queue.at + i, end->queue.at + i + 1, nr_after * sizeof(struct message *));
	return nr_after;
}

/* Moves entry @i, which has shrunk, back to its place. Gives the number of entries moved. */
static size_t queue_demote(struct cut *end, size_t i)
{
	struct message *message = end->queue.at[i];
	size_t nr_ahead = queue_place(end, i + 1, message) - (i + 1);

	memmove(end->queue.at + i, end->queue.at + i + 1, nr_ahead * sizeof(struct message *));
	end->queue.at[i + nr_ahead] = message;
	return nr_ahead;
}

static void message_shrink(struct backlog *backlog, struct message *message, uint64_t bytes)
{
	size_t places[] = { queue_place(message->ends[0], 0, message),
			    queue_place(message->ends[1], 0, message) };

	message->left -= bytes;
	message_for_each_cuts(out, in, message) {
		out->left -= bytes;
		in->left -= bytes;
	}
	for (int down = 0; down < 2; down++) {
		struct cut *end = message->ends[down];

		backlog->schedule->nr_steps += message->left ? queue_demote(end, places[down]) :
							       queue_remove(end, places[down]);
	}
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
		message_shrink(backlog, message, pick->bytes);
	}
	*vec_push(&schedule->rounds) = round;
	backlog_list_ends(backlog);
}
