/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A ring on a leaf-spine fabric, packet by packet, with a policy on each host. It is sized like the
 * testbed: windows, queues in the hosts, and probes whose news is as late as theirs make it. Time
 * goes in steps, in each of which a link sends one data packet.
 */
#ifndef ROCEMP_SELFTESTS_POLICY_FABRIC_H
#define ROCEMP_SELFTESTS_POLICY_FABRIC_H

#include "decide/policy.h"

#define LEAVES 4
#define PER_LEAF 4
#define HOSTS (LEAVES * PER_LEAF)
#define MAX_SPINES 5
#define STEP_NS UINT64_C(3300000)
#define TICK_STEPS 32
#define TRACE_STEPS 700
#define TRAIN 4
#define TRAIN_EVERY 200
#define WINDOW 128
#define HOST_QUEUE 64
#define MESSAGE 16
#define QUEUE_SIZE 1024

/* A host's two peers, and its QP to each. */
enum {
	NEXT,
	PREV
};

struct item {
	enum {
		DATA,
		FILLER, /* a large probe */
		ACK,
		PROBE,
		REPLY
	} kind;
	uint8_t src, dst, spine, side, path;
	uint32_t psn;
	uint64_t left_ns, delay_ns;
};

struct wire {
	struct item items[QUEUE_SIZE];
	uint32_t head, tail, credit;
};

struct node {
	int peer[2], spine[2]; /* the spine that the QP's packets cross */
	bool probed[2]; /* its port is one that probes cover */
	struct policy_host host;
	struct policy_peer views[2];
	struct policy_flow flows[2];
	struct offer offer;
	uint32_t turn, cursor;

	uint32_t total, sent, released, acked;
	int bound_for; /* a spine, while it waits to move */
	bool holding;
	uint32_t received, acks;
	bool arrived[WINDOW];
};

struct fabric {
	const struct policy *policy;
	int spines;
	bool slow_spine; /* spine 0 runs at half speed */
	uint64_t seed, step, moves;
	struct node nodes[HOSTS];
	struct wire up[HOSTS], rise[LEAVES][MAX_SPINES], fall[LEAVES][MAX_SPINES], down[HOSTS];
};

static uint64_t fabric_now(const struct fabric *f)
{
	return (f->step + 1) * STEP_NS;
}

static void wire_put(struct wire *wire, struct item item)
{
	wire->items[wire->tail++ % QUEUE_SIZE] = item;
}

/* Credit comes in halves of a packet. Only data takes any. */
static struct item *wire_take(struct wire *wire)
{
	struct item *item = &wire->items[wire->head % QUEUE_SIZE];

	if (wire->head == wire->tail || (item->kind <= FILLER && wire->credit < 2))
		return NULL;
	wire->credit -= item->kind <= FILLER ? 2 : 0;
	wire->head++;
	return item;
}

static void node_send(struct fabric *f, int src, int side, struct item item)
{
	item.src = src;
	item.dst = f->nodes[src].peer[side];
	item.side = side;
	wire_put(&f->up[src], item);
}

static void node_receive_data(struct fabric *f, int at, uint32_t psn)
{
	struct node *node = &f->nodes[at];

	node->arrived[psn % WINDOW] = true;
	while (node->arrived[node->received % WINDOW]) {
		node->arrived[node->received++ % WINDOW] = false;
		if (node->received % MESSAGE)
			continue;
		node->acks++;
		node_send(f, at, PREV,
			  (struct item){ ACK, .spine = node->spine[PREV], .psn = node->received });
	}
}

