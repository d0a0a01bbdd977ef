// SPDX-License-Identifier: GPL-2.0-only
/*
 * A packet names only the QP that it goes to. To credit an ACK to the flow that it answers, the
 * two directions of each connection must be paired. A wrong pair could let a flow move too early,
 * so a doubtful case stays unpaired, and is tried again as more packets come.
 */
#include "actuators/packet/packet.h"
#include "model/roce.h"

/* How far an answer may be from the request's PSN: the window, and the time between our reads. */
#define PSN_NEAR (1 << 16)
/* Requests after which a QP has surely been answered: twice rxe's window. */
#define ANSWERED_AFTER 256

struct candidate {
	struct packet_key key;
	struct packet_flow flow;
};

static bool psn_near(uint32_t a, uint32_t b)
{
	return abs(psn_diff(a, b)) < PSN_NEAR;
}

/* Whether one direction's answers fit the other's requests. */
static bool psns_fit(const struct packet_flow *flow, const struct packet_inbound *in)
{
	const struct packet_stream *requests = &flow->streams[PACKET_REQUESTS];
	bool answered = flow->acks_sent || flow->streams[PACKET_RESPONSES].sent_ns;

	if (in->responses)
		return requests->sent_ns && psn_near(requests->psn, in->acked_psn);
	return in->requests && answered && psn_near(in->request_psn, flow->answered_psn);
}

/* The port of a QP that was given no flow label, as the kernel's rdma_calc_flow_label() has it. */
static uint16_t default_port(uint32_t qpn, uint32_t peer_qpn)
{
	uint64_t folded = (uint64_t)qpn * peer_qpn;

	folded ^= folded >> 20;
	folded ^= folded >> 40;
	return roce_label_to_port(folded & 0xfffff);
}

/* Libraries start every QP at PSN 0, so several may fit. Then the port may tell them apart. */
static struct candidate *match(struct candidate *flows, size_t n, const struct packet_key *key,
			       const struct packet_inbound *in)
{
	struct candidate *by_psn = NULL, *by_port = NULL;
	size_t nr_by_psn = 0, nr_by_port = 0;

	for (struct candidate *c = flows; c < flows + n; c++) {
		if (c->flow.local_qpn || memcmp(c->flow.local, key->addr, sizeof(key->addr)) != 0 ||
		    !psns_fit(&c->flow, in))
			continue;
		by_psn = c;
		nr_by_psn++;
		if (c->flow.own_port == default_port(key->qpn, c->key.qpn)) {
			by_port = c;
			nr_by_port++;
		}
	}
	/*
	 * Until a QP is answered its own flow does not exist, and the one that fits is another's.
	 */
	if (nr_by_psn == 1 && (in->responses || in->requests >= ANSWERED_AFTER))
		return by_psn;
	return nr_by_port == 1 ? by_port : NULL;
}

struct arrival {
	struct packet_key key;
	struct packet_inbound in;
};

static int by_peer(const void *a, const void *b)
{
	const struct arrival *x = a, *y = b;

	return memcmp(x->in.peer, y->in.peer, sizeof(x->in.peer)) ?:
								    COMPARE(x->key.qpn, y->key.qpn);
}

static int by_key(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct packet_key));
}

/* Pairs the arrivals from one peer with the @n flows to it, and clears the keys of those paired. */
static void pair_peer(const struct packet *pk, const struct arrival *arrivals, size_t nr_arrivals,
		      struct packet_key *keys, size_t n)
{
	struct candidate *flows = xcalloc(n, sizeof(*flows));

	for (size_t i = 0; i < n; i++) {
		flows[i].key = keys[i];
		packet_flow_read(pk, &keys[i], &flows[i].flow);
	}
	for (const struct arrival *a = arrivals; a < arrivals + nr_arrivals; a++) {
		struct packet_command command = { .op = PACKET_PAIR, .value = a->key.qpn };
		struct candidate *c;

		if (a > arrivals && !by_key(&a->key, &a[-1].key))
			continue;
		c = match(flows, n, &a->key, &a->in);
		if (!c)
			continue;
		command.flow = c->key;
		if (!packet_command(pk, &command))
			c->flow.local_qpn = a->key.qpn;
	}
	for (size_t i = 0; i < n; i++) {
		if (flows[i].flow.local_qpn)
			keys[i].qpn = 0;
	}
	free(flows);
}

/* Both lists are in order of peer. */
static void pair_all(struct packet *pk, const struct arrival *arrivals, size_t n)
{
	struct packet_key *key = pk->lone_flows.at, *end = key + pk->lone_flows.n, *first;
	size_t kept = 0;

	for (size_t i = 0, next = 0; i < n; i = next) {
		const uint32_t *peer = arrivals[i].in.peer;

		while (next < n && !memcmp(arrivals[next].in.peer, peer, sizeof(key->addr)))
			next++;
		while (key < end && memcmp(key->addr, peer, sizeof(key->addr)) < 0)
			key++;
		for (first = key; key < end && !memcmp(key->addr, peer, sizeof(key->addr));)
			key++;
		if (key > first)
			pair_peer(pk, &arrivals[i], next - i, first, key - first);
	}
	for (key = pk->lone_flows.at; key < end; key++) {
		if (key->qpn)
			pk->lone_flows.at[kept++] = *key;
	}
	pk->lone_flows.n = kept;
}

void packet_pair(struct packet *pk)
{
	VEC(struct arrival) arrivals = {};
	struct arrival a;

	/* Answers are read before requests, so no answer is newer than the request that we see. */
	vec_for_each(key, &pk->lone_inbound) {
		a.key = *key;
		if (!bpf_map_lookup_elem(packet_map(pk, inbound), key, &a.in) && !a.in.peer_qpn)
			*vec_push(&arrivals) = a;
	}
	pk->lone_inbound.n = 0;
	if (arrivals.n && pk->lone_flows.n) {
		qsort(arrivals.at, arrivals.n, sizeof(a), by_peer);
		qsort(pk->lone_flows.at, pk->lone_flows.n, sizeof(a.key), by_key);
		pair_all(pk, arrivals.at, arrivals.n);
	}
	vec_free(&arrivals);
}
