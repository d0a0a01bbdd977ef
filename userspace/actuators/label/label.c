// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module gives each QP its port as it connects, so a live QP never moves. A timer on the
 * agent's loop renews the rules' lease, so they expire if the agent dies or stops.
 */
#include "actuators/label/module.h"
#include "actuators/actuators.h"
#include "linux/sys/loop.h"

#define RENEW_US (MODULE_LEASE_MS * USEC_PER_MSEC / 9)

struct label {
	struct actuator act;
	struct module *mod;
	struct actuator_config config;
	struct nic nic;
	sd_event_source *timer;
	struct error logged; /* the timer's last failure */

	/* What a module that is loaded again must be told. */
	uint16_t instance;
	json_t *tunables;
	VEC(struct rule) rules;
};

static struct label *label_of(struct actuator *act)
{
	return container_of(act, struct label, act);
}

static void label_log(struct label *label, const struct error *err)
{
	if (*err->text && strcmp(err->text, label->logged.text) != 0 && label->config.log)
		label->config.log(label->config.context, err->text);
	label->logged = *err;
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
		label_log(label, err);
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
	if (module_apply(label->mod, rules, nic_check_label(&label->nic, &why) ? 0 : n, err))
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

static int label_on_timer(sd_event_source *source, uint64_t usec, void *context)
{
	struct label *label = context;
	struct error err;
	int ret = label_refresh(label, &err);

	/* The lease is renewed even if sysfs could not be read. */
	if (!module_renew(label->mod, &err) && !ret)
		err = (struct error){};
	label_log(label, &err);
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
	label->instance = module_instance(mod);
	label->tunables = json_object();
	label->timer = loop_timer(config->loop, label_on_timer, label);
	label_on_timer(label->timer, 0, label);
	return &label->act;
}

static void label_close(struct actuator *act, bool keep)
{
	struct label *label = label_of(act);
	struct error err;

	if (!keep && module_apply(label->mod, NULL, 0, &err))
		label_log(label, &err);
	sd_event_source_disable_unref(label->timer);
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

	if (module_list(label->mod, qps, err))
		return -1;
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
	.open = label_open,
	.close = label_close,
	.apply = label_apply,
	.list = label_list,
	.counters = label_counters,
	.tunables = label_tunables,
	.tune = label_tune,
};