static void node_receive(struct fabric *f, int at, struct item item)
{
	struct node *node = &f->nodes[at];
	struct path_health *health;

	if (item.kind == DATA) {
		node_receive_data(f, at, item.psn);
	} else if (item.kind == ACK) {
		node->acked = MAX(node->acked, item.psn);
	} else if (item.kind == PROBE) {
		item.kind = REPLY;
		item.delay_ns = fabric_now(f) - item.left_ns;
		item.spine = rng_below(&f->seed, f->spines);
		node_send(f, at, !item.side, item);
	} else if (item.kind == REPLY) {
		health = &node->views[!item.side].paths.at[item.path].health;
		if (item.left_ns > health->sampled_ns)
			*health = (struct path_health){ HEALTH_OK, .delay_ns = item.delay_ns,
							.sampled_ns = item.left_ns, .weight = 1 };
	}
}

/* Like the actuator, it holds packets from the end of a message until that is acknowledged. */
static void node_transmit(struct fabric *f, int at)
{
	struct node *node = &f->nodes[at];
	const struct wire *up = &f->up[at];

	for (;;) {
		node->holding |= node->bound_for >= 0 && !(node->released % MESSAGE);
		if (node->holding && (node->acked == node->released || node->offer.draw)) {
			node->spine[NEXT] = node->bound_for;
			node->probed[NEXT] = true;
			node->bound_for = -1;
			node->holding = false;
		}
		if (!node->holding && node->released < node->sent) {
			struct item item = { DATA, .spine = node->spine[NEXT],
					     .psn = node->released++ };

			if (node->offer.draw == DRAW_EACH_PACKET)
				item.spine =
					node->offer
						.ports[(node->cursor += 17) % node->offer.nr_ports];
			node_send(f, at, NEXT, item);
		} else if (node->sent < MIN(node->total, node->acked + WINDOW) &&
			   up->tail - up->head < HOST_QUEUE) {
			node->sent++;
		} else {
			return;
		}
	}
}

static void node_judge(struct fabric *f, struct node *node, int side)
{
	struct verdict verdict =
		policy_judge(f->policy, &node->host, &node->views[side], &node->flows[side]);

	if (verdict.reason && side == NEXT) {
		node->bound_for = verdict.path;
		f->moves++;
	} else if (verdict.reason) {
		node->spine[PREV] = verdict.path;
		node->probed[PREV] = true;
	}
}

static void node_tick(struct fabric *f, int at)
{
	struct node *node = &f->nodes[at];
	const struct policy_sample samples[] = {
		[NEXT] = { .path = node->probed[NEXT] ? node->spine[NEXT] : POLICY_NO_PATH,
			   .moving = node->bound_for >= 0,
			   .sprayed = node->offer.draw == DRAW_EACH_PACKET,
			   .bytes = node->sent,
			   .rtt_ns = WINDOW * STEP_NS,
			   .waiting_ns = node->acked < node->sent },
		[PREV] = { .path = node->probed[PREV] ? node->spine[PREV] : POLICY_NO_PATH,
			   .acks_sent = node->acks },
	};

	for (int i = 0; i < POLICY_TICK_PROBES; i++) {
		int side = node->turn / f->spines % 2, path = node->turn++ % f->spines;

		if (!node->views[side].paths.n)
			continue;
		if (!rng_below(&f->seed, TRAIN_EVERY))
			for (int n = 0; n < TRAIN; n++)
				node_send(f, at, side, (struct item){ FILLER, .spine = path });
		node_send(f, at, side, (struct item){ PROBE, .spine = path, .path = path });
	}
	policy_host_begin(&node->host, fabric_now(f));
	for (int side = NEXT; side <= PREV; side++) {
		policy_peer_begin(&node->host, &node->views[side]);
		if (node->views[side].paths.n)
			policy_flow_observe(&node->host, &node->views[side], &node->flows[side],
					    &samples[side]);
	}
	policy_host_settle(&node->host, STEP_NS);
	policy_offer(f->policy, &node->host, &node->views[NEXT], &node->offer);
	node_judge(f, node, NEXT);
	node_judge(f, node, PREV);
}

static void wire_refill(struct wire *wire, bool slow)
{
	wire->credit = MIN(wire->credit + (slow ? 1 : 2), 4);
}

