// SPDX-License-Identifier: GPL-2.0-only
#include "sim/events.h"

static bool due_before(const struct event_due *a, const struct event_due *b)
{
	return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->order < b->order;
}

static void heap_put(struct events *events, size_t i, struct event_due due)
{
	events->heap.at[i] = due;
	due.event->place = i + 1;
}

/* Fills the hole at @i with @due, which may belong above it or below it. */
static void heap_fill(struct events *events, size_t i, struct event_due due)
{
	const struct event_due *heap = events->heap.at;

	for (; i && due_before(&due, &heap[(i - 1) / 2]); i = (i - 1) / 2)
		heap_put(events, i, heap[(i - 1) / 2]);
	for (size_t child; (child = 2 * i + 1) < events->heap.n; i = child) {
		if (child + 1 < events->heap.n && due_before(&heap[child + 1], &heap[child]))
			child++;
		if (!due_before(&heap[child], &due))
			break;
		heap_put(events, i, heap[child]);
	}
	heap_put(events, i, due);
}

void event_set(struct events *events, struct event *event, uint64_t at_ns)
{
	struct event_due due = { MAX(at_ns, events->now_ns), events->nr_set++, event };

	if (!event->place) {
		*vec_push(&events->heap) = due;
		event->place = events->heap.n;
	}
	heap_fill(events, event->place - 1, due);
}

void event_cancel(struct events *events, struct event *event)
{
	size_t place = event->place;

	if (!place)
		return;
	event->place = 0;
	if (place <= --events->heap.n)
		heap_fill(events, place - 1, events->heap.at[events->heap.n]);
}

void *event_post(struct events *events, size_t size, void (*fire)(struct event *event),
		 uint64_t at_ns)
{
	struct event *event = xcalloc(1, size);

	*event = (struct event){ fire, .posted = true };
	event_set(events, event, at_ns);
	return event;
}

bool events_step(struct events *events, uint64_t limit_ns)
{
	struct event *event;
	bool posted;

	if (!events->heap.n || events->heap.at->at_ns > limit_ns) {
		events->now_ns = MAX(events->now_ns, limit_ns);
		return false;
	}
	events->now_ns = events->heap.at->at_ns;
	event = events->heap.at->event;
	posted = event->posted;
	event_cancel(events, event);
	event->fire(event);
	if (posted)
		free(event);
	return true;
}

void events_free(struct events *events)
{
	vec_for_each(due, &events->heap)
		if (due->event->posted)
			free(due->event);
	vec_free(&events->heap);
}
