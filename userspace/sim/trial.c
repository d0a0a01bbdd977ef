// SPDX-License-Identifier: GPL-2.0-only
/*
 * The agents start, the jobs are added, and the clock of faults and starts begins when "job add"
 * has returned everywhere. A start connects new QPs, and repeats rounds on them until the next
 * start is due. A round is one pass over the phases, sized to take a second at line rate.
 */
#include "sim/trial.h"

#include "base/text.h"
#include "cli/fabric_page.h"
#include "sim/cost.h"
#include "sim/job.h"
#include "sim/names.h"

#define ROUND_NS NSEC_PER_SEC
/* A QP fails after seven retries of 4.3 s, which are NCCL's defaults. */
#define STALL_NS (30 * NSEC_PER_SEC)
#define MAX_PHASE_NS (200 * ROUND_NS)
#define MAX_PLAN_NS (UINT64_C(4) * 3600 * NSEC_PER_SEC)

struct run {
	struct trial *trial;
	struct trial_result *result;
	struct sim *sim;
	uint32_t nr_phases;
	uint32_t *connections; /* for each flow; the flows of one share its QPs */
	VEC(const struct flow *) openers; /* the first flow of each connection */
	VEC(struct fluid_qp *)
	qps; /* connection by connection, each busy QP before its idle ones */
	double scale; /* from a flow's bytes to what it sends in a round */
	struct switch_names names; /* for a page */
	struct error *err;
	bool failed;
};

struct fault_due {
	struct event event;
	struct run *run;
	struct fault *fault;
};

static uint32_t run_phase(const struct run *run, const struct flow *flow)
{
	return run->trial->overlap ? 0 : flow->phase;
}

static void run_find_connections(struct run *run)
{
	const struct flows *flows = &run->trial->flows;
	uint32_t *ordinals = flows_number_qps(flows);
	struct intern keys = INTERN_INIT(struct flow_qp);

	run->connections = xcalloc(flows->n, sizeof(*run->connections));
	for (size_t i = 0; i < flows->n; i++) {
		const struct flow *flow = &flows->at[i];

		run->connections[i] =
			intern_add(&keys, &(struct flow_qp){ flow->src, flow->dst, ordinals[i] });
		if (run->connections[i] == run->openers.n)
			*vec_push(&run->openers) = flow;
		run->nr_phases = MAX(run->nr_phases, run_phase(run, flow) + 1);
	}
	intern_free(&keys);
	free(ordinals);
}

/* No phase is shorter than the time in which its busiest NIC sends, or receives, its payload. */
static void run_find_scale(struct run *run)
{
	struct intern keys = INTERN_INIT(uint32_t[3]);
	double *most = xcalloc(run->nr_phases, sizeof(*most)), total = 0;
	double *sums = xcalloc(2 * run->trial->flows.n, sizeof(*sums));

	vec_for_each(flow, &run->trial->flows) {
		for (uint32_t side = 0; side < 2; side++) {
			uint32_t key[] = { run_phase(run, flow), side,
					   side ? flow->dst : flow->src };
			double *sum = &sums[intern_add(&keys, key)];

			*sum += (double)flow->bytes;
			most[*key] = MAX(most[*key], *sum);
		}
	}
	for (uint32_t phase = 0; phase < run->nr_phases; phase++)
		total += most[phase];
	run->scale = ROUND_NS * fabric_line_rate(&run->sim->fabric) / total;
	free(sums);
	intern_free(&keys);
	free(most);
}

static int host_start(const struct run *run, struct sim_host *host)
{
	const char *name;
	json_t *value;

	if (host->engine)
		return 0;
	host->config.scheme = run->trial->scheme;
	if (sim_engine_start(host, run->err))
		return -1;
	json_object_foreach(run->trial->tunables, name, value) {
		json_t *args = json_pack("{ss sO}", "name", name, "value", value);
		json_t *result = sim_command(host, "set", args, run->err);

		if (!result)
			return error_prefix(run->err, "--set: ");
		json_decref(result);
	}
	return 0;
}

static uint32_t job_rank(struct sim_job *job, struct intern *ranks, uint32_t endpoint)
{
	uint32_t rank = intern_add(ranks, &endpoint);

	if (rank == job->ranks.n)
		*vec_push(&job->ranks) = endpoint;
	return rank;
}

