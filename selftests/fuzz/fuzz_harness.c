// SPDX-License-Identifier: GPL-2.0-only
#include "selftests/fuzz/fuzz_harness.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* Later than any real uptime, so that the kernel's timers never fire. */
#define CLOCK_START (1000000000 * USEC_PER_SEC)
#define MAX_TURNS 256
#define TRACE_STEP (2 * USEC_PER_MSEC)
/* A step that draws no packet doubles the next, which outlasts the tracer's longest pause. */
#define TRACE_QUIET_STEPS 9
#define TRACE_MAX_STEPS 1000

WRAP(engine_start);
WRAP(sd_event_loop);

struct io_ops harness_ops;
char harness_dir[80];

struct task {
	void (*work)(void *context);
	void (*done)(void *context);
	void *context;
};

static struct {
	struct io *io;
	struct engine *engine;
	VEC(struct task) tasks;
	void (*play)(struct text script);
	struct text script;
	uint64_t elapsed, rng;
} harness;

/* Not wrapped but replaced, so that libsystemd's timers follow it too. */
int clock_gettime(clockid_t id, struct timespec *tp)
{
	uint64_t now = CLOCK_START + harness.elapsed;

	if (id != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, id, tp);
	*tp = (struct timespec){ now / USEC_PER_SEC, now % USEC_PER_SEC * NSEC_PER_USEC };
	return 0;
}

static uint64_t harness_random(struct io *io)
{
	return rng_next(&harness.rng);
}

struct psn_reader {
	struct timer timer;
};

static struct psn_reader *harness_psn_open(struct io *io, const struct nic *nic, struct error *err)
{
	struct psn_reader *reader = xcalloc(1, sizeof(*reader));

	timer_init(&reader->timer, io, NULL, NULL);
	return reader;
}

static void harness_psn_close(struct psn_reader *reader)
{
	timer_free(&reader->timer);
	free(reader);
}

/* Every QP sends a packet a millisecond, so that the agent joins a group. */
static void harness_psn_read(struct psn_reader *reader, struct psn_poll *poll)
{
	vec_for_each(query, &poll->queries) {
		query->answer = METER_READ;
		query->psns = (struct psns){ .send = io_now(reader->timer.io) / USEC_PER_MSEC };
	}
	reader->timer.fire = poll->done;
	reader->timer.context = poll->context;
	timer_arm(&reader->timer, 0);
}

/* A thread would make an input's outcome a matter of chance. */
static void harness_task_start(struct io *io, void (*work)(void *context),
			       void (*done)(void *context), void *context)
{
	*vec_push(&harness.tasks) = (struct task){ work, done, context };
}

static void harness_tasks_drain(struct io *io)
{
	for (size_t i = 0; i < harness.tasks.n; i++) {
		struct task task = harness.tasks.at[i];

		task.work(task.context);
		task.done(task.context);
	}
	vec_free(&harness.tasks);
}

struct engine *__wrap_engine_start(const struct engine_config *config, struct io *io,
				   const struct nic *nics, struct error *err)
{
	io->ops = &harness_ops;
	harness.io = io;
	harness.engine = __real_engine_start(config, io, nics, err);
	return harness.engine;
}

int __wrap_sd_event_loop(sd_event *loop)
{
	harness.play(harness.script);
	return 0;
}

static void harness_clear(void)
{
	DIR *dir = opendir(harness_dir);

	assert(dir);
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (*entry->d_name != '.')
			unlinkat(dirfd(dir), entry->d_name, 0);
	closedir(dir);
}

static void harness_remove(void)
{
	harness_clear();
	rmdir(harness_dir);
}

