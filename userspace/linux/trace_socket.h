/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_TRACE_SOCKET_H
#define ROCEMP_LINUX_TRACE_SOCKET_H

#include <systemd/sd-event.h>

#include "base/error.h"
#include "model/nic.h"
#include "formats/trace_packet.h"

/* From the UDP header on, which tells one probe from another. */
#define TRACE_TAIL 24

/* Sends probes from one address of a NIC, and hears the ICMP errors that come back. */
struct trace_socket {
	/* The caller sets these. */
	struct addr local;
	void (*heard)(void *context, const struct trace_reply *reply, const struct addr *from);
	void *context;
	unsigned int exit_ifindex; /* probes leave through it; 0 for the NIC itself */

	int raw;
	bool reports; /* it is told where each probe went */
	uint8_t tail[TRACE_TAIL]; /* of the probe that was sent last */
	sd_event_source *icmp; /* NULL while closed */
};

int trace_socket_open(struct trace_socket *sock, const struct nic *nic, sd_event *loop,
		      struct error *err);
void trace_socket_close(struct trace_socket *sock);
/* Gives 0 or a negative errno. */
int trace_socket_send(struct trace_socket *sock, const struct trace_packet *packet);
/* The member, counted from 1, to which the bond gave the probe that was sent last; or 0. */
uint8_t trace_socket_member(struct trace_socket *sock, const struct bond *bond);
void trace_socket_reply(const struct trace_socket *sock, const struct addr *to, const void *icmp,
			size_t len);

#endif
