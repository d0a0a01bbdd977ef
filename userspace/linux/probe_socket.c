// SPDX-License-Identifier: GPL-2.0-only
/*
 * Probes from one address of a NIC. The kernel stamps what leaves and what arrives, so nothing
 * need wake up for either.
 */
#include <endian.h>
#include <time.h>
#include <unistd.h>
#include <linux/errqueue.h>
#include <linux/net_tstamp.h>

#include "linux/io.h"
#include "linux/sock.h"
#include "linux/sys/netns.h"
#include "linux/vlan_priority.h"

/* No probe_length() is greater. */
#define MAX_LENGTH (4096 + 80)
/* A stamp holds its whole packet until it is read. */
#define STAMP_BUFFER (1 << 20)
#define SNAP_LENGTH 128

struct probe_socket {
	int family;
	int raw, udp;
	const struct nic *nic;
	struct vlan_priority priority;
};

struct batch {
	struct mmsghdr headers[PROBE_BATCH];
	struct {
		struct iovec iov;
		union sockaddr_any from;
		uint8_t data[SNAP_LENGTH];
		_Alignas(struct cmsghdr) char control[256];
	} items[PROBE_BATCH];
	uint64_t read_ns;
	uint64_t real_ahead_ns; /* of the monotonic clock */
};

static int socket_open_stamped(const struct nic *nic, const struct addr *local, bool raw)
{
	int flags = SOF_TIMESTAMPING_SOFTWARE |
		    (raw ? SOF_TIMESTAMPING_TX_SOFTWARE : SOF_TIMESTAMPING_RX_SOFTWARE);
	int fd = raw ? sock_open(SOCK_RAW, IPPROTO_RAW, nic->ifindex, local, 0) :
		       sock_open(SOCK_DGRAM, 0, nic->ifindex, local, PROBE_REPLY_PORT);

	/* Without either, probing is only less exact, and a counter says so. */
	if (fd >= 0) {
		setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPING, &flags, sizeof(flags));
		setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ STAMP_BUFFER }, sizeof(int));
	}
	return fd;
}

struct probe_socket *linux_probe_open(struct io *io, const struct nic *nic,
				      const struct addr *local, struct error *err)
{
	NETNS_SCOPE(nic->netns);
	struct probe_socket *sock = xcalloc(1, sizeof(*sock));

	sock->nic = nic;
	sock->family = addr_family(local);
	sock->udp = socket_open_stamped(nic, local, false);
	if (sock->udp < 0) {
		error_set(err, "cannot hear probe replies at %s port %d: %m; see 'ss -ulp'",
			  addr_str(local), PROBE_REPLY_PORT);
		goto free_sock;
	}
	sock->raw = socket_open_stamped(nic, local, true);
	if (sock->raw >= 0)
		return sock;
	error_set(err, "cannot probe from %s: %m; run as root, or grant CAP_NET_RAW",
		  addr_str(local));
	close(sock->udp);
free_sock:
	free(sock);
	return NULL;
}

void linux_probe_close(struct probe_socket *sock)
{
	if (!sock)
		return;
	close(sock->raw);
	close(sock->udp);
	free(sock);
}

bool linux_probe_send(struct probe_socket *sock, const struct datagram_header *header, uint32_t seq,
		      uint32_t ask, uint64_t pass, uint32_t length)
{
	size_t headers = datagram_headers(addr_family(&header->dst));
	struct probe_message msg = {
		.magic = htonl(PROBE_MAGIC),
		.version = PROBE_VERSION,
		.type = length - headers == sizeof(msg) ? PROBE_SMALL : PROBE_LARGE,
		.seq = htonl(seq),
		.ask = htonl(ask),
		.pass = htobe64(pass),
	};
	uint8_t packet[MAX_LENGTH];
	union sockaddr_any sa;
	socklen_t sa_len = addr_to_sockaddr(&header->dst, 0, &sa);

	memset(packet, 0, length);
	memcpy(packet + headers, &msg, sizeof(msg));
	datagram_seal(packet, length, header);
	vlan_priority_set(&sock->priority, sock->raw, sock->nic, header->priority);
	return sendto(sock->raw, packet, length, MSG_DONTWAIT, &sa.sa, sa_len) >= 0;
}

