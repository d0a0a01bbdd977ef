// SPDX-License-Identifier: GPL-2.0-only
/*
 * Joins a real agent to the simulator's fabric, at the far ends of veths nearN and farN. It answers
 * traces as that fabric does, answers probes, and sends each QP's packets out through nearN, with
 * their ACKs back. Rail N has the endpoints in 10.8N.0.0/13. The agent is the first of them, and
 * its peers begin under the next leaf.
 *
 * Only one QP a peer sends until SIGUSR1. It ends when it is killed.
 */
#include <err.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "bpf/reflect_abi.h"
#include "linux/sys/loop.h"
#include "base/datagram.h"
#include "linux/loop.h"
#include "base/util.h"
#include "model/roce.h"
#include "sim/fabric.h"

#define MAX_RAILS 16
#define LEAF_HOSTS 16
#define RAIL_HOSTS 2048
#define MAX_PEERS (RAIL_HOSTS - LEAF_HOSTS)
#define MAX_QPS 64
#define MAX_SPINES 64
#define SEND_GAP_US (4 * USEC_PER_SEC)
#define TICK_MS 4
#define SNAP 128
#define PAYLOAD 1024
/* By this, the socket's filter knows the packets that we made ourselves. */
#define DATA_TTL 255
#define OP_WRITE_ONLY 0x0a
#define OP_ACK 0x11
#define BTH_SIZE 12
#define ICRC_SIZE 4
/* Far enough apart for the agent to pair each QP's directions without the module. */
#define PSN_SPACING (1 << 18)

struct rail {
	unsigned int number;
	int near, far;
	int fd; /* hears what arrives at the far end */
};

static struct {
	struct rail rails[MAX_RAILS];
	uint32_t nr_rails, nr_peers, nr_qps;
	struct topo topo;
	struct fabric fabric;
	int out;
} sim;

static volatile sig_atomic_t all_send;

static uint32_t raw_ipv4(struct addr addr)
{
	uint32_t raw;

	memcpy(&raw, addr.bytes + 12, sizeof(raw));
	return raw;
}

static uint32_t address(const struct rail *rail, uint32_t host)
{
	return raw_ipv4(fabric_addr(&sim.fabric, rail->number * RAIL_HOSTS + host));
}

static uint16_t checksum(const void *data, size_t len)
{
	uint16_t words[SNAP / 2];
	uint32_t sum = 0;

	memcpy(words, data, len);
	for (size_t i = 0; i < len / 2; i++)
		sum += words[i];
	return 0xffff - sum % 0xffff;
}

/* nearN has the address that is named here, and farN has not, so its own stack takes nothing. */
static void transmit(int ifindex, struct iphdr *ip)
{
	struct sockaddr_ll to = { AF_PACKET, htons(ETH_P_IP), ifindex, .sll_halen = ETH_ALEN,
				  .sll_addr = { 2, 0, 0, 0, 0, 1 } };

	ip->check = 0;
	ip->check = checksum(ip, sizeof(*ip));
	sendto(sim.out, ip, ntohs(ip->tot_len), 0, (struct sockaddr *)&to, sizeof(to));
}

static void send_udp(int ifindex, uint32_t src, uint32_t dst, uint16_t src_port, uint16_t dst_port,
		     const void *payload, size_t len)
{
	_Alignas(struct iphdr) uint8_t packet[SNAP + PAYLOAD];
	const struct datagram_header header = { addr_from_raw(AF_INET, &src),
						addr_from_raw(AF_INET, &dst), src_port, dst_port,
						.ttl = DATA_TTL };

	memcpy(packet + datagram_headers(AF_INET), payload, len);
	datagram_seal(packet, datagram_headers(AF_INET) + len, &header);
	transmit(ifindex, (struct iphdr *)packet);
}

struct heard {
	struct iphdr ip;
	struct udphdr udp;
	uint8_t payload[SNAP];
	uint64_t arrived_ns;
};

