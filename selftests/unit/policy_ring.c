// SPDX-License-Identifier: GPL-2.0-only
/*
 * How the hosts of a ring behave together, each with a policy and one QP, on the simulator's
 * fabric. It is sized like the testbed, and a probe's news is as late as its queue makes it.
 */
#include "decide/policy.h"
#include "sim_case.h"

#define HOSTS 16
#define MAX_SPINES 5
#define PACKET 4096
#define PACKET_NS UINT64_C(3323200)
#define WINDOW 128
#define TICK_NS (32 * PACKET_NS)
#define DEAL_PACKETS 8
#define ROUND 512
#define RINGS 10

/* Its QP is a fluid on each path, so that it can be sprayed. */
static struct node {
	struct event tick, deal;
	struct policy_host host;
	struct policy_peer view;
	struct policy_flow flow;
	struct offer offer;
	struct fluid_qp strands[MAX_SPINES];
	int path;
	bool probed; /* its port is one that probes cover */
	uint32_t turn;
	double unsent, dealt;
} nodes[HOSTS];

static struct {
	const struct policy *policy;
	uint64_t seed, moves;
	int spines;
} ring;

struct reply {
	struct event event;
	struct path_health *health, news;
};

static void reply_arrive(struct event *event)
{
	struct reply *reply = container_of(event, struct reply, event);

	if (reply->news.sampled_ns > reply->health->sampled_ns)
		*reply->health = reply->news;
}

static bool node_sprays(const struct node *node)
{
	return node->offer.draw == DRAW_EACH_PACKET;
}

/* Under a spray, a probe waits for what has been dealt to its path. */
static void node_probe(struct node *node, int path)
{
	const struct fluid_qp *strand = &node->strands[path];
	struct tuple tuple =
		roce_tuple(strand->ends[QP_SENDER].endpoint, strand->ends[QP_RECEIVER].endpoint,
			   strand->ends[QP_SENDER].port);
	struct reply *reply;
	struct way way;
	uint64_t ns;

	fluid_settle(&sim->fluid);
	assert_true(fabric_route(&sim->fabric, fabric_host(node - nodes), &tuple, &way));
	if (node_sprays(node))
		ns = strand->rate > 0 ? (uint64_t)(strand->left / strand->rate) : 0;
	else
		ns = (uint64_t)fabric_delay_ns(&sim->fabric, &way, 0);
	reply = event_post(&sim->events, sizeof(*reply), reply_arrive, sim_now(sim) + ns);
	reply->health = &node->view.paths.at[path].health;
	reply->news = (struct path_health){ HEALTH_OK, .delay_ns = ns, .sampled_ns = sim_now(sim),
					    .weight = 1 };
}

static double node_arrived(const struct node *node)
{
	double bytes = 0;

	for (int path = 0; path < ring.spines; path++)
		bytes += fluid_sent(&sim->fluid, &node->strands[path]);
	return bytes;
}

static double node_backlog(const struct node *node)
{
	return node->dealt - node_arrived(node);
}

/* Like the actuator, it holds packets until the path that it has left has drained. */
static bool node_holds(const struct node *node)
{
	return !node_sprays(node) && node_backlog(node) > node->strands[node->path].left + 1;
}

/* It sends at line rate, as long as its oldest packet on each path is within the window. */
static void node_deal(struct event *event)
{
	struct node *node = container_of(event, struct node, deal);
	double shares[MAX_SPINES] = {}, bytes = MIN(node->unsent, DEAL_PACKETS * PACKET);

	fluid_settle(&sim->fluid);
	for (uint32_t i = 0; node_sprays(node) && i < node->offer.nr_ports; i++)
		shares[node->offer.ports[i]] += 1.0 / node->offer.nr_ports;
	shares[node->path] += !node_sprays(node);
	for (int path = 0; path < ring.spines; path++)
		if (shares[path] > 0)
			bytes = MIN(bytes,
				    WINDOW * PACKET - node->strands[path].left / shares[path]);
	if (bytes > 0 && !node_holds(node)) {
		for (int path = 0; path < ring.spines; path++)
			if (shares[path] > 0)
				fluid_send(&sim->fluid, &node->strands[path], bytes * shares[path]);
		node->unsent -= bytes;
		node->dealt += bytes;
	}
	event_set(&sim->events, event, sim_now(sim) + DEAL_PACKETS * PACKET_NS);
}

static void node_tick(struct event *event)
{
	struct node *node = container_of(event, struct node, tick);
	const struct policy_sample sample = {
		.path = node->probed ? node->path : POLICY_NO_PATH,
		.moving = node_holds(node),
		.sprayed = node_sprays(node),
		.bytes = (uint64_t)node_arrived(node),
		.rtt_ns = WINDOW * PACKET_NS,
		.waiting_ns = node_backlog(node) > 1,
	};
	struct verdict verdict;

	/* The other half of the probes would go to the host before it in the ring. */
	for (int i = 0; i < POLICY_TICK_PROBES / 2; i++)
		node_probe(node, (int)(node->turn++ % ring.spines));
	policy_host_begin(&node->host, sim_now(sim));
	policy_peer_begin(&node->host, &node->view);
	policy_flow_observe(&node->host, &node->view, &node->flow, &sample);
	policy_host_settle(&node->host, (double)PACKET_NS / PACKET);
	policy_offer(ring.policy, &node->host, &node->view, &node->offer);
	verdict = policy_judge(ring.policy, &node->host, &node->view, &node->flow);
	if (verdict.reason) {
		node->path = verdict.path;
		node->probed = true;
		ring.moves++;
	}
	event_set(&sim->events, event, sim_now(sim) + TICK_NS);
}

