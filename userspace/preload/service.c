// SPDX-License-Identifier: GPL-2.0-only
/* Our thread. It holds the lock, except while it sleeps or calls a driver. */
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "preload/library.h"

/* So many QPs between two looks at the sockets, where a program may be waiting for a port. */
#define SWEEP_BATCH 32
#define MIN_SAMPLE_GAP (10 * MSEC)
#define MAX_GAP SEC

/*
 * A round of visits. On hardware each is a firmware command, so they get a bounded share of time.
 */
struct sweep {
	struct queue *queue;
	uint64_t gap; /* between two visits to one QP */
	uint64_t share;
	uint64_t due;
};

static struct sweep sampling = { &tracked_all, MAX_GAP, 50, 0 };
static struct sweep moving = { &tracked_moving, MSEC, 10, 0 };
static int wake_fd = -1; /* open while the thread runs */

void service_wake(void)
{
	eventfd_write(wake_fd, 1);
}

void service_pace(uint64_t sample_us)
{
	sampling.gap = MIN(MAX(sample_us, MIN_SAMPLE_GAP), MAX_GAP);
	sampling.due = MIN(sampling.due, library_now() + sampling.gap);
}

static void service_visit(struct tracked_qp *tracked)
{
	struct verbs_order order = tracked->order;

	if (tracked->claimed || (tracked->link->fd < 0 && !tracked->queued[QUEUE_MOVING]))
		return;
	tracked->claimed = true;
	pthread_mutex_unlock(&tracked_lock);
	move_advance(tracked, &order);
	pthread_mutex_lock(&tracked_lock);
	tracked_unclaim(tracked);
}

/* Gives the time at which it is next due. */
static uint64_t sweep_run(struct sweep *sweep)
{
	uint64_t start = library_now(), total = sweep->queue->n, n = MIN(total, SWEEP_BATCH), rest;

	if (!total)
		return UINT64_MAX;
	if (start < sweep->due)
		return sweep->due;
	for (size_t i = 0; i < n && sweep->queue->n; i++) {
		struct tracked_qp *tracked = TAILQ_FIRST(&sweep->queue->list);

		queue_remove(sweep->queue, tracked);
		queue_add(sweep->queue, tracked);
		service_visit(tracked);
	}
	rest = MAX(sweep->gap * n / total, (library_now() - start) * sweep->share);
	sweep->due = start + MIN(rest, MAX_GAP);
	return sweep->due;
}

/* Gives the time at which it is next due. */
static uint64_t service_link(struct link *link, struct pollfd *fd)
{
	if (link->used && link->fd < 0 && library_now() >= link->dial_at)
		link_dial(link);
	link_flush(link);
	*fd = (struct pollfd){ link->fd, link->outbox.n ? POLLIN | POLLOUT : POLLIN, 0 };
	return link->used && link->fd < 0 ? link->dial_at : UINT64_MAX;
}

static void service_sleep(struct pollfd *fds, size_t n, uint64_t due)
{
	uint64_t now = library_now(), wait = MIN(due - MIN(due, now), MAX_GAP);
	eventfd_t wakes;

	fds[n] = (struct pollfd){ wake_fd, POLLIN, 0 };
	pthread_cond_broadcast(&tracked_changed);
	pthread_mutex_unlock(&tracked_lock);
	poll(fds, n + 1, (int)DIV_ROUND_UP(wait, MSEC));
	pthread_mutex_lock(&tracked_lock);
	if (fds[n].revents)
		eventfd_read(wake_fd, &wakes);
}

static void service_turn(void)
{
	uint64_t due = sweep_run(&moving), next = sweep_run(&sampling);
	struct pollfd fds[MAX_LINKS + 1];
	size_t n = nr_links;

	due = MIN(due, next);
	for (size_t i = 0; i < n; i++) {
		next = service_link(&links[i], &fds[i]);
		due = MIN(due, next);
	}
	service_sleep(fds, n, due);
	for (size_t i = 0; i < n; i++)
		if (fds[i].revents)
			link_read(&links[i]);
}

void service_forget(void)
{
	for (size_t i = 0; i < nr_links; i++) {
		link_hang_up(&links[i]);
		links[i].used = false;
	}
	if (wake_fd >= 0)
		close(wake_fd);
	wake_fd = -1;
}

/* It ends with the last QP, so that it never keeps a process alive. */
static void *service_run(void *unused)
{
	pthread_setname_np(pthread_self(), "rocemp-verbs");
	pthread_mutex_lock(&tracked_lock);
	while (tracked_all.n)
		service_turn();
	service_forget();
	pthread_mutex_unlock(&tracked_lock);
	return NULL;
}

int service_start(void)
{
	sigset_t all, old;
	pthread_t thread;
	int ret;

	if (wake_fd >= 0)
		return 0;
	wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (wake_fd < 0)
		return -1;
	/* Signals are the program's. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	ret = pthread_create(&thread, NULL, service_run, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (!ret)
		return pthread_detach(thread);
	service_forget();
	return -1;
}
