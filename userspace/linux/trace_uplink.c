// SPDX-License-Identifier: GPL-2.0-only
#include "linux/trace_uplink.h"

#include "linux/io.h"
#include "model/roce.h"
#include "linux/sys/random.h"

#define UPLINK_TTL 2
#define TRIES 12
#define TRY_TIME (400 * USEC_PER_MSEC)

struct question {
	struct trace_packet probe;
	struct addr answer;
};

static void question_hear(void *context, const struct trace_reply *reply, const struct addr *from)
{
	struct question *q = context;

	if (reply->verdict == TRACE_EXPIRED && reply->probe.id == q->probe.id &&
	    reply->probe.src_port == q->probe.src_port &&
	    addr_equal(&reply->probe.dst, &q->probe.dst))
		q->answer = *from;
}

/* Each try has a new port, as the last may lead to a switch that is dead or out of replies. */
static void question_ask(struct question *q, struct trace_socket *sock, sd_event *loop)
{
	for (int i = 0; i < TRIES && addr_is_none(&q->answer); i++) {
		uint64_t now = loop_now(), deadline = now + TRY_TIME;

		q->probe.src_port = ROCE_PORT_MIN + random_u64() % ROCE_NR_PORTS;
		q->probe.id = 1 + random_u64() % UINT16_MAX;
		linux_trace_send(sock, &q->probe);
		for (; now < deadline && addr_is_none(&q->answer); now = loop_now())
			sd_event_run(loop, deadline - now);
	}
}

int trace_uplink(struct uplink *uplink, const struct nic *nic, const struct addr *peer,
		 struct error *err)
{
	struct question q = { .probe = { *nic_addr(nic, peer), *peer, .dst_port = ROCE_UDP_PORT,
					 .ttl = UPLINK_TTL } };
	struct trace_config config = { nic, q.probe.src, .heard = question_hear, .context = &q };
	struct trace_socket *sock = NULL;
	struct linux_io host = {};

	if (!linux_io_open(&host, err))
		sock = linux_trace_open(&host.io, &config, err);
	if (sock)
		question_ask(&q, sock, host.loop);
	linux_trace_close(sock);
	linux_io_close(&host);
	if (!sock)
		return -1;
	if (addr_is_none(&q.answer))
		return error_set(err,
				 "no second switch answers on the way to %s; take a peer under "
				 "another leaf, or see 'rocemp doctor %s'",
				 addr_str(peer), addr_str(peer));
	*uplink = (struct uplink){ q.probe.src_port, q.answer };
	return 0;
}