static void send_icmp(const struct rail *rail, const struct heard *heard,
		      const struct icmp_error *error)
{
	struct {
		struct iphdr ip;
		struct icmphdr icmp;
		struct iphdr quoted_ip;
		struct udphdr quoted_udp;
	} reply = {
		{ .version = 4,
		  .ihl = sizeof(reply.ip) / 4,
		  .tot_len = htons(sizeof(reply)),
		  .ttl = PROBE_TTL,
		  .protocol = IPPROTO_ICMP,
		  .saddr = raw_ipv4(error->from),
		  .daddr = heard->ip.saddr },
		{ .type = error->arrived ? ICMP_DEST_UNREACH : ICMP_TIME_EXCEEDED,
		  .code = error->arrived ? ICMP_PORT_UNREACH : ICMP_EXC_TTL },
		heard->ip,
		heard->udp,
	};

	reply.quoted_ip.ttl = error->ttl;
	reply.icmp.checksum = checksum(&reply.icmp, sizeof(reply) - sizeof(reply.ip));
	transmit(rail->far, &reply.ip);
}

static void answer_trace(const struct rail *rail, const struct heard *heard)
{
	const struct tuple tuple = { addr_from_raw(AF_INET, &heard->ip.saddr),
				     addr_from_raw(AF_INET, &heard->ip.daddr),
				     ntohs(heard->udp.source), ntohs(heard->udp.dest),
				     .protocol = IPPROTO_UDP };
	struct icmp_error error;

	if (fabric_trace(&sim.fabric, rail->number * RAIL_HOSTS, &tuple, heard->ip.ttl, true, 0,
			 &error))
		send_icmp(rail, heard, &error);
}

/* No probe is ever lost, so all of a block up to this one have arrived. */
static void answer_probe(const struct rail *rail, const struct heard *heard)
{
	struct probe_message msg;
	int32_t behind;

	memcpy(&msg, heard->payload, sizeof(msg));
	if (msg.type != PROBE_SMALL)
		return;
	behind = (int32_t)(ntohl(msg.seq) - ntohl(msg.ask) / PROBE_BLOCK * PROBE_BLOCK);
	msg.type = PROBE_REPLY;
	msg.seen = behind < 0 ? 0 : htonl(UINT32_MAX >> (31 - MIN(behind, 31)));
	msg.first = htonl(ntohl(msg.seq) - UINT16_MAX);
	msg.arrived_ns = htobe64(heard->arrived_ns);
	send_udp(rail->far, heard->ip.daddr, heard->ip.saddr, ROCE_PORT_MIN, PROBE_REPLY_PORT, &msg,
		 sizeof(msg));
}

/* The kernel's stamps keep our own scheduling out of the delays that the agent measures. */
static bool rail_hear(const struct rail *rail)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
	struct heard heard;
	struct iovec iov = { &heard, SNAP };
	struct msghdr msg = { .msg_iov = &iov,
			      .msg_iovlen = 1,
			      .msg_control = control,
			      .msg_controllen = sizeof(control) };
	struct timespec stamp;

	if (recvmsg(rail->fd, &msg, MSG_DONTWAIT) < 0)
		return false;
	if (heard.ip.protocol != IPPROTO_UDP || !msg.msg_controllen)
		return true;
	memcpy(&stamp, CMSG_DATA((struct cmsghdr *)control), sizeof(stamp));
	heard.arrived_ns = stamp.tv_sec * NSEC_PER_SEC + stamp.tv_nsec;
	if (heard.ip.ttl == PROBE_TTL)
		answer_probe(rail, &heard);
	else
		answer_trace(rail, &heard);
	return true;
}

