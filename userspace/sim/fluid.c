// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rates hold from one change to the next. A change is a QP that starts, finishes or is stopped, or
 * a fault. All the changes of one instant are settled together, by one event.
 */
#include "sim/fluid.h"

#include <math.h>

#include "base/datagram.h"
#include "model/roce.h"

/* A BTH and the ICRC. */
#define ROCE_HEADERS 16
/* What the kernel sets aside when it picks RoCE's MTU. */
#define ROCE_MAX_HEADERS 80
#define ROCE_MAX_PAYLOAD 4096
/* Shares that differ by less are equal. */
#define TOLERANCE 1e-9

struct fluid_link {
	double spare; /* as a share of line rate */
	double full_at; /* the share of the fastest QPs on it, if it is full; otherwise 0 */
	uint32_t nr_rising; /* QPs whose share is not fixed yet */
};

uint32_t fluid_payload(const struct fluid *fluid)
{
	uint32_t payload = ROCE_MAX_PAYLOAD;

	while (payload + ROCE_MAX_HEADERS > fluid->fabric->config.mtu)
		payload /= 2;
	return payload;
}

static size_t fluid_frame(const struct fluid *fluid)
{
	return FABRIC_ETHERNET_HEADER + ROCE_HEADERS + fluid_payload(fluid) +
	       datagram_headers(fluid->fabric->config.addresses.ipv6 ? AF_INET6 : AF_INET);
}

static bool qp_route(const struct fabric *fabric, const struct fluid_qp *qp, enum qp_side side,
		     struct way *way)
{
	const struct fluid_end *from = &qp->ends[side], *to = &qp->ends[!side];
	const struct tuple tuple = { fabric_addr(fabric, from->endpoint),
				     fabric_addr(fabric, to->endpoint),
				     from->port,
				     ROCE_UDP_PORT,
				     IPPROTO_UDP,
				     to->qpn };

	return fabric_route(fabric, fabric_host(from->endpoint), &tuple, way) &&
	       fabric_passes(fabric, way);
}

static void qp_find_way(const struct fabric *fabric, struct fluid_qp *qp)
{
	struct way back;

	qp->passes = qp_route(fabric, qp, QP_SENDER, &qp->way) &&
		     qp_route(fabric, qp, QP_RECEIVER, &back);
}

static double qp_progress(const struct fluid *fluid, const struct fluid_qp *qp)
{
	return MIN(qp->left, qp->rate * (double)(fluid->events->now_ns - fluid->changed_ns));
}

/* Books what has been sent since the last change. */
static void fluid_advance(struct fluid *fluid)
{
	if (fluid->changed_ns == fluid->events->now_ns)
		return;
	vec_for_each(each, &fluid->sending) {
		struct fluid_qp *qp = *each;
		double bytes = qp_progress(fluid, qp);

		qp->sent += bytes;
		qp->left -= bytes;
		for (uint32_t i = 0; i < qp->way.n; i++)
			fluid->fabric->links[qp->way.links[i]].bytes += bytes;
	}
	fluid->changed_ns = fluid->events->now_ns;
}

static void fluid_touch(struct fluid *fluid)
{
	fluid_advance(fluid);
	if (!fluid->stale)
		event_set(fluid->events, &fluid->change, fluid->events->now_ns);
	fluid->stale = true;
}

/* Drops the QPs that have finished, or would within a nanosecond. */
static void fluid_sweep(struct fluid *fluid)
{
	size_t kept = 0;

	vec_for_each(each, &fluid->sending) {
		struct fluid_qp *qp = *each;

		if (qp->left > qp->rate) {
			fluid->sending.at[kept++] = qp;
			continue;
		}
		qp->sent += qp->left;
		qp->completed = qp->sent;
		qp->left = qp->rate = 0;
	}
	fluid->sending.n = kept;
}

static void links_reset(struct fluid *fluid)
{
	vec_for_each(link, &fluid->used)
		fluid->fabric->links[*link].queued = false;
	fluid->used.n = 0;
	vec_for_each(each, &fluid->sending) {
		for (uint32_t i = 0; (*each)->passes && i < (*each)->way.n; i++) {
			uint32_t number = (*each)->way.links[i];
			struct fluid_link *link = &fluid->links[number];

			if (link->nr_rising++)
				continue;
			link->spare = fluid->fabric->links[number].speed;
			link->full_at = 0;
			*vec_push(&fluid->used) = number;
		}
	}
}

/* Raises the rising QPs until a link is full. Marks all that then are, and gives the share. */
static double links_fill(struct fluid *fluid)
{
	double share = INFINITY;

	vec_for_each(number, &fluid->used) {
		const struct fluid_link *link = &fluid->links[*number];

		if (link->nr_rising)
			share = MIN(share, link->spare / link->nr_rising);
	}
	vec_for_each(number, &fluid->used) {
		struct fluid_link *link = &fluid->links[*number];

		if (link->nr_rising && link->spare / link->nr_rising <= share + TOLERANCE)
			link->full_at = share;
	}
	return share;
}