/* Fills in job number @n, and adds it as "job add --flows" does. */
static int job_declare(const struct run *run, struct sim_job *job, size_t n)
{
	const struct trial *trial = run->trial;
	size_t nr_flows = trial->flows.n / trial->nr_jobs;
	json_t *flows = json_array(), *fields = json_object();
	struct intern ranks = INTERN_INIT(uint32_t);

	snprintf(job->name, sizeof(job->name), "job%zu", n + 1);
	for (size_t i = n * nr_flows; i < (n + 1) * nr_flows; i++) {
		const struct flow *flow = &trial->flows.at[i];
		uint32_t src = job_rank(job, &ranks, flow->src);
		uint32_t dst = job_rank(job, &ranks, flow->dst);

		json_array_append_new(
			flows, json_pack("[iiIi]", src, dst, (json_int_t)flow->bytes, flow->phase));
	}
	if (!trial->members_only)
		json_object_set(fields, "flows", flows);
	if (trial->job_qps)
		json_set_count(fields, "qps", trial->job_qps);
	json_decref(flows);
	intern_free(&ranks);
	return sim_job_add(run->sim, job, fields, run->err);
}

static void note_add(json_t *notes, const struct sim_job *job, const json_t *text)
{
	char *line;

	if (!json_is_string(text))
		return;
	line = xasprintf("%s: %s", job->name, json_string_value(text));
	json_object_set_new(notes, line, json_true());
	free(line);
}

static int job_take_notes(const struct run *run, const struct sim_job *job)
{
	json_t *row = sim_job_show(run->sim, job, 0, run->err), *note;
	size_t i;

	if (!row)
		return -1;
	json_array_foreach(json_object_get(row, "notes"), i, note)
		note_add(run->result->notes, job, note);
	note_add(run->result->notes, job, json_object_get(row, "error"));
	json_decref(row);
	return 0;
}

static int run_steer(const struct run *run)
{
	size_t nr_jobs = run->trial->nr_declared;
	struct sim_job *jobs = xcalloc(nr_jobs + 1, sizeof(*jobs));
	int ret = 0;

	run->result->notes = run->result->notes ?: json_object();
	vec_for_each(flow, &run->trial->flows) {
		ret = ret ?: host_start(run, sim_nic(run->sim, flow->src)->host);
		ret = ret ?: host_start(run, sim_nic(run->sim, flow->dst)->host);
	}
	for (size_t i = 0; i < nr_jobs; i++)
		ret = ret ?: job_declare(run, &jobs[i], i);
	for (size_t i = 0; i < nr_jobs; i++) {
		ret = ret ?: sim_job_await(run->sim, &jobs[i], MAX_PLAN_NS, run->err);
		ret = ret ?: job_take_notes(run, &jobs[i]);
		vec_free(&jobs[i].ranks);
	}
	run->result->plan_ns = MAX(run->result->plan_ns, sim_now(run->sim));
	free(jobs);
	return ret;
}

static void fault_fire(struct event *event)
{
	struct fault_due *due = container_of(event, struct fault_due, event);
	struct run *run = due->run;

	run->failed = run->failed || fault_strike(due->fault, run->sim, run->err);
}

static void run_post_faults(struct run *run, bool at_boot)
{
	vec_for_each(fault, &run->trial->faults) {
		struct fault_due *due;

		if (fault->at_boot != at_boot)
			continue;
		due = event_post(&run->sim->events, sizeof(*due), fault_fire,
				 sim_now(run->sim) + fault->at_ns);
		due->run = run;
		due->fault = fault;
	}
	sim_run(run->sim, 0);
}

static void run_connect(struct run *run)
{
	uint64_t each = 1 + run->trial->nr_idle;

	vec_for_each(flow, &run->openers) {
		for (uint64_t i = 0; i < run->trial->nr_qps * each; i++) {
			struct fluid_qp *qp = sim_qp_connect(run->sim, (*flow)->src, (*flow)->dst);

			*vec_push(&run->qps) = qp;
			run->result->nr_qps += !(i % each);
			run->result->nr_steered += !(i % each) && qp->ends[QP_SENDER].steered;
		}
	}
}

static void phase_begin(struct run *run, uint32_t phase)
{
	const struct trial *trial = run->trial;

	for (size_t i = 0; i < trial->flows.n; i++) {
		const struct flow *flow = &trial->flows.at[i];
		size_t first = run->connections[i] * trial->nr_qps;

		for (size_t n = 0; run_phase(run, flow) == phase && n < trial->nr_qps; n++)
			fluid_send(&run->sim->fluid,
				   run->qps.at[(first + n) * (1 + trial->nr_idle)],
				   (double)flow->bytes * run->scale / (double)trial->nr_qps);
	}
}

