// SPDX-License-Identifier: GPL-2.0-only
/*
 * rocemp-packet-cost VETH ROUNDS: times the packet actuator's programs, and prints a line of JSON
 * for each case. Each round times, back to back, an empty program, the floor and the actuator's.
 * Costs are net of the empty program, and are medians over the rounds.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/virtio_net.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <sys/uio.h>

#include "actuators/packet/packet.h"
#include "cost.skel.h"
#include "packet.skel.h"
#include "base/number.h"
#include "selftests/packet/cost.h"

#define MAX_ROUNDS 1001
#define TEST_RUNS 8192
#define VETH_RUNS 256
#define PORT 50001
#define WRITE_ONLY 0x0a
#define ACK 0x11
#define BTH_LEN 12
#define RETH_LEN 16
#define AETH_LEN 4
#define ICRC_LEN 4

struct cost_case {
	const char *name;
	uint32_t payload;
	enum {
		EGRESS,
		XDP,
		TC_INGRESS
	} hook;
	enum {
		TEST_RUN,
		VETH_LINEAR,
		VETH_PAGED
	} way;
	enum packet_mode mode;
	bool ipv6, ack, foreign, many;
};

static const struct cost_case cases[] = {
	{ "egress, IPv4, 64 B", .payload = 64 },
	{ "egress, IPv4, 3072 B", .payload = 3072 },
	{ "egress, IPv6, 64 B", .payload = 64, .ipv6 = true },
	{ "egress, IPv6, 3072 B", .payload = 3072, .ipv6 = true },
	{ "egress, flowlet", .payload = 3072, .mode = PACKET_FLOWLET },
	{ "egress, spray", .payload = 3072, .mode = PACKET_SPRAY },
	{ "egress, 65536 flows", .payload = 3072, .many = true },
	{ "egress, not RoCE", .payload = 64, .foreign = true },
	{ "XDP, data", .payload = 3072, .hook = XDP },
	{ "XDP, ACK", .hook = XDP, .ack = true },
	{ "XDP, not RoCE", .payload = 64, .hook = XDP, .foreign = true },
	{ "tc ingress, data", .payload = 3072, .hook = TC_INGRESS },
	{ "tc ingress, ACK", .hook = TC_INGRESS, .ack = true },
	{ "veth egress, 64 B", .payload = 64, .way = VETH_LINEAR },
	{ "veth egress, 4096 B", .payload = 4096, .way = VETH_LINEAR },
	{ "veth egress, 4096 B in pages", .payload = 4096, .way = VETH_PAGED },
};

enum {
	EMPTY,
	FLOOR,
	ROCEMP,
	NR_PROGRAMS
};

struct frame {
	uint8_t bytes[4608];
	uint32_t length, udp_offset;
};

struct trial {
	const struct cost_case *c;
	struct packet_bpf *packet;
	struct cost_bpf *cost;
	struct addr local, peer;
	struct frame frame;
	int feed, programs[NR_PROGRAMS];
	uint32_t runs;
	double floor_ns[MAX_ROUNDS], ns[MAX_ROUNDS], ratio[MAX_ROUNDS];
};

static unsigned int veth;
static int veth_socket;

static void must(int failed, const char *what)
{
	if (failed)
		err(2, "cannot %s", what);
}

static void frame_put(struct frame *frame, const void *header, size_t size)
{
	memcpy(frame->bytes + frame->length, header, size);
	frame->length += size;
}

static struct frame frame_build(const struct cost_case *c, const struct addr *from,
				const struct addr *to, bool ack)
{
	uint16_t length = sizeof(struct udphdr) + BTH_LEN + ICRC_LEN +
			  (ack ? AETH_LEN : RETH_LEN + c->payload);
	struct ethhdr eth = { .h_dest = { 2 }, .h_proto = htons(c->ipv6 ? ETH_P_IPV6 : ETH_P_IP) };
	struct udphdr udp = { .dest = htons(c->foreign ? 4789 : 4791), .len = htons(length) };
	struct iphdr ip = { .version = 4, .ihl = 5, .protocol = IPPROTO_UDP };
	struct ip6_hdr ip6 = { .ip6_flow = htonl(6 << 28), .ip6_nxt = IPPROTO_UDP };
	struct frame frame = {};

	frame_put(&frame, &eth, sizeof(eth));
	if (c->ipv6) {
		ip6.ip6_plen = htons(length);
		memcpy(&ip6.ip6_src, from, sizeof(*from));
		memcpy(&ip6.ip6_dst, to, sizeof(*to));
		frame_put(&frame, &ip6, sizeof(ip6));
	} else {
		ip.tot_len = htons(sizeof(ip) + length);
		ip.saddr = packet_key_of(from, 0).addr[3];
		ip.daddr = packet_key_of(to, 0).addr[3];
		frame_put(&frame, &ip, sizeof(ip));
	}
	frame.udp_offset = frame.length;
	frame_put(&frame, &udp, sizeof(udp));
	frame_put(&frame, (uint8_t[]){ ack ? ACK : WRITE_ONLY, [7] = COST_FIRST_QPN }, 8);
	frame.length = frame.udp_offset + length;
	return frame;
}

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* The kernel's own figure is in whole nanoseconds, and counts time for which we were preempted. */
static double test_run(int fd, const void *in, uint32_t size, uint32_t runs, void *out)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = in, .data_size_in = size, .data_out = out,
		    .repeat = (int)runs);
	double start = cpu_ns();

	must(bpf_prog_test_run_opts(fd, &run), "run a program");
	return (cpu_ns() - start) / runs;
}

