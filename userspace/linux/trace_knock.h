/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_LINUX_TRACE_KNOCK_H
#define ROCEMP_LINUX_TRACE_KNOCK_H

#include <systemd/sd-event.h>

#include "model/nic.h"

/* Finds the distance to a peer whose ICMP errors do not get back. */
struct knock {
	/* The caller sets these. */
	const struct nic *nic;
	struct addr peer;
	uint16_t port; /* nothing should listen on it */
	void (*found)(void *context, const struct addr *peer, uint32_t nr_hops);
	void *context;

	sd_event_source *timer; /* NULL unless it is running */
	sd_event_source *socket;
	uint8_t ttl; /* 0 until the peer has answered at all */
	uint32_t nr_tries; /* at that TTL */
};

/* It stops by itself before it calls @found, or if it gets no answer. */
void knock_start(struct knock *knock, sd_event *loop);
void knock_stop(struct knock *knock);

static inline bool knock_is_running(const struct knock *knock)
{
	return knock->timer;
}

/* Whether it is running, and the peer has answered. */
static inline bool knock_is_answered(const struct knock *knock)
{
	return knock->timer && knock->ttl;
}

#endif
