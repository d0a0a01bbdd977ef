// SPDX-License-Identifier: GPL-2.0-only
#include "observe/trace_socket.h"

#include <errno.h>
#include <unistd.h>

#include "lib/loop.h"
#include "lib/sock.h"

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

int trace_socket_open(struct trace_socket *sock, const struct nic *nic, sd_event *loop,
		      struct error *err)
{
	int protocol = addr_family(&sock->local) == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	int icmp = sock_open(SOCK_RAW, protocol, nic->ifindex, &sock->local, 0);

	if (icmp < 0)
		goto fail;
	sock->raw = sock_open(SOCK_RAW, IPPROTO_RAW, nic->ifindex, &sock->local, 0);
	if (sock->raw < 0)
		goto close_icmp;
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

int trace_socket_send(struct trace_socket *sock, const struct trace_packet *packet)
{
	uint8_t buf[TRACE_PACKET_MAX];
	size_t len = trace_packet_build(buf, packet);
	union sockaddr_any sa;
	socklen_t sa_len = addr_to_sockaddr(&packet->dst, 0, &sa);

	return sendto(sock->raw, buf, len, 0, &sa.sa, sa_len) < 0 ? -errno : 0;
}