/* Gives false if a QP fails. */
static bool phase_finish(struct sim *sim)
{
	uint64_t limit_ns = sim_now(sim) + MAX_PHASE_NS, fails_ns = UINT64_MAX;

	for (fluid_settle(&sim->fluid); sim->fluid.sending.n;) {
		if (!sim->fluid.nr_stalled)
			fails_ns = UINT64_MAX;
		else
			fails_ns = MIN(fails_ns, sim_now(sim) + STALL_NS);
		if (!events_step(&sim->events, MIN(limit_ns, fails_ns)))
			return false;
	}
	return true;
}

static void result_add_round(struct trial_result *result, uint64_t round, double share)
{
	if (round == result->rounds.n)
		*vec_push(&result->rounds) = share;
	result->rounds.at[round] = MIN(result->rounds.at[round], share);
}

/*
 * Gives the share of the worst round but for the warm-up. A round begins only if one like the last
 * would end in time.
 */
static double run_rounds(struct run *run, uint64_t until_ns)
{
	uint64_t took_ns, longest_ns = 0, pause_ns = run->trial->compute_ms * NSEC_PER_MSEC;
	uint64_t round = 0;

	do {
		uint64_t began_ns = sim_now(run->sim);

		for (uint32_t phase = 0; phase < run->nr_phases; phase++) {
			phase_begin(run, phase);
			if (!phase_finish(run->sim))
				return 0;
		}
		took_ns = sim_now(run->sim) - began_ns;
		result_add_round(run->result, round++, (double)ROUND_NS / (double)took_ns);
		if (round > run->trial->nr_warm_up)
			longest_ns = MAX(longest_ns, took_ns);
		if (pause_ns)
			sim_run(run->sim, pause_ns);
	} while (sim_now(run->sim) + took_ns <= until_ns || !longest_ns);
	return (double)ROUND_NS / (double)longest_ns;
}

/* The agents are given the switches' names, which they use for nothing but to show them. */
static void run_name_switches(struct run *run)
{
	sim_list_switches(&run->sim->fabric, &run->names);
	vec_for_each(flow, &run->trial->flows) {
		sim_nic(run->sim, flow->src)->host->config.switch_names = &run->names;
		sim_nic(run->sim, flow->dst)->host->config.switch_names = &run->names;
	}
}

static int run_write_page(struct run *run)
{
	struct sim_host *host = sim_nic(run->sim, run->trial->flows.at->src)->host;
	json_t *report = sim_scan(host, "fabric-show", json_pack("{sb}", "all", true), run->err);
	int ret = report ? fabric_page_write(report, run->trial->page, run->err) : -1;

	run->trial->page = NULL;
	json_decref(report);
	return ret;
}

static void run_starts(struct run *run)
{
	uint64_t due_ns = sim_now(run->sim) + run->trial->wait_s * NSEC_PER_SEC;

	for (uint64_t i = 0; i < run->trial->nr_starts && !run->failed; i++) {
		double share;

		sim_run(run->sim, MAX(due_ns, sim_now(run->sim)) - sim_now(run->sim));
		due_ns = sim_now(run->sim) + run->trial->period_s * NSEC_PER_SEC;
		run_connect(run);
		share = run_rounds(run, due_ns);
		*vec_push(&run->result->shares) = share;
		if (run->trial->page && i + 1 == run->trial->nr_starts)
			run->failed = run_write_page(run);
		while (run->qps.n)
			sim_qp_close(run->sim, run->qps.at[--run->qps.n]);
	}
}

int trial_run(struct trial *trial, bool steer, struct trial_result *result, struct error *err)
{
	struct run run = { trial, result, sim_create(&trial->sim), .err = err };

	run_find_connections(&run);
	run_find_scale(&run);
	if (trial->page)
		run_name_switches(&run);
	run_post_faults(&run, true);
	run.failed = run.failed || (steer && run_steer(&run));
	if (!run.failed && steer && trial->cost)
		result->costs = cost_count(run.sim);
	if (!run.failed) {
		run_post_faults(&run, false);
		run_starts(&run);
	}
	if (result->costs && trial->cost)
		cost_weigh(result->costs, run.sim);
	trial->cost = false;
	result->nr_moves += run.sim->nr_moves;
	result->nr_reordering += run.sim->nr_reordering;
	sim_destroy(run.sim);
	switch_names_free(&run.names);
	vec_free(&run.qps);
	vec_free(&run.openers);
	free(run.connections);
	return run.failed ? -1 : 0;
}