/* If a link of @qp is full, it stays at @share. Its queue stands at the first such link. */
static bool qp_fix(struct fluid *fluid, struct fluid_qp *qp, double share)
{
	uint32_t hop = 0;

	while (hop < qp->way.n && !fluid->links[qp->way.links[hop]].full_at)
		hop++;
	if (hop == qp->way.n)
		return false;
	/* A NIC keeps its own backlog in memory, where no other packet waits behind it. */
	if (hop)
		fluid->fabric->links[qp->way.links[hop]].queued = true;
	qp->share = share;
	for (uint32_t i = 0; i < qp->way.n; i++) {
		fluid->links[qp->way.links[i]].spare -= share;
		fluid->links[qp->way.links[i]].nr_rising--;
	}
	return true;
}

static void fluid_divide(struct fluid *fluid)
{
	VEC(struct fluid_qp *) rising = {};

	links_reset(fluid);
	vec_for_each(each, &fluid->sending) {
		(*each)->share = 0;
		if ((*each)->passes)
			*vec_push(&rising) = *each;
	}
	fluid->nr_stalled = fluid->sending.n - rising.n;
	while (rising.n) {
		double share = links_fill(fluid);
		size_t kept = 0;

		vec_for_each(each, &rising)
			if (!qp_fix(fluid, *each, share))
				rising.at[kept++] = *each;
		rising.n = kept;
	}
	vec_free(&rising);
}

/* Under go-back-N, each loss wastes all that is sent in one round trip. */
static double qp_useful_part(const struct fluid *fluid, const struct fluid_qp *qp, size_t frame)
{
	const struct fabric *fabric = fluid->fabric;
	double arrives = 1, in_flight;

	for (uint32_t i = 0; i < qp->way.n; i++)
		arrives *= 1 - fabric->links[qp->way.links[i]].loss;
	if (arrives == 1)
		return 1;
	in_flight = 2 * fabric_delay_ns(fabric, &qp->way, frame) * qp->share *
		    fabric_line_rate(fabric) / (double)frame;
	return arrives / (arrives + (1 - arrives) * MAX(in_flight, 1));
}

static void fluid_changed(struct event *event)
{
	struct fluid *fluid = container_of(event, struct fluid, change);
	size_t frame = fluid_frame(fluid);
	double full = fabric_line_rate(fluid->fabric) * fluid_payload(fluid) / (double)frame;
	double soonest = INFINITY;

	fluid_advance(fluid);
	fluid_sweep(fluid);
	fluid_divide(fluid);
	fluid->stale = false;
	vec_for_each(each, &fluid->sending) {
		struct fluid_qp *qp = *each;

		qp->rate = qp->passes ? full * qp->share * qp_useful_part(fluid, qp, frame) : 0;
		if (qp->rate > 0)
			soonest = MIN(soonest, qp->left / qp->rate);
	}
	if (soonest < (double)INT64_MAX)
		event_set(fluid->events, event, fluid->events->now_ns + (uint64_t)ceil(soonest));
	else
		event_cancel(fluid->events, event);
}

void fluid_init(struct fluid *fluid, struct fabric *fabric, struct events *events)
{
	*fluid = (struct fluid){
		.fabric = fabric,
		.events = events,
		.links = xcalloc(fabric->topo->nr_links, sizeof(*fluid->links)),
		.change.fire = fluid_changed,
	};
}

void fluid_free(struct fluid *fluid)
{
	event_cancel(fluid->events, &fluid->change);
	vec_free(&fluid->sending);
	vec_free(&fluid->used);
	free(fluid->links);
}

static void fluid_remove(struct fluid *fluid, const struct fluid_qp *qp)
{
	for (size_t i = fluid->sending.n; i--;) {
		if (fluid->sending.at[i] == qp) {
			fluid->sending.at[i] = fluid->sending.at[--fluid->sending.n];
			return;
		}
	}
}

/* A QP that has just finished stays listed, with its rate, until the next sweep. */
static bool qp_is_listed(const struct fluid_qp *qp)
{
	return qp->left > 0 || qp->rate > 0;
}

void fluid_send(struct fluid *fluid, struct fluid_qp *qp, double bytes)
{
	fluid_touch(fluid);
	if (!qp_is_listed(qp)) {
		qp_find_way(fluid->fabric, qp);
		*vec_push(&fluid->sending) = qp;
	}
	qp->left += bytes;
}

void fluid_stop(struct fluid *fluid, struct fluid_qp *qp)
{
	if (!qp_is_listed(qp))
		return;
	fluid_touch(fluid);
	fluid_remove(fluid, qp);
	qp->left = qp->rate = 0;
}

void fluid_reroute(struct fluid *fluid)
{
	fluid_touch(fluid);
	vec_for_each(each, &fluid->sending)
		qp_find_way(fluid->fabric, *each);
}

void fluid_settle(struct fluid *fluid)
{
	fluid_advance(fluid);
	if (fluid->stale)
		fluid_changed(&fluid->change);
}

double fluid_sent(const struct fluid *fluid, const struct fluid_qp *qp)
{
	return qp->sent + qp_progress(fluid, qp);
}

double fluid_share(struct fluid *fluid, const struct fluid_qp *qp)
{
	fluid_settle(fluid);
	return qp->rate / fabric_line_rate(fluid->fabric);
}
