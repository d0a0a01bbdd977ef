// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each line is one event for an agent, which has a key if the first line is "key".
 *
 *	control JSON	a request to the control socket
 *	call JSON	a request from another agent
 *	reply JSON	another agent's reply to the oldest open request
 *	verbs MASK	the last report of a QP again, damaged
 *	trace		the running traces end
 *	wait		a second passes
 *	report		the operator looks at everything
 */
#include <assert.h>
#include <unistd.h>

#include "engine/jobs/job.h"
#include "model/roce.h"
#include "selftests/fuzz/stage.h"
#include "preload/protocol.h"

#define MAX_EVENTS 48

struct library {
	int fd;
	struct verbs_report report;
};

static bool has_had_qp;

static void library_send(struct library *library, struct text mask)
{
	uint8_t bytes[sizeof(library->report) + 8] = {};
	size_t len;

	has_had_qp = true;
	memcpy(bytes, &library->report, sizeof(library->report));
	len = text_damage(mask, bytes, sizeof(library->report), sizeof(bytes));
	memcpy(&library->report, bytes, sizeof(library->report));
	if (send(library->fd, bytes, len, MSG_NOSIGNAL) < 0) {
		close(library->fd);
		library->fd = stage_dial(SOCK_SEQPACKET, "verbs-10.0.0.2");
		send(library->fd, bytes, len, MSG_NOSIGNAL);
	}
	stage_wait(1);
}

/* Host 2 is a stranger until a job or a QP names it. */
static bool peer_is_known(const struct agent *agent)
{
	struct addr caller;

	addr_parse(&caller, "10.0.2.2");
	vec_for_each(job, &agent->jobs)
		if (job_member(*job, &caller))
			return true;
	return has_had_qp;
}

static void peer_call(const struct agent *agent, struct text line)
{
	json_t *reply = stage_ask(network_call(), line);

	assert(!agent->config.key.present || !json_object_get(reply, "result"));
	assert(agent->config.key.present || !reply || peer_is_known(agent));
	json_decref(reply);
}

static void peer_reply(const struct agent *agent, struct text line)
{
	int fd = network_answer();

	if (fd >= 0)
		json_decref(stage_ask(fd, line));
	vec_for_each(job, &agent->jobs)
		vec_for_each(pair, &(*job)->pairs)
			assert(!agent->config.key.present || !pair->paths.n ||
			       (*job)->members.at[pair->src].device);
}

static void play(struct agent *agent, struct text script)
{
	struct library library = {
		stage_dial(SOCK_SEQPACKET, "verbs-10.0.0.2"),
		{ VERBS_VERSION, .mobility = VERBS_MOVES_IDLE, .port = ROCE_PORT_MIN, .qpn = 17,
		  .peer_qpn = 18, .mtu = 1024 },
	};

	has_had_qp = false;
	addr_parse(&library.report.peer, "10.0.2.2");
	for (int i = 0; script.len && i < MAX_EVENTS; i++) {
		struct text line = text_cut(&script, '\n'), verb = text_cut(&line, ' ');

		if (text_is(verb, "control"))
			json_decref(stage_ask(stage_dial(SOCK_STREAM, "control"), line));
		else if (text_is(verb, "call"))
			peer_call(agent, line);
		else if (text_is(verb, "reply"))
			peer_reply(agent, line);
		else if (text_is(verb, "verbs"))
			library_send(&library, line);
		else if (text_is(verb, "trace"))
			stage_trace(agent);
		else if (text_is(verb, "wait"))
			stage_wait(USEC_PER_SEC);
		else if (text_is(verb, "report"))
			stage_report();
	}
	close(library.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct text script = { (const char *)data, size }, rest = script;

	stage_run(2, text_is(text_cut(&rest, '\n'), "key"), play, script);
	return 0;
}
