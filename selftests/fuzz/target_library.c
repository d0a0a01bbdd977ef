// SPDX-License-Identifier: GPL-2.0-only
/*
 * The library's reading of its agent, with two QPs and no thread. Each line with a MASK makes a
 *true order for one QP, damages it, and sends it.
 *
 *	place MASK, move MASK, rescue MASK
 *	other		the orders that follow are for the other QP
 *	drop		the program destroys that QP
 *	read		the library reads what has been sent, and reports
 */
#include <assert.h>
#include <sys/socket.h>
#include <unistd.h>

#include "model/roce.h"
#include "preload/library.h"
#include "selftests/fuzz/text.h"

#define MAX_LINES 32

static struct ibv_qp qps[2];
static struct tracked_qp *records[2];

int service_start(void)
{
	return 0;
}

void service_wake(void)
{
}

void service_pace(uint64_t sample_us)
{
}

void service_forget(void)
{
}

/* A QP that has gone keeps its handle, which the next QP may get. */
static void order_send(int fd, size_t qp, enum verbs_verb verb, struct text mask)
{
	union {
		struct verbs_order order;
		char bytes[2 * sizeof(struct verbs_order)];
	} message = { .bytes = {} };

	message.order =
		(struct verbs_order){ VERBS_VERSION,	   verb,
				      ROCE_PORT_MIN,	   records[qp] ? records[qp]->report.id : 0,
				      (uintptr_t)&qps[qp], .serial = 1 };
	send(fd, &message, text_damage(mask, &message, sizeof(message.order), sizeof(message)),
	     MSG_NOSIGNAL);
}

/* Whatever the agent says, a QP gets no port outside RoCE's range, and no order for another. */
static void check_record(const struct tracked_qp *tracked)
{
	const struct verbs_order *order = &tracked->order;

	assert(!tracked->offer || tracked->offer >= ROCE_PORT_MIN);
	assert(tracked->link->fd >= 0 || (tracked->answered && !order->port));
	if (!order->port)
		return;
	assert(order->port >= ROCE_PORT_MIN && tracked->queued[QUEUE_MOVING]);
	assert(order->verb == VERBS_MOVE || order->verb == VERBS_RESCUE);
	assert(order->id == tracked->report.id && order->handle == (uintptr_t)tracked->qp);
}

static void link_turn(struct link *link)
{
	link_read(link);
	link_flush(link);
	for (size_t qp = 0; qp < ARRAY_SIZE(qps); qp++)
		if (records[qp])
			check_record(records[qp]);
}

static void record_drop(size_t qp)
{
	if (records[qp])
		tracked_drop(records[qp]);
	records[qp] = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const verbs[] = { "place", "move", "rescue" };
	struct text script = { (const char *)data, size };
	struct addr local = { .bytes[15] = 1 };
	struct link *link = link_get(&local);
	size_t qp = 0;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends))
		abort();
	link->fd = ends[0];
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++) {
		records[i] = tracked_add(&qps[i], &local);
		records[i]->state.peer = local;
		shared_release(records[i]);
	}
	for (int i = 0; i < MAX_LINES && script.len; i++) {
		struct text mask = text_cut(&script, '\n'), word = text_cut(&mask, ' ');

		for (size_t verb = 0; verb < ARRAY_SIZE(verbs); verb++)
			if (text_is(word, verbs[verb]))
				order_send(ends[1], qp, verb, mask);
		qp ^= text_is(word, "other");
		if (text_is(word, "drop"))
			record_drop(qp);
		if (text_is(word, "read"))
			link_turn(link);
	}
	link_turn(link);
	close(ends[1]);
	link_turn(link);
	assert(link->fd < 0);
	record_drop(0);
	record_drop(1);
	assert(!link->outbox.n && !tracked_moving.n);
	return 0;
}