static uint64_t timespec_ns(const struct timespec *time)
{
	return time->tv_sec * 1000000000ULL + time->tv_nsec;
}

static int batch_read(struct batch *batch, int fd, int flags)
{
	struct timespec real, monotonic;
	int n;

	for (int i = 0; i < PROBE_BATCH; i++) {
		batch->items[i].iov = (struct iovec){ batch->items[i].data, SNAP_LENGTH };
		batch->headers[i].msg_hdr = (struct msghdr){
			.msg_name = &batch->items[i].from,
			.msg_namelen = sizeof(batch->items[i].from),
			.msg_iov = &batch->items[i].iov,
			.msg_iovlen = 1,
			.msg_control = batch->items[i].control,
			.msg_controllen = sizeof(batch->items[i].control),
		};
	}
	n = recvmmsg(fd, batch->headers, PROBE_BATCH, flags | MSG_DONTWAIT, NULL);
	clock_gettime(CLOCK_REALTIME, &real);
	clock_gettime(CLOCK_MONOTONIC, &monotonic);
	batch->real_ahead_ns = timespec_ns(&real) - timespec_ns(&monotonic);
	batch->read_ns = timespec_ns(&monotonic);
	return MAX(n, 0);
}

/* A stamp is on the wall clock, which may have been set back since. */
static uint64_t batch_time(struct batch *batch, int i)
{
	struct msghdr *msg = &batch->headers[i].msg_hdr;
	struct scm_timestamping stamps;

	for (struct cmsghdr *cmsg = CMSG_FIRSTHDR(msg); cmsg; cmsg = CMSG_NXTHDR(msg, cmsg)) {
		if (cmsg->cmsg_level != SOL_SOCKET || cmsg->cmsg_type != SCM_TIMESTAMPING)
			continue;
		memcpy(&stamps, CMSG_DATA(cmsg), sizeof(stamps));
		return MIN(timespec_ns(&stamps.ts[0]) - batch->real_ahead_ns, batch->read_ns);
	}
	return batch->read_ns;
}

/* The kernel gives back the frame as it left, behind link-layer headers of any length. */
static void stamp_parse(struct probe_stamp *stamp, int family, const uint8_t *frame, size_t len)
{
	const size_t headers = datagram_headers(family), addr_len = family == AF_INET ? 4 : 16;
	const uint32_t magic = htonl(PROBE_MAGIC);
	struct probe_message msg;
	const uint8_t *at;

	if (len < headers + sizeof(msg))
		return;
	at = memmem(frame + headers, len - headers - sizeof(msg) + sizeof(magic), &magic,
		    sizeof(magic));
	if (!at)
		return;
	memcpy(&msg, at, sizeof(msg));
	stamp->seq = ntohl(msg.seq);
	stamp->peer = addr_from_raw(family, at - DATAGRAM_UDP_HEADER - addr_len);
}

int linux_probe_stamps(struct probe_socket *sock, struct probe_stamp out[PROBE_BATCH])
{
	struct batch batch;
	int n = batch_read(&batch, sock->raw, MSG_ERRQUEUE);

	for (int i = 0; i < n; i++) {
		out[i] = (struct probe_stamp){ .left_ns = batch_time(&batch, i) };
		stamp_parse(&out[i], sock->family, batch.items[i].data, batch.headers[i].msg_len);
	}
	return n;
}

int linux_probe_replies(struct probe_socket *sock, struct probe_heard out[PROBE_BATCH])
{
	struct batch batch;
	int n = batch_read(&batch, sock->udp, 0);

	for (int i = 0; i < n; i++) {
		out[i].peer = addr_from_sockaddr(&batch.items[i].from.sa);
		out[i].len = batch.headers[i].msg_len;
		memcpy(out[i].data, batch.items[i].data, MIN(out[i].len, sizeof(out[i].data)));
		out[i].heard_ns = batch_time(&batch, i);
	}
	return n;
}
