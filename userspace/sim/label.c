// SPDX-License-Identifier: GPL-2.0-only
/*
 * QPs, the module that gives each its port as it connects, and the actuator that drives it. Rules
 * are in force while an actuator is open, and for one lease after that. A move takes no time.
 */
#include <inttypes.h>

#include "actuators/label/module.h"
#include "base/text.h"
#include "model/roce.h"
#include "sim/sim.h"

#define PSN_MASK 0xffffff
#define APPLICATION_PID 1000

struct sim_label {
	struct actuator act;
	struct sim_nic *nic;
	struct actuator_config config;
	uint32_t told_qpn; /* the last QP that the engine has heard of */
	struct event tell;
	VEC(struct move_report) moves; /* that the engine has yet to hear of */
	struct event report;
};

struct psn_reader {
	struct sim_nic *nic;
	struct psn_poll *poll;
	size_t nr_answered;
	struct event answer;
};

static struct sim_label *label_of(struct actuator *act)
{
	return container_of(act, struct sim_label, act);
}

static const struct fluid_end *end_own(const struct sim_qp_end *end)
{
	return &end->qp->ends[end->side];
}

static const struct fluid_end *end_peer(const struct sim_qp_end *end)
{
	return &end->qp->ends[!end->side];
}

/* The index of the first QP whose number is at least @qpn. */
static size_t nic_seek(const struct sim_nic *nic, uint32_t qpn)
{
	size_t low = 0, high = nic->qps.n;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (end_own(&nic->qps.at[middle])->qpn < qpn)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct qp_info end_describe(const struct sim_nic *nic, const struct sim_qp_end *end)
{
	const struct fabric *fabric = &nic->host->sim->fabric;

	return (struct qp_info){
		.local = fabric_addr(fabric, nic->endpoint),
		.peer = fabric_addr(fabric, end_peer(end)->endpoint),
		.qpn = end_own(end)->qpn,
		.peer_qpn = end_peer(end)->qpn,
		.pid = APPLICATION_PID,
		.comm = "sim",
		.port = end_own(end)->port,
		.steered = end_own(end)->steered,
		.movable = true,
	};
}

static int rule_compare(const void *a, const void *b)
{
	return addr_compare(&((const struct rule *)a)->peer, &((const struct rule *)b)->peer);
}

static bool module_has_expired(const struct sim_nic *nic)
{
	return !nic->module.label && sim_now(nic->host->sim) >= nic->module.lease_ends_ns;
}

/* Senders and receivers are counted apart. A port that is listed k times has k entries. */
static uint16_t rule_least_used(const struct rule *rule, const struct sim_nic *nic,
				const struct sim_qp_end *fresh)
{
	uint32_t users[RULE_MAX_PORTS] = {}, best = 0;

	vec_for_each(end, &nic->qps) {
		uint32_t entry = RULE_MAX_PORTS;

		if (end->side != fresh->side ||
		    end_peer(end)->endpoint != end_peer(fresh)->endpoint)
			continue;
		for (uint32_t i = 0; i < rule->nr_ports; i++)
			if (rule->ports[i] == end_own(end)->port &&
			    (entry == RULE_MAX_PORTS || users[i] < users[entry]))
				entry = i;
		if (entry < RULE_MAX_PORTS)
			users[entry]++;
	}
	for (uint32_t i = 1; i < rule->nr_ports; i++)
		if (users[i] < users[best])
			best = i;
	return rule->ports[best];
}

static void module_connect(struct sim_nic *nic, struct sim_qp_end end)
{
	struct sim *sim = nic->host->sim;
	struct sim_module *module = &nic->module;
	struct fluid_end *own = &end.qp->ends[end.side];
	struct rule wanted = { .peer = fabric_addr(&sim->fabric, end_peer(&end)->endpoint) };
	const struct rule *rule = NULL;

	if (module->rules.n)
		rule = bsearch(&wanted, module->rules.at, module->rules.n, sizeof(wanted),
			       rule_compare);
	own->port = roce_label_to_port(roce_default_label(own->qpn, end_peer(&end)->qpn));
	if (module->disabled) {
		module->unsteered_disabled++;
	} else if (!rule) {
		module->unsteered_no_rule++;
	} else if (module_has_expired(nic)) {
		module->unsteered_expired++;
	} else {
		module->steered++;
		own->steered = true;
		own->port = rule_least_used(rule, nic, &end);
	}
	*vec_push(&nic->qps) = end;
	if (module->label && module->label->config.qp_seen)
		event_set(&sim->events, &module->label->tell, 0);
}

struct fluid_qp *sim_qp_connect(struct sim *sim, uint32_t src, uint32_t dst)
{
	struct sim_nic *sender = sim_nic(sim, src), *receiver = sim_nic(sim, dst);
	struct fluid_qp *qp = xcalloc(1, sizeof(*qp));

	qp->ends[QP_SENDER] = (struct fluid_end){ src, .qpn = ++sender->last_qpn };
	qp->ends[QP_RECEIVER] = (struct fluid_end){ dst, .qpn = ++receiver->last_qpn };
	module_connect(sender, (struct sim_qp_end){ qp, QP_SENDER });
	module_connect(receiver, (struct sim_qp_end){ qp, QP_RECEIVER });
	return qp;
}

void sim_qp_close(struct sim *sim, struct fluid_qp *qp)
{
	fluid_stop(&sim->fluid, qp);
	for (size_t side = 0; side < ARRAY_SIZE(qp->ends); side++) {
		struct sim_nic *nic = sim_nic(sim, qp->ends[side].endpoint);
		size_t i = nic_seek(nic, qp->ends[side].qpn);

		nic->qps.n--;
		memmove(nic->qps.at + i, nic->qps.at + i + 1,
			(nic->qps.n - i) * sizeof(*nic->qps.at));
	}
	free(qp);
}

/* It tells of one QP at a time, because the engine may close the actuator when it hears. */
static void label_tell(struct event *event)
{
	struct sim_label *label = container_of(event, struct sim_label, tell);
	const struct sim_nic *nic = label->nic;
	size_t i = nic_seek(nic, label->told_qpn + 1);
	struct qp_info qp;

	if (i == nic->qps.n)
		return;
	qp = end_describe(nic, &nic->qps.at[i]);
	label->told_qpn = qp.qpn;
	event_set(&nic->host->sim->events, event, 0);
	label->config.qp_seen(label->config.context, &qp);
}

static int label_apply(struct actuator *act, const struct rule *rules, size_t n, struct error *err)
{
	struct sim_module *module = &label_of(act)->nic->module;
	typeof(module->rules) table = {};
	bool same = n == module->rules.n;

	for (const struct rule *rule = rules; n && rule < rules + n; rule++) {
		struct rule *copy = vec_push(&table);

		copy->peer = rule->peer;
		copy->nr_ports = rule->nr_ports;
		memcpy(copy->ports, rule->ports,
		       MIN(rule->nr_ports, RULE_MAX_PORTS) * sizeof(*rule->ports));
	}
	if (table.at)
		qsort(table.at, n, sizeof(*rules), rule_compare);
	vec_for_each(rule, &table) {
		size_t i = rule - table.at;

		if (!rule->nr_ports || rule->nr_ports > RULE_MAX_PORTS || i == RULES_MAX ||
		    (i && !rule_compare(rule - 1, rule))) {
			error_set(err, "the module refuses the rule for %s, with %u ports",
				  addr_str(&rule->peer), rule->nr_ports);
			vec_free(&table);
			return -1;
		}
		same = same && !rule_compare(rule, &module->rules.at[i]) &&
		       !memcmp(rule->ports, module->rules.at[i].ports, sizeof(rule->ports));
	}
	module->nr_changes += !same;
	vec_free(&module->rules);
	module->rules = table;
	return 0;
}

static void label_close(struct actuator *act, bool keep)
{
	struct sim_label *label = label_of(act);
	struct sim_module *module = &label->nic->module;
	struct sim *sim = label->nic->host->sim;

	if (!keep && module->rules.n) {
		module->nr_changes++;
		vec_free(&module->rules);
	}
	module->label = NULL;
	module->lease_ends_ns = sim_now(sim) + MODULE_LEASE_MS * NSEC_PER_MSEC;
	event_cancel(&sim->events, &label->tell);
	event_cancel(&sim->events, &label->report);
	vec_free(&label->moves);
	free(label);
}

static int label_list(struct actuator *act, struct qp_list *qps, struct error *err)
{
	const struct sim_nic *nic = label_of(act)->nic;

	vec_for_each(end, &nic->qps)
		*vec_push(qps) = end_describe(nic, end);
	return 0;
}

static int label_counters(struct actuator *act, json_t *out, struct error *err)
{
	const struct sim_nic *nic = label_of(act)->nic;
	const struct sim_module *module = &nic->module;

	json_set_count(out, "qps", nic->qps.n);
	json_set_count(out, "rules", module->rules.n);
	json_set_count(out, "steered", module->steered);
	json_set_count(out, "unsteered_disabled", module->unsteered_disabled);
	json_set_count(out, "unsteered_expired", module->unsteered_expired);
	json_set_count(out, "unsteered_no_rule", module->unsteered_no_rule);
	return 0;
}

static int label_tunables(struct actuator *act, json_t *out, struct error *err)
{
	json_set_count(out, "enabled", !label_of(act)->nic->module.disabled);
	return 0;
}

static int label_tune(struct actuator *act, const char *name, uint64_t value, struct error *err)
{
	if (strcmp(name, "enabled") != 0)
		return error_set(err, "no tunable \"%s\"; \"rocemp get\" lists them", name);
	if (value > 1)
		return error_set(err, "enabled cannot be %" PRIu64 "; give 0 or 1", value);
	label_of(act)->nic->module.disabled = !value;
	return 0;
}

static void label_report(struct event *event)
{
	struct sim_label *label = container_of(event, struct sim_label, report);

	vec_for_each(move, &label->moves)
		label->config.move_ended(label->config.context, move);
	vec_free(&label->moves);
}

static int label_move(struct actuator *act, const struct qp_info *qp, uint16_t port,
		      bool path_is_dead, struct error *err)
{
	struct sim_label *label = label_of(act);
	struct sim_nic *nic = label->nic;
	struct sim *sim = nic->host->sim;
	size_t i = nic_seek(nic, qp->qpn);
	const struct sim_qp_end *end = i < nic->qps.n ? &nic->qps.at[i] : NULL;
	struct fluid_end *own = end ? &end->qp->ends[end->side] : NULL;
	uint16_t from;

	if (!own || own->qpn != qp->qpn || nic->module.disabled)
		return error_set(err, "QP %u cannot move", qp->qpn);
	fluid_settle(&sim->fluid);
	sim->nr_moves++;
	sim->nr_reordering += end->side == QP_SENDER && end->qp->left > 0 && end->qp->passes;
	from = own->port;
	own->port = port;
	own->steered = true;
	if (end->qp->left > 0)
		fluid_reroute(&sim->fluid);
	*vec_push(&label->moves) =
		(struct move_report){ end_describe(nic, end), MOVE_ASKED, from, .to = port };
	label->report.fire = label_report;
	event_set(&sim->events, &label->report, 0);
	return 0;
}

static const struct actuator_ops sim_label_actuator = {
	.name = "label",
	.moves_at_once = true,
	.move = label_move,
	.close = label_close,
	.apply = label_apply,
	.list = label_list,
	.counters = label_counters,
	.tunables = label_tunables,
	.tune = label_tune,
};

static const struct actuator_ops *sim_actuator_choose(struct io *io, const struct nic *nic,
						      const char *name, struct error *err)
{
	if (!strcmp(name, "auto") || !strcmp(name, sim_label_actuator.name))
		return &sim_label_actuator;
	error_set(err, "actuator '%.64s' is not simulated; choose label", name);
	return NULL;
}

static struct actuator *sim_actuator_open(struct io *io, const struct actuator_ops *ops,
					  const struct actuator_config *config, struct error *err)
{
	struct sim_nic *nic = sim_io_nic(io, config->nic);
	struct sim_label *label;

	if (nic->module.label) {
		error_set(err, "%s has an actuator already", nic->nic.name);
		return NULL;
	}
	/* A new actuator renews only the rules that it has applied. */
	if (module_has_expired(nic))
		vec_free(&nic->module.rules);
	label = xcalloc(1, sizeof(*label));
	*label =
		(struct sim_label){ { ops }, nic, *config, nic->last_qpn, .tell.fire = label_tell };
	nic->module.label = label;
	return &label->act;
}

static int sim_actuator_check(struct io *io, const struct nic *nic, const struct actuator_ops *ops,
			      struct error *why)
{
	return 0;
}

static bool sim_is_switched_off(struct io *io, const struct nic *nic)
{
	return false;
}

static struct psn_reader *sim_psn_open(struct io *io, const struct nic *nic, struct error *err)
{
	struct psn_reader *reader = xcalloc(1, sizeof(*reader));

	reader->nic = sim_io_nic(io, nic);
	return reader;
}

static void sim_psn_close(struct psn_reader *reader)
{
	event_cancel(&reader->nic->host->sim->events, &reader->answer);
	free(reader);
}

static enum meter_answer psn_ask(struct psn_reader *reader, uint32_t qpn,
				 const struct qp_name *name, struct psns *psns)
{
	const struct sim_nic *nic = reader->nic;
	const struct fluid *fluid = &nic->host->sim->fluid;
	size_t i = nic_seek(nic, qpn);
	const struct sim_qp_end *end = i < nic->qps.n ? &nic->qps.at[i] : NULL;
	uint32_t psn;
	double bytes;

	if (!end || end_own(end)->qpn != qpn || end_peer(end)->qpn != name->peer_qpn)
		return METER_GONE;
	bytes = end->qp->read ? end->qp->completed : fluid_sent(fluid, end->qp);
	psn = (uint64_t)(bytes / fluid_payload(fluid)) & PSN_MASK;
	*psns = (end->side == QP_SENDER) != end->qp->read ? (struct psns){ .send = psn } :
							    (struct psns){ .receive = psn };
	return METER_READ;
}

static void psn_answer(struct event *event)
{
	struct psn_reader *reader = container_of(event, struct psn_reader, answer);
	struct sim *sim = reader->nic->host->sim;
	struct psn_poll *poll = reader->poll;

	while (reader->nr_answered < poll->queries.n) {
		struct psn_query *query = &poll->queries.at[reader->nr_answered++];

		query->answer = psn_ask(reader, query->qpn, &query->name, &query->psns);
		if (sim->config.query_ns) {
			event_set(&sim->events, event, sim_now(sim) + sim->config.query_ns);
			return;
		}
	}
	poll->took_us = poll->queries.n * sim->config.query_ns / NSEC_PER_USEC;
	poll->done(poll->context);
}

static void sim_psn_read(struct psn_reader *reader, struct psn_poll *poll)
{
	reader->poll = poll;
	reader->nr_answered = 0;
	reader->answer.fire = psn_answer;
	event_set(&reader->nic->host->sim->events, &reader->answer, 0);
}

void sim_label_ops(struct io_ops *ops)
{
	ops->actuator_choose = sim_actuator_choose;
	ops->actuator_open = sim_actuator_open;
	ops->actuator_check = sim_actuator_check;
	ops->is_switched_off = sim_is_switched_off;
	ops->psn_open = sim_psn_open;
	ops->psn_close = sim_psn_close;
	ops->psn_read = sim_psn_read;
}
