// SPDX-License-Identifier: GPL-2.0-only
/*
 * No switch tells which of its cables to a host it chose, and the RDMA driver takes a probe to its
 * port without a word. So a packet socket overhears the probe, and answers as a closed port would.
 */
#include "linux/trace_answer.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <unistd.h>

#include "linux/loop.h"
#include "base/util.h"

#define READ_BATCH 64
#define REPLY_GAP (USEC_PER_MSEC / 4)
#define REPLY_BURST 256

static bool answer_may_reply(struct trace_answer *answer)
{
	uint64_t now = loop_now();

	answer->due = MAX(answer->due, now);
	if (answer->due - now > REPLY_BURST * REPLY_GAP)
		return false;
	answer->due += REPLY_GAP;
	return true;
}

static int answer_read(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct trace_answer *answer = context;
	const struct bond *bond = &answer->nic->bond;

	for (int i = 0; i < READ_BATCH; i++) {
		uint8_t probe[TRACE_PACKET_MAX], reply[TRACE_REPLY_MAX];
		struct sockaddr_ll from = {};
		socklen_t from_len = sizeof(from);
		ssize_t len =
			recvfrom(fd, probe, sizeof(probe), 0, (struct sockaddr *)&from, &from_len);
		struct trace_arrival arrival = { bond_member_number(bond, from.sll_ifindex),
						 bond_members_up(bond) };
		struct addr sender;

		if (len < 0)
			break;
		len = (ssize_t)trace_packet_answer(reply, &sender, &answer->sock->local, arrival,
						   probe, len);
		if (len && arrival.member && from.sll_pkttype == PACKET_HOST &&
		    answer_may_reply(answer))
			trace_socket_reply(answer->sock, &sender, reply, len);
	}
	return 0;
}

static int answer_bind(int fd, const struct nic *nic, int family)
{
	uint32_t udp = family == AF_INET ? 20 : 40, protocol = family == AF_INET ? 9 : 6;
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, protocol),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_UDP, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, udp + 8),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TRACE_OPCODE << 24, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, TRACE_PACKET_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };
	struct sockaddr_ll sa = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(family == AF_INET ? ETH_P_IP : ETH_P_IPV6),
		.sll_ifindex = (int)nic->ifindex,
	};

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) ||
	       setsockopt(fd, SOL_PACKET, PACKET_ORIGDEV, &(int){ 1 }, sizeof(int)) ||
	       bind(fd, (struct sockaddr *)&sa, sizeof(sa));
}

int trace_answer_open(struct trace_answer *answer, const struct nic *nic, struct trace_socket *sock,
		      sd_event *loop, struct error *err)
{
	int fd;

	*answer = (struct trace_answer){ .nic = nic, .sock = sock };
	if (nic->bond.nr_members < 2 || nic->bond.choice == BOND_TOO_WIDE || nic->offloaded)
		return 0;
	fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && !answer_bind(fd, nic, addr_family(&sock->local))) {
		answer->source = loop_watch(loop, fd, answer_read, answer);
		return 0;
	}
	error_set(err, "cannot watch the members of %s: %s; it needs packet sockets", nic->name,
		  strerror(errno));
	if (fd >= 0)
		close(fd);
	return -1;
}

void trace_answer_close(struct trace_answer *answer)
{
	answer->source = sd_event_source_disable_unref(answer->source);
}
