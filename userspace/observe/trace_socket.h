/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_OBSERVE_TRACE_SOCKET_H
#define ROCEMP_OBSERVE_TRACE_SOCKET_H

#include <systemd/sd-event.h>

#include "lib/error.h"
#include "model/nic.h"
#include "observe/trace_packet.h"

/* Sends probes from one address of a NIC, and hears the ICMP errors that come back. */
struct trace_socket {
	/* The caller sets these. */
	struct addr local;
	void (*heard)(void *context, const struct trace_reply *reply, const struct addr *from);
	void *context;

	int raw;
	sd_event_source *icmp; /* NULL while closed */
};

int trace_socket_open(struct trace_socket *sock, const struct nic *nic, sd_event *loop,
		      struct error *err);
void trace_socket_close(struct trace_socket *sock);
/* Gives 0 or a negative errno. */
int trace_socket_send(struct trace_socket *sock, const struct trace_packet *packet);

#endif
