// SPDX-License-Identifier: GPL-2.0-only
/* The launcher. It prints a line for each iteration, and ends all ranks as soon as one fails. */
#include <err.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "selftests/load/settings.h"
#include "selftests/train/train.h"

static const char usage[] =
	"Usage: rocemp-train --order N,N,... [OPTION...]\n"
	"Runs a training job that uses this machine's rxe devices as NCCL would, and prints a line\n"
	"of JSON for each iteration. It exits with 1 if a QP fails, a message is corrupt or a rank\n"
	"stalls, and with 2 if it cannot start. SIGTERM ends it early, with 0.\n";

static const struct setting settings[] = {
	{ "order", "N,N,...", "each rank's device, as N of rxeN", TEXT(order) },
	{ "netns", "DIR", "rxeN is in the network namespace DIR/N", TEXT(netns) },
	{ "mixed", "", "pipeline sends and an all-to-all before the rings", FLAG(mixed) },
	{ "stages", "N", "of the pipeline; each has rings of its own (1)",
	  NUMBER(stages, 1, MAX_RANKS) },
	{ "rails", "N", "consecutive ranks that share a host (1)", NUMBER(rails, 1, MAX_RANKS) },
	{ "iterations", "N", "(8)", NUMBER(iterations, 1, 1000000) },
	{ "bytes", "N", "sent in a ring or all-to-all; half goes to a stage (1048576)",
	  NUMBER(bytes, 1024, 1ULL << 40) },
	{ "compute", "SEC", "before each step (2)", SECONDS(compute) },
	{ "jitter", "SHARE", "by which each rank's compute time varies (0.03)",
	  REAL(jitter, 0, 1) },
	{ "seed", "N", "of the jitter, and of the order of connection (1)",
	  NUMBER(seed, 0, UINT32_MAX) },
	{ "channels", "N", "connections to each peer of a step (2)", NUMBER(channels, 1, 32) },
	{ "qps", "N", "QPs a connection (1)", NUMBER(qps, 1, MAX_QPS) },
	{ "message", "N", "bytes a message (32768)", NUMBER(message, 1, 1 << 24) },
	{ "ack-timeout", "N", "4.096 us * 2^N, or 0 for none (20)", NUMBER(ack_timeout, 0, 31) },
	{ "tclass", "N", "the traffic class: DSCP * 4 + ECN (0)", NUMBER(tclass, 0, 255) },
	{ "ipv6", "", "use IPv6", FLAG(ipv6) },
	{ "timeout", "SEC", "give up once nothing completes for this long (120)",
	  REAL(timeout, 0.001, SETTING_MAX_SECONDS) },
	{ "rate", "MBIT", "the line rate that shares refer to (10)", REAL(rate, 0.001, 1e7) },
	{},
};

static const struct config defaults = {
	.stages = 1,
	.rails = 1,
	.iterations = 8,
	.bytes = 1 << 20,
	.compute = 2,
	.jitter = 0.03,
	.seed = 1,
	.channels = 2,
	.qps = 1,
	.message = 32768,
	.ack_timeout = 20,
	.timeout = 120,
	.rate = 10,
};

struct launcher {
	struct job job;
	pid_t pids[MAX_RANKS];
	int laps, signals;
};

static void launcher_start(struct launcher *launcher)
{
	pid_t parent = getpid();
	sigset_t signals;
	int fds[2];

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	launcher->signals = signalfd(-1, &signals, 0);
	if (launcher->signals < 0 || pipe(fds))
		err(EXIT_UNSTARTED, "cannot listen to the ranks");
	launcher->laps = fds[0];
	for (uint32_t i = 0; i < launcher->job.hosts.n; i++) {
		launcher->pids[i] = fork();
		if (launcher->pids[i] < 0)
			err(EXIT_UNSTARTED, "cannot start rank %u", i);
		if (launcher->pids[i])
			continue;
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
			_exit(EXIT_UNSTARTED);
		rank_run(&launcher->job, i, fds[1]);
	}
}

/* Gives the job's exit status, which is that of a rank that had ended by itself. */
static int launcher_stop(const struct launcher *launcher)
{
	siginfo_t ended = {};

	waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
	for (size_t i = 0; i < launcher->job.hosts.n; i++)
		kill(launcher->pids[i], SIGKILL);
	while (wait(NULL) > 0)
		;
	if (!ended.si_pid)
		return 0;
	if (ended.si_code == CLD_EXITED)
		return ended.si_status;
	warnx("a rank died of signal %d", ended.si_status);
	return EXIT_BROKEN;
}

/* Gives false if a signal comes first. */
static bool launcher_read(const struct launcher *launcher, struct lap *lap)
{
	struct pollfd fds[] = { { .fd = launcher->laps, .events = POLLIN },
				{ .fd = launcher->signals, .events = POLLIN } };

	return poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[0].revents &&
	       read(launcher->laps, lap, sizeof(*lap)) == sizeof(*lap);
}

/* The network's time is what remains of an iteration without the longest that a rank left it idle.
 */
static bool launcher_report(const struct launcher *launcher, uint64_t iteration)
{
	double began = INFINITY, ended = 0, idle = 0, connecting = 0, network;
	struct lap lap;

	for (size_t i = 0; i < launcher->job.hosts.n; i++) {
		if (!launcher_read(launcher, &lap))
			return false;
		began = fmin(began, lap.began);
		ended = fmax(ended, lap.ended);
		idle = fmax(idle, lap.computing + lap.connecting);
		connecting = fmax(connecting, lap.connecting);
	}
	network = ended - began - idle;
	printf("{\"iteration\":%ju,\"share\":%.4f,\"seconds\":%.4f,\"network_seconds\":%.4f,"
	       "\"connect_seconds\":%.4f,\"ended\":%.4f}\n",
	       (uintmax_t)iteration, job_least_seconds(&launcher->job) / network, ended - began,
	       network, connecting, ended);
	fflush(stdout);
	return true;
}

int main(int argc, char **argv)
{
	static struct launcher launcher;
	struct config *config = &launcher.job.config;
	struct error error;
	int ret;

	*config = defaults;
	ret = settings_parse(settings, usage, config, argc, argv, &error);
	if (ret > 0)
		return 0;
	if (!ret && !config->order)
		ret = error_set(&error, "give --order; see --help");
	if (ret || job_lay_out(&launcher.job, &error))
		errx(EXIT_UNSTARTED, "%s", error.text);
	launcher_start(&launcher);
	for (uint64_t i = 1; i <= config->iterations && launcher_report(&launcher, i); i++)
		;
	return launcher_stop(&launcher);
}
