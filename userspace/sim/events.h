/* SPDX-License-Identifier: GPL-2.0-only */
/* Virtual time. It jumps from one event to the next, and equal times keep the order of asking. */
#ifndef ROCEMP_SIM_EVENTS_H
#define ROCEMP_SIM_EVENTS_H

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

struct event {
	void (*fire)(struct event *event);
	size_t place; /* in the heap, counted from 1; 0 while it is not due */
	bool posted;
};

struct event_due {
	uint64_t at_ns, order;
	struct event *event;
};

/* Start from zero. */
struct events {
	uint64_t now_ns, nr_set;
	VEC(struct event_due) heap;
};

/* Replaces any earlier time. A time in the past means now. */
void event_set(struct events *events, struct event *event, uint64_t at_ns);
void event_cancel(struct events *events, struct event *event);
/* Gives @size zeroed bytes that begin with an event. They are freed after it has fired. */
void *event_post(struct events *events, size_t size, void (*fire)(struct event *event),
		 uint64_t at_ns);

/* Fires the next event. If none is due by @limit_ns, it moves the clock there and gives false. */
bool events_step(struct events *events, uint64_t limit_ns);
void events_free(struct events *events);

#endif
