// SPDX-License-Identifier: GPL-2.0-only
/* Talks to the agents. Only our own thread uses the sockets, and it never blocks on one. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "model/roce.h"
#include "preload/library.h"

#define DIAL_GAP SEC
/* For an agent to answer, beyond the time that it may spend on tracing. */
#define GRACE (500 * MSEC)
/* Once the allowance is spent, waits take at most one part in so many of the program's time. */
#define ALLOWANCE_SHARE 16
#define READ_BATCH 256

struct link links[MAX_LINKS];
size_t nr_links;

struct link *link_get(const struct addr *local)
{
	struct link *link = links;

	while (link < links + nr_links && !addr_equal(&link->local, local))
		link++;
	if (link == links + MAX_LINKS)
		return NULL;
	if (link == links + nr_links) {
		*link = (struct link){ .local = *local, .fd = -1, .allowance = library()->wait };
		queue_init(&link->outbox, QUEUE_OUTBOX);
		nr_links++;
	}
	link->used = true;
	return link;
}

/* Threads that wait side by side each pay for it. */
static void link_await(struct link *link, struct held *held, uint64_t start)
{
	uint64_t end = start + held->state.wait_us + GRACE;
	const struct timespec deadline = { (time_t)(end / SEC), (long)(end % SEC * 1000) };

	while (!held->answered && !link->stalled) {
		if (pthread_cond_clockwait(&held_changed, &held_lock, CLOCK_MONOTONIC, &deadline) &&
		    !held->answered) {
			link->stalled = true;
			library_log("the agent of %s is slow; not waiting until it answers",
				    addr_str(&link->local));
		}
	}
	link->allowance -= MIN(link->allowance, library_now() - start);
}

uint16_t link_ask(struct held *held)
{
	struct link *link = held->link;
	uint64_t now;
	uint16_t port;

	pthread_mutex_lock(&held_lock);
	now = library_now();
	link->allowance =
		MIN(link->allowance + (now - link->allowed_at) / ALLOWANCE_SHARE, library()->wait);
	link->allowed_at = now;
	link->dial_at = 0;
	held->state.wait_us = link->stalled ? 0 : link->allowance;
	held->answered = false;
	held_publish(held);
	service_wake();
	link_await(link, held, now);
	port = held->offer;
	pthread_mutex_unlock(&held_lock);
	return port;
}

static int socket_dial(const char *dir, size_t len, const struct addr *local)
{
	struct sockaddr_un sa;
	int fd;

	if (!len || !verbs_address(&sa, dir, len, local))
		return -1;
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || !connect(fd, (struct sockaddr *)&sa, sizeof(sa)))
		return fd;
	close(fd);
	return -1;
}

/* A QP that has only just been added has nothing to report yet. */
static bool held_has_report(const struct held *held)
{
	return !addr_is_none(&held->report.peer);
}

void link_dial(struct link *link)
{
	const char *dir = library()->run_dirs;
	struct held *held;

	while (*dir && link->fd < 0) {
		size_t len = strcspn(dir, ":");

		link->fd = socket_dial(dir, len, &link->local);
		dir += len + !!dir[len];
	}
	if (link->fd < 0) {
		link->stalled = false;
		link_hang_up(link);
		return;
	}
	library_log("found the agent of %s", addr_str(&link->local));
	TAILQ_FOREACH(held, &held_all.list, entries[QUEUE_ALL])
		if (held->link == link && held_has_report(held))
			queue_add(&link->outbox, held);
}

static void link_shift(struct link *link)
{
	struct held *held = TAILQ_FIRST(&link->outbox.list);

	queue_remove(&link->outbox, held);
	held->told = true;
	if (held->report.phase == VERBS_GONE)
		free(held);
}

/* Waits end, and so do moves; a QP that is paused for one is still resumed. */
void link_hang_up(struct link *link)
{
	struct held *held;

	if (link->fd >= 0)
		close(link->fd);
	link->fd = -1;
	link->dial_at = library_now() + DIAL_GAP;
	while (link->outbox.n)
		link_shift(link);
	TAILQ_FOREACH(held, &held_all.list, entries[QUEUE_ALL]) {
		if (held->link == link) {
			held->told = false;
			held->answered = true;
			held->order = (struct verbs_order){};
		}
	}
}

static void link_lose(struct link *link, const char *why)
{
	library_log("lost the agent of %s: %s", addr_str(&link->local), why);
	link->stalled = false;
	link_hang_up(link);
}

void link_flush(struct link *link)
{
	while (link->outbox.n) {
		const struct held *held = TAILQ_FIRST(&link->outbox.list);

		if (send(link->fd, &held->report, sizeof(held->report), MSG_NOSIGNAL) >= 0)
			link_shift(link);
		else if (errno == EAGAIN)
			return;
		else
			link_lose(link, strerrordesc_np(errno));
	}
}

static void link_obey(struct link *link, const struct verbs_order *order)
{
	struct held *held = held_find(order->handle);

	link->stalled = false;
	service_pace(order->sample_us);
	if (!held || held->link != link || held->report.id != order->id)
		return;
	if (order->verb == VERBS_PLACE) {
		held->offer = order->port;
		held->answered = true;
	} else {
		held->order = *order;
		queue_add(&held_moving, held);
	}
}

void link_read(struct link *link)
{
	for (int i = 0; i < READ_BATCH && link->fd >= 0; i++) {
		struct verbs_order order;
		ssize_t len = recv(link->fd, &order, sizeof(order), MSG_TRUNC);

		if (len < 0 && errno == EAGAIN)
			return;
		if (len <= 0)
			link_lose(link, "it hung up");
		else if (len != sizeof(order) || order.version != VERBS_VERSION ||
			 order.verb > VERBS_RESCUE || (order.port && order.port < ROCE_PORT_MIN))
			link_lose(link, "it is of another release");
		else
			link_obey(link, &order);
	}
}
