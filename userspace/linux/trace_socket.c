// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sends probes from one address of a NIC, and hears the ICMP errors that come back.
 *
 * On a bond it also tells a host that traces us by which member each probe arrived. No switch tells
 * which of its cables to a host it chose, and the RDMA driver takes a probe to its port without a
 * word. So a packet socket overhears the probe, and answers as a closed port would.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/net_tstamp.h>
#include <unistd.h>

#include "linux/io.h"
#include "linux/sock.h"
#include "linux/sys/netns.h"
#include "linux/vlan_priority.h"

#define READ_BATCH 64
#define REPLY_GAP (USEC_PER_MSEC / 4)
#define REPLY_BURST 256
/* From the UDP header on, which tells one probe from another. */
#define TRACE_TAIL 24

struct trace_socket {
	struct trace_config config;
	int raw;
	struct vlan_priority priority;
	sd_event_source *icmp;
	bool reports; /* it is told where each probe went */
	uint8_t tail[TRACE_TAIL]; /* of the probe that was sent last */
	sd_event_source *overheard; /* NULL unless it answers */
	uint64_t answers_due; /* when its budget of answers will be whole again */
};

static int trace_socket_read(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct trace_socket *sock = context;

	/* heard() may close the socket, which disables the source. */
	sd_event_source_ref(source);
	for (int i = 0; i < READ_BATCH && sd_event_source_get_enabled(source, NULL) > 0; i++) {
		union sockaddr_any sa;
		socklen_t sa_len = sizeof(sa);
		struct trace_reply reply;
		struct addr from;
		uint8_t buf[TRACE_ERROR_MAX];
		ssize_t len = recvfrom(fd, buf, sizeof(buf), 0, &sa.sa, &sa_len);

		if (len < 0)
			break;
		from = addr_from_sockaddr(&sa.sa);
		if (trace_packet_parse(&reply, addr_family(&sock->config.local), buf, len))
			sock->config.heard(sock->config.context, &reply, &from);
	}
	sd_event_source_unref(source);
	return 0;
}

/* The kernel then hands a packet back from each device that it is queued to, a member too. */
static void socket_report_devices(int fd, int family)
{
	int flags = SOF_TIMESTAMPING_TX_SCHED | SOF_TIMESTAMPING_OPT_CMSG, on = 1;

	setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPING, &flags, sizeof(flags));
	if (family == AF_INET)
		setsockopt(fd, SOL_IP, IP_PKTINFO, &on, sizeof(on));
	else
		setsockopt(fd, SOL_IPV6, IPV6_RECVPKTINFO, &on, sizeof(on));
}

static bool answer_may_reply(struct trace_socket *sock)
{
	uint64_t now = loop_now();

	sock->answers_due = MAX(sock->answers_due, now);
	if (sock->answers_due - now > REPLY_BURST * REPLY_GAP)
		return false;
	sock->answers_due += REPLY_GAP;
	return true;
}