static void fabric_step(struct fabric *f)
{
	struct item *item;

	for (int h = 0; h < HOSTS; h++) {
		if (f->step >= TRACE_STEPS && (f->step + 2 * h) % TICK_STEPS == 0)
			node_tick(f, h);
		node_transmit(f, h);
		for (wire_refill(&f->up[h], false); (item = wire_take(&f->up[h]));) {
			if (item->kind == PROBE)
				item->left_ns = fabric_now(f);
			wire_put(item->dst / PER_LEAF == h / PER_LEAF ?
					 &f->down[item->dst] :
					 &f->rise[h / PER_LEAF][item->spine],
				 *item);
		}
	}
	for (int s = 0; s < f->spines; s++) {
		bool slow = f->slow_spine && !s;

		for (int l = 0; l < LEAVES; l++)
			for (wire_refill(&f->rise[l][s], slow); (item = wire_take(&f->rise[l][s]));)
				wire_put(&f->fall[item->dst / PER_LEAF][s], *item);
		for (int l = 0; l < LEAVES; l++)
			for (wire_refill(&f->fall[l][s], slow); (item = wire_take(&f->fall[l][s]));)
				wire_put(&f->down[item->dst], *item);
	}
	for (int h = 0; h < HOSTS; h++)
		for (wire_refill(&f->down[h], false); (item = wire_take(&f->down[h]));)
			node_receive(f, h, *item);
	f->step++;
}

/* Gives the slowest flow's share of line rate. */
static double fabric_round(struct fabric *f, uint32_t packets)
{
	uint64_t start = f->step;

	for (int h = 0; h < HOSTS; h++)
		f->nodes[h].total += packets;
	for (int h = 0; h < HOSTS; h++)
		while (f->nodes[h].acked < f->nodes[h].total)
			fabric_step(f);
	return (double)packets / (double)(f->step - start);
}

static void node_init(struct fabric *f, int at, int next, int prev)
{
	struct node *node = &f->nodes[at];

	*node = (struct node){ .peer = { next, prev }, .bound_for = -1 };
	node->host = (struct policy_host){
		.config = { POLICY_QUEUE_PACKETS, 100 },
		.tick_ns = TICK_STEPS * STEP_NS,
		.packet_ns = STEP_NS,
		.seed = rng_next(&f->seed),
	};
	for (int side = NEXT; side <= PREV; side++) {
		node->spine[side] = (int)rng_below(&f->seed, f->spines);
		node->views[side].reorders = true;
		for (int s = 0; s < f->spines && node->peer[side] / PER_LEAF != at / PER_LEAF; s++)
			*vec_push(&node->views[side].paths) =
				(struct policy_path){ .port = s, .health.weight = 1 };
	}
}

/* The ring is shuffled, and each QP starts where a hash puts it. */
static struct fabric *fabric_new(const struct policy *policy, int spines, uint64_t seed)
{
	struct fabric *f = xcalloc(1, sizeof(*f));
	int ring[HOSTS] = {};

	f->policy = policy;
	f->spines = spines;
	f->seed = seed;
	for (int i = 0; i < HOSTS; i++) {
		uint32_t j = rng_below(&f->seed, i + 1);

		ring[i] = ring[j];
		ring[j] = i;
	}
	for (int i = 0; i < HOSTS; i++)
		node_init(f, ring[i], ring[(i + 1) % HOSTS], ring[(i + HOSTS - 1) % HOSTS]);
	return f;
}

/* The hosts also know of one more spine, which is dead. */
static void fabric_add_dead_spine(struct fabric *f)
{
	for (int h = 0; h < HOSTS; h++)
		for (int side = NEXT; side <= PREV; side++)
			if (f->nodes[h].views[side].paths.n)
				vec_push(&f->nodes[h].views[side].paths)->health.state =
					HEALTH_DEAD;
}

static void fabric_free(struct fabric *f)
{
	for (int h = 0; h < HOSTS; h++)
		for (int side = NEXT; side <= PREV; side++)
			vec_free(&f->nodes[h].views[side].paths);
	free(f);
}

#endif