/* The @n'th packet of all that a rail sends. Its QPs take turns. */
static void rail_send(const struct rail *rail, uint64_t n)
{
	uint32_t peer = n % sim.nr_peers, qp = n / sim.nr_peers % sim.nr_qps;
	uint32_t psn = (qp * PSN_SPACING + n / sim.nr_peers / sim.nr_qps) & 0xffffff;
	uint32_t qpn = 16 + peer * sim.nr_qps + qp, us = address(rail, 0);
	uint32_t them = address(rail, LEAF_HOSTS + peer);
	uint32_t bth[(BTH_SIZE + PAYLOAD + ICRC_SIZE) / 4] = { htonl(OP_WRITE_ONLY << 24 | 0xffff),
							       htonl(qpn), htonl(1U << 31 | psn) };
	uint16_t port = ROCE_PORT_MIN + mix64(qpn) % ROCE_NR_PORTS;

	if (qp && !all_send)
		return;
	send_udp(rail->near, us, them, port, ROCE_UDP_PORT, bth, sizeof(bth));
	bth[0] = htonl(OP_ACK << 24 | 0xffff);
	bth[2] = htonl(psn);
	send_udp(rail->far, them, us, port, ROCE_UDP_PORT, bth, BTH_SIZE + 4 + ICRC_SIZE);
}

static int link_index(const char *end, unsigned int number)
{
	char name[IF_NAMESIZE];

	snprintf(name, sizeof(name), "%s%u", end, number);
	if (!if_nametoindex(name))
		err(1, "%s", name);
	return (int)if_nametoindex(name);
}

static void rail_open(struct rail *rail, unsigned int number)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct iphdr, ttl)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, DATA_TTL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, SNAP),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };
	struct sockaddr_ll sa = { AF_PACKET, htons(ETH_P_IP),
				  .sll_ifindex = link_index("far", number) };

	*rail = (struct rail){ number, link_index("near", number), sa.sll_ifindex,
			       socket(AF_PACKET, SOCK_DGRAM, 0) };
	if (rail->fd < 0 ||
	    setsockopt(rail->fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) ||
	    setsockopt(rail->fd, SOL_SOCKET, SO_TIMESTAMPNS, &(int){ 1 }, sizeof(int)) ||
	    setsockopt(rail->fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ 8 << 20 }, sizeof(int)) ||
	    bind(rail->fd, (struct sockaddr *)&sa, sizeof(sa)))
		err(1, "cannot listen on far%u", number);
}

static void on_signal(int number)
{
	all_send = true;
}

static uint32_t argument(const char *text, uint32_t max)
{
	unsigned long value = strtoul(text, NULL, 10);

	if (!value || value > max)
		errx(2, "'%s' is not from 1 to %u", text, max);
	return value;
}

static void fabric_open(uint32_t nr_spines)
{
	struct fabric_config config = { &sim.topo, FABRIC_DEFAULTS,
					.addresses.loopbacks = ADDRESS_LOOPBACK };
	struct error why;
	char spec[64];

	config.icmp_per_host = false;
	snprintf(spec, sizeof(spec), "leaf-spine(%u,%u,%u)", sim.nr_rails * RAIL_HOSTS / LEAF_HOSTS,
		 LEAF_HOSTS, nr_spines);
	if (topo_parse(&sim.topo, spec, &why) || fabric_check(&config, &why))
		errx(2, "%s", why.text);
	fabric_init(&sim.fabric, &config);
}

int main(int argc, char **argv)
{
	uint64_t start_us = loop_now(), sent = 0;

	if (argc != 5)
		errx(2, "usage: rocemp-sim-bridge RAILS PEERS_A_RAIL QPS_A_PEER SPINES");
	sim.nr_rails = argument(argv[1], MAX_RAILS);
	sim.nr_peers = argument(argv[2], MAX_PEERS);
	sim.nr_qps = argument(argv[3], MAX_QPS);
	fabric_open(argument(argv[4], MAX_SPINES));
	sim.out = socket(AF_PACKET, SOCK_DGRAM, 0);
	for (uint32_t i = 0; i < sim.nr_rails; i++)
		rail_open(&sim.rails[i], i);
	signal(SIGUSR1, on_signal);
	/* Waking for each packet would charge the agent for the wake-up. */
	for (;; poll(NULL, 0, TICK_MS)) {
		uint64_t due = (loop_now() - start_us) * sim.nr_peers * sim.nr_qps / SEND_GAP_US;

		for (const struct rail *rail = sim.rails; rail < sim.rails + sim.nr_rails; rail++) {
			while (rail_hear(rail))
				;
			for (uint64_t n = sent; n < due; n++)
				rail_send(rail, n);
		}
		sent = due;
	}
}