static double run_time_ns(int fd)
{
	struct bpf_prog_info info = {};
	uint32_t size = sizeof(info);

	must(bpf_obj_get_info_by_fd(fd, &info, &size), "read a program's statistics");
	return (double)info.run_time_ns;
}

static double veth_run(struct trial *t)
{
	/* The kernel makes this much of the frame linear. rxe's frames are linear throughout. */
	struct virtio_net_hdr layout = { .hdr_len =
						 t->c->way == VETH_PAGED ? 128 : t->frame.length };
	struct iovec parts[] = { { &layout, sizeof(layout) }, { t->frame.bytes, t->frame.length } };
	double start = run_time_ns(t->feed);
	struct attachment at;
	struct error why;

	if (attach_add(&at, veth, ATTACH_TC_EGRESS, t->feed, &why))
		errx(2, "%s", why.text);
	for (uint32_t i = 0; i < t->runs; i++)
		must(writev(veth_socket, parts, ARRAY_SIZE(parts)) < 0, "send a frame");
	attach_remove(&at);
	return (run_time_ns(t->feed) - start) / t->runs;
}

static void put(const struct bpf_map *map, const void *key, const void *value)
{
	must(bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY), "fill a map");
}

static uint64_t nr_handled(const struct trial *t)
{
	enum packet_counter counter = t->c->mode == PACKET_SPRAY ? PACKET_SPRAYED : PACKET_STEERED;
	struct packet pk = { .bpf = t->packet->obj };

	if (t->c->hook != EGRESS)
		counter = PACKET_RECEIVED;
	else if (t->c->foreign)
		counter = PACKET_NOT_ROCE;
	return packet_counter(&pk, counter);
}

/* Gives the time for a packet, once sure that the actuator did its whole job on each. */
static double sample(struct trial *t, int program)
{
	uint64_t before = nr_handled(t);
	bool counted = t->c->hook == EGRESS || !t->c->foreign;
	struct frame out = {};
	struct udphdr udp;
	double ns;

	put(t->cost->maps.timed, &(uint32_t){ 0 }, &t->programs[program]);
	ns = t->c->way == TEST_RUN ?
		     test_run(t->feed, t->frame.bytes, t->frame.length, t->runs, out.bytes) :
		     veth_run(t);
	if (program != ROCEMP || !counted)
		return ns;
	if (nr_handled(t) - before != t->runs)
		errx(2, "%s: some packets did not take the path that is being timed", t->c->name);
	memcpy(&udp, out.bytes + t->frame.udp_offset, sizeof(udp));
	if (t->c->way == TEST_RUN && t->c->hook == EGRESS && !t->c->foreign &&
	    ntohs(udp.source) != PORT)
		errx(2, "%s: the port was not rewritten", t->c->name);
	return ns;
}

