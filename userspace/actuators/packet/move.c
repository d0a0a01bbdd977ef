// SPDX-License-Identifier: GPL-2.0-only
/*
 * Follows each move() to its end. BPF makes the move. Its events bring the news quickly, but may be
 * lost, so the flow's entry has the last word.
 */
#include "actuators/packet/packet.h"
#include "model/roce.h"

/* In safe gaps: time to reach a packet that draws an ACK, and then for a hold to run out. */
#define PATIENCE 4

static struct order *order_find(const struct packet *pk, const struct packet_key *key)
{
	vec_for_each(order, &pk->orders) {
		if (order->state == ORDER_OPEN && !memcmp(&order->key, key, sizeof(*key)))
			return order;
	}
	return NULL;
}

static void order_check(const struct packet *pk, struct order *order)
{
	struct packet_command stay = { .op = PACKET_MOVE, .flow = order->key };
	const struct packet_stream *stream;
	struct packet_flow flow;

	if (!packet_flow_read(pk, &order->key, &flow) || flow.want != order->to) {
		order->state = ORDER_ABANDONED;
		return;
	}
	stream = &flow.streams[flow.main];
	if (packet_flow_settled(pk, &flow)) {
		order->state = ORDER_DONE;
	} else if (packet_now() - order->since_ns >
		   PATIENCE * packet_flow_safe_gap(&flow, pk->state->drain_ns)) {
		stay.value = stream->port ?: flow.own_port;
		packet_command(pk, &stay);
		order->state = ORDER_ABANDONED;
	}
}

int packet_move_begin(struct packet *pk, const struct qp_info *qp, uint16_t port, bool now,
		      struct error *err)
{
	struct packet_command command = {
		.op = now ? PACKET_MOVE_NOW : PACKET_MOVE,
		.flow = packet_key_of(&qp->peer, qp->peer_qpn),
		.value = port,
	};
	struct order *earlier = order_find(pk, &command.flow);
	struct qp_info before;

	if (port < ROCE_PORT_MIN)
		return error_set(err, "port %u is too low; use %d to 65535", port, ROCE_PORT_MIN);
	if (!pk->state->enabled)
		return error_set(err, "steering is switched off; set \"enabled\" to 1");
	if (earlier)
		order_check(pk, earlier);
	if (!packet_flow_describe(pk, &command.flow, &before) || packet_command(pk, &command))
		return error_set(err,
				 "nothing has been sent to QP %u of %s; see 'rocemp flow show'",
				 qp->peer_qpn, addr_str(&qp->peer));
	if (earlier && earlier->state == ORDER_OPEN)
		earlier->state = ORDER_ABANDONED;
	*vec_push(&pk->orders) = (struct order){
		.key = command.flow, .from = before.port, .to = port, .since_ns = packet_now()
	};
	return 0;
}

void packet_moves_undo(const struct packet *pk)
{
	struct packet_command command = { .op = PACKET_MOVE };

	packet_map_for_each(packet_map(pk, flows), &command.flow) packet_command(pk, &command);
}

static void report(const struct packet *pk, const struct packet_key *key, struct move_report *move)
{
	if (!pk->config.move_ended)
		return;
	if (!packet_flow_describe(pk, key, &move->qp))
		move->qp = (struct qp_info){ .peer = packet_addr(key->addr), .peer_qpn = key->qpn };
	pk->config.move_ended(pk->config.context, move);
}

void packet_move_event(struct packet *pk, const struct packet_event *event)
{
	struct move_report move = { .from = event->from, .to = event->to };
	struct order *order;

	if (event->type != PACKET_ORDER_ENDED) {
		move.cause = event->type == PACKET_MOVED_BY_RULE ? MOVE_BY_RULE : MOVE_IN_GAP;
		report(pk, &event->key, &move);
		return;
	}
	/* By now the flow may have drawn another port from its spread. */
	order = order_find(pk, &event->key);
	if (order && order->to == event->to)
		order->state = ORDER_DONE;
}

void packet_moves_review(struct packet *pk)
{
	VEC(struct order) ended = {};
	size_t kept = 0;

	vec_for_each(order, &pk->orders) {
		if (order->state == ORDER_OPEN)
			order_check(pk, order);
		if (order->state == ORDER_OPEN)
			pk->orders.at[kept++] = *order;
		else
			*vec_push(&ended) = *order;
	}
	pk->orders.n = kept;
	/* Last, as the callback may ask for more moves. */
	vec_for_each(order, &ended) {
		struct move_report move = {
			.cause = MOVE_ASKED,
			.from = order->from,
			.to = order->to,
			.abandoned = order->state == ORDER_ABANDONED,
			.took_ns = packet_now() - order->since_ns,
		};

		report(pk, &order->key, &move);
	}
	vec_free(&ended);
}
