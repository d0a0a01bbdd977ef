// SPDX-License-Identifier: GPL-2.0-only
/*
 * One line of JSON asks, and one answers with "result" or "error".
 *
 *	{"do": "uplink", "peer": A}				{"port": N, "hop": A}
 *	{"do": "add"}						an end: a new QP
 *	{"do": "connect", "from": END, "to": END, "label": N, "traffic_class": N}
 *	{"do": "run", "ms": N}					Mbit/s
 */
#include "cli/verify_host.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "cli/client.h"
#include "linux/sys/loop.h"
#include "linux/sock.h"
#include "base/text.h"
#include "base/util.h"
#include "model/roce.h"
#include "linux/nic_route.h"
#include "linux/trace_uplink.h"

#define VERIFY_PORT 14792
#define VERIFY_VERSION 1
#define MAX_LINE 2048
#define MAX_LABEL 0xfffff

/* The hosts may be started in any order, within this time. */
#define CONNECT_TIME (30 * USEC_PER_SEC)
#define CONNECT_GAP (200 * USEC_PER_MSEC)
/* A host may wait while the others search for ports, or run for VERIFY_MAX_MS. */
#define SILENCE_SEC 600

static json_t *request_refuse(struct error *err)
{
	error_set(err, "a request is malformed; run the same release on all hosts");
	return NULL;
}

static json_t *answer_uplink(struct verify_host *self, json_t *request, struct error *err)
{
	struct uplink uplink;
	struct addr peer;

	if (!addr_from_json(&peer, json_object_get(request, "peer")) || !addr_is_routable(&peer))
		return request_refuse(err);
	if (trace_uplink(&uplink, &self->nic, &peer, err))
		return NULL;
	return json_pack("{si so}", "port", uplink.port, "hop", addr_json(&uplink.hop));
}

static json_t *answer_add(struct verify_host *self, json_t *request, struct error *err)
{
	struct transfer_end end;

	if (transfer_add(self->transfer, &end, err))
		return NULL;
	return json_pack("{so sI sI sI sI}", "address", addr_json(&end.addr), "qpn",
			 (json_int_t)end.qpn, "rkey", (json_int_t)end.rkey, "mtu",
			 (json_int_t)end.mtu, "buffer", (json_int_t)end.buffer);
}

static bool end_unpack(struct transfer_end *end, json_t *value)
{
	json_int_t qpn, rkey, mtu, buffer;

	if (json_unpack(value, "{sI sI sI sI}", "qpn", &qpn, "rkey", &rkey, "mtu", &mtu, "buffer",
			&buffer))
		return false;
	*end = (struct transfer_end){ .qpn = qpn, .rkey = rkey, .mtu = mtu, .buffer = buffer };
	return addr_from_json(&end->addr, json_object_get(value, "address"));
}

/* The module is caught in the act as a QP connects, but eBPF changes only the packets. */
static int self_check_unsteered(const struct verify_host *self, struct error *err)
{
	struct cli quiet = *self->cli;
	json_t *devices = client_call(&quiet, "status", json_pack("{ss}", "dev", self->nic.name));
	const char *actuator = "";
	int enabled = 0;
	bool rewrites;

	json_unpack(devices, "[{ss sb}]", "actuator", &actuator, "enabled", &enabled);
	rewrites = enabled && !strcmp(actuator, "packet");
	json_decref(devices);
	if (!rewrites)
		return 0;
	return error_set(err, "the agent rewrites the ports of %s; run 'rocemp off' for the test",
			 self->nic.name);
}

static json_t *answer_connect(struct verify_host *self, json_t *request, struct error *err)
{
	json_int_t label, traffic_class;
	struct transfer_end from, to;

	if (json_unpack(request, "{sI sI}", "label", &label, "traffic_class", &traffic_class) ||
	    (uint64_t)label > MAX_LABEL || (uint64_t)traffic_class > UINT8_MAX ||
	    !end_unpack(&from, json_object_get(request, "from")) ||
	    !end_unpack(&to, json_object_get(request, "to")))
		return request_refuse(err);
	if ((label && self_check_unsteered(self, err)) ||
	    transfer_connect(self->transfer, from.qpn, &to, label, traffic_class, err))
		return NULL;
	return json_true();
}

static json_t *answer_run(struct verify_host *self, json_t *request, struct error *err)
{
	uint64_t ms = json_integer_value(json_object_get(request, "ms"));
	double mbit;

	if (ms > VERIFY_MAX_MS)
		return request_refuse(err);
	return transfer_run(self->transfer, ms * USEC_PER_MSEC, &mbit, err) ? NULL :
									      json_real(mbit);
}

/* Takes @request. */
static json_t *self_answer(struct verify_host *self, json_t *request, struct error *err)
{
	static const struct {
		const char *name;
		json_t *(*answer)(struct verify_host *self, json_t *request, struct error *err);
	} verbs[] = { { "uplink", answer_uplink },
		      { "add", answer_add },
		      { "connect", answer_connect },
		      { "run", answer_run } };
	const char *name = json_string_value(json_object_get(request, "do")) ?: "";
	json_t *result = request_refuse(err);

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(name, verbs[i].name) &&
		    json_integer_value(json_object_get(request, "version")) == VERIFY_VERSION)
			result = verbs[i].answer(self, request, err);
	json_decref(request);
	return result;
}

