// SPDX-License-Identifier: GPL-2.0-only
#include "selftests/fuzz/stage.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/control.h"
#include "agent/device.h"
#include "model/roce.h"
#include "observe/tracer_private.h"

/* Later than any real uptime, so that the kernel's timers never fire. */
#define CLOCK_START (1000000000 * USEC_PER_SEC)
#define MAX_TURNS 256
#define NR_SPINES 2

WRAP(control_open);
WRAP(sd_event_loop);
WRAP(arc4random);
WRAP(arc4random_buf);

char stage_dir[80];

static struct {
	struct agent *agent;
	void (*play)(struct agent *agent, struct text script);
	struct text script;
	uint64_t elapsed, rng;
} stage;

/* Not wrapped but replaced, so that libsystemd's timers follow it too. */
int clock_gettime(clockid_t id, struct timespec *tp)
{
	uint64_t now = CLOCK_START + stage.elapsed;

	if (id != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, id, tp);
	*tp = (struct timespec){ now / USEC_PER_SEC, now % USEC_PER_SEC * NSEC_PER_USEC };
	return 0;
}

uint32_t __wrap_arc4random(void)
{
	return rng_next(&stage.rng);
}

void __wrap_arc4random_buf(void *data, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((uint8_t *)data)[i] = rng_next(&stage.rng);
}

int __wrap_control_open(struct agent *agent, struct error *err)
{
	stage.agent = agent;
	return __real_control_open(agent, err);
}

int __wrap_sd_event_loop(sd_event *loop)
{
	stage.play(stage.agent, stage.script);
	return 0;
}

static void stage_clear(void)
{
	DIR *dir = opendir(stage_dir);

	assert(dir);
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (*entry->d_name != '.')
			unlinkat(dirfd(dir), entry->d_name, 0);
	closedir(dir);
}

static void stage_remove(void)
{
	stage_clear();
	rmdir(stage_dir);
}

/* libFuzzer's own limit is on the wall clock. It stops in order on SIGUSR1. */
static void stage_limit_cpu(const char *seconds)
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
	snprintf(stage_dir, sizeof(stage_dir), "%s/rocemp-fuzz.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(stage_dir)) {
		perror(stage_dir);
		exit(1);
	}
	atexit(stage_remove);
	stage_limit_cpu(getenv("FUZZ_CPU_SECONDS") ?: "0");
	return 0;
}

const char *stage_file(const char *name, struct text text)
{
	static char path[PATH_MAX];
	ssize_t len;
	int fd;

	snprintf(path, sizeof(path), "%s/%s", stage_dir, name);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	len = write(fd, text.at, text.len);
	assert(len == (ssize_t)text.len);
	close(fd);
	return path;
}

void stage_run(size_t nr_nics, bool keyed, void (*play)(struct agent *agent, struct text script),
	       struct text script)
{
	struct agent_config config = {
		.run_dir = stage_dir,
		.devs = { "nic0", "nic1" },
		.nr_devs = nr_nics,
		.key.present = keyed,
		.actuator = "verbs",
		.scheme = "optimal",
	};
	struct error err;
	sigset_t signals;
	int ret;

	stage = (typeof(stage)){ .play = play, .script = script };
	sigprocmask(SIG_BLOCK, NULL, &signals);
	ret = agent_run(&config, &err);
	if (ret) {
		dprintf(STDOUT_FILENO, "the agent did not start: %s\n", err.text);
		abort();
	}
	sigprocmask(SIG_SETMASK, &signals, NULL);
	network_reset();
	stage_clear();
}

void stage_wait(uint64_t usec)
{
	stage.elapsed += usec;
	for (int i = 0; i < MAX_TURNS && sd_event_run(stage.agent->loop, 0) > 0; i++)
		;
}

int stage_dial(int type, const char *name)
{
	int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), ret;
	struct sockaddr_un sa = { .sun_family = AF_UNIX };

	snprintf(sa.sun_path, sizeof(sa.sun_path), "%s/%s", stage_dir, name);
	ret = connect(fd, (struct sockaddr *)&sa, sizeof(sa));
	assert(!ret);
	return fd;
}

json_t *stage_ask(int fd, struct text line)
{
	static char reply[1 << 16];
	ssize_t len;

	send(fd, line.at, line.len, MSG_NOSIGNAL);
	send(fd, "\n", 1, MSG_NOSIGNAL);
	stage_wait(1);
	len = recv(fd, reply, sizeof(reply), 0);
	close(fd);
	return len > 0 ? json_loadb(reply, len, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}

void stage_command(const char *json)
{
	json_decref(
		stage_ask(stage_dial(SOCK_STREAM, "control"), (struct text){ json, strlen(json) }));
}

void stage_report(void)
{
	static const char *const commands[] = { "status",    "job-show",  "flow-show",
						"link-show", "path-show", "fabric-show" };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		char *json = xasprintf("{\"version\": %d, \"command\": \"%s\"}", CONTROL_VERSION,
				       commands[i]);

		stage_command(json);
		free(json);
	}
}

/* A switch has its host's address, with its level and number in place of the host's. */
struct addr stage_hop(const struct addr *peer, uint16_t port, unsigned int hop)
{
	uint8_t leaf = peer->bytes[14] / 2;
	struct addr addr = *peer;

	if (hop > (leaf ? 2 : 0))
		return (struct addr){};
	addr.bytes[14] = hop == 1 ? port % NR_SPINES : hop ? leaf : 0;
	addr.bytes[15] = hop == 1 ? 102 : 101;
	return addr;
}

static struct paths stage_paths(const struct addr *peer)
{
	struct paths paths =
		peer->bytes[14] / 2 ? (struct paths){ NR_SPINES, 3 } : (struct paths){ 1, 1 };

	paths.hops = xcalloc((size_t)paths.n * paths.nr_hops, sizeof(*paths.hops));
	paths.ports = xcalloc(paths.n, sizeof(*paths.ports));
	for (uint32_t i = 0; i < paths.n; i++) {
		paths.ports[i][PORT_ROCE] = paths.ports[i][PORT_ECHO] = ROCE_PORT_MIN + i;
		for (uint32_t hop = 0; hop < paths.nr_hops; hop++)
			paths.hops[i * paths.nr_hops + hop] =
				stage_hop(peer, ROCE_PORT_MIN + i, hop);
	}
	return paths;
}

static struct peer *stage_next_peer(const struct tracer *tracer)
{
	for (int queue = QUEUE_NONE + 1; queue < NR_QUEUES; queue++)
		if (tracer->queues[queue].n)
			return tracer->queues[queue].at[0];
	return NULL;
}

void stage_trace(struct agent *agent)
{
	vec_for_each(device, &agent->devices) {
		struct tracer *tracer = (*device)->tracer;

		for (struct peer *peer; (peer = stage_next_peer(tracer));) {
			peer_drop_search(tracer, peer);
			paths_free(&peer->trace.paths);
			peer->trace.paths = stage_paths(&peer->trace.peer);
			peer->known = true;
			peer->outdated = false;
			peer_end(tracer, peer, NULL, false);
		}
	}
}
