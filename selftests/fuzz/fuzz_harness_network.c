// SPDX-License-Identifier: GPL-2.0-only
/* Stands in for the NICs, and for every socket that would reach a network. */
#include <assert.h>
#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/datagram.h"
#include "linux/sock.h"
#include "linux/nic.h"
#include "model/roce.h"
#include "selftests/fuzz/fuzz_harness.h"
#include "sim/fabric.h"

/* No real device has these. */
#define FIRST_IFINDEX 0x7fff0000
#define MAX_SENT 64
#define TREE "leaf-spine(128,2,2)"
#define EXCHANGE_SOCKET "exchange"

WRAP(nic_discover_in);
WRAP(sock_open);
WRAP(sock_connect_as_root);
WRAP(sock_port_is_open_to_all);
WRAP(socket);
WRAP(getpeername);
WRAP(sendto);
WRAP(recvmmsg);

struct trace_socket {
	struct trace_config config;
	bool open;
};

struct wire {
	int near, far;
	int family, type;
	bool taken;
};

static struct {
	VEC(struct wire) wires;
	VEC(struct sent) sent;
	VEC(void *) owned; /* freed once the agent has stopped */
	unsigned int nr_listeners;
	struct addr from; /* of the last packet delivered */
} network;

int __wrap_nic_discover_in(struct nic *nic, const struct netns *netns, const char *name,
			   struct error *err)
{
	bool second = !strcmp(name, "nic1");

	*nic = (struct nic){ .ifindex = FIRST_IFINDEX + second, .mtu = 4200, .up = true };
	snprintf(nic->name, sizeof(nic->name), "%s", name);
	addr_parse(&nic->addr4, second ? "10.1.0.2" : "10.0.0.2");
	if (!second)
		addr_parse(&nic->addr6, "fd00::2");
	return 0;
}

static int network_check_subnet(struct io *io, const struct nic *nic, struct error *err)
{
	return 0;
}

static struct reflector *network_reflector_open(struct io *io, const struct nic *nic,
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

	snprintf(sa.sun_path, sizeof(sa.sun_path), "%s/" EXCHANGE_SOCKET "%u", harness_dir,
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
		(struct wire){ ends[0], ends[1], addr_family(local), .type = type };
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
		*sent = (struct sent){ network_far(fd), NULL, addr_from_sockaddr(sa),
				       .len = MIN(len, SENT_MAX) };
		memcpy(sent->bytes, data, sent->len);
	}
	return (ssize_t)len;
}

static struct trace_socket *network_trace_open(struct io *io, const struct trace_config *config,
					       struct error *err)
{
	struct trace_socket *sock = *vec_push(&network.owned) = xcalloc(1, sizeof(*sock));

	*sock = (struct trace_socket){ *config, true };
	return sock;
}

static void network_trace_close(struct trace_socket *sock)
{
	if (sock)
		sock->open = false;
}

static int network_trace_send(struct trace_socket *sock, const struct trace_packet *packet)
{
	struct sent sent = { .sock = sock, .to = packet->dst };

	sent.len = trace_packet_build(sent.bytes, packet);
	if (network.sent.n < MAX_SENT)
		*vec_push(&network.sent) = sent;
	return 0;
}

/* No input can forge a proof of the key, so with one, no reply may reach the engine. */
static void network_keyed_call_ended(void *context, json_t *result, int error)
{
	const struct call_config *config = context;

	assert(error);
	config->ended(config->context, result, error);
}

static struct call *network_call_open(struct io *io, const struct call_config *config,
				      json_t *request, int *error)
{
	struct call_config checked = *config;

	if (linux_of(io)->key.present) {
		checked.ended = network_keyed_call_ended;
		checked.context = memcpy(xcalloc(1, sizeof(*config)), config, sizeof(*config));
		*vec_push(&network.owned) = checked.context;
	}
	return linux_call_open(io, &checked, request, error);
}

static struct dns *network_dns_open(struct io *io, dns_heard_t *heard, void *context)
{
	return NULL;
}

void network_override(struct io_ops *ops)
{
	ops->dns_open = network_dns_open;
	ops->trace_open = network_trace_open;
	ops->trace_close = network_trace_close;
	ops->trace_send = network_trace_send;
	ops->call_open = network_call_open;
	ops->reflector_open = network_reflector_open;
	ops->nic_check_subnet = network_check_subnet;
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
	vec_for_each(memory, &network.owned)
		free(*memory);
	vec_free(&network.owned);
	vec_free(&network.wires);
	vec_free(&network.sent);
	network = (typeof(network)){};
}

int network_call(void)
{
	return harness_dial(SOCK_STREAM, EXCHANGE_SOCKET "0");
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

int network_inlet(int family)
{
	vec_for_each(wire, &network.wires)
		if (wire->family == family && wire->type == SOCK_DGRAM)
			return wire->far;
	abort();
}

bool network_take(struct sent *sent, bool probe)
{
	vec_for_each(first, &network.sent) {
		if (probe != !first->sock)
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

/* Every rail and family has the same tree of the simulator's, in which host N is endpoint N. */
static struct icmp_error network_trace(const struct addr *peer, uint16_t port, uint8_t ttl)
{
	static struct fabric fabric;
	static struct topo topo;
	struct icmp_error error;
	struct tuple tuple;

	if (!fabric.topo) {
		topo_parse(&topo, TREE, &(struct error){});
		fabric_init(&fabric,
			    &(struct fabric_config){ &topo, .mbit = FABRIC_MAX_MBIT,
						     .addresses.loopbacks = ADDRESS_LOOPBACK });
	}
	tuple = (struct tuple){ fabric_addr(&fabric, 0), fabric_addr(&fabric, peer->bytes[14] ?: 1),
				port, ROCE_UDP_PORT, .protocol = IPPROTO_UDP };
	if (!fabric_trace(&fabric, 0, &tuple, ttl ?: 1, true, 0, &error))
		abort();
	memcpy(error.from.bytes, peer->bytes, error.arrived ? 16 : 12);
	return error;
}

/* As a raw socket gives it: behind an IP header for IPv4 only. */
struct answer network_icmp(struct sent sent)
{
	bool v4 = addr_family(&sent.to) == AF_INET;
	uint8_t *ttl = sent.bytes +
		       (v4 ? offsetof(struct iphdr, ttl) : offsetof(struct ip6_hdr, ip6_hlim));
	const uint8_t *udp =
		sent.bytes + datagram_headers(addr_family(&sent.to)) - DATAGRAM_UDP_HEADER;
	struct icmp_error error = network_trace(&sent.to, udp[0] << 8 | udp[1], *ttl);
	struct answer answer = { .bytes = { v4 ? 0x45 : 0 } };
	uint8_t *icmp = answer.bytes + (v4 ? sizeof(struct iphdr) : 0);

	answer.from = error.from;
	*ttl = error.ttl;
	icmp[0] = v4 ? ICMP_TIME_EXCEEDED : ICMP6_TIME_EXCEEDED;
	if (error.arrived) {
		icmp[0] = v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH;
		icmp[1] = v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT;
	}
	answer.len = (uint8_t *)mempcpy(icmp + sizeof(struct icmphdr), sent.bytes, sent.len) -
		     answer.bytes;
	return answer;
}

void network_deliver_icmp(const struct sent *sent, const struct addr *from, const void *data,
			  size_t len)
{
	struct trace_reply reply;

	if (trace_packet_parse(&reply, addr_family(&sent->to), data, len) && sent->sock->open)
		sent->sock->config.heard(sent->sock->config.context, &reply, from);
}
