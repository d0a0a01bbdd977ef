// SPDX-License-Identifier: GPL-2.0-only
/* The process round an engine: its run directory, signals, control socket and metrics file. */
#include "linux/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "linux/nic_monitor.h"
#include "linux/server.h"

#define CONTROL_SOCKET "control"
#define MAX_CLIENTS 64
#define METRICS_GAP (15 * USEC_PER_SEC)

struct agent {
	const struct agent_config *config;
	struct linux_io host;
	int run_dir; /* open, and locked */
	struct engine *engine;
	struct nic_monitor monitor;
	struct timer metrics; /* initialised once there is a file */
};

static json_t *control_answer(void *context, struct stream *client, const struct addr *caller,
			      json_t *args, struct error *err)
{
	const char *command = json_string_value(json_object_get(args, "command")) ?: "";
	struct agent *agent = context;
	json_t *result = engine_command(agent->engine, args, err);

	if (result && !strcmp(command, "monitor"))
		server_subscribe(agent->host.control, client);
	return result;
}

int control_address(struct sockaddr_un *sa, const char *run_dir, struct error *err)
{
	size_t limit = sizeof(sa->sun_path) - sizeof("/" CONTROL_SOCKET);

	*sa = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(run_dir) > limit)
		return error_set(err, "the run directory's name has %zu bytes; give at most %zu",
				 strlen(run_dir), limit);
	snprintf(sa->sun_path, sizeof(sa->sun_path), "%s/" CONTROL_SOCKET, run_dir);
	return 0;
}

static int control_open(struct agent *agent, struct error *err)
{
	static const struct server_config config = {
		.version = CONTROL_VERSION,
		.max_clients = MAX_CLIENTS,
		.max_request = CONTROL_MAX_REQUEST,
		.answer = control_answer,
	};
	struct sockaddr_un sa;
	int fd;

	if (control_address(&sa, agent->config->run_dir, err))
		return -1;
	/* We hold the lock, so any socket here is a dead agent's. */
	unlink(sa.sun_path);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && (fchmod(fd, 0600) || bind(fd, (struct sockaddr *)&sa, sizeof(sa))))
		close(fd);
	else if (fd >= 0)
		agent->host.control = server_open(agent->host.loop, fd, &config, agent);
	if (!agent->host.control)
		return error_set(err, "cannot listen on %s: %s; give a writable --run-dir",
				 sa.sun_path, strerror(errno));
	return 0;
}

/* The collector reads only *.prom, and so never the draft. */
static int metrics_write(const char *path, const char *text, struct error *err)
{
	char *draft = xasprintf("%s.new", path);
	FILE *out;
	int ret;

	unlink(draft);
	out = fopen(draft, "wxe");
	ret = !out || fputs(text, out) < 0;
	ret = (out && fclose(out)) || ret || rename(draft, path);
	if (ret)
		error_set(err, "cannot write %s: %s; give a --metrics-file in a writable directory",
			  path, strerror(errno));
	free(draft);
	return -ret;
}

static void metrics_tick(void *context)
{
	json_t *args = json_pack("{ss}", "command", "metrics");
	struct agent *agent = context;
	struct error err;
	json_t *text = engine_command(agent->engine, args, &err);

	if (!text || metrics_write(agent->config->metrics_file, json_string_value(text), &err))
		io_log(&agent->host.io, "%s", err.text);
	json_decref(text);
	json_decref(args);
	timer_arm(&agent->metrics, METRICS_GAP);
}

static int agent_lock(struct agent *agent, struct error *err)
{
	const char *dir = agent->config->run_dir;

	if (!mkdir(dir, 0755) || errno == EEXIST)
		agent->run_dir = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (agent->run_dir < 0)
		return error_set(err, "cannot use %s: %s; run as root, or give --run-dir", dir,
				 strerror(errno));
	if (flock(agent->run_dir, LOCK_EX | LOCK_NB))
		return error_set(err, "another agent uses %s; stop it, or give --run-dir", dir);
	return 0;
}

static int state_dir_make(const char *dir, struct error *err)
{
	struct stat st;

	if ((mkdir(dir, 0755) && errno != EEXIST) || stat(dir, &st))
		return error_set(err, "cannot use %s: %s; give a --state-dir that can be made", dir,
				 strerror(errno));
	if (!S_ISDIR(st.st_mode))
		return error_set(err, "%s is not a directory; give another --state-dir", dir);
	return 0;
}

/* It may be called again. */
static void agent_retire(struct agent *agent)
{
	if (agent->host.control)
		unlinkat(agent->run_dir, CONTROL_SOCKET, 0);
	server_close(agent->host.control);
	agent->host.control = NULL;
	/* No collector may take the file for a live agent's. */
	if (agent->metrics.io)
		unlink(agent->config->metrics_file);
	timer_free(&agent->metrics);
	if (agent->engine)
		engine_stop(agent->engine);
	nic_monitor_close(&agent->monitor);
	agent->metrics = (struct timer){};
	agent->monitor = (struct nic_monitor){};
	agent->engine = NULL;
}

/* An engine may arm timers as it stops, which a loop that has finished would refuse. */
static int agent_signalled(sd_event_source *source, const struct signalfd_siginfo *info,
			   void *context)
{
	agent_retire(context);
	return sd_event_exit(sd_event_source_get_event(source), 0);
}

static int agent_open_loop(struct agent *agent, struct error *err)
{
	struct rlimit files;
	sigset_t signals;
	int ret = 0;

	if (linux_io_open(&agent->host, err))
		return -1;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	for (int i = 0; ret >= 0 && i < 2; i++)
		ret = sd_event_add_signal(agent->host.loop, NULL, i ? SIGINT : SIGTERM,
					  agent_signalled, agent);
	if (ret < 0)
		return error_set(err, "cannot start the event loop: %s", strerror(-ret));
	/* A closed log must not end the agent. */
	signal(SIGPIPE, SIG_IGN);
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	return 0;
}

/* The engine starts last, because it changes what is in force and logs that it is ready. */
static int agent_start(struct agent *agent, struct error *err)
{
	const struct agent_config *config = agent->config;
	struct nic nics[ENGINE_MAX_DEVICES];

	if (agent_lock(agent, err) || state_dir_make(config->state_dir, err) ||
	    agent_open_loop(agent, err) ||
	    nic_monitor_open(&agent->monitor, &agent->host, &config->engine, nics, err) ||
	    control_open(agent, err))
		return -1;
	if (config->metrics_file) {
		if (metrics_write(config->metrics_file, "", err))
			return -1;
		timer_init(&agent->metrics, &agent->host.io, metrics_tick, agent);
	}
	agent->engine = engine_start(&config->engine, &agent->host.io, nics, err);
	if (!agent->engine || nic_monitor_start(&agent->monitor, agent->engine, err))
		return -1;
	if (config->metrics_file)
		metrics_tick(agent);
	return 0;
}

static void agent_stop(struct agent *agent)
{
	agent_retire(agent);
	linux_io_close(&agent->host);
	if (agent->run_dir >= 0)
		close(agent->run_dir);
}

int agent_run(const struct agent_config *config, struct error *err)
{
	struct agent agent = {
		.config = config,
		.host = { .run_dir = config->run_dir,
			  .state_dir = config->state_dir,
			  .key = config->engine.key },
		.run_dir = -1,
	};
	int ret = agent_start(&agent, err);

	if (!ret) {
		sd_notify(0, "READY=1");
		ret = sd_event_loop(agent.host.loop);
		if (ret < 0)
			ret = error_set(err, "the event loop failed: %s", strerror(-ret));
	}
	agent_stop(&agent);
	return ret;
}
