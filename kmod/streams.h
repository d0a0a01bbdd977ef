/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROCEMP_STREAMS_H
#define ROCEMP_STREAMS_H

#include "device.h"

#ifdef CONFIG_ROCEMP_ORDER

#include "hold.h"
#include "reorder.h"

/* What holding and reordering keep for one QP. */
struct rocemp_streams {
	struct sock *sk; /* the QP's own; set once, with a reference */
	struct rocemp_hold hold[ROCEMP_NR_STREAMS];
	struct rocemp_reorder reorder[ROCEMP_NR_STREAMS];
};

/* @streams must be zeroed. @first_psn is that of the peer's first request. */
void rocemp_streams_init(struct rocemp_streams *streams, struct rocemp_dev *dev, u16 mtu,
			 u32 first_psn);
/* Sleeps. No packet may be able to find the QP. */
void rocemp_streams_destroy(struct rocemp_streams *streams);
/* Releases the packets that the device no longer lets the QP buffer. */
void rocemp_streams_settle(struct rocemp_streams *streams);
/* Returns whether either of the QP's incoming streams was being sprayed when last seen. */
bool rocemp_streams_sprayed(struct rocemp_streams *streams);
/* Makes held packets leave as @sk's. Call it under RCU. */
void rocemp_streams_note_socket(struct rocemp_streams *streams, struct sock *sk);

/*
 * These need bottom halves off. They return as rocemp_hold_submit() and rocemp_reorder_receive().
 */
int rocemp_streams_send(struct rocemp_streams *streams, const struct rocemp_packet *packet,
			const struct rocemp_hold_request *request, struct sk_buff *skb);
bool rocemp_streams_receive(struct rocemp_streams *streams, const struct rocemp_packet *packet,
			    struct sk_buff *skb, rocemp_deliver_fn *deliver);

#else

struct rocemp_streams {
};

static inline void rocemp_streams_init(struct rocemp_streams *streams, struct rocemp_dev *dev,
				       u16 mtu, u32 first_psn)
{
}

static inline void rocemp_streams_destroy(struct rocemp_streams *streams)
{
}

#endif

#endif