static void trial_steer(struct trial *t)
{
	struct packet_rule rule = { .id = 1, .nr_ports = 1, .ports = { PORT } };
	struct packet_spread spread = { .mode = t->c->mode,
					.nr_ports = 2,
					.ports = { PORT, PORT } };
	struct packet_key key = packet_key_of(&t->peer, 0);
	struct packet_rule_key rule_key = {};

	memcpy(rule_key.peer, key.addr, sizeof(key.addr));
	put(t->packet->maps.rocemp_rules, &rule_key, &rule);
	if (t->c->mode != PACKET_STAY)
		put(t->packet->maps.rocemp_spreads, key.addr, &spread);
	t->packet->data_packet->state.lease_ns = UINT64_MAX;
	/* Else a flow that waits for its next round would seem to be in a gap. */
	t->packet->data_packet->state.drain_ns = 60 * NS_PER_S;
}

/* What arrives costs most when it belongs to a connection whose two directions are paired. */
static void trial_pair(struct trial *t)
{
	struct frame request = frame_build(t->c, &t->local, &t->peer, false);
	struct packet_command pair = { .op = PACKET_PAIR,
				       .flow = packet_key_of(&t->peer, COST_FIRST_QPN),
				       .value = COST_FIRST_QPN };

	test_run(bpf_program__fd(t->packet->progs.rocemp_egress), request.bytes, request.length, 1,
		 NULL);
	must(packet_command(&(struct packet){ .bpf = t->packet->obj }, &pair), "pair a flow");
}

static void trial_load(struct trial *t, uint32_t nr_flows)
{
	bool xdp = t->c->hook == XDP;

	t->packet = packet_bpf__open();
	t->cost = cost_bpf__open();
	must(!t->packet || !t->cost, "open the BPF objects");
	bpf_program__set_autoload(t->packet->progs.rocemp_xdp, xdp);
	bpf_program__set_autoload(t->packet->progs.rocemp_ingress, t->c->hook == TC_INGRESS);
	bpf_program__set_autoload(xdp ? t->cost->progs.tc_feed : t->cost->progs.xdp_feed, false);
	t->cost->rodata->udp_offset = t->frame.udp_offset;
	t->cost->rodata->flow_mask = nr_flows - 1;
	must(packet_bpf__load(t->packet) || cost_bpf__load(t->cost), "load the BPF programs");

	t->feed = bpf_program__fd(xdp ? t->cost->progs.xdp_feed : t->cost->progs.tc_feed);
	t->programs[EMPTY] =
		bpf_program__fd(xdp ? t->cost->progs.xdp_empty : t->cost->progs.tc_empty);
	t->programs[FLOOR] =
		bpf_program__fd(xdp ? t->cost->progs.xdp_floor : t->cost->progs.tc_floor);
	t->programs[ROCEMP] =
		bpf_program__fd(xdp		     ? t->packet->progs.rocemp_xdp :
				t->c->hook == EGRESS ? t->packet->progs.rocemp_egress :
						       t->packet->progs.rocemp_ingress);
}

