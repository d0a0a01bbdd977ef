// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module gives each QP its port as it connects, and rules never move a live QP. A move changes
 * the port at once, with no hold, so its caller chooses the moment. A timer on the agent's loop
 * renews the rules' lease, so they expire if the agent dies or stops.
 *
 * A driver that needs firmware commands is tried as the actuator opens. The timer has it tried
 * again whenever the module has no result, as after a reload of the module or a reset of the NIC.
 */
#include "actuators/actuators.h"
#include "actuators/label/module.h"
#include "actuators/label/worker.h"
#include "linux/sys/loop.h"
#include "linux/sys/netns.h"
#include "model/roce.h"

#define RENEW_US (MODULE_LEASE_MS * USEC_PER_MSEC / 9)

struct label {
	struct actuator act;
	struct module *mod;
	struct worker *worker; /* NULL until it is needed */
	struct actuator *library; /* moves what the module cannot; may be NULL */
	struct actuator_config config;
	struct nic nic;
	sd_event_source *timer;
	struct error logged; /* the timer's last failure */
	struct error logged_move; /* why the last move failed */

	struct module_driver driver;
	bool trying;
	struct error no_trial; /* why the last one could not take place */

	/* What a module that is loaded again must be told. */
	uint16_t instance;
	json_t *tunables;
	VEC(struct rule) rules;
};

static struct label *label_of(struct actuator *act)
{
	return container_of(act, struct label, act);
}

/* An error that repeats the @last one is not logged again. */
static void label_log(struct label *label, struct error *last, const struct error *err)
{
	if (*err->text && strcmp(err->text, last->text) != 0 && label->config.log)
		label->config.log(label->config.context, err->text);
	*last = *err;
}

static int label_send(struct label *label, const struct errand *errand, struct error *err)
{
	label->worker = label->worker ?: worker_open(&label->config, label, err);
	if (!label->worker)
		return -1;
	worker_add(label->worker, errand);
	return 0;
}

/* Another release of the module may lack a tunable, so only the off switch must be restored. */
static int label_restore_tunables(struct label *label, struct error *err)
{
	const char *name;
	json_t *value;

	if (switch_is_off(label->config.run_dir, label->nic.name))
		json_object_set_new(label->tunables, "enabled", json_integer(0));
	json_object_foreach(label->tunables, name, value) {
		if (!module_tune(&label->nic, name, json_integer_value(value), err))
			continue;
		if (!strcmp(name, "enabled"))
			return -1;
		label_log(label, &label->logged, err);
	}
	return 0;
}

/* The tunables come first, so that a device that is off steers nothing in between. */
static int label_load(struct label *label, const struct rule *rules, size_t n, struct error *err)
{
	struct error why;

	if (module_resolve(label->mod, err))
		return -1;
	if (label->instance != module_instance(label->mod) && label_restore_tunables(label, err))
		return -1;
	if (nic_check_label(&label->nic, &why) || nic_ignores_labels(&label->nic))
		n = 0;
	if (module_apply(label->mod, rules, n, err))
		return -1;
	label->instance = module_instance(label->mod);
	return 0;
}

/*
 * Tunables can be written without the agent, so they are read again while the module is the same.
 */
static int label_refresh(struct label *label, struct error *err)
{
	json_t *tunables = json_object();
	int ret = module_tunables(&label->nic, tunables, err) ?: module_resolve(label->mod, err);

	if (!ret && label->instance == module_instance(label->mod))
		json_object_update(label->tunables, tunables);
	else if (!ret)
		ret = label_load(label, label->rules.at, label->rules.n, err);
	json_decref(tunables);
	return ret;
}

/* With no answer, the module or the device has gone, and other errors say so. */
static void label_read_driver(struct label *label)
{
	module_driver(label->mod, &label->driver, &(struct error){});
}

static int trial_errand(struct module *mod, struct errand *trial)
{
	return trial_run(mod, trial->nic, &trial->err);
}

static void trial_done(void *context, const struct errand *trial)
{
	struct label *label = context;

	label->trying = false;
	label->no_trial = trial->err;
	label_read_driver(label);
}

static void label_check_driver(struct label *label)
{
	struct errand trial = { .run = trial_errand, .done = trial_done, .nic = &label->nic };

	label_read_driver(label);
	if (label->driver.untried && !label->trying)
		label->trying = !label_send(label, &trial, &label->no_trial);
}

static int label_on_timer(sd_event_source *source, uint64_t usec, void *context)
{
	struct label *label = context;
	struct error err;
	int ret = label_refresh(label, &err);

	/* The lease is renewed even if sysfs could not be read. */
	if (!module_renew(label->mod, &err) && !ret)
		err = (struct error){};
	label_log(label, &label->logged, &err);
	label_check_driver(label);
	loop_arm(source, RENEW_US);
	return 0;
}

static struct actuator *label_open(const struct actuator_config *config, struct error *err)
{
	struct module *mod = module_open(config, err);
	struct label *label;

