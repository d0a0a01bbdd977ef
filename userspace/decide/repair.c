// SPDX-License-Identifier: GPL-2.0-only
/*
 * Local search by chains of moves. A QP leaves an overloaded link for its cheapest other route; if
 * that overloads a link, another QP leaves that one, and so on. On two levels with equal flows, a
 * chain is the alternating path of edge colouring.
 */
#include "decide/repair.h"

#include <math.h>

#define CHAIN_MAX_UPHILL 8 /* moves in a row that leave the excess higher than it began */
#define CHAIN_CANDIDATES 6 /* QPs weighed for each move */
#define REPAIR_MAX_PATIENCES 8 /* ends a search that keeps on gaining a little */
#define REPAIR_BISECTIONS 6
#define HOME_BIAS 0.01 /* between equal moves, prefers a QP that has moved already */

struct move {
	struct qp *qp;
	struct route route;
};

struct snapshot {
	struct route *routes;
	struct score score;
};

/* Swaps the QP's route with the move's, so that applying a move twice undoes it. */
static double move_apply(struct layout *layout, struct move *move)
{
	struct route old = move->qp->route;
	double change = layout_remove(layout, move->qp);

	move->qp->route = move->route;
	move->route = old;
	return change + layout_add(layout, move->qp);
}

static bool qp_is_home(const struct qp *qp)
{
	return qp->home && route_equal(qp->home, &qp->route);
}

/* The best way to take one QP off @slot. None moves twice in a chain, which therefore ends. */
static struct move chain_next_move(struct layout *layout, struct slot *slot)
{
	uint32_t link = layout->hops[slot->hop].link;
	struct qp *qps[CHAIN_CANDIDATES];
	double best_cost = INFINITY;
	struct move best = {};
	unsigned int n = 0;

	for (uint32_t first = slot->hop; n < CHAIN_CANDIDATES && (!n || slot->hop != first);)
		qps[n++] = layout_next_qp(layout, slot);
	for (unsigned int i = 0, start = rng_below(&layout->rng, n); i < n; i++) {
		struct move move = { qps[(start + i) % n], qps[(start + i) % n]->route };
		double cost;

		if (move.qp->chain == layout->nr_chains || move.qp->flow->nr_choices == 1)
			continue;
		cost = layout_remove(layout, move.qp) + (qp_is_home(move.qp) ? HOME_BIAS : 0);
		cost += layout_cheapest(layout, move.qp, link, &move.route);
		layout_add(layout, move.qp);
		if (cost < best_cost) {
			best_cost = cost;
			best = move;
		}
	}
	return best;
}

/* Keeps the longest start of the chain that does no harm. Gives whether the excess fell. */
static bool chain_run(struct layout *layout, struct slot *slot)
{
	struct move uphill[CHAIN_MAX_UPHILL];
	unsigned int n = 0;
	double change = 0;

	layout->nr_chains++;
	while (slot && n < CHAIN_MAX_UPHILL) {
		struct qp *qp;

		uphill[n] = chain_next_move(layout, slot);
		qp = uphill[n].qp;
		if (!qp)
			break;
		qp->chain = layout->nr_chains;
		change += move_apply(layout, &uphill[n++]);
		if (change < -LAYOUT_EPSILON)
			return true;
		if (change < LAYOUT_EPSILON / 2)
			n = 0;
		slot = layout_qp_hot(layout, qp);
	}
	while (n)
		move_apply(layout, &uphill[--n]);
	return false;
}

/* Gives whether every link came within its limit. */
static bool repair_to_target(struct layout *layout, double target, uint64_t patience)
{
	uint64_t last_gain = layout->work, end = layout->work + REPAIR_MAX_PATIENCES * patience;
	struct slot *slot;

	layout_set_target(layout, target);
	while ((slot = layout_any_hot(layout))) {
		if (layout->work > MIN(end, last_gain + patience))
			return false;
		if (chain_run(layout, slot))
			last_gain = layout->work;
	}
	return true;
}

static void snapshot_take(struct snapshot *snapshot, const struct layout *layout)
{
	snapshot->routes =
		xreallocarray(snapshot->routes, layout->qps.n, sizeof(*snapshot->routes));
	for (size_t i = 0; i < layout->qps.n; i++)
		snapshot->routes[i] = layout->qps.at[i].route;
	snapshot->score = layout_score(layout);
}

static void snapshot_restore(const struct snapshot *snapshot, struct layout *layout)
{
	for (size_t i = 0; i < layout->qps.n; i++)
		if (!route_equal(&snapshot->routes[i], &layout->qps.at[i].route))
			move_apply(layout,
				   &(struct move){ &layout->qps.at[i], snapshot->routes[i] });
}

/* Leaves @best and the layout both at the better of the two. */
static void repair_try(struct layout *layout, struct snapshot *best, double target,
		       uint64_t patience)
{
	struct score score;

	repair_to_target(layout, target, patience);
	score = layout_score(layout);
	if (score.peak < best->score.peak ||
	    (score.peak == best->score.peak && score.excess < best->score.excess))
		snapshot_take(best, layout);
	else
		snapshot_restore(best, layout);
}

/*
 * With the levels below it fixed, one level is a two-level tree, where chains rarely go astray.
 * Free to change every level, they trade collisions between levels and end none.
 */
static void repair_levels(struct layout *layout, uint64_t patience)
{
	for (layout->focus = 1; layout->focus < layout->topo->height; layout->focus++)
		repair_to_target(layout, 0, patience);
	layout->focus = 0;
}

void repair_peak(struct layout *layout, double bound, uint64_t patience)
{
	struct snapshot best = {};
	double target = bound;
	bool integral;

	if (!layout_any_hot(layout))
		return;
	integral = layout_is_uniform(layout) && !layout->topo->speeds;
	snapshot_take(&best, layout);
	if (layout->topo->height > 2)
		repair_levels(layout, patience);
	repair_try(layout, &best, 0, patience);
	for (int i = 0; i <= REPAIR_BISECTIONS && best.score.peak > target + LAYOUT_EPSILON; i++) {
		repair_try(layout, &best, target, patience);
		if (best.score.peak > target + LAYOUT_EPSILON)
			bound = target;
		target = (bound + best.score.peak) / 2;
		if (integral)
			target = ceil(target);
	}
	free(best.routes);
}

/* Moves one QP at a time, where there is room. */
static void repair_send_home(struct layout *layout)
{
	vec_for_each(qp, &layout->qps) {
		if (!qp->home || qp_is_home(qp))
			continue;
		layout_remove(layout, qp);
		if (!layout_cost(layout, qp, qp->home))
			qp->route = *qp->home;
		layout_add(layout, qp);
	}
}

void repair_homes(struct layout *layout, uint64_t patience)
{
	struct snapshot fresh = {};

	snapshot_take(&fresh, layout);
	layout_raise_floors(layout);
	layout->target = 0;
	vec_for_each(qp, &layout->qps) {
		layout_remove(layout, qp);
		if (qp->home) {
			qp->route = *qp->home;
			layout_add(layout, qp);
		}
	}
	vec_for_each(qp, &layout->qps) {
		if (qp->home)
			continue;
		layout_cheapest(layout, qp, UINT32_MAX, &qp->route);
		layout_add(layout, qp);
	}
	if (!repair_to_target(layout, 0, patience))
		snapshot_restore(&fresh, layout);
	repair_send_home(layout);
	free(fresh.routes);
}
