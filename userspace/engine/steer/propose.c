// SPDX-License-Identifier: GPL-2.0-only
/* Ports for a QP that no plan or pin covers, and that can wait for its peer to be traced. */
#include "engine/steer/propose.h"

#include "engine/jobs/job.h"

enum plan_state {
	PLAN_NONE,
	PLAN_MADE,
	PLAN_COMING
};

/* Over all the jobs that have @peer. A plan that is coming counts before one that is made. */
static enum plan_state plan_state(const struct agent *agent, const struct addr *peer)
{
	enum plan_state state = PLAN_NONE;

	vec_for_each(job, &agent->jobs) {
		if (!job_member(*job, peer) || (*job)->members_only)
			continue;
		if ((*job)->planned)
			state = PLAN_MADE;
		else if (!*(*job)->failure.text)
			return PLAN_COMING;
	}
	return state;
}

static void rule_fill(struct rule *rule, const struct device *device)
{
	const struct peer_rule *found;
	struct rule_table table;

	rules_resolve(&table, device);
	found = rules_find(&table, &rule->peer);
	rule->nr_ports = found->resolution.nr_ports;
	memcpy(rule->ports, found->resolution.ports, sizeof(rule->ports));
	rules_free(&table);
}

bool propose_rule(struct device *device, struct rule *rule)
{
	enum plan_state plan = plan_state(device->agent, &rule->peer);
	/* Its job sends it nothing, so the QP is of a library's idle mesh: no cause for haste. */
	bool idle = plan == PLAN_MADE;
	struct error ignored;
	const struct trace *trace =
		idle ? tracer_find(device->tracer, &rule->peer) :
		       tracer_want(device->tracer, &rule->peer, false, &ignored);

	if (!trace)
		return true;
	/* The switches' hash over all paths is better than the few that a first search has yet. */
	if (trace->running && !trace->usec)
		return idle;
	if (trace->paths.nr_hops > 1)
		rule_fill(rule, device);
	return plan != PLAN_COMING;
}
