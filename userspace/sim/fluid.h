/* SPDX-License-Identifier: GPL-2.0-only */
/* QPs' data, as fluids that share the links max-min fairly. */
#ifndef ROCEMP_SIM_FLUID_H
#define ROCEMP_SIM_FLUID_H

#include "sim/events.h"
#include "sim/fabric.h"

enum qp_side {
	QP_SENDER,
	QP_RECEIVER
};

/* One connection, which carries data one way. The receiver's port is that of its ACKs. */
struct fluid_qp {
	struct fluid_end {
		uint32_t endpoint, qpn;
		uint16_t port;
		bool steered;
	} ends[2];
	bool read; /* the receiver asks for the data, so PSNs move only as each message ends */

	/* The rest is the fluid's own. */
	struct way way;
	bool passes; /* data and ACKs both get through */
	double sent, left; /* bytes of payload, at the time of the last change */
	double completed; /* what it had sent when it last had nothing left */
	double share; /* of line rate, with headers and what is sent again */
	double rate; /* bytes of payload a nanosecond */
};

struct fluid_link;

struct fluid {
	struct fabric *fabric;
	struct events *events;
	VEC(struct fluid_qp *) sending;
	size_t nr_stalled; /* of those */
	struct fluid_link *links;
	VEC(uint32_t) used; /* links */
	uint64_t changed_ns;
	bool stale; /* the rates are yet to be worked out */
	struct event change;
};

void fluid_init(struct fluid *fluid, struct fabric *fabric, struct events *events);
void fluid_free(struct fluid *fluid);

/* The payload of a full packet. */
uint32_t fluid_payload(const struct fluid *fluid);

/* Gives @qp @bytes more to send, which may be INFINITY. */
void fluid_send(struct fluid *fluid, struct fluid_qp *qp, double bytes);
void fluid_stop(struct fluid *fluid, struct fluid_qp *qp);
/* Call it after any change to the fabric, before time moves on. */
void fluid_reroute(struct fluid *fluid);

/* Brings the rates, and the links' queues and counters, up to date. */
void fluid_settle(struct fluid *fluid);
/* The payload that has arrived so far. */
double fluid_sent(const struct fluid *fluid, const struct fluid_qp *qp);
/* Its payload's share of line rate just now. */
double fluid_share(struct fluid *fluid, const struct fluid_qp *qp);

#endif