/* Takes @message. A failure shows at the next read. */
static void line_send(FILE *connection, json_t *message)
{
	char line[MAX_LINE];
	size_t len = MIN(json_dumpb(message, line, sizeof(line), JSON_COMPACT), sizeof(line) - 1);

	line[len] = '\n';
	send(fileno(connection), line, len + 1, MSG_NOSIGNAL);
	json_decref(message);
}

static json_t *line_receive(FILE *connection)
{
	char line[MAX_LINE + 1];

	return fgets(line, sizeof(line), connection) ? json_loads(line, 0, NULL) : NULL;
}

static int socket_block(int fd, time_t seconds)
{
	struct timeval timeout = { .tv_sec = seconds };

	return fcntl(fd, F_SETFL, 0) ||
	       setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	       setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

/* Takes @fd, which may be -1. Gives NULL with errno set. */
static FILE *connection_adopt(int fd)
{
	FILE *connection = fd < 0 || socket_block(fd, SILENCE_SEC) ? NULL : fdopen(fd, "r");

	if (!connection && fd >= 0)
		close(fd);
	return connection;
}

static int self_dial(const struct verify_host *self, const struct addr *addr)
{
	int fd = sock_open(SOCK_STREAM, 0, self->nic.ifindex, &self->addr, 0);
	union sockaddr_any sa;
	socklen_t len = addr_to_sockaddr(addr, VERIFY_PORT, &sa);

	if (fd < 0 || (!socket_block(fd, CONNECT_TIME / USEC_PER_SEC) && !connect(fd, &sa.sa, len)))
		return fd;
	errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
	close(fd);
	return -1;
}

int verify_host_connect(struct verify_host *host, const struct verify_host *self,
			const struct addr *addr, struct error *err)
{
	uint64_t deadline = loop_now() + CONNECT_TIME;
	int fd;

	while ((fd = self_dial(self, addr)) < 0 && errno == ECONNREFUSED && loop_now() < deadline)
		usleep(CONNECT_GAP);
	*host = (struct verify_host){ .addr = *addr, .connection = connection_adopt(fd) };
	if (host->connection)
		return 0;
	return error_set(err,
			 "cannot reach %s at TCP port %d: %s; run 'rocemp verify --serve %s' there",
			 addr_str(addr), VERIFY_PORT, strerror(errno), addr_str(&self->addr));
}

int verify_host_open(struct verify_host *self, struct cli *cli, const char *dev,
		     const struct addr *peer)
{
	*self = (struct verify_host){ .cli = cli };
	if (nic_discover_towards(&self->nic, dev, peer, &cli->err) ||
	    nic_check_route(&self->nic, peer, &cli->err))
		return -1;
	self->addr = *nic_addr(&self->nic, peer);
	self->transfer = transfer_open(&self->nic, peer, &cli->err);
	return self->transfer ? 0 : -1;
}

void verify_host_close(struct verify_host *host)
{
	if (host->connection)
		fclose(host->connection);
	transfer_close(host->transfer);
	json_decref(host->request);
}

void verify_host_ask(struct verify_host *host, json_t *request)
{
	json_object_set_new(request, "version", json_integer(VERIFY_VERSION));
	if (host->connection)
		line_send(host->connection, request);
	else
		host->request = request;
}

json_t *verify_host_reply(struct verify_host *host, struct error *err)
{
	json_t *request = host->request, *reply, *result;

	host->request = NULL;
	if (!host->connection)
		return self_answer(host, request, err);
	reply = line_receive(host->connection);
	result = json_incref(json_object_get(reply, "result"));
	if (!result)
		error_set(err, "%s: %s", addr_str(&host->addr),
			  json_string_value(json_object_get(reply, "error")) ?:
				  "it hung up; check that its --serve names this host");
	json_decref(reply);
	return result;
}

/* Gives -1 with errno set. */
static int self_accept(const struct verify_host *self, const struct addr *leader)
{
	struct pollfd door = { sock_open(SOCK_STREAM, 0, self->nic.ifindex, &self->addr,
					 VERIFY_PORT),
			       .events = POLLIN };
	int fd = -1;

	if (door.fd < 0)
		return -1;
	while (fd < 0 && !listen(door.fd, 1) && poll(&door, 1, -1) > 0) {
		union sockaddr_any sa = {};
		socklen_t len = sizeof(sa);
		struct addr caller;

		fd = accept4(door.fd, &sa.sa, &len, SOCK_CLOEXEC);
		caller = addr_from_sockaddr(&sa.sa);
		if (fd >= 0 && !addr_equal(&caller, leader)) {
			close(fd);
			fd = -1;
		}
	}
	close(door.fd);
	return fd;
}

int verify_host_obey(struct verify_host *self, FILE *connection, const struct addr *leader,
		     struct error *err)
{
	json_t *request;
	int ret = 0;

	while (!ret && (request = line_receive(connection))) {
		json_t *result = self_answer(self, request, err);

		ret = result ? 0 : -1;
		line_send(connection, result ? json_pack("{so}", "result", result) :
					       json_pack("{so}", "error", text_json(err->text)));
	}
	if (!ret && !feof(connection))
		ret = error_set(err, "%s fell silent, or sent no request; start again",
				addr_str(leader));
	return ret;
}

int verify_host_serve(struct verify_host *self, const struct addr *leader, struct error *err)
{
	FILE *connection = connection_adopt(self_accept(self, leader));
	int ret;

	if (!connection)
		return error_set(err, "cannot listen on %s, TCP port %d: %s; end the other test",
				 addr_str(&self->addr), VERIFY_PORT, strerror(errno));
	ret = verify_host_obey(self, connection, leader, err);
	fclose(connection);
	return ret;
}
