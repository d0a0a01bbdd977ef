// SPDX-License-Identifier: GPL-2.0-only
/*
 * The table of operations, and those that need no file of their own: clock, timers, tasks, chance
 * and the log.
 *
 * A task is queued, then runs in a thread of its own, and is done once the loop has joined that
 * thread. Only the loop touches the queue, so there is no lock.
 */
#include "linux/io.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <time.h>

#include "linux/server.h"
#include "linux/sys/random.h"

struct task {
	void (*work)(void *context);
	void (*done)(void *context);
	void *context;
};

struct worker {
	VEC(struct task) queue;
	struct task running; /* zeroed if none is */
	pthread_t thread;
	bool has_thread;
	int fd; /* an eventfd, which becomes readable when the work has ended */
	sd_event_source *source;
};

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

uint64_t linux_now(struct io *io)
{
	return loop_now();
}

uint64_t linux_wall_clock(struct io *io)
{
	return clock_ns(CLOCK_REALTIME) / NSEC_PER_USEC;
}

uint64_t linux_cpu_ns(struct io *io)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static int timer_expired(sd_event_source *source, uint64_t usec, void *context)
{
	struct timer *timer = context;

	timer->due = 0;
	timer->fire(timer->context);
	return 0;
}

void linux_timer_set(struct io *io, struct timer *timer)
{
	if (!timer->handle)
		timer->handle = loop_timer(linux_of(io)->loop, timer_expired, timer);
	loop_arm_at(timer->handle, timer->due);
}

void linux_timer_free(struct io *io, struct timer *timer)
{
	sd_event_source_disable_unref(timer->handle);
}

static void *worker_run(void *context)
{
	const struct worker *worker = context;

	worker->running.work(worker->running.context);
	eventfd_write(worker->fd, 1);
	return NULL;
}

static void worker_advance(struct worker *worker)
{
	if (worker->running.work || !worker->queue.n)
		return;
	worker->running = *worker->queue.at;
	memmove(worker->queue.at, worker->queue.at + 1, --worker->queue.n * sizeof(struct task));
	worker->has_thread = !pthread_create(&worker->thread, NULL, worker_run, worker);
	/* Under a limit on threads, a late answer is better than none. */
	if (!worker->has_thread)
		worker_run(worker);
}

static int worker_collect(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct worker *worker = context;
	struct task task = worker->running;
	eventfd_t count;

	if (eventfd_read(fd, &count))
		return 0;
	if (worker->has_thread)
		pthread_join(worker->thread, NULL);
	worker->running = (struct task){};
	task.done(task.context);
	worker_advance(worker);
	return 0;
}

void linux_task_start(struct io *io, void (*work)(void *context), void (*done)(void *context),
		      void *context)
{
	struct worker *worker = linux_of(io)->worker;

	*vec_push(&worker->queue) = (struct task){ work, done, context };
	worker_advance(worker);
}

void linux_tasks_drain(struct io *io)
{
	struct worker *worker = linux_of(io)->worker;

	while (worker->running.work) {
		poll(&(struct pollfd){ worker->fd, .events = POLLIN }, 1, -1);
		worker_collect(worker->source, worker->fd, EPOLLIN, worker);
	}
}

uint64_t linux_random(struct io *io)
{
	return random_u64();
}

void linux_log(struct io *io, const char *line)
{
	fprintf(stderr, "%s\n", line);
}

bool linux_is_monitored(struct io *io)
{
	return linux_of(io)->control && server_has_subscribers(linux_of(io)->control);
}

void linux_publish(struct io *io, json_t *event)
{
	if (linux_of(io)->control)
		server_publish(linux_of(io)->control, event);
	else
		json_decref(event);
}

#define LINUX_ENTRY(name) .name = linux_##name,

int linux_io_open(struct linux_io *host, struct error *err)
{
	static const struct io_ops ops = { LINUX_OPS(LINUX_ENTRY) };
	int ret = sd_event_new(&host->loop);
	int fd = ret < 0 ? -1 : eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);

	host->io.ops = &ops;
	if (fd < 0)
		return error_set(err, "cannot start the event loop: %s",
				 strerror(ret < 0 ? -ret : errno));
	host->worker = xcalloc(1, sizeof(*host->worker));
	host->worker->fd = fd;
	host->worker->source = loop_watch(host->loop, fd, worker_collect, host->worker);
	return 0;
}

void linux_io_close(struct linux_io *host)
{
	if (host->worker) {
		sd_event_source_disable_unref(host->worker->source);
		vec_free(&host->worker->queue);
	}
	free(host->worker);
	sd_event_unref(host->loop);
}

int linux_io_wait(struct io *io, struct error *err)
{
	int ret = sd_event_run(linux_of(io)->loop, UINT64_MAX);

	return ret < 0 ? error_set(err, "the event loop failed: %s", strerror(-ret)) : 0;
}
