// SPDX-License-Identifier: GPL-2.0-only
/* Stands in for the NICs, and for every socket that would reach a network. */
#include <assert.h>
#include <errno.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/datagram.h"
#include "linux/sock.h"
#include "linux/nic.h"
#include "selftests/fuzz/stage.h"

/* No real device has these. */
#define FIRST_IFINDEX 0x7fff0000
#define MAX_SENT 64
#define EXCHANGE_SOCKET "exchange"

WRAP(nic_discover);
WRAP(nic_check_subnet);
WRAP(reflector_open);
WRAP(sock_open);
WRAP(sock_connect_as_root);
WRAP(sock_port_is_open_to_all);
WRAP(socket);
WRAP(getpeername);
WRAP(sendto);
WRAP(recvfrom);
WRAP(recvmmsg);

struct wire {
	int near, far;
	int family, type, protocol;
	bool taken;
};

static struct {
	VEC(struct wire) wires;
	VEC(struct sent) sent;
	unsigned int nr_listeners;
	struct addr from; /* of the last packet delivered */
} network;

int __wrap_nic_discover(struct nic *nic, const char *name, struct error *err)
{
	bool second = !strcmp(name, "nic1");

	*nic = (struct nic){ .ifindex = FIRST_IFINDEX + second, .mtu = 4200, .up = true };
	snprintf(nic->name, sizeof(nic->name), "%s", name);
	addr_parse(&nic->addr4, second ? "10.1.0.2" : "10.0.0.2");
	if (!second)
		addr_parse(&nic->addr6, "fd00::2");
	return 0;
}

int __wrap_nic_check_subnet(const struct nic *nic, struct error *err)
{
	return 0;
}

struct reflector *__wrap_reflector_open(const struct nic *nic, const struct key *key,
					struct error *err)
{
	error_set(err, "there is no device");
	return NULL;
}

int __wrap_socket(int family, int type, int protocol)
{
	if (family == AF_UNIX || family == AF_NETLINK)
		return __real_socket(family, type, protocol);
	errno = EAFNOSUPPORT;
	return -1;
}

static int network_listen(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), ret;
	struct sockaddr_un sa = { .sun_family = AF_UNIX };

	snprintf(sa.sun_path, sizeof(sa.sun_path), "%s/" EXCHANGE_SOCKET "%u", stage_dir,
		 network.nr_listeners++);
	ret = bind(fd, (struct sockaddr *)&sa, sizeof(sa));
	assert(!ret);
	return fd;
}

int __wrap_sock_open(int type, int protocol, unsigned int ifindex, const struct addr *local,
		     uint16_t port)
{
	int kind = type == SOCK_STREAM ? SOCK_STREAM : SOCK_DGRAM, ends[2];

	if (type == SOCK_STREAM && port)
		return network_listen();
	if (socketpair(AF_UNIX, kind | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
		return -1;
	*vec_push(&network.wires) =
		(struct wire){ ends[0], ends[1], addr_family(local), type, protocol };
	return ends[0];
}

int __wrap_sock_connect_as_root(unsigned int ifindex, const struct addr *local,
				const struct addr *remote, uint16_t port)
{
	return __wrap_sock_open(SOCK_STREAM, 0, ifindex, local, 0);
}

bool __wrap_sock_port_is_open_to_all(uint16_t port)
{
	return false;
}

static void network_name(const struct addr *addr, uint16_t port, void *name, socklen_t *len)
{
	union sockaddr_any sa;

	*len = addr_to_sockaddr(addr, port, &sa);
	memcpy(name, &sa, *len);
}

int __wrap_getpeername(int fd, struct sockaddr *sa, socklen_t *len)
{
	struct addr caller;

	addr_parse(&caller, "10.0.2.2");
	network_name(&caller, SOCK_ROOT_PORT_MIN, sa, len);
	return 0;
}

/* The latest wire with that number is the one that is still open. */
static int network_far(int near)
{
	int far = -1;

	vec_for_each(wire, &network.wires)
		far = wire->near == near ? wire->far : far;
	return far;
}

ssize_t __wrap_sendto(int fd, const void *data, size_t len, int flags, const struct sockaddr *sa,
		      socklen_t sa_len)
{
	struct sent *sent;

	if (!sa || (sa->sa_family != AF_INET && sa->sa_family != AF_INET6))
		return __real_sendto(fd, data, len, flags, sa, sa_len);
	if (network.sent.n < MAX_SENT) {
		sent = vec_push(&network.sent);
		*sent = (struct sent){ network_far(fd), addr_from_sockaddr(sa),
				       MIN(len, SENT_MAX) };
		memcpy(sent->bytes, data, sent->len);
	}
	return (ssize_t)len;
}

ssize_t __wrap_recvfrom(int fd, void *data, size_t len, int flags, struct sockaddr *sa,
			socklen_t *sa_len)
{
	if (sa)
		network_name(&network.from, 0, sa, sa_len);
	return recv(fd, data, len, flags);
}

int __wrap_recvmmsg(int fd, struct mmsghdr *list, unsigned int n, int flags, struct timespec *wait)
{
	int count = __real_recvmmsg(fd, list, n, flags & ~MSG_ERRQUEUE, wait);

	for (int i = 0; i < count; i++)
		network_name(&network.from, 0, list[i].msg_hdr.msg_name,
			     &list[i].msg_hdr.msg_namelen);
	return count;
}

void network_reset(void)
{
	vec_for_each(wire, &network.wires)
		if (!wire->taken)
			close(wire->far);
	vec_free(&network.wires);
	vec_free(&network.sent);
	network = (typeof(network)){};
}

int network_call(void)
{
	return stage_dial(SOCK_STREAM, EXCHANGE_SOCKET "0");
}

int network_answer(void)
{
	vec_for_each(wire, &network.wires) {
		if (wire->type == SOCK_STREAM && !wire->taken) {
			wire->taken = true;
			return wire->far;
		}
	}
	return -1;
}

int network_inlet(int family, bool icmp)
{
	vec_for_each(wire, &network.wires)
		if (wire->family == family && wire->type == (icmp ? SOCK_RAW : SOCK_DGRAM) &&
		    wire->protocol != IPPROTO_RAW)
			return wire->far;
	abort();
}

bool network_take(struct sent *sent, bool probe)
{
	vec_for_each(first, &network.sent) {
		const uint8_t *payload = first->bytes + datagram_headers(addr_family(&first->to));

		if (probe != !memcmp(payload, &(uint32_t){ htonl(PROBE_MAGIC) }, sizeof(uint32_t)))
			continue;
		*sent = *first;
		memmove(first, first + 1,
			(network.sent.at + --network.sent.n - first) * sizeof(*first));
		return true;
	}
	return false;
}

void network_deliver(int far, const struct addr *from, const void *data, size_t len)
{
	network.from = *from;
	send(far, data, len, MSG_NOSIGNAL);
}