/* The policy knows a path by its spine's number, in place of a port. */
static void node_init(uint32_t at, uint32_t next)
{
	bool crosses = topo_route_height(&topo, at, next) > 1;
	struct node *node = &nodes[at];

	*node = (struct node){
		.tick.fire = node_tick,
		.deal.fire = node_deal,
		.host = { .config = { POLICY_QUEUE_PACKETS, 100 },
			  .tick_ns = TICK_NS,
			  .packet_ns = PACKET_NS,
			  .seed = rng_next(&ring.seed) },
		.view.reorders = true,
		.path = (int)rng_below(&ring.seed, ring.spines),
	};
	for (int spine = 0; spine < ring.spines; spine++) {
		uint16_t port = ROCE_PORT_MIN;

		while (crosses && spine_of(at, next, port) != (uint32_t)spine)
			port++;
		node->strands[spine] = (struct fluid_qp){ .ends = { { at, .port = port },
								    { next, .port = port } } };
		if (crosses)
			*vec_push(&node->view.paths) =
				(struct policy_path){ .port = spine, .health.weight = 1 };
	}
	event_set(&sim->events, &node->deal, 0);
	if (crosses)
		event_set(&sim->events, &node->tick, TICK_NS + at * TICK_NS / HOSTS);
}

static int ring_end(void **state)
{
	case_end(state);
	for (int at = 0; at < HOSTS; at++)
		vec_free(&nodes[at].view.paths);
	return 0;
}

/* The ring is shuffled, and each QP starts on any spine. */
static void ring_begin(const struct policy *policy, int spines, uint64_t seed)
{
	struct sim_config config = case_config();
	uint32_t order[HOSTS] = {};
	char spec[32];

	ring_end(NULL);
	ring = (typeof(ring)){ policy, seed, .spines = spines };
	config.fabric.mbit = 10;
	config.fabric.queue_bytes = (uint64_t)WINDOW * PACKET;
	snprintf(spec, sizeof(spec), "leaf-spine(4,4,%d)", spines);
	case_begin_with(spec, config);
	for (uint32_t i = 0; i < HOSTS; i++) {
		uint32_t other = rng_below(&ring.seed, i + 1);

		order[i] = order[other];
		order[other] = i;
	}
	for (int i = 0; i < HOSTS; i++)
		node_init(order[i], order[(i + 1) % HOSTS]);
}

/* Gives the slowest flow's share of line rate. */
static double ring_round(uint32_t packets)
{
	uint64_t began_ns = sim_now(sim);

	for (int at = 0; at < HOSTS; at++)
		nodes[at].unsent += packets * PACKET;
	for (int at = 0; at < HOSTS; at++)
		while (nodes[at].unsent + node_backlog(&nodes[at]) > 1)
			events_step(&sim->events, UINT64_MAX);
	return (double)(packets * PACKET_NS) / (double)(sim_now(sim) - began_ns);
}

static void rings_with_a_spare_spine_settle_and_then_stay(void **state)
{
	int settled = 0;

	for (uint64_t seed = 0; seed < RINGS; seed++) {
		double share = 0;
		uint64_t moves;

		ring_begin(&policy_adaptive, 5, seed);
		for (int round = 0; round < 12 && share < 0.95; round++)
			share = ring_round(ROUND);
		moves = ring.moves;
		if (share >= 0.95) {
			settled++;
			assert_true(ring_round(4 * ROUND) >= 0.95);
			assert_int_equal(ring.moves, moves);
		}
	}
	assert_in_range(settled, RINGS * 7 / 10, RINGS);
}

static uint64_t moves_in_rounds(int rounds)
{
	uint64_t before = ring.moves;

	while (rounds--)
		ring_round(ROUND);
	return ring.moves - before;
}

static void a_fabric_without_room_calms_down(void **state)
{
	uint64_t early;

	ring_begin(&policy_adaptive, 3, 1);
	early = moves_in_rounds(8);
	moves_in_rounds(24);
	assert_in_range(moves_in_rounds(8), 0, early / 2);
}

/* With @dead, the hosts also know of a fourth spine, which is dead. */
static uint64_t moves_on_three_spines(bool dead)
{
	uint64_t moves = 0;

	for (uint64_t seed = 0; seed < 3; seed++) {
		ring_begin(&policy_adaptive, 3, seed);
		for (int at = 0; dead && at < HOSTS; at++)
			if (nodes[at].view.paths.n)
				vec_push(&nodes[at].view.paths)->health.state = HEALTH_DEAD;
		moves += moves_in_rounds(6);
	}
	return moves;
}

static void a_dead_spine_starts_no_hunt(void **state)
{
	uint64_t whole = moves_on_three_spines(false);

	assert_in_range(moves_on_three_spines(true), 1, whole * 3 / 4);
}

static double spray_share(bool slow_spine, uint64_t seed)
{
	ring_begin(&policy_spray, 4, seed);
	if (slow_spine)
		strike("slow=0.5:s2.0");
	ring_round(6 * ROUND);
	return ring_round(2 * ROUND);
}

/* With one spine of four at half speed, there is room for 0.875. Equal shares would give 0.5. */
static void a_spray_fills_the_fabric_whatever_its_speeds(void **state)
{
	for (uint64_t seed = 0; seed < 2; seed++) {
		assert_true(spray_share(false, seed) > 0.95);
		assert_true(spray_share(true, seed) > 0.78);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rings_with_a_spare_spine_settle_and_then_stay),
		cmocka_unit_test(a_fabric_without_room_calms_down),
		cmocka_unit_test(a_dead_spine_starts_no_hunt),
		cmocka_unit_test(a_spray_fills_the_fabric_whatever_its_speeds),
	};

	return cmocka_run_group_tests(tests, NULL, ring_end);
}
