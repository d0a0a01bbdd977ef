/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_TRACE_ANSWER_H
#define ROCEMP_LINUX_TRACE_ANSWER_H

#include "linux/trace_socket.h"

/* Tells a host that traces us by which member of our bond each probe arrived. */
struct trace_answer {
	const struct nic *nic;
	struct trace_socket *sock; /* replies leave through it */
	sd_event_source *source; /* NULL while closed */
	uint64_t due; /* when its budget of replies will be whole again */
};

/* Does nothing unless the NIC is a bond whose RoCE packets the kernel sees. */
int trace_answer_open(struct trace_answer *answer, const struct nic *nic, struct trace_socket *sock,
		      sd_event *loop, struct error *err);
void trace_answer_close(struct trace_answer *answer);

#endif
