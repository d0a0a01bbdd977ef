// SPDX-License-Identifier: GPL-2.0-only
#include <math.h>

#include "decide/plan.h"
#include "decide/schedule_backlog.h"
#include "base/intern.h"
#include "model/route.h"

/* Lengths pass through doubles, which hold whole numbers exactly up to here. */
#define SCHEDULE_MAX_LENGTH (1ULL << 53)

struct pair {
	uint32_t src, dst;
};

static uint64_t phase_bound(const struct backlog *backlog)
{
	double bound = 0;

	vec_for_each(end, &backlog->all_ends)
		bound = fmax(bound, cut_need(*end));
	vec_for_each(cut, &backlog->busy)
		bound = fmax(bound, cut_need(*cut));
	/* A sum of fractional speeds may come out a little low, and must not raise the bound. */
	if (backlog->topo->speeds)
		bound *= 1 - 1e-12;
	return (uint64_t)ceil(fmin(bound, SCHEDULE_MAX_LENGTH + 2));
}

static int phase_schedule(struct backlog *backlog, const struct traffic *traffic, uint32_t phase,
			  struct error *err)
{
	struct schedule *schedule = backlog->schedule;
	size_t nr_rounds = schedule->rounds.n, nr_transfers = schedule->transfers.n;
	uint64_t bound;

	backlog_load(backlog, traffic, phase, false);
	bound = phase_bound(backlog);
	schedule->lower_bound += bound;
	if (schedule->lower_bound > SCHEDULE_MAX_LENGTH)
		return error_set(err,
				 "the schedule is longer than %llu PiB at line rate; "
				 "give the sizes in a larger unit",
				 SCHEDULE_MAX_LENGTH >> 50);
	if (bound > backlog_longest_end(backlog) || !schedule_by_matching(backlog)) {
		schedule->rounds.n = nr_rounds;
		schedule->transfers.n = nr_transfers;
		backlog_load(backlog, traffic, phase, true);
		schedule_by_packing(backlog);
	}
	if (schedule->transfers.n > SCHEDULE_MAX_TRANSFERS)
		return error_set(err,
				 "the schedule passes the limit of %u transfers; "
				 "round the sizes, or schedule fewer hosts at once",
				 SCHEDULE_MAX_TRANSFERS);
	return 0;
}

/* Any plan fails on a host that is out of range or cut off, and this scheme is the cheapest. */
static int messages_check(const struct topo *topo, const struct flows *messages, struct error *err)
{
	struct plan_request request = { .topo = topo, .flows = messages, .scheme = "d-mod-k" };
	struct plan plan;

	if (messages->n > SCHEDULE_MAX_MESSAGES)
		return error_set(err, "%zu messages pass the limit of %u; schedule fewer at once",
				 messages->n, SCHEDULE_MAX_MESSAGES);
	if (plan_make(&plan, &request, err))
		return -1;
	plan_free(&plan);
	return 0;
}

int schedule_make(struct schedule *schedule, const struct topo *topo, const struct flows *messages,
		  struct error *err)
{
	struct traffic traffic;
	struct backlog backlog;
	int ret = 0;

	*schedule = (struct schedule){};
	if (messages_check(topo, messages, err))
		return -1;
	traffic_init(&traffic, topo, messages);
	backlog_init(&backlog, &traffic, schedule);
	for (uint32_t phase = 0; !ret && phase < traffic.nr_phases; phase++)
		ret = phase_schedule(&backlog, &traffic, phase, err);
	vec_for_each(round, &schedule->rounds)
		schedule->length += round->length;
	backlog_free(&backlog);
	traffic_free(&traffic);
	if (ret)
		schedule_free(schedule);
	return ret;
}

void schedule_free(struct schedule *schedule)
{
	vec_free(&schedule->transfers);
	vec_free(&schedule->rounds);
	*schedule = (struct schedule){};
}

/*
 * The i-th flow of a pair in a phase is its i-th QP. So a pair's later piece reaches a fresh QP by
 * standing after one flow, of a single byte, for each QP that is spent.
 */
static void transfer_restate(struct flows *flows, struct flow flow, uint32_t nr_spent)
{
	while (nr_spent--)
		*vec_push(flows) = (struct flow){
			.src = flow.src, .dst = flow.dst, .phase = flow.phase, .bytes = 1
		};
	*vec_push(flows) = flow;
}

int schedule_to_flows(struct flows *flows, const struct schedule *schedule, const struct topo *topo,
		      const struct flows *messages, struct error *err)
{
	uint32_t *spent = xcalloc(messages->n, sizeof(*spent)), phase = 0;
	struct intern pairs = INTERN_INIT(struct pair);

	*flows = (struct flows){};
	for (uint32_t i = 0; i < schedule->transfers.n && flows->n <= SCHEDULE_MAX_TRANSFERS; i++) {
		const struct transfer *transfer = &schedule->transfers.at[i];
		struct flow flow = messages->at[transfer->message];
		uint32_t pair = intern_add(&pairs, &(struct pair){ flow.src, flow.dst });

		phase +=
			phase + 1 < schedule->rounds.n && schedule->rounds.at[phase + 1].first == i;
		flow.phase = phase;
		flow.bytes = transfer->bytes;
		transfer_restate(flows, flow, spent[pair]);
		spent[pair] += route_count(topo, transfer->route.height) > 1;
	}
	intern_free(&pairs);
	free(spent);
	if (flows->n <= SCHEDULE_MAX_TRANSFERS)
		return 0;
	vec_free(flows);
	return error_set(err,
			 "as flows, the schedule passes the limit of %u; "
			 "round the sizes, or schedule fewer hosts at once",
			 SCHEDULE_MAX_TRANSFERS);
}
