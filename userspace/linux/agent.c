// SPDX-License-Identifier: GPL-2.0-only
#include "linux/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "engine/coord/collision_scan.h"
#include "engine/coord/cluster.h"
#include "linux/control.h"
#include "engine/state/device.h"
#include "linux/nic_monitor.h"
#include "engine/jobs/job.h"
#include "linux/metrics.h"
#include "engine/state/request.h"
#include "engine/jobs/store.h"

void agent_log(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vfprintf(stderr, fmt, args);
	va_end(args);
	fputc('\n', stderr);
}

int agent_may_steer(const struct agent *agent, struct error *err)
{
	if (agent->config.observe)
		return error_set(err, "the agent only observes; restart it with mode steer");
	return 0;
}

struct device *agent_device(const struct agent *agent, const struct addr *local)
{
	vec_for_each(device, &agent->devices)
		if (addr_equal(device_addr(*device, local), local))
			return *device;
	return NULL;
}

static int agent_lock(struct agent *agent, struct error *err)
{
	const char *dir = agent->config.run_dir;

	if (!mkdir(dir, 0755) || errno == EEXIST)
		agent->run_dir = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (agent->run_dir < 0)
		return error_set(err, "cannot use %s: %s; run as root, or give --run-dir", dir,
				 strerror(errno));
	if (flock(agent->run_dir, LOCK_EX | LOCK_NB))
		return error_set(err, "another agent uses %s; stop it, or give --run-dir", dir);
	return 0;
}

static int agent_open_loop(struct agent *agent, struct error *err)
{
	struct rlimit files;
	int ret = sd_event_new(&agent->loop);

	for (int i = 0; ret >= 0 && i < 2; i++)
		ret = sd_event_add_signal(agent->loop, NULL,
					  (i ? SIGINT : SIGTERM) | SD_EVENT_SIGNAL_PROCMASK, NULL,
					  NULL);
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

static int agent_configure(struct agent *agent, struct error *err)
{
	json_t *changes = configure_tunables(agent, agent->config.file, err);

	json_decref(changes);
	return changes ? metrics_open(agent, err) : -1;
}

static int agent_start(struct agent *agent, struct error *err)
{
	if (agent_lock(agent, err) || agent_open_loop(agent, err))
		return -1;
	for (size_t i = 0; i < agent->config.nr_devs; i++) {
		struct device *device = device_new(agent, agent->config.devs[i], err);

		if (!device)
			return -1;
		*vec_push(&agent->devices) = device;
	}
	/* A cluster would count on an observer to follow its plan. */
	if ((!agent->config.observe && cluster_open(agent, err)) || store_load(agent, err))
		return -1;
	/* Only now is anything in force touched. */
	vec_for_each(device, &agent->devices)
		if (device_start(*device, err))
			return -1;
	agent->follow = follow_open(agent, err);
	if (!agent->follow || agent_configure(agent, err))
		return -1;
	return control_open(agent, err);
}

static void agent_stop(struct agent *agent)
{
	control_close(agent);
	metrics_close(agent);
	census_free(agent->census);
	json_decref(agent->file);
	json_decref(agent->unserved_pins);
	follow_close(agent->follow);
	cluster_close(agent);
	vec_for_each(job, &agent->jobs)
		job_free(*job);
	vec_free(&agent->jobs);
	while (agent->devices.n)
		device_free(agent->devices.at[--agent->devices.n], true);
	vec_free(&agent->devices);
	sd_event_unref(agent->loop);
	if (agent->run_dir >= 0)
		close(agent->run_dir);
}

int agent_run(const struct agent_config *config, struct error *err)
{
	struct agent agent = { .config = *config, .run_dir = -1 };
	int ret = agent_start(&agent, err);

	if (!ret) {
		vec_for_each(device, &agent.devices)
			agent_log("%s: ready%s, with the %s actuator", (*device)->nic.name,
				  config->observe ? " to observe" : "", (*device)->act->ops->name);
		sd_notify(0, "READY=1");
		ret = sd_event_loop(agent.loop);
		if (ret < 0)
			ret = error_set(err, "the event loop failed: %s", strerror(-ret));
	}
	agent_stop(&agent);
	return ret;
}
