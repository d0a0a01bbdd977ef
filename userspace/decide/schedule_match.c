// SPDX-License-Identifier: GPL-2.0-only
/*
 * Open-shop scheduling with preemption, after Gonzalez and Sahni. An end's slack is the time for
 * which it may idle without making the schedule longer. A round is a matching of senders with
 * receivers, and lasts until some end's slack runs out.
 *
 * Every round costs the application a barrier, so the matching is one that lasts long: for a goal
 * that falls only when none does. At a goal of one byte it need only hold the ends with no slack,
 * and König's theorem says that some matching does.
 */
#include "decide/plan.h"
#include "decide/schedule_backlog.h"

#define GOAL_STEPS 32 /* a goal that is missed falls by this part of itself */
#define SMALL_ROUND_PART 16 /* a small round has senders on at most this part of the hosts */
#define VISIT_DEAD_END UINT64_MAX

struct matcher {
	struct backlog *backlog;
	uint64_t horizon; /* the time still to fill */
	uint64_t goal;
	uint64_t visit;
	VEC(struct cut *) frontier;
	VEC(struct cut *) touched; /* the ends that the last matching may have marked */
};

static uint64_t end_slack(const struct matcher *m, const struct cut *end)
{
	return m->horizon - end->left;
}

static bool end_may_idle(const struct matcher *m, const struct cut *end)
{
	return end_slack(m, end) >= m->goal;
}

/* Swaps the messages along the path that the search took to @far. */
static void path_flip(struct cut *far)
{
	for (struct message *message = far->via; message; message = far->via) {
		struct cut *near = message_far_end(message, far);
		struct message *old = near->chosen;

		near->chosen = far->chosen = message;
		if (!old)
			break;
		far = message_far_end(old, near);
	}
}

/* Gives whether the search is over. */
static bool search_from(struct matcher *m, struct cut *near, bool may_evict)
{
	vec_for_each(entry, &near->queue) {
		struct message *message = *entry;
		struct cut *far = message_far_end(message, near), *rival;

		if (message->left + end_slack(m, near) < m->goal)
			break;
		if (far->visit >= m->visit || message->left + end_slack(m, far) < m->goal)
			continue;
		if (!far->is_hub && !far->visit)
			*vec_push(&m->touched) = far;
		far->visit = m->visit;
		far->via = message;
		rival = far->chosen ? message_far_end(far->chosen, far) : NULL;
		if (rival && !(may_evict && end_may_idle(m, rival))) {
			*vec_push(&m->frontier) = rival;
			continue;
		}
		if (rival)
			rival->chosen = NULL;
		path_flip(far);
		return true;
	}
	return false;
}

/*
 * Looks breadth first for an alternating path. It unmatches no end, unless one that may idle gives
 * way to one that may not. What a failed search saw is of no use to any later one.
 */
static bool end_match(struct matcher *m, struct cut *end)
{
	m->visit++;
	m->frontier.n = 0;
	*vec_push(&m->frontier) = end;
	for (size_t i = 0; i < m->frontier.n; i++)
		if (search_from(m, m->frontier.at[i], !end_may_idle(m, end)))
			return true;
	for (size_t i = 1; i < m->frontier.n; i++)
		message_far_end(m->frontier.at[i]->chosen, m->frontier.at[i])->visit =
			VISIT_DEAD_END;
	return false;
}

static int end_compare(const void *left, const void *right)
{
	const struct cut *a = *(struct cut *const *)left, *b = *(struct cut *const *)right;

	return COMPARE(b->left, a->left) ?: COMPARE(a, b);
}

/* The ends are in order of slack, so all that must be matched come before any that need not. */
static bool matching_find(struct matcher *m)
{
	vec_for_each(end, &m->touched) {
		(*end)->chosen = NULL;
		(*end)->visit = 0;
	}
	m->backlog->schedule->nr_steps += m->touched.n;
	m->touched.n = 0;
	vec_for_each(end, &m->backlog->ends)
		*vec_push(&m->touched) = *end;
	vec_for_each(end, &m->backlog->ends)
		if (!(*end)->chosen && !end_match(m, *end) && !end_may_idle(m, *end))
			return false;
	return true;
}

static uint64_t matching_lasts(const struct matcher *m)
{
	uint64_t length = m->horizon;

	vec_for_each(end, &m->backlog->ends)
		length = MIN(length,
			     end_slack(m, *end) + ((*end)->chosen ? (*end)->chosen->left : 0));
	return length;
}

static void round_choose(struct matcher *m, struct picks *picks)
{
	struct backlog *backlog = m->backlog;
	uint64_t length;

	qsort(backlog->ends.at, backlog->ends.n, sizeof(struct cut *), end_compare);
	m->horizon = backlog->ends.at[0]->left;
	m->goal = MIN(m->goal, backlog->ends.at[0]->queue.at[0]->left);
	while (!matching_find(m))
		m->goal -= DIV_ROUND_UP(m->goal, GOAL_STEPS);
	length = matching_lasts(m);
	picks->n = 0;
	vec_for_each(end, &backlog->ends) {
		struct message *message = (*end)->chosen;

		/*
		 * Each message is taken once: at its sender if that is a hub, or else at its
		 * receiver.
		 */
		if (message && *end == message->ends[!message->ends[0]->is_hub])
			*vec_push(picks) = (struct pick){ .message = message,
							  .bytes = MIN(message->left, length) };
	}
}

/* The planner goes over every link of the tree, which costs a small round more than all else. */
static bool round_route_greedily(struct backlog *backlog, struct picks *picks)
{
	struct picks routed = { .at = picks->at };
	bool fits = picks->n <= backlog->topo->nr_endpoints / SMALL_ROUND_PART;

	while (fits && routed.n < picks->n) {
		struct pick *pick = &picks->at[routed.n];

		fits = backlog_route(backlog, pick, pick->message->flow);
		if (fits) {
			routed.n++;
			fits = backlog_take(backlog, pick) && pick->rate == 1;
		}
	}
	backlog_release(backlog, &routed);
	return fits;
}

/* The planner routes any matching on a full-bisection tree, and some on others. */
static bool round_route(struct backlog *backlog, struct picks *picks)
{
	struct flows flows = {};
	struct plan_request request = { .topo = backlog->topo, .flows = &flows };
	struct error unused;
	struct plan plan;
	bool routed;

	vec_for_each(pick, picks) {
		const struct flow *flow = &backlog->flows[pick->message->flow];

		*vec_push(&flows) = (struct flow){ .src = flow->src, .dst = flow->dst, .bytes = 1 };
	}
	backlog->schedule->nr_steps += backlog->topo->nr_links;
	routed = !plan_make(&plan, &request, &unused);
	for (size_t i = 0; routed && i < picks->n; i++) {
		picks->at[i].route = plan.routes[i];
		routed = backlog_take(backlog, &picks->at[i]) && picks->at[i].rate == 1;
	}
	backlog_release(backlog, picks);
	plan_free(&plan);
	vec_free(&flows);
	return routed;
}

bool schedule_by_matching(struct backlog *backlog)
{
	struct matcher m = { .backlog = backlog, .goal = UINT64_MAX };
	struct picks picks = {};
	bool routed = true;

	while (routed && backlog_goes_on(backlog)) {
		round_choose(&m, &picks);
		routed = round_route_greedily(backlog, &picks) || round_route(backlog, &picks);
		if (routed)
			backlog_send(backlog, &picks);
	}
	vec_free(&m.touched);
	vec_free(&m.frontier);
	vec_free(&picks);
	return routed;
}