	if (!mod)
		return NULL;
	label = xcalloc(1, sizeof(*label));
	label->act.ops = &label_actuator;
	label->mod = mod;
	label->config = *config;
	label->nic = *config->nic;
	label->config.nic = &label->nic;
	label->instance = module_instance(mod);
	label->library = config->with_library ? assist_open(&label->config) : NULL;
	label->tunables = json_object();
	/* The first traces must know whether QPs will carry labels, so this trial is awaited. */
	label_read_driver(label);
	if (label->driver.fault)
		trial_run(mod, &label->nic, &label->no_trial);
	label->timer = loop_timer(config->loop, label_on_timer, label);
	label_on_timer(label->timer, 0, label);
	return &label->act;
}

static bool nic_exists(const struct nic *nic)
{
	NETNS_SCOPE(nic->netns);
	char name[IF_NAMESIZE];

	return if_indextoname(nic->ifindex, name);
}

static void label_close(struct actuator *act, bool keep)
{
	struct label *label = label_of(act);
	struct error err;

	if (!keep && nic_exists(&label->nic) && module_apply(label->mod, NULL, 0, &err))
		label_log(label, &label->logged, &err);
	sd_event_source_disable_unref(label->timer);
	if (label->library)
		label->library->ops->close(label->library, keep);
	worker_close(label->worker);
	module_close(label->mod);
	json_decref(label->tunables);
	vec_free(&label->rules);
	free(label);
}

static int label_apply(struct actuator *act, const struct rule *rules, size_t n, struct error *err)
{
	struct label *label = label_of(act);

	if (label_load(label, rules, n, err))
		return -1;
	label->rules.n = 0;
	for (size_t i = 0; i < n; i++)
		*vec_push(&label->rules) = rules[i];
	return 0;
}

static int label_list(struct actuator *act, struct qp_list *qps, struct error *err)
{
	struct label *label = label_of(act);
	size_t first = qps->n;

	if (module_list(label->mod, qps, err))
		return -1;
	if (label->worker && qps->n > first)
		worker_mark_moving(label->worker, qps->at + first, qps->n - first);
	for (size_t i = first; i < qps->n; i++)
		assist_amend(label->library, &qps->at[i]);
	if (label->instance == module_instance(label->mod))
		return 0;
	return label_load(label, label->rules.at, label->rules.n, err);
}

static int label_counters(struct actuator *act, json_t *out, struct error *err)
{
	return module_counters(&label_of(act)->nic, out, err);
}

static int label_tunables(struct actuator *act, json_t *out, struct error *err)
{
	return module_tunables(&label_of(act)->nic, out, err);
}

static int label_tune(struct actuator *act, const char *name, uint64_t value, struct error *err)
{
	struct label *label = label_of(act);

	if (module_tune(&label->nic, name, value, err))
		return -1;
	json_object_set_new(label->tunables, name, json_integer((json_int_t)value));
	return 0;
}

static void label_state(struct actuator *act, struct actuator_state *state)
{
	const struct label *label = label_of(act);
	const struct module_driver *driver = &label->driver;
	bool no_trial = driver->untried && *label->no_trial.text;

	*state = (struct actuator_state){ .ingress = "none", .keeps_labels = driver->sets_ports };
	if (driver->fault)
		error_set(&state->why_labels, "%s%s%s", driver->fault, no_trial ? ": " : "",
			  no_trial ? label->no_trial.text : "");
	error_set(&state->why_no_module, "the label actuator holds no packets");
}

static int move_run(struct module *mod, struct errand *move)
{
	return module_move(mod, &move->qp, move->port, &move->err);
}

static void move_done(void *context, const struct errand *move)
{
	struct label *label = context;
	struct move_report report = {
		.qp = move->qp,
		.cause = MOVE_ASKED,
		.from = move->qp.port,
		.to = move->port,
		.abandoned = move->failed,
		.took_ns = (move->ended_us - move->asked_us) * NSEC_PER_USEC,
	};

	if (move->failed) {
		label_log(label, &label->logged_move, &move->err);
		label_read_driver(label);
	} else {
		report.qp.port = move->port;
		report.qp.steered = true;
	}
	if (label->config.move_ended)
		label->config.move_ended(label->config.context, &report);
}

static int label_move(struct actuator *act, const struct qp_info *qp, uint16_t port,
		      bool path_is_dead, struct error *err)
{
	struct errand move = { .run = move_run, .done = move_done, .qp = *qp, .port = port };
	struct label *label = label_of(act);

	if (port < ROCE_PORT_MIN)
		return error_set(err, "port %u is below %d", port, ROCE_PORT_MIN);
	if (nic_check_label(&label->nic, err))
		return -1;
	/* The module refuses every move while it is switched off. */
	if (assist_has(label->library, qp) && module_count(&label->nic, "enabled"))
		return label->library->ops->move(label->library, qp, port, true, err);
	return label_send(label, &move, err);
}

int label_clear(const struct nic *nic, struct error *err)
{
	struct module *mod;
	int ret;

	if (!module_count(nic, "counters/rules"))
		return 0;
	mod = module_open(&(struct actuator_config){ .nic = nic }, err);
	ret = mod ? module_apply(mod, NULL, 0, err) : -1;
	module_close(mod);
	return ret ?: 1;
}

const struct actuator_ops label_actuator = {
	.name = "label",
	.moves_at_once = true,
	.open = label_open,
	.close = label_close,
	.apply = label_apply,
	.list = label_list,
	.counters = label_counters,
	.tunables = label_tunables,
	.tune = label_tune,
	.state = label_state,
	.move = label_move,
};
