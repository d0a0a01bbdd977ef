// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sends RoCE-like probes with one TTL from consecutive source ports, and prints the address that
 * answers each, or "*". It shares no code with the agent's tracer, whose fabric it checks.
 */
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h>

#define FIRST_PORT 49152
#define MAX_PROBES 512
#define WAIT_US 200000

static struct addrinfo *resolve(const char *address, long port)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM };
	struct addrinfo *found;
	char service[24];

	snprintf(service, sizeof(service), "%ld", port);
	if (getaddrinfo(address, service, &hints, &found))
		errx(2, "'%s' is no address", address);
	return found;
}

static int probe_send(struct addrinfo *from, const struct addrinfo *to, int ttl, uint32_t qpn)
{
	int v6 = to->ai_family == AF_INET6, level = v6 ? SOL_IPV6 : SOL_IP, on = 1;
	int fd = socket(to->ai_family, SOCK_DGRAM, 0);
	const uint32_t bth[4] = { 0, htonl(qpn) };

	if (fd < 0 || bind(fd, from->ai_addr, from->ai_addrlen) ||
	    setsockopt(fd, level, v6 ? IPV6_UNICAST_HOPS : IP_TTL, &ttl, sizeof(ttl)) ||
	    setsockopt(fd, level, v6 ? IPV6_RECVERR : IP_RECVERR, &on, sizeof(on)) ||
	    sendto(fd, bth, sizeof(bth), 0, to->ai_addr, to->ai_addrlen) < 0)
		err(2, "cannot send a probe");
	freeaddrinfo(from);
	return fd;
}

static void answer_print(int fd)
{
	union {
		struct cmsghdr header;
		char bytes[256];
	} control;
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	struct sock_extended_err *error = (void *)CMSG_DATA(&control.header);
	char name[NI_MAXHOST] = "*";

	if (recvmsg(fd, &message, MSG_ERRQUEUE) >= 0)
		getnameinfo(SO_EE_OFFENDER(error), sizeof(struct sockaddr_in6), name, sizeof(name),
			    NULL, 0, NI_NUMERICHOST);
	puts(name);
}

int main(int argc, char **argv)
{
	long count = argc == 6 ? strtol(argv[4], NULL, 0) : 0;
	struct addrinfo *to;
	int fds[MAX_PROBES];

	if (count < 1 || count > MAX_PROBES)
		errx(2, "give FROM TO TTL COUNT QPN, with a count from 1 to %d", MAX_PROBES);
	to = resolve(argv[2], 4791);
	for (long i = 0; i < count; i++)
		fds[i] = probe_send(resolve(argv[1], FIRST_PORT + i), to,
				    (int)strtol(argv[3], NULL, 0), strtoul(argv[5], NULL, 0));
	freeaddrinfo(to);
	usleep(WAIT_US);
	for (long i = 0; i < count; i++)
		answer_print(fds[i]);
	return 0;
}