/* libFuzzer's own limit is on the wall clock. It stops in order on SIGUSR1. */
static void harness_limit_cpu(const char *seconds)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	struct itimerspec limit = { .it_value.tv_sec = strtol(seconds, NULL, 10) };
	timer_t timer;

	if (timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) ||
	    timer_settime(timer, 0, &limit, NULL))
		abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct linux_io host = {};
	struct error err;

	snprintf(harness_dir, sizeof(harness_dir), "%s/rocemp-fuzz.XXXXXX",
		 getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(harness_dir)) {
		perror(harness_dir);
		exit(1);
	}
	atexit(harness_remove);
	if (linux_io_open(&host, &err))
		abort();
	harness_ops = *host.io.ops;
	linux_io_close(&host);
	harness_ops.random = harness_random;
	harness_ops.task_start = harness_task_start;
	harness_ops.tasks_drain = harness_tasks_drain;
	harness_ops.psn_open = harness_psn_open;
	harness_ops.psn_close = harness_psn_close;
	harness_ops.psn_read = harness_psn_read;
	network_override(&harness_ops);
	harness_limit_cpu(getenv("FUZZ_CPU_SECONDS") ?: "0");
	return 0;
}

const char *harness_file(const char *name, struct text text)
{
	static char path[PATH_MAX];
	ssize_t len;
	int fd;

	snprintf(path, sizeof(path), "%s/%s", harness_dir, name);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	len = write(fd, text.at, text.len);
	assert(len == (ssize_t)text.len);
	close(fd);
	return path;
}

void harness_run(struct engine_config config, void (*play)(struct text script), struct text script)
{
	struct agent_config agent = { config, .run_dir = harness_dir, .state_dir = harness_dir };
	struct error err;
	sigset_t signals;
	int ret;

	harness = (typeof(harness)){ .play = play, .script = script };
	agent.engine.devs[0] = "nic0";
	agent.engine.devs[1] = "nic1";
	agent.engine.actuator = "verbs";
	agent.engine.scheme = "optimal";
	sigprocmask(SIG_BLOCK, NULL, &signals);
	ret = agent_run(&agent, &err);
	if (ret) {
		dprintf(STDOUT_FILENO, "the agent did not start: %s\n", err.text);
		abort();
	}
	sigprocmask(SIG_SETMASK, &signals, NULL);
	network_reset();
	harness_clear();
}

void harness_wait(uint64_t usec)
{
	harness.elapsed += usec;
	for (int i = 0; i < MAX_TURNS && sd_event_run(linux_of(harness.io)->loop, 0) > 0; i++)
		harness_tasks_drain(harness.io);
}

int harness_dial(int type, const char *name)
{
	int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), ret;
	struct sockaddr_un sa = { .sun_family = AF_UNIX };

	snprintf(sa.sun_path, sizeof(sa.sun_path), "%s/%s", harness_dir, name);
	ret = connect(fd, (struct sockaddr *)&sa, sizeof(sa));
	assert(!ret);
	return fd;
}

json_t *harness_ask(int fd, struct text line)
{
	static char reply[1 << 16];
	ssize_t len;

	send(fd, line.at, line.len, MSG_NOSIGNAL);
	send(fd, "\n", 1, MSG_NOSIGNAL);
	harness_wait(1);
	len = recv(fd, reply, sizeof(reply), 0);
	close(fd);
	return len > 0 ? json_loadb(reply, len, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}

bool harness_command(const char *json)
{
	json_t *args = json_loads(json, 0, NULL), *result;
	struct error err;
	bool told;

	result = engine_command(harness.engine, args, &err);
	told = json_is_array(result) ? json_array_size(result) : result != NULL;
	json_decref(result);
	json_decref(args);
	harness_wait(1);
	return told;
}

void harness_report(void)
{
	static const char *const commands[] = { "status",    "job-show",  "flow-show", "link-show",
						"path-show", "topo-show", "metrics" };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		char *json = xasprintf("{\"command\": \"%s\"}", commands[i]);

		harness_command(json);
		free(json);
	}
}

void harness_trace(void)
{
	for (int step = 0, quiet = 0; step < TRACE_MAX_STEPS && quiet < TRACE_QUIET_STEPS; step++) {
		for (struct sent sent; network_take(&sent, false); quiet = 0) {
			struct answer answer = network_icmp(sent);

			network_deliver_icmp(&sent, &answer.from, answer.bytes, answer.len);
		}
		harness_wait(TRACE_STEP << quiet++);
	}
}
