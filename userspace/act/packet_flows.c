// SPDX-License-Identifier: GPL-2.0-only
/* Follows the flows that BPF creates, describes them, and forgets those that have long been idle. */
#include "act/packet.h"

/* BPF cannot see a QP being destroyed. One that was only idle is simply new again. */
#define IDLE_LIMIT_NS (300 * NS_PER_S)

bool packet_flow_read(const struct packet *pk, const struct packet_key *key,
		      struct packet_flow *flow)
{
	return !bpf_map_lookup_elem(packet_map(pk, flows), key, flow);
}

bool packet_flow_settled(const struct packet *pk, const struct packet_flow *flow)
{
	const struct packet_stream *stream = &flow->streams[flow->main];

	return stream->port == flow->want || stream->forced ||
	       (!stream->hold_id && packet_stream_drained(flow, stream, flow->main == PACKET_REQUESTS,
							  packet_now(), pk->state->drain_ns));
}

static bool describe(const struct packet *pk, const struct packet_key *key, struct qp_info *qp)
{
	struct packet_flow flow;
	uint16_t port;

	if (!packet_flow_read(pk, key, &flow))
		return false;
	port = packet_flow_settled(pk, &flow) ? flow.want : flow.streams[flow.main].port;
	*qp = (struct qp_info){
		.local = packet_addr(flow.local),
		.peer = packet_addr(key->addr),
		.qpn = flow.local_qpn,
		.peer_qpn = key->qpn,
		.port = port ?: flow.own_port,
		.traffic_class = flow.tclass,
		.steered = port,
		.movable = true,
		.packets = flow.packets,
		.bytes = flow.bytes,
	};
	return true;
}

void packet_flows_list(const struct packet *pk, struct qp_list *qps)
{
	struct qp_info qp;

	for (uint32_t i = 0; i < pk->flows.n; i++) {
		if (describe(pk, intern_key(&pk->flows, i), &qp))
			*vec_push(qps) = qp;
	}
}

void packet_flows_add(struct packet *pk, const struct packet_key *key)
{
	uint32_t known = pk->flows.n;
	struct qp_info qp;

	if (intern_add(&pk->flows, key) < known)
		return;
	*vec_push(&pk->lone_flows) = *key;
	if (pk->config.qp_seen && describe(pk, key, &qp))
		pk->config.qp_seen(pk->config.context, &qp);
}

/* Finds what events would have told us, had we been there or had there been room for them. */
void packet_flows_search(struct packet *pk)
{
	struct packet_key key;

	packet_map_for_each(packet_map(pk, flows), &key)
		packet_flows_add(pk, &key);
	packet_map_for_each(packet_map(pk, inbound), &key)
		*vec_push(&pk->lone_inbound) = key;
}

static uint64_t flow_last_sent(const struct packet_flow *flow)
{
	return MAX(flow->ack_sent_ns,
		   MAX(flow->streams[PACKET_REQUESTS].sent_ns, flow->streams[PACKET_RESPONSES].sent_ns));
}

static void expire_flows(struct packet *pk, uint64_t now)
{
	struct intern kept = INTERN_INIT(struct packet_key);
	struct packet_flow flow;

	pk->lone_flows.n = 0;
	for (uint32_t i = 0; i < pk->flows.n; i++) {
		const struct packet_key *key = intern_key(&pk->flows, i);

		if (!packet_flow_read(pk, key, &flow))
			continue;
		if (flow_last_sent(&flow) + IDLE_LIMIT_NS < now) {
			bpf_map_delete_elem(packet_map(pk, flows), key);
			continue;
		}
		intern_add(&kept, key);
		if (!flow.local_qpn)
			*vec_push(&pk->lone_flows) = *key;
	}
	intern_free(&pk->flows);
	pk->flows = kept;
}

/* An entry that is paired lives exactly as long as its flow, so that a pair is never half gone. */
static bool inbound_is_stale(const struct packet *pk, const struct packet_inbound *in, uint64_t now)
{
	struct packet_key flow = { .qpn = in->peer_qpn };

	memcpy(flow.addr, in->peer, sizeof(flow.addr));
	if (in->peer_qpn)
		return intern_find(&pk->flows, &flow) == INTERN_NONE;
	return in->seen_ns + IDLE_LIMIT_NS < now;
}

void packet_flows_expire(struct packet *pk)
{
	VEC(struct packet_key) stale = {};
	int fd = packet_map(pk, inbound);
	uint64_t now = packet_now();
	struct packet_inbound in;
	struct packet_key key;

	if (now < pk->expired_ns + IDLE_LIMIT_NS / 10)
		return;
	pk->expired_ns = now;
	expire_flows(pk, now);
	packet_map_for_each(fd, &key) {
		if (!bpf_map_lookup_elem(fd, &key, &in) && inbound_is_stale(pk, &in, now))
			*vec_push(&stale) = key;
	}
	vec_for_each(old, &stale)
		bpf_map_delete_elem(fd, old);
	vec_free(&stale);
}
