/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_PROBE_SOCKET_H
#define ROCEMP_LINUX_PROBE_SOCKET_H

#include "bpf/reflect_abi.h"
#include "base/datagram.h"
#include "base/error.h"
#include "model/nic.h"

#define PROBE_BATCH 16

/*
 * Probes from one address of a NIC. The kernel stamps what leaves and what arrives, so nothing
 * need wake up for either. Times are CLOCK_MONOTONIC.
 */
struct probe_socket {
	struct addr local; /* none while closed */
	int raw, udp;
};

struct probe_stamp {
	struct addr peer;
	uint32_t seq;
	uint64_t left_ns;
};

struct probe_heard {
	struct addr peer;
	uint64_t heard_ns;
	size_t len; /* may be more than @data holds */
	uint8_t data[sizeof(struct probe_message)];
};

int probe_socket_open(struct probe_socket *sock, const struct nic *nic, const struct addr *local,
		      struct error *err);
void probe_socket_close(struct probe_socket *sock);

/* The length of a probe from its IP header on. A large one is as long as RoCE's longest packet. */
uint32_t probe_length(int family, unsigned int mtu, bool large);
bool probe_socket_send(const struct probe_socket *sock, const struct datagram_header *header,
		       uint32_t seq, uint32_t ask, uint64_t pass, uint32_t length);

/* Both give how many they read, without waiting. */
int probe_socket_stamps(const struct probe_socket *sock, struct probe_stamp out[PROBE_BATCH]);
int probe_socket_replies(const struct probe_socket *sock, struct probe_heard out[PROBE_BATCH]);

#endif
