// SPDX-License-Identifier: GPL-2.0-only
#include "linux/trace_socket.h"

#include <errno.h>
#include <linux/net_tstamp.h>
#include <unistd.h>

#include "linux/loop.h"
#include "linux/sock.h"

#define READ_BATCH 64

static int trace_socket_read(sd_event_source *source, int fd, uint32_t events, void *context)
{
	struct trace_socket *sock = context;

	for (int i = 0; i < READ_BATCH; i++) {
		union sockaddr_any sa;
		socklen_t sa_len = sizeof(sa);
		struct trace_reply reply;
		struct addr from;
		uint8_t buf[256];
		ssize_t len = recvfrom(fd, buf, sizeof(buf), 0, &sa.sa, &sa_len);

		if (len < 0)
			break;
		from = addr_from_sockaddr(&sa.sa);
		if (trace_packet_parse(&reply, addr_family(&sock->local), buf, len))
			sock->heard(sock->context, &reply, &from);
	}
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

int trace_socket_open(struct trace_socket *sock, const struct nic *nic, sd_event *loop,
		      struct error *err)
{
	int protocol = addr_family(&sock->local) == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	int icmp = sock_open(SOCK_RAW, protocol, nic->ifindex, &sock->local, 0);

	if (icmp < 0)
		goto fail;
	sock->raw = sock_open(SOCK_RAW, IPPROTO_RAW, sock->exit_ifindex ?: nic->ifindex,
			      &sock->local, 0);
	if (sock->raw < 0)
		goto close_icmp;
	if (nic_port_picks_member(nic))
		socket_report_devices(sock->raw, addr_family(&sock->local));
	sock->reports = nic_port_picks_member(nic);
	sock->icmp = loop_watch(loop, icmp, trace_socket_read, sock);
	return 0;

close_icmp:
	close(icmp);
fail:
	return error_set(err, "cannot trace from %s on %s: %s; %s", addr_str(&sock->local),
			 nic->name, strerror(errno),
			 errno == EPERM ? "run as root, or grant CAP_NET_RAW" :
					  "check the address with 'ip address show'");
}

void trace_socket_close(struct trace_socket *sock)
{
	if (!sock->icmp)
		return;
	close(sock->raw);
	sock->icmp = sd_event_source_disable_unref(sock->icmp);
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

uint8_t trace_socket_member(struct trace_socket *sock, const struct bond *bond)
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

void trace_socket_reply(const struct trace_socket *sock, const struct addr *to, const void *icmp,
			size_t len)
{
	union sockaddr_any sa;
	socklen_t sa_len = addr_to_sockaddr(to, 0, &sa);

	sendto(sd_event_source_get_io_fd(sock->icmp), icmp, len, 0, &sa.sa, sa_len);
}

int trace_socket_send(struct trace_socket *sock, const struct trace_packet *packet)
{
	uint8_t buf[TRACE_PACKET_MAX];
	size_t len = trace_packet_build(buf, packet);
	union sockaddr_any sa;
	socklen_t sa_len = addr_to_sockaddr(&packet->dst, 0, &sa);

	if (sock->reports)
		trace_socket_member(sock, &(struct bond){});
	memcpy(sock->tail, buf + len - sizeof(sock->tail), sizeof(sock->tail));
	return sendto(sock->raw, buf, len, 0, &sa.sa, sa_len) < 0 ? -errno : 0;
}
