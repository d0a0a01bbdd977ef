// SPDX-License-Identifier: GPL-2.0-only
#include "linux/control.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/coord/cluster.h"
#include "engine/jobs/job.h"
#include "engine/state/request.h"
#include "linux/server.h"
#include "base/text.h"

#define CONTROL_SOCKET "control"
#define MAX_CLIENTS 64

struct handler {
	const char *command;
	json_t *(*once)(const struct request *request);
	int (*each)(const struct request *request, struct device *device, json_t *rows);
};

static json_t *control_job_add(const struct request *request)
{
	json_t *spec = json_object_get(request->args, "job");
	struct job *job;

	if (!json_object_get(spec, "scheme"))
		json_object_set_new(spec, "scheme", json_string(request->agent->config.scheme));
	job = job_add(request->agent, spec, request->err);
	return job ? job_report(job) : NULL;
}

static json_t *control_job_del(const struct request *request)
{
	return job_delete(request->agent, request->name ?: "", request->err) ? NULL : json_array();
}

static json_t *control_job_show(const struct request *request)
{
	json_t *rows;

	if (request->name && !job_find(request->agent, request->name, request->err))
		return NULL;
	rows = json_array();
	vec_for_each(job, &request->agent->jobs)
		if (!request->name || !strcmp(request->name, (*job)->name))
			json_array_append_new(rows, job_report(*job));
	return rows;
}

static int control_monitor(const struct request *request, struct device *device, json_t *rows)
{
	server_subscribe(request->agent->control, request->client);
	return 0;
}

static json_t *control_cluster_show(const struct request *request)
{
	return cluster_report(request->agent, request->err);
}

static const struct handler handlers[] = {
	{ "cluster-show", .once = control_cluster_show },
	{ "rail-show", .once = rail_show },
	{ "rail-advise", .once = rail_advise },
	{ "health", .once = health_show },
	{ "status", .each = status_show },
	{ "job-add", .once = control_job_add },
	{ "job-del", .once = control_job_del },
	{ "job-show", .once = control_job_show },
	{ "path-trace", .each = path_trace },
	{ "path-show", .each = path_show },
	{ "path-pin", .each = path_pin },
	{ "flow-show", .each = flow_show },
	{ "link-show", .once = link_show },
	{ "collision-show", .once = collision_show },
	{ "fabric-show", .once = fabric_show },
	{ "reload", .once = configure_again },
	{ "get", .each = tunable_get },
	{ "set", .each = tunable_set },
	{ "phase-show", .each = phase_show },
	{ "phase-export", .each = phase_export },
	{ "monitor", .each = control_monitor },
};

static json_t *control_each(const struct handler *handler, const struct request *request)
{
	const char *dev = json_string_value(json_object_get(request->args, "dev"));
	json_t *rows = json_array();
	bool found = false;

	vec_for_each(device, &request->agent->devices) {
		if (dev && strcmp(dev, (*device)->nic.name) != 0)
			continue;
		found = true;
		if (handler->each(request, *device, rows))
			goto fail;
	}
	if (found)
		return rows;
	if (!dev)
		error_set(request->err, "all devices are absent; 'rocemp rail show' says why");
	else
		error_set(request->err,
			  "the agent does not serve '%.64s'; 'rocemp status' lists its devices",
			  dev);
fail:
	json_decref(rows);
	return NULL;
}

static json_t *control_answer(void *context, struct stream *client, json_t *args, struct error *err)
{
	const char *command = json_string_value(json_object_get(args, "command")) ?: "";
	struct request request = {
		.agent = context,
		.client = client,
		.args = args,
		.name = json_string_value(json_object_get(args, "name")),
		.err = err,
	};

	addr_from_json(&request.peer, json_object_get(args, "peer"));
	for (const struct handler *h = handlers; h < handlers + ARRAY_SIZE(handlers); h++)
		if (!strcmp(command, h->command))
			return h->once ? h->once(&request) : control_each(h, &request);
	error_set(err, "the agent does not know '%.64s'; restart it from this release", command);
	return NULL;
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

int control_open(struct agent *agent, struct error *err)
{
	static const struct server_config config = {
		.version = CONTROL_VERSION,
		.max_clients = MAX_CLIENTS,
		.max_request = CONTROL_MAX_REQUEST,
		.answer = control_answer,
	};
	struct sockaddr_un sa;
	int fd;

	if (control_address(&sa, agent->config.run_dir, err))
		return -1;
	/* We hold the lock, so any socket here is a dead agent's. */
	unlink(sa.sun_path);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && (fchmod(fd, 0600) || bind(fd, (struct sockaddr *)&sa, sizeof(sa))))
		close(fd);
	else if (fd >= 0)
		agent->control = server_open(agent->loop, fd, &config, agent);
	if (!agent->control)
		return error_set(err, "cannot listen on %s: %s; give a writable --run-dir",
				 sa.sun_path, strerror(errno));
	return 0;
}

void control_close(struct agent *agent)
{
	if (agent->control)
		unlinkat(agent->run_dir, CONTROL_SOCKET, 0);
	server_close(agent->control);
	agent->control = NULL;
}