static int answer_read(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct trace_socket *sock = context;
	const struct bond *bond = &sock->config.nic->bond;

	for (int i = 0; i < READ_BATCH; i++) {
		uint8_t probe[TRACE_PACKET_MAX], reply[TRACE_REPLY_MAX];
		struct sockaddr_ll from = {};
		socklen_t from_len = sizeof(from);
		ssize_t len =
			recvfrom(fd, probe, sizeof(probe), 0, (struct sockaddr *)&from, &from_len);
		struct trace_arrival arrival = { bond_member_number(bond, from.sll_ifindex),
						 bond_members_up(bond) };
		union sockaddr_any to;
		struct addr sender;

		if (len < 0)
			break;
		len = (ssize_t)trace_packet_answer(reply, &sender, &sock->config.local, arrival,
						   probe, len);
		if (len && arrival.member && from.sll_pkttype == PACKET_HOST &&
		    answer_may_reply(sock))
			sendto(sd_event_source_get_io_fd(sock->icmp), reply, len, 0, &to.sa,
			       addr_to_sockaddr(&sender, 0, &to));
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

/* It answers only on a bond whose RoCE packets the kernel sees. */
static int answer_open(struct trace_socket *sock, sd_event *loop, struct error *err)
{
	const struct nic *nic = sock->config.nic;
	int fd;

	if (nic->bond.nr_members < 2 || nic->bond.choice == BOND_TOO_WIDE || nic->offloaded)
		return 0;
	fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0)
		sock->overheard = loop_watch(loop, fd, answer_read, sock);
	if (fd < 0 || answer_bind(fd, nic, addr_family(&sock->config.local)))
		return error_set(err, "cannot watch the members of %s: %s; it needs packet sockets",
				 nic->name, strerror(errno));
	return 0;
}

static int trace_socket_bind(struct trace_socket *sock, sd_event *loop, struct error *err)
{
	const struct addr *local = &sock->config.local;
	const struct nic *nic = sock->config.nic;
	int protocol = addr_family(local) == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	int icmp = sock_open(SOCK_RAW, protocol, nic->ifindex, local, 0);

	if (icmp >= 0) {
		sock->icmp = loop_watch(loop, icmp, trace_socket_read, sock);
		sock->raw = sock_open(SOCK_RAW, IPPROTO_RAW,
				      sock->config.exit_ifindex ?: nic->ifindex, local, 0);
	}
	if (sock->raw < 0)
		return error_set(err, "cannot trace from %s on %s: %s; %s", addr_str(local),
				 nic->name, strerror(errno),
				 errno == EPERM ? "run as root, or grant CAP_NET_RAW" :
						  "check the address with 'ip address show'");
	sock->reports = nic_port_picks_member(nic);
	if (sock->reports)
		socket_report_devices(sock->raw, addr_family(local));
	return answer_open(sock, loop, err);
}

struct trace_socket *linux_trace_open(struct io *io, const struct trace_config *config,
				      struct error *err)
{
	NETNS_SCOPE(config->nic->netns);
	struct trace_socket *sock = xcalloc(1, sizeof(*sock));

	*sock = (struct trace_socket){ *config, .raw = -1 };
	if (!trace_socket_bind(sock, linux_of(io)->loop, err))
		return sock;
	linux_trace_close(sock);
	return NULL;
}

void linux_trace_close(struct trace_socket *sock)
{
	if (!sock)
		return;
	if (sock->raw >= 0)
		close(sock->raw);
	sd_event_source_disable_unref(sock->icmp);
	sd_event_source_disable_unref(sock->overheard);
	free(sock);
}

static unsigned int report_ifindex(struct msghdr *msg)
{
	for (struct cmsghdr *cmsg = CMSG_FIRSTHDR(msg); cmsg; cmsg = CMSG_NXTHDR(msg, cmsg)) {
		if (cmsg->cmsg_level == SOL_IP && cmsg->cmsg_type == IP_PKTINFO)
			return ((struct in_pktinfo *)CMSG_DATA(cmsg))->ipi_ifindex;
		if (cmsg->cmsg_level == SOL_IPV6 && cmsg->cmsg_type == IPV6_PKTINFO)
			return ((struct in6_pktinfo *)CMSG_DATA(cmsg))->ipi6_ifindex;
	}
	return 0;
}

uint8_t linux_trace_member(struct trace_socket *sock, const struct bond *bond)
{
	for (uint8_t member = 0;;) {
		_Alignas(struct cmsghdr) char control[256];
		uint8_t frame[2 * TRACE_PACKET_MAX];
		struct iovec iov = { frame, sizeof(frame) };
		struct msghdr msg = { .msg_iov = &iov,
				      .msg_iovlen = 1,
				      .msg_control = control,
				      .msg_controllen = sizeof(control) };
		ssize_t len = recvmsg(sock->raw, &msg, MSG_ERRQUEUE);

		if (len < 0)
			return member;
		if (!member && memmem(frame, len, sock->tail, sizeof(sock->tail)))
			member = bond_member_number(bond, report_ifindex(&msg));
	}
}

int linux_trace_send(struct trace_socket *sock, const struct trace_packet *packet)
{
	uint8_t buf[TRACE_PACKET_MAX];
	size_t len = trace_packet_build(buf, packet);
	union sockaddr_any sa;
	socklen_t sa_len = addr_to_sockaddr(&packet->dst, 0, &sa);

	if (sock->reports)
		linux_trace_member(sock, &(struct bond){});
	memcpy(sock->tail, buf + len - sizeof(sock->tail), sizeof(sock->tail));
	vlan_priority_set(&sock->priority, sock->raw, sock->config.nic, packet->priority);
	return sendto(sock->raw, buf, len, 0, &sa.sa, sa_len) < 0 ? -errno : 0;
}
