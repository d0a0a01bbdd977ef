// SPDX-License-Identifier: GPL-2.0-only
/* When a QP may change its port. PSNs are all that shows of its traffic. */
#include <errno.h>
#include <unistd.h>

#include "model/roce.h"
#include "preload/library.h"

#define PSN_MASK 0xffffff
/* A send PSN that is behind by less has gone back to retransmit, and not almost all the way round.
 */
#define PSN_WINDOW 0x10000
#define SAMPLE_MASK (IBV_QP_SQ_PSN | IBV_QP_RQ_PSN | IBV_QP_ACCESS_FLAGS)
/* As an exponent, about 17 s. It also stands in for longer timeouts, and for none. */
#define MAX_ACK_TIMEOUT 22
/* For a driver that leaves SQD only once it has drained. */
#define CALL_OFF_WAIT SEC

static void note_mobility(struct held *held)
{
	held->state.mobility =
		held->ready || !verbs_can_move(held->mobility) ? held->mobility : VERBS_FIXED_STATE;
}

/* A QP that is refused once is left alone for good, unless the cause was a passing one. */
static void note_refusal(struct held *held, int error)
{
	library_log("QP %u: the driver refuses to move it: %s", held->state.qpn,
		    strerrordesc_np(error) ?: "unknown error");
	if (error == EAGAIN || error == EBUSY || error == EINTR || error == ENOMEM)
		return;
	held->mobility = VERBS_FIXED_REFUSED;
	held->state.refusal = error;
	note_mobility(held);
}

static void note_state(struct held *held, enum ibv_qp_state state)
{
	bool first = state == IBV_QPS_RTS && !held->ready && !held->state.sent;
	int error = first ? driver_try(held) : 0;

	held->ready = state == IBV_QPS_RTS;
	held->paused = false;
	if (error)
		note_refusal(held, error);
	note_mobility(held);
}

void move_note(struct held *held, const struct ibv_qp_attr *attr, int mask)
{
	struct verbs_report *state = &held->state;

	if (mask & IBV_QP_AV) {
		held->av = attr->ah_attr;
		state->port = roce_label_to_port(
			held->av.grh.flow_label ?: roce_default_label(state->qpn, state->peer_qpn));
		state->steered = false;
	}
	if (mask & IBV_QP_PATH_MTU)
		state->mtu = 128 << attr->path_mtu;
	if (mask & IBV_QP_TIMEOUT)
		held->ack_timeout =
			(UINT64_C(4096) << MIN(attr->timeout ?: MAX_ACK_TIMEOUT, MAX_ACK_TIMEOUT)) /
			1000;
	if (mask & IBV_QP_SQ_PSN)
		held->sq_psn = held->sq_psn_seen = attr->sq_psn & PSN_MASK;
	if (mask & IBV_QP_RQ_PSN)
		held->rq_psn = attr->rq_psn & PSN_MASK;
	if (mask & IBV_QP_STATE)
		note_state(held, attr->qp_state);
}

static bool psn_is_behind(uint32_t psn, uint32_t other)
{
	return ((other - psn - 1) & PSN_MASK) < PSN_WINDOW;
}

static void note_progress(struct held *held, uint32_t sq_psn, uint32_t rq_psn)
{
	if (sq_psn != held->sq_psn_seen)
		held->sent_at = library_now();
	if (rq_psn != held->rq_psn)
		held->received_at = library_now();
	held->state.rewinds += psn_is_behind(sq_psn, held->sq_psn_seen);
	held->state.received += (rq_psn - held->rq_psn) & PSN_MASK;
	held->sq_psn_seen = sq_psn;
	held->rq_psn = rq_psn;
	if (psn_is_behind(sq_psn, held->sq_psn))
		return;
	held->state.sent += (sq_psn - held->sq_psn) & PSN_MASK;
	held->sq_psn = sq_psn;
}

/* Asking for the state by name would have libibverbs write it into the program's struct. */
static int move_sample(struct held *held)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = {};
	int ret = library()->query_qp(held->qp, &attr,
				      SAMPLE_MASK | (held->paused ? IBV_QP_STATE : 0), &init);

	if (ret)
		return ret;
	if (attr.qp_state == IBV_QPS_ERR || attr.qp_state == IBV_QPS_SQE)
		note_state(held, attr.qp_state);
	held->draining = attr.sq_draining;
	held->readable = attr.qp_access_flags & IBV_ACCESS_REMOTE_READ;
	note_progress(held, attr.sq_psn & PSN_MASK, attr.rq_psn & PSN_MASK);
	return 0;
}

static bool is_quiet(uint64_t changed_at, uint64_t now, uint64_t span)
{
	return !changed_at || now >= changed_at + span;
}

/*
 * A send PSN also stands still while a whole window waits in a queue. Where a drain can tell, only
 * a pause in which the QP would have sent that window again is taken to show an empty path.
 */
static bool requests_have_arrived(const struct held *held, const struct verbs_order *order,
				  uint64_t now)
{
	uint64_t timeout = held->mobility == VERBS_MOVES_DRAINED ? held->ack_timeout : 0;

	return is_quiet(held->sent_at, now, MAX(order->idle_us, timeout));
}

static void move_finish(struct held *held, const struct verbs_order *order, int error)
{
	held->state.done = order->serial;
	if (error) {
		note_refusal(held, error);
		return;
	}
	library_log("QP %u: moved from port %u to %u", held->state.qpn, held->state.port,
		    order->port);
	held->state.port = order->port;
	held->state.steered = true;
}

/* @safe: whatever it has sent has arrived, or never will. */
static void move_by_pause(struct held *held, const struct verbs_order *order, bool safe,
			  bool drain_will_do)
{
	if (!held->paused) {
		int error;

		if (!safe && !drain_will_do)
			return;
		error = driver_pause(held);
		if (error)
			move_finish(held, order, error);
		/* It may have begun to send since the last sample, so the next one decides. */
		return;
	}
	/* Only rxe takes a new address while it drains. Its drain never ends on an empty queue. */
	if (held->draining && !(safe && held->driver == DRIVER_RXE)) {
		driver_nudge(held);
		return;
	}
	if (safe || drain_will_do)
		move_finish(held, order, driver_set_port(held, order->port));
	driver_resume(held);
}

static void move_try(struct held *held, const struct verbs_order *order, uint64_t now)
{
	bool no_responses = !held->readable || is_quiet(held->received_at, now, order->idle_us);
	bool safe = order->verb == VERBS_RESCUE ||
		    (no_responses && requests_have_arrived(held, order, now));

	if (held->driver != DRIVER_MLX5)
		move_by_pause(held, order, safe,
			      no_responses && held->mobility == VERBS_MOVES_DRAINED);
	else if (safe)
		move_finish(held, order, driver_set_port(held, order->port));
}

void move_advance(struct held *held, const struct verbs_order *order)
{
	/* Taken first: the QP is known to have been quiet only until the sample. */
	uint64_t now = library_now();
	bool sampled = held->ready && !move_sample(held);

	if (move_is_due(order, &held->state)) {
		if (sampled && verbs_can_move(held->state.mobility)) {
			move_try(held, order, now);
			return;
		}
		held->state.done = order->serial;
	}
	if (held->paused)
		driver_resume(held);
}

void move_call_off(struct held *held)
{
	uint64_t deadline = library_now() + CALL_OFF_WAIT;

	while (held->paused) {
		move_advance(held, &(struct verbs_order){});
		if (!held->paused || library_now() > deadline)
			return;
		usleep(MSEC);
	}
}
