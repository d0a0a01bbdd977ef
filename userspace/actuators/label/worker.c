// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps the loop from waiting for firmware.
 *
 *	waiting	worker_add() has queued the errand. The thread takes the first, and runs it.
 *	ended	The thread has woken the loop, which removes the errand and calls its done().
 */
#include "actuators/label/worker.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "linux/sys/loop.h"

struct worker {
	struct module *mod;
	void *context;
	sd_event_source *source;
	int event_fd;
	pthread_t thread;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake;
	VEC(struct errand) errands; /* those that are done, then ended, then waiting */
	size_t nr_done, nr_ended;
	bool closing;
};

static void *worker_run(void *context)
{
	struct worker *worker = context;

	pthread_mutex_lock(&worker->lock);
	while (!worker->closing) {
		struct errand errand;

		if (worker->nr_ended == worker->errands.n) {
			pthread_cond_wait(&worker->wake, &worker->lock);
			continue;
		}
		errand = worker->errands.at[worker->nr_ended];
		pthread_mutex_unlock(&worker->lock);
		errand.failed = errand.run(worker->mod, &errand);
		errand.ended_us = loop_now();
		pthread_mutex_lock(&worker->lock);
		worker->errands.at[worker->nr_ended++] = errand;
		eventfd_write(worker->event_fd, 1);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

/* Errands that are done are removed once they are the greater part, so each is copied about once.
 */
static void worker_compact(struct worker *worker)
{
	size_t nr_left = worker->errands.n - worker->nr_done;

	if (nr_left > worker->nr_done)
		return;
	memmove(worker->errands.at, worker->errands.at + worker->nr_done,
		nr_left * sizeof(struct errand));
	worker->errands.n = nr_left;
	worker->nr_ended -= worker->nr_done;
	worker->nr_done = 0;
}

/* It takes one errand at a time, because done() may close the worker. */
static int worker_on_ended(sd_event_source *source, int fd, uint32_t revents, void *context)
{
	struct worker *worker = context;
	struct errand errand;
	eventfd_t one;

	if (eventfd_read(fd, &one))
		return 0;
	pthread_mutex_lock(&worker->lock);
	errand = worker->errands.at[worker->nr_done++];
	worker_compact(worker);
	pthread_mutex_unlock(&worker->lock);
	errand.done(worker->context, &errand);
	return 0;
}

static void worker_free(struct worker *worker)
{
	sd_event_source_disable_unref(worker->source);
	module_close(worker->mod);
	vec_free(&worker->errands);
	free(worker);
}

static int worker_start(struct worker *worker, sd_event *loop)
{
	worker->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	if (worker->event_fd < 0)
		return errno;
	worker->source = loop_watch(loop, worker->event_fd, worker_on_ended, worker);
	return pthread_create(&worker->thread, NULL, worker_run, worker);
}

struct worker *worker_open(const struct actuator_config *config, void *context, struct error *err)
{
	struct module *mod = module_open(&(struct actuator_config){ .nic = config->nic }, err);
	struct worker *worker;
	int code;

	if (!mod)
		return NULL;
	worker = xcalloc(1, sizeof(*worker));
	*worker = (struct worker){
		.mod = mod,
		.context = context,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
	};
	code = worker_start(worker, config->loop);
	if (!code)
		return worker;
	error_set(err, "cannot start the thread that moves QPs: %s", strerror(code));
	worker_free(worker);
	return NULL;
}

void worker_close(struct worker *worker)
{
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->closing = true;
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->lock);
	pthread_join(worker->thread, NULL);
	worker_free(worker);
}

void worker_add(struct worker *worker, const struct errand *errand)
{
	struct errand timed = *errand;

	timed.asked_us = loop_now();
	pthread_mutex_lock(&worker->lock);
	*vec_push(&worker->errands) = timed;
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->lock);
}

void worker_mark_moving(struct worker *worker, struct qp_info *qps, size_t n)
{
	pthread_mutex_lock(&worker->lock);
	for (size_t i = worker->nr_done; i < worker->errands.n; i++) {
		const struct qp_info *named = &worker->errands.at[i].qp;

		for (struct qp_info *qp = qps; qp < qps + n; qp++)
			if (qp->peer_qpn == named->peer_qpn && addr_equal(&qp->peer, &named->peer))
				qp->moving = true;
	}
	pthread_mutex_unlock(&worker->lock);
}
