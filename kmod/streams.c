// SPDX-License-Identifier: GPL-2.0-only
/* Gives each stream of a QP its hold and its reorder queue, and hands packets to them. */
#include <net/sock.h>

#include "streams.h"

void rocemp_streams_note_socket(struct rocemp_streams *streams, struct sock *sk)
{
	if (READ_ONCE(streams->sk))
		return;
	sock_hold(sk);
	if (cmpxchg(&streams->sk, NULL, sk))
		sock_put(sk);
}

/*
 * A socket keeps to one of the NIC's transmit queues. Without it, a packet would take a queue by
 * its hash or its CPU, and the QP's next packets could overtake it there.
 */
static void rocemp_streams_restore_socket(const struct rocemp_streams *streams, struct sk_buff *skb)
{
	struct sock *sk = READ_ONCE(streams->sk);

	if (!sk || skb->sk)
		return;
	sock_hold(sk);
	skb->sk = sk;
	skb->destructor = sock_efree;
}

int rocemp_streams_send(struct rocemp_streams *streams, const struct rocemp_packet *packet,
			const struct rocemp_hold_request *request, struct sk_buff *skb)
{
	rocemp_streams_restore_socket(streams, skb);
	return rocemp_hold_submit(&streams->hold[packet->stream], packet, request, skb);
}

bool rocemp_streams_receive(struct rocemp_streams *streams, const struct rocemp_packet *packet,
			    struct sk_buff *skb, rocemp_deliver_fn *deliver)
{
	if (packet->stream == ROCEMP_RESPONSES && !packet->nak)
		rocemp_hold_acknowledge(&streams->hold[ROCEMP_REQUESTS], packet->psn);
	return rocemp_reorder_receive(&streams->reorder[packet->stream], packet, skb, deliver);
}

void rocemp_streams_settle(struct rocemp_streams *streams)
{
	enum rocemp_stream stream;

	for (stream = 0; stream < ROCEMP_NR_STREAMS; stream++) {
		rocemp_hold_settle(&streams->hold[stream]);
		rocemp_reorder_settle(&streams->reorder[stream]);
	}
}

bool rocemp_streams_sprayed(struct rocemp_streams *streams)
{
	return rocemp_reorder_sprayed(&streams->reorder[ROCEMP_REQUESTS]) ||
	       rocemp_reorder_sprayed(&streams->reorder[ROCEMP_RESPONSES]);
}

void rocemp_streams_init(struct rocemp_streams *streams, struct rocemp_dev *dev, u16 mtu,
			 u32 first_psn)
{
	enum rocemp_stream stream;

	for (stream = 0; stream < ROCEMP_NR_STREAMS; stream++) {
		rocemp_hold_init(&streams->hold[stream], dev);
		rocemp_reorder_init(&streams->reorder[stream], dev, stream, mtu, first_psn);
	}
}

void rocemp_streams_destroy(struct rocemp_streams *streams)
{
	enum rocemp_stream stream;

	for (stream = 0; stream < ROCEMP_NR_STREAMS; stream++) {
		rocemp_hold_destroy(&streams->hold[stream]);
		rocemp_reorder_destroy(&streams->reorder[stream]);
	}
	if (streams->sk)
		sock_put(streams->sk);
}
