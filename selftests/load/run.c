// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "selftests/load/load.h"

/* Times are seconds from the start of the first round. */
struct run {
	struct load *load;
	struct pollfd *fds; /* one for each of load->hosts, then the signals */
	double epoch;
	double progress; /* when something last began or completed */
	double next_sample;
	size_t nr_busy; /* transfers */
	bool resumed, stopped;
};

static double run_now(const struct run *run)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9 - run->epoch;
}

static void run_advance(struct run *run, struct conn *conn, uint64_t depth)
{
	struct transfer *transfer = conn->transfer;

	run->progress = run_now(run);
	conn_post(run->load, conn, depth);
	if (!conn->failure && conn->completed != conn->posted)
		return;
	conn->transfer = NULL;
	if (--transfer->nr_busy)
		return;
	transfer->ended = run->progress;
	run->nr_busy--;
}

static void run_drain(struct run *run, struct host *host)
{
	struct ibv_wc wc;
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(host->channel, &cq, &context))
		return;
	ibv_ack_cq_events(cq, 1);
	ibv_req_notify_cq(cq, 0);
	while (ibv_poll_cq(cq, 1, &wc) == 1) {
		struct conn *conn = &run->load->conns.at[wc.wr_id];

		conn_complete(run->load, conn, &wc);
		if (conn->transfer)
			run_advance(run, conn, run->load->config.depth);
	}
}

static void run_signal(struct run *run, int fd)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGUSR1)
		run->resumed = true;
	else
		run->stopped = true;
}

/* Sleeps until something happens, or @until at the latest, and handles it. */
static void run_step(struct run *run, double until)
{
	struct load *load = run->load;
	double stall = run->nr_busy ? run->progress + load->config.timeout : INFINITY;
	double left = fmin(fmin(until, stall), run->next_sample) - run_now(run), whole;
	double part = modf(fmax(0, fmin(left, SETTING_MAX_SECONDS)), &whole);
	struct timespec timeout = { (time_t)whole, (long)(part * 1e9) };
	size_t n = load->hosts.n;
	int ready = ppoll(run->fds, n + 1, &timeout, NULL);

	for (size_t i = 0; ready > 0 && i < n; i++)
		if (run->fds[i].revents)
			run_drain(run, &load->hosts.at[i]);
	if (ready > 0 && run->fds[n].revents)
		run_signal(run, run->fds[n].fd);
	if (run_now(run) >= run->next_sample) {
		report_sample(load, run->next_sample);
		run->next_sample += load->config.interval;
	}
	if (!ready && run_now(run) >= stall)
		load->timed_out = true;
}

static bool run_is_live(const struct run *run)
{
	return !run->stopped && !run->load->timed_out;
}

static void run_until(struct run *run, double time)
{
	while (run_is_live(run) && run_now(run) < time)
		run_step(run, time);
}

static void run_begin(struct run *run, struct transfer *transfer)
{
	const struct config *config = &run->load->config;

	transfer->nr_busy = config->qps;
	run->nr_busy++;
	for (uint32_t i = 0; i < config->qps; i++) {
		struct conn *conn = &run->load->conns.at[transfer->first_conn + i];

		conn->transfer = transfer;
		conn->unposted =
			config->duration ? UINT64_MAX : (transfer->bytes + i) / config->qps;
		run_advance(run, conn, 1);
	}
}

static void run_fill(struct run *run, const struct transfer *transfer)
{
	const struct config *config = &run->load->config;

	for (uint32_t i = 0; i < config->qps; i++) {
		struct conn *conn = &run->load->conns.at[transfer->first_conn + i];

		if (conn->transfer == transfer)
			run_advance(run, conn, config->depth);
	}
}

/*
 * Starts the transfers that are due together, from @first on, and gives the next. Hosts share the
 * CPU, so each sends one message before any fills its queue: otherwise the last would start late.
 */
static size_t run_start(struct run *run, size_t first, double due, double end)
{
	struct transfer *all = run->load->transfers.at;
	size_t next = first;

	run_until(run, fmin(due, end));
	do {
		/* From when it was due, so that any lateness of ours counts against the flow. */
		all[next].began = all[next].ended = due;
		if (run_is_live(run) && due < end)
			run_begin(run, &all[next]);
	} while (++next < run->load->transfers.n && all[next].phase == all[first].phase &&
		 all[next].start == all[first].start);
	for (size_t i = first; i < next; i++)
		run_fill(run, &all[i]);
	return next;
}

/* Runs the transfers from @first to the end of its phase, and gives the next. */
static size_t run_phase(struct run *run, size_t first)
{
	struct load *load = run->load;
	struct transfer *all = load->transfers.at;
	double began = run_now(run);
	double end = load->config.duration ? began + load->config.duration : INFINITY;
	size_t i = first;

	while (i < load->transfers.n && all[i].phase == all[first].phase)
		i = run_start(run, i, began + all[i].start, end);
	while (run->nr_busy && run_is_live(run) && run_now(run) < end)
		run_step(run, end);
	/* What is in flight is still checked. */
	vec_for_each(conn, &load->conns)
		conn->unposted = 0;
	while (run->nr_busy && !load->timed_out)
		run_step(run, INFINITY);
	for (size_t j = first; j < i; j++)
		if (all[j].nr_busy)
			all[j].ended = run_now(run);
	return i;
}

static void run_round(struct run *run)
{
	struct load *load = run->load;
	double began = run_now(run), seconds = 0;

	for (size_t next = 0; next < load->transfers.n;) {
		double phase_began;

		if (next)
			run_until(run, run_now(run) + load->config.phase_gap);
		phase_began = run_now(run);
		next = run_phase(run, next);
		seconds += run_now(run) - phase_began;
	}
	report_round(load, began, seconds);
}

static int run_open(struct run *run)
{
	struct load *load = run->load;
	size_t n = load->hosts.n;
	sigset_t signals;

	run->fds = xcalloc(n + 1, sizeof(*run->fds));
	for (size_t i = 0; i < n; i++) {
		const struct ibv_comp_channel *channel = load->hosts.at[i].channel;

		run->fds[i] = (struct pollfd){ .fd = channel ? channel->fd : -1, .events = POLLIN };
	}
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	run->fds[n] = (struct pollfd){ .fd = signalfd(-1, &signals, 0), .events = POLLIN };
	/* A guest's virtual clock jumps while a page comes over 9p. */
	if (run->fds[n].fd < 0 || mlockall(MCL_CURRENT))
		return error_set(&load->err, "cannot prepare the run: %s", strerror(errno));
	return report_ready(load);
}

static void run_pause(struct run *run)
{
	while (!run->resumed && !run->stopped)
		run_step(run, INFINITY);
	run->resumed = false;
}

int run_rounds(struct load *load)
{
	const struct config *config = &load->config;
	struct run run = { .load = load, .next_sample = INFINITY };
	uint64_t seed = 0;

	if (run_open(&run)) {
		free(run.fds);
		return -1;
	}
	if (config->pause)
		run_pause(&run);
	run_until(&run, run_now(&run) + config->wait);
	run.epoch = run_now(&run);
	if (config->interval)
		run.next_sample = config->interval;
	run_round(&run);
	for (uint64_t round = 1; round < config->rounds; round++) {
		if (config->pause_again)
			run_pause(&run);
		double sway = (double)rng_next(&seed) / 0x1p63 - 1;

		run_until(&run, run_now(&run) + config->gap * (1 + config->jitter * sway));
		if (!run_is_live(&run))
			break;
		run_round(&run);
	}
	free(run.fds);
	return 0;
}