static void trial_prepare(struct trial *t, const struct cost_case *c)
{
	const struct addr *from = c->hook == EGRESS ? &t->local : &t->peer;
	const struct addr *to = c->hook == EGRESS ? &t->peer : &t->local;
	uint32_t nr_flows = c->many ? PACKET_MAX_FLOWS : 1;

	t->c = c;
	t->runs = c->way == TEST_RUN ? MAX(TEST_RUNS, 2 * nr_flows) : VETH_RUNS;
	addr_parse(&t->local, c->ipv6 ? "2001:db8::1" : "192.0.2.1");
	addr_parse(&t->peer, c->ipv6 ? "2001:db8::2" : "192.0.2.2");
	t->frame = frame_build(c, from, to, c->ack);
	trial_load(t, nr_flows);
	trial_steer(t);
	if (c->hook != EGRESS && !c->foreign)
		trial_pair(t);
	for (uint32_t i = 0; i < nr_flows; i++) {
		struct packet_key key = packet_key_of(to, COST_FIRST_QPN + i);

		put(t->cost->maps.floor_flows, &key, &(uint64_t){ 0 });
	}
	/* This creates the flows. */
	sample(t, ROCEMP);
}

static void trial_round(struct trial *t, uint32_t round)
{
	double ns[NR_PROGRAMS] = {};

	/* Each takes its turn at finding the caches cold. */
	for (uint32_t i = round; i < round + NR_PROGRAMS; i++)
		ns[i % NR_PROGRAMS] = sample(t, (int)(i % NR_PROGRAMS));
	t->floor_ns[round] = ns[FLOOR] - ns[EMPTY];
	t->ns[round] = ns[ROCEMP] - ns[EMPTY];
	t->ratio[round] = t->ns[round] / t->floor_ns[round];
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static void trial_print(struct trial *t, uint32_t n)
{
	qsort(t->floor_ns, n, sizeof(double), by_value);
	qsort(t->ns, n, sizeof(double), by_value);
	qsort(t->ratio, n, sizeof(double), by_value);
	printf("{\"case\":\"%s\",\"ns\":%.1f,\"floor_ns\":%.1f,\"ratio\":%.3f,"
	       "\"ratio_quartiles\":[%.3f,%.3f]}\n",
	       t->c->name, t->ns[n / 2], t->floor_ns[n / 2], t->ratio[n / 2], t->ratio[n / 4],
	       t->ratio[3 * n / 4]);
}

static void measure(bool over_veth, uint32_t rounds)
{
	VEC(struct trial) trials = {};

	for (const struct cost_case *c = cases; c < cases + ARRAY_SIZE(cases); c++) {
		if ((c->way != TEST_RUN) == over_veth)
			trial_prepare(vec_push(&trials), c);
	}
	for (uint32_t round = 0; round < rounds; round++) {
		vec_for_each(t, &trials)
			trial_round(t, round);
	}
	vec_for_each(t, &trials) {
		trial_print(t, rounds);
		packet_bpf__destroy(t->packet);
		cost_bpf__destroy(t->cost);
	}
	vec_free(&trials);
}

static void veth_open(const char *name)
{
	struct sockaddr_ll link = { .sll_family = AF_PACKET };

	veth = if_nametoindex(name);
	link.sll_ifindex = (int)veth;
	veth_socket = socket(AF_PACKET, SOCK_RAW, 0);
	must(!veth || veth_socket < 0 ||
		     setsockopt(veth_socket, SOL_PACKET, PACKET_VNET_HDR, &(int){ 1 },
				sizeof(int)) ||
		     bind(veth_socket, (struct sockaddr *)&link, sizeof(link)),
	     "open the veth");
}

int main(int argc, char **argv)
{
	struct error why;
	uint64_t rounds;

	if (argc != 3)
		errx(2, "give a veth and a number of rounds, as scripts/bench packet does");
	if (number_parse(&rounds, argv[2], 1, MAX_ROUNDS, "runs", &why))
		errx(2, "%s", why.text);
	libbpf_set_print(NULL);
	veth_open(argv[1]);
	measure(false, rounds);
	/* Until we exit, the kernel times every run of every program. */
	must(bpf_enable_stats(BPF_STATS_RUN_TIME) < 0, "have the kernel time programs");
	measure(true, rounds);
	return 0;
}
